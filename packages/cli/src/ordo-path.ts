import { fileURLToPath } from "node:url";

/** The compiled `ordo` command, for the commands that start servers of their own. */
export const ORDO_PATH = fileURLToPath(new URL("main.js", import.meta.url));
