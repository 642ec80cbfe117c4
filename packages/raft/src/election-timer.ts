import type { RaftConfig } from "./types.js";

const FAST_TIMEOUT_MAX_TICKS = 3;
const MAX_DOUBLINGS = 3;

/** Counts ticks toward a randomized election timeout. */
export class ElectionTimer {
  readonly #config: Pick<RaftConfig, "electionTicks" | "random">;
  #elapsedTicks = 0;
  #timeoutTicks = 0;

  constructor(config: Pick<RaftConfig, "electionTicks" | "random">) {
    this.#config = config;
    this.restart();
  }

  /** Whether less than the minimum election timeout has passed since the last restart. */
  get restartedRecently(): boolean {
    return this.#elapsedTicks < this.#config.electionTicks;
  }

  get remainingTicks(): number {
    return this.#timeoutTicks - this.#elapsedTicks;
  }

  /** Returns true when the timeout has passed. */
  tick(): boolean {
    return ++this.#elapsedTicks >= this.#timeoutTicks;
  }

  /** The voters' disks may be slower than the timeout, so it doubles with each election that has failed. */
  restart(failedElections = 0): void {
    const { electionTicks, random } = this.#config;
    const ticks = electionTicks + Math.floor(random() * (electionTicks / 2 + 1));
    this.#elapsedTicks = 0;
    this.#timeoutTicks = ticks * 2 ** Math.min(failedElections, MAX_DOUBLINGS);
  }

  /** Restarts with a timeout of a few ticks, for when waiting is known to be useless. */
  restartFast(): void {
    this.#elapsedTicks = 0;
    this.#timeoutTicks = 1 + Math.floor(this.#config.random() * FAST_TIMEOUT_MAX_TICKS);
  }
}
