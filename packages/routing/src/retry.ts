/** How retry loops wait: how long between attempts, and how they all end when their client closes. */
import { OrdoError } from "@ordomq/protocol";
import { type Clock, Condition } from "@ordomq/runtime";

/**
 * The wait before the next retry. It grows as an outage goes on, and lengthens the outage by about an eighth at most.
 */
export function retryDelayMs(waitedMs: number): number {
  return Math.min(500, Math.max(10, waitedMs / 8));
}

/** Whether a client is still open. Every retry loop sleeps through this, so that closing the client ends them all. */
export class Lifetime {
  readonly condition: Condition;
  #closed = false;

  constructor(clock: Clock) {
    this.condition = new Condition(clock);
  }

  get closed(): boolean {
    return this.#closed;
  }

  throwIfClosed(): void {
    if (this.#closed) throw new OrdoError("CLOSED", "the client is closed");
  }

  /** Waits for `ms`, or until `done` holds. Throws if the client closes. */
  async sleep(ms: number, done: () => boolean = () => false): Promise<void> {
    await this.condition.until(() => this.#closed || done(), ms);
    this.throwIfClosed();
  }

  close(): void {
    this.#closed = true;
    this.condition.notifyAll();
  }
}
