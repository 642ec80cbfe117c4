/** Runs and checks the seeds of a sweep, and adds up their outcomes. */
import { createHash } from "node:crypto";
import { pluralize } from "@ordomq/terminal";
import { z } from "zod";
import { check } from "../checkers/check.js";
import { eventsOf, type History } from "../history/events.js";
import { nodeNamed } from "../history/numbering.js";
import { archivesCounted } from "../report/figures.js";
import { EXIT_CODES } from "../report/verdict.js";
import { type Chosen, scheduleOf } from "./schedule.js";
import { simulate } from "./simulate.js";

/** Some schedules have no fault with an effect. More than this share of them means that the faults are broken. */
const MAX_INCONCLUSIVE = 0.05;

export const outcomeSchema = z.object({
  verdict: z.enum(["pass", "fail", "inconclusive"]),
  reasons: z.array(z.string()),
  totals: z.record(z.string(), z.number()),
});

export type Outcome = z.infer<typeof outcomeSchema>;

export function digestOf({ events }: History): string {
  return createHash("sha256").update(JSON.stringify(events)).digest("hex").slice(0, 16);
}

export async function outcomeOf(seed: number, chosen?: Chosen): Promise<Outcome> {
  const recorded = await simulate(scheduleOf(seed, chosen));
  const { verdict, findings, coverageGaps, faults, history, endMs } = check(recorded);
  const anomalies = findings.map(({ kind, examples }) => `${kind} (${examples[0]?.summary.split("\n", 1)[0]})`);
  const totals = {
    "virtual seconds": endMs / 1000,
    "runs with two broker groups": Number(recorded.header.nodes.includes(nodeNamed(1, 0))),
    faults: faults.length,
    "leaders elected": eventsOf(recorded.events, "leader").length,
    repairs: eventsOf(recorded.events, "repair").length,
    "membership changes": eventsOf(recorded.events, "member").length,
    "snapshots installed": eventsOf(recorded.events, "checkpoint").length,
    "runs that kept their history in archives": eventsOf(recorded.events, "archiving").length,
    "archives written": archivesCounted(recorded.events, "written"),
    "archives uploaded": archivesCounted(recorded.events, "uploaded"),
    "expiries reported to consumers": eventsOf(recorded.events, "missed").length,
    "sends stored": history.receipts.length,
    "messages handled in feature workloads": eventsOf(recorded.events, "handle").length,
    "resizes completed": eventsOf(recorded.events, "resized").filter(({ outcome }) => outcome === "done").length,
    "attempts that emitted": eventsOf(recorded.events, "emit").filter(({ outputs }) => outputs.length > 0).length,
    "position conflicts": eventsOf(recorded.events, "written").filter(({ code }) => code === "POSITION_CONFLICT")
      .length,
    "sends of unknown outcome": eventsOf(recorded.events, "fail").filter(({ outcome }) => outcome === "unknown").length,
  };
  return { verdict, reasons: verdict === "fail" ? anomalies : [...coverageGaps], totals };
}

/** Adds up the verdicts and the counters of many seeds. */
export class SweepSummary {
  readonly #verdicts = { pass: 0, fail: 0, inconclusive: 0 };
  readonly #totals = new Map<string, number>();

  get runs(): number {
    return this.#verdicts.pass + this.#verdicts.fail + this.#verdicts.inconclusive;
  }

  get failed(): number {
    return this.#verdicts.fail;
  }

  get exitCode(): number {
    if (this.failed > 0) return EXIT_CODES.fail;
    return this.#verdicts.inconclusive > MAX_INCONCLUSIVE * this.runs ? EXIT_CODES.inconclusive : EXIT_CODES.pass;
  }

  add({ verdict, totals }: Outcome): void {
    this.#verdicts[verdict]++;
    for (const [what, count] of Object.entries(totals)) this.#totals.set(what, (this.#totals.get(what) ?? 0) + count);
  }

  lines(): string[] {
    const { pass, fail, inconclusive } = this.#verdicts;
    return [
      [...this.#totals].map(([what, count]) => pluralize(Math.round(count), what, what)).join(", "),
      `${pluralize(this.runs, "seed")}: ${pass} passed, ${fail} failed, ${inconclusive} inconclusive`,
    ];
  }
}
