/** This module parses the arguments, runs the chosen command, and turns an error into a message and exit code 1. */
import { messageOf } from "@ordomq/protocol";
import { errnoCode, escapeControlChars } from "@ordomq/terminal";
import { normalizeAdminArguments } from "./command-line/mqadmin/arguments.js";
import { createProgram, withDoubleDashes } from "./command-line/program.js";

/** These errors are printed as a plain message. Any other error is a bug, and keeps its stack trace. */
const EXPECTED = new Set(["CliError", "OrdoError", "StoreError", "ListenError", "SecurityError"]);

// A closed pipe, as after `head`, is not a failure. Commands that need to know see it in their write callbacks.
process.stdout.on("error", (error) => {
  if (errnoCode(error) !== "EPIPE") process.exitCode = 1;
});

try {
  const program = createProgram();
  await program.parseAsync(normalizeAdminArguments(program, withDoubleDashes(process.argv.slice(2))), { from: "user" });
} catch (error) {
  const expected = error instanceof Error && (EXPECTED.has(error.name) || errnoCode(error) !== "");
  const text = expected || !(error instanceof Error) ? escapeControlChars(messageOf(error)) : error.stack;
  // An interrupted command may leave retries running, so this does not wait for the event loop to drain.
  process.stderr.write(`ordo: ${text}\n`, () => process.exit(1));
}
