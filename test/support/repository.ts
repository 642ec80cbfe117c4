/** Reads the files of the repository itself. */
import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { ROOT } from "./processes.js";

export const read = (path) => readFileSync(resolve(ROOT, path), "utf8");

export const filesIn = (folder, pattern) =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: "utf8" }).flatMap((name) =>
    pattern.test(name) ? join(ROOT, folder, name) : [],
  );
