#!/usr/bin/env node
/** This file is the entry point of the `ordo` command. */
import { runAsContainerInit } from "./container-init.js";

if (process.pid === 1) runAsContainerInit();
else await import("./run.js");
