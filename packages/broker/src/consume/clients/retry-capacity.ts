import { checkCapacity } from "../../leader/capacity.js";
import type { LeaderContext } from "../../leader/leader-context.js";

/** Each takes up to about 50 bytes of a checkpoint. */
const MAX_PENDING_RETRIES = 500_000;
/** A count visits every subscribed queue, so it runs no more often than this. */
const COUNT_INTERVAL_MS = 1000;

/**
 * Bounds the pending retries of all client-assigned consumer groups together. Their clients go on past any number of
 * failures, so an outage of something that many of them need would otherwise make the checkpoint too large.
 */
export class RetryCapacity {
  readonly #leader: LeaderContext;
  /** The last count, and the send-backs that have been admitted since. */
  #count = 0;
  #countedAtMs = -Infinity;

  constructor(leader: LeaderContext) {
    this.#leader = leader;
  }

  /** Throws unless there is room for one more. */
  reserve(): void {
    const { leadership, context } = this.#leader;
    if (context.clock.now() - this.#countedAtMs >= COUNT_INTERVAL_MS) {
      [this.#count, this.#countedAtMs] = [0, context.clock.now()];
      for (const { clients, queues } of leadership.state.subscriptions.all())
        if (clients !== undefined) for (const { pending } of queues) this.#count += pending.size;
    }
    checkCapacity("pending retries of classic clients", this.#count, MAX_PENDING_RETRIES);
    this.#count++;
  }
}
