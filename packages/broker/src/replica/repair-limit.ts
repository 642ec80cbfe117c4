import type { Clock } from "@ordomq/protocol";

const WITHIN_MS = 600_000;

/** What keeps needing repair has a bad disk or a bug behind it, and repairing it for ever would hide that. */
export class RepairLimit {
  readonly #clock: Clock;
  readonly #most: number;
  #timesMs: number[] = [];

  constructor(clock: Clock, most: number) {
    this.#clock = clock;
    this.#most = most;
  }

  /** Counts a repair. False when it is one too many in ten minutes. */
  allows(): boolean {
    const nowMs = this.#clock.now();
    this.#timesMs = [...this.#timesMs.filter((atMs) => nowMs - atMs < WITHIN_MS), nowMs];
    return this.#timesMs.length <= this.#most;
  }
}
