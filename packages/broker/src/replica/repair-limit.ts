import type { Clock } from "@ordomq/protocol";

const WITHIN_MS = 600_000;

/**
 * Allows an action a limited number of times in any ten minutes. It bounds repairs, for example: a store that keeps
 * needing one has a bad disk or a bug behind it, and repairing it for ever would hide that.
 */
export class RepairLimit {
  readonly #clock: Clock;
  readonly #most: number;
  #timesMs: number[] = [];

  constructor(clock: Clock, most: number) {
    this.#clock = clock;
    this.#most = most;
  }

  /** Counts an attempt, and returns false if it is over the limit. */
  allows(): boolean {
    const nowMs = this.#clock.now();
    this.#timesMs = [...this.#timesMs.filter((atMs) => nowMs - atMs < WITHIN_MS), nowMs];
    return this.#timesMs.length <= this.#most;
  }
}
