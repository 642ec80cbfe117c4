import type { Clock } from "@ordomq/runtime";
import { RateCounter } from "./rate-counter.js";

/** The counters that a node keeps for its metrics. No decision of the node depends on them. */
export class BrokerStats {
  /** Messages stored, by topic. Only a serving leader counts them, so replaying the log adds nothing. */
  readonly stored: RateCounter;
  /** Messages delivered, by `subscriptionKey`. */
  readonly delivered: RateCounter;
  readonly repairs = { log: 0, index: 0, archive: 0 };
  elections = 0;
  /** Receives the commit latency of each entry that this node proposed. */
  onCommit: ((elapsedMs: number) => void) | null = null;

  constructor(clock: Clock) {
    this.stored = new RateCounter(clock);
    this.delivered = new RateCounter(clock);
  }
}

export function subscriptionKey({ group, topic }: { readonly group: string; readonly topic: string }): string {
  return `${group}/${topic}`;
}
