import { OrdoError } from "@ordomq/protocol";
import { Semaphore } from "async-mutex";

/** A look-up calls this before it reads a message from an archive. It may throw to end the attempt. */
export type BeforeArchiveRead = () => void;

/** It is an `OrdoError`, since the reader takes any other error for a fault of the node. */
class NeedsArchive extends OrdoError {
  constructor() {
    super("UNAVAILABLE", "the look-up needs an archive");
  }
}

/**
 * Limits how many look-ups run at once. An archive can take seconds to answer, so a look-up that comes to one gives up
 * its slot, and starts again among those that read archives. It keeps nothing in memory while it waits there.
 */
export class LookupLimiter {
  readonly #log: Slots;
  readonly #archives: Slots;

  constructor(maxRunning: number, maxWaiting: number) {
    this.#log = new Slots(maxRunning, maxWaiting);
    this.#archives = new Slots(maxRunning, maxWaiting);
  }

  async run<T>(lookup: (beforeArchiveRead: BeforeArchiveRead) => Promise<T>): Promise<T> {
    try {
      return await this.#log.run(() => lookup(refuseArchive));
    } catch (error) {
      if (!(error instanceof NeedsArchive)) throw error;
      return this.#archives.run(() => lookup(() => {}));
    }
  }
}

function refuseArchive(): never {
  throw new NeedsArchive();
}

/** A bounded number of look-ups wait in arrival order, and the rest are refused. */
class Slots {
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
