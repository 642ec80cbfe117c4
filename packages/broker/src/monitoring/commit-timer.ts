import type { LogIndex, RaftStatus } from "@ordomq/raft";
import type { Context } from "../context.js";

/** Beyond so many uncommitted entries, the next ones are not timed. */
const MAX_TIMED = 10_000;

/** Times a leader's entries from their proposal to their commit. */
export class CommitTimer {
  readonly #context: Context;
  readonly #waiting: { readonly index: LogIndex; readonly term: number; readonly sinceMs: number }[] = [];

  constructor(context: Context) {
    this.#context = context;
  }

  onProposed(index: LogIndex, term: number): void {
    const { tally, clock } = this.#context;
    if (tally.onCommit !== null && this.#waiting.length < MAX_TIMED)
      this.#waiting.push({ index, term, sinceMs: clock.now() });
  }

  onProgress({ term, commitIndex }: RaftStatus): void {
    const { tally, clock } = this.#context;
    const open = this.#waiting.findIndex((entry) => entry.term === term && entry.index > commitIndex);
    for (const entry of this.#waiting.splice(0, open < 0 ? Infinity : open)) {
      if (entry.term === term) tally.onCommit?.(clock.now() - entry.sinceMs);
    }
  }
}
