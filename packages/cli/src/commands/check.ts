/** `ordo check` prints what each conf file would start, and the errors and warnings found in and between the files. */
import { loadConfCheck } from "@ordomq/server";
import { pluralize, printLine } from "@ordomq/terminal";

export async function check(paths: readonly string[]): Promise<void> {
  const { checkConfFiles } = await loadConfCheck();
  const { descriptions, findings } = await checkConfFiles(paths);
  for (const { path, text } of descriptions) printLine(`${path}: ${text}`);
  for (const { level, message } of findings) printLine(`${level}: ${message}`);
  const errors = findings.filter(({ level }) => level === "error").length;
  const warnings = pluralize(findings.length - errors, "warning");
  printLine(`${errors === 0 ? "OK" : pluralize(errors, "error")}, with ${warnings}.`);
  if (errors > 0) process.exitCode = 1;
}
