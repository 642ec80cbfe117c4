/** Ends a run for both runners by reporting the checkers' verdict. */
import { writeFile } from "node:fs/promises";
import { cannotWrite, pluralize, printLine } from "@ordomq/terminal";
import type { CheckResult } from "../checkers/check.js";
import type { Header } from "../history/events.js";
import { figuresOf } from "./figures.js";
import { renderReport } from "./page.js";

export const EXIT_CODES = { pass: 0, fail: 1, inconclusive: 2 } as const;
const EXAMPLES_SHOWN = 3;

/** Writes the report if it has a path, prints the verdict, and sets the exit code. */
export async function reportVerdict(
  header: Header,
  result: CheckResult,
  reportPath: string | undefined,
): Promise<void> {
  const { verdict, findings, coverageGaps } = result;
  if (reportPath !== undefined) {
    const page = await renderReport(header, result);
    await writeFile(reportPath, page).catch((cause: unknown) => Promise.reject(cannotWrite(reportPath, cause)));
    printLine(`Report    ${reportPath}`);
  }
  printLine();
  for (const [what, figure] of figuresOf(result)) printLine(`${what.padEnd(20)}${figure}`);
  printLine();
  for (const { kind, count, examples } of findings) {
    printLine(`${kind}: ${pluralize(count, "case")}`);
    for (const { summary } of examples.slice(0, EXAMPLES_SHOWN)) printLine(`  ${summary}`);
  }
  if (verdict === "pass") printLine("PASS: no anomaly.");
  else if (verdict === "fail") printLine(`FAIL: ${findings.map(({ kind }) => kind).join(", ")}.`);
  else printLine(`INCONCLUSIVE: no anomaly, but ${coverageGaps.join("; ")}.`);
  process.exitCode = EXIT_CODES[verdict];
}
