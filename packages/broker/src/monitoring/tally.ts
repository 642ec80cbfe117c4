import type { Clock } from "@ordomq/protocol";
import { Rates } from "./rates.js";

/** What a node counts for its metrics. Nothing that it does depends on these. */
export class Tally {
  /** By topic, and only while the node serves, so that a replay counts nothing. */
  readonly stored: Rates;
  /** By `readerKey`. */
  readonly delivered: Rates;
  readonly repairs = { log: 0, index: 0 };
  elections = 0;
  /** Is told how long each entry that this node proposed took to commit. */
  onCommit: ((elapsedMs: number) => void) | null = null;

  constructor(clock: Clock) {
    this.stored = new Rates(clock);
    this.delivered = new Rates(clock);
  }
}

export function readerKey({ group, topic }: { readonly group: string; readonly topic: string }): string {
  return `${group}/${topic}`;
}
