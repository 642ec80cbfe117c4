import { OrdoError } from "@ordomq/protocol";
import { Semaphore } from "async-mutex";

/** Limits how many lookups run at once. A bounded number more wait in arrival order, and the rest are refused. */
export class LookupLimiter {
  readonly #semaphore: Semaphore;
  readonly #maxRunning: number;
  readonly #maxWaiting: number;
  /** The lookups that are running or waiting. */
  #admitted = 0;

  constructor(maxRunning: number, maxWaiting: number) {
    this.#semaphore = new Semaphore(maxRunning);
    this.#maxRunning = maxRunning;
    this.#maxWaiting = maxWaiting;
  }

  async run<T>(lookup: () => Promise<T>): Promise<T> {
    if (this.#admitted >= this.#maxRunning + this.#maxWaiting)
      throw new OrdoError("UNAVAILABLE", `${this.#maxWaiting} look-ups are waiting already`);
    this.#admitted++;
    try {
      return await this.#semaphore.runExclusive(lookup);
    } finally {
      this.#admitted--;
    }
  }
}
