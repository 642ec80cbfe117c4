/** This module gives the version of the installed package and the path of its `ordo` command. */
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { z } from "zod";

const manifest: unknown = JSON.parse(readFileSync(new URL("../../../package.json", import.meta.url), "utf8"));

export const VERSION = z.object({ version: z.string() }).parse(manifest).version;

/** The path of the compiled `ordo` command, with which a local cluster starts its servers. */
export const ORDO_PATH = fileURLToPath(new URL("main.js", import.meta.url));
