#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { messageOf } from "@ordomq/protocol";
import { printable, systemCode } from "@ordomq/toolkit";
import { z } from "zod";
import { createProgram } from "./program.js";

/** Errors that speak for themselves. Any other is a bug, and keeps its stack trace. */
const EXPECTED = new Set(["CliError", "OrdoError", "StoreError", "ListenError"]);

const manifest: unknown = JSON.parse(readFileSync(new URL("../../../package.json", import.meta.url), "utf8"));
const { version } = z.object({ version: z.string() }).parse(manifest);

// A reader that has left, as `head` does, is no crash. Commands that must know see it in their write callbacks.
process.stdout.on("error", (error) => {
  if (systemCode(error) !== "EPIPE") process.exitCode = 1;
});

try {
  await createProgram(version).parseAsync();
} catch (error) {
  const expected = error instanceof Error && (EXPECTED.has(error.name) || systemCode(error) !== "");
  const text = expected || !(error instanceof Error) ? printable(messageOf(error)) : error.stack;
  // An interrupted command may leave retries running, so this does not wait for the event loop to drain.
  process.stderr.write(`ordo: ${text}\n`, () => process.exit(1));
}
