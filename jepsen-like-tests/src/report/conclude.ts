/** Ends a run for both runners by reporting the checkers' verdict. */
import { writeFile } from "node:fs/promises";
import { cannotWrite, counted, say } from "@ordomq/toolkit";
import type { Judgement } from "../checkers/check.js";
import type { Header } from "../history/events.js";
import { figuresOf } from "./figures.js";
import { renderReport } from "./page.js";

export const EXIT_CODES = { pass: 0, fail: 1, inconclusive: 2 } as const;
const EXAMPLES_SHOWN = 3;

/** Writes the report if it has a path, prints the verdict, and sets the exit code. */
export async function conclude(header: Header, judgement: Judgement, reportPath: string | undefined): Promise<void> {
  const { verdict, findings, doubts } = judgement;
  if (reportPath !== undefined) {
    const page = await renderReport(header, judgement);
    await writeFile(reportPath, page).catch((cause: unknown) => Promise.reject(cannotWrite(reportPath, cause)));
    say(`Report    ${reportPath}`);
  }
  say();
  for (const [what, figure] of figuresOf(judgement)) say(`${what.padEnd(20)}${figure}`);
  say();
  for (const { kind, count, examples } of findings) {
    say(`${kind}: ${counted(count, "case")}`);
    for (const { summary } of examples.slice(0, EXAMPLES_SHOWN)) say(`  ${summary}`);
  }
  if (verdict === "pass") say("PASS: no anomaly.");
  else if (verdict === "fail") say(`FAIL: ${findings.map(({ kind }) => kind).join(", ")}.`);
  else say(`INCONCLUSIVE: no anomaly, but ${doubts.join("; ")}.`);
  process.exitCode = EXIT_CODES[verdict];
}
