/** How retry loops wait: how long between attempts, and how they all end when their client closes. */
import type { Clock } from "@ordomq/protocol";
import { Changes, OrdoError } from "@ordomq/protocol";

/** Retries slow down as an outage goes on, and add about an eighth to its length at most. */
export function retryDelayMs(waitedMs: number): number {
  return Math.min(500, Math.max(10, waitedMs / 8));
}

/** Whether a client is still open. Every retry loop sleeps through this, so that closing the client ends them all. */
export class Lifetime {
  readonly changes: Changes;
  #closed = false;

  constructor(clock: Clock) {
    this.changes = new Changes(clock);
  }

  get closed(): boolean {
    return this.#closed;
  }

  check(): void {
    if (this.#closed) throw new OrdoError("CLOSED", "the client is closed");
  }

  /** Waits for `ms`, or until `done` holds. Throws if the client closes. */
  async pause(ms: number, done: () => boolean = () => false): Promise<void> {
    await this.changes.until(() => this.#closed || done(), ms);
    this.check();
  }

  close(): void {
    this.#closed = true;
    this.changes.announce();
  }
}
