#!/usr/bin/env node
/** This file is the entry point of the `ordo` command. */
import { runAsInit } from "./init.js";

if (process.pid === 1) runAsInit();
else await import("./run.js");
