import type { LogIndex, RaftStatus } from "@ordomq/raft";
import type { NodeContext } from "../node-context.js";

/** While this many entries are uncommitted, further ones are not timed. */
const MAX_TIMED = 10_000;

/** Measures the time from the proposal of each entry on a leader to its commit, for the commit latency metric. */
export class CommitTimer {
  readonly #context: NodeContext;
  readonly #waiting: { readonly index: LogIndex; readonly term: number; readonly sinceMs: number }[] = [];

  constructor(context: NodeContext) {
    this.#context = context;
  }

  onProposed(index: LogIndex, term: number): void {
    const { stats, clock } = this.#context;
    if (stats.onCommit !== null && this.#waiting.length < MAX_TIMED)
      this.#waiting.push({ index, term, sinceMs: clock.now() });
  }

  onProgress({ term, commitIndex }: RaftStatus): void {
    if (this.#waiting.length === 0) return;
    const { stats, clock } = this.#context;
    const firstUncommitted = this.#waiting.findIndex((entry) => entry.term === term && entry.index > commitIndex);
    for (const entry of this.#waiting.splice(0, firstUncommitted < 0 ? Infinity : firstUncommitted)) {
      if (entry.term === term) stats.onCommit?.(clock.now() - entry.sinceMs);
    }
  }
}
