import type { Clock } from "@ordomq/runtime";

const WINDOW_MS = 600_000;

/**
 * Allows an action a limited number of times in any ten minutes. It bounds repairs, for example: a store that keeps
 * needing one has a bad disk or a bug behind it, and repairing it for ever would hide that.
 */
export class SlidingWindowLimit {
  readonly #clock: Clock;
  readonly #limit: number;
  #timesMs: number[] = [];

  constructor(clock: Clock, limit: number) {
    this.#clock = clock;
    this.#limit = limit;
  }

  /** Counts an attempt, and returns false if it is over the limit. */
  tryAcquire(): boolean {
    const nowMs = this.#clock.now();
    this.#timesMs = [...this.#timesMs.filter((atMs) => nowMs - atMs < WINDOW_MS), nowMs];
    return this.#timesMs.length <= this.#limit;
  }
}
