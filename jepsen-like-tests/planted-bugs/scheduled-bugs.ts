/** Bugs to plant in delayed messages and transactions. */
import type { Bug } from "./bug.js";

export const SCHEDULED_BUGS: readonly Bug[] = [
  {
    name: "a timer races a cancellation without a lock",
    workload: "delayed",
    file: "broker/src/scheduled/scheduler.ts",
    right: "due.map(lockNameOf)",
    wrong: "due.slice(0, 0).map(lockNameOf)",
  },
  {
    name: "a new leader forgets the timers",
    workload: "delayed",
    file: "broker/src/scheduled/scheduler.ts",
    right: "if (leader.leadership.state.scheduledMessages > 0) this.#next = firstTimerAt(0);",
    wrong: "",
  },
  {
    name: "a later decision overrules the first",
    workload: "transactions",
    file: "broker/src/scheduled/decide.ts",
    right: 'if (state.outcome === "pending") {',
    wrong: 'if (state.outcome !== "released") {',
  },
  {
    name: "a decision is not carried over a trim",
    workload: "transactions",
    archive: true,
    file: "broker/src/retention/keep-decisions.ts",
    right: "decisions.length > 0 && !dryRun",
    wrong: "decisions.length < 0 && !dryRun",
  },
  {
    name: "a transaction is discarded after its last check",
    workload: "undecided",
    file: "broker/src/scheduled/transaction-checker.ts",
    right: "postpone(exhausted, NEVER_MS, false)",
    wrong: 'leadership.commit({ $case: "discardScheduled", value: { scheduled: exhausted } })',
  },
];
