/** Runs `ordo admin` command lines inside the test's own process. */
import { normalizeAdminArguments } from "../src/command-line/mqadmin/arguments.js";
import { createProgram } from "../src/command-line/program.js";

export const wordsOf = (line) => line.match(/'[^']*'|[^ ]+/g).map((word) => word.replace(/^'(.*)'$/s, "$1"));

/** Runs `ordo admin` in this process, since a process for each of these lines would take a minute. */
export async function runHere(words, action?) {
  const program = createProgram();
  for (const command of program.commands.find((each) => each.name() === "admin").commands) {
    command.exitOverride().configureOutput({ outputError: () => {} });
    if (action) command.action(action);
  }
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"])
    process[name].write = (text, done) => ((output[name] += text), done?.(), true);
  try {
    await program.parseAsync(normalizeAdminArguments(program, ["admin", ...words]), { from: "user" });
    return output;
  } finally {
    for (const name of ["stdout", "stderr"]) delete process[name].write;
  }
}
