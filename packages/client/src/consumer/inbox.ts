import { isReady, type Lane, type Ticket } from "./ticket.js";

/** The lanes of all of a consumer's queues that have a message to start, in the order of their turns. */
export class Inbox {
  /** The tickets in all lanes. Their queues keep the count. */
  waiting = 0;
  onReady: () => void = () => {};
  #ready = new Set<Lane>();
  /** In the order in which they were held up, so that each gets its turn however short the lease. */
  readonly #stalled = new Set<Lane>();

  /** At most this many calls of `take` could succeed now. */
  get available(): number {
    const [first] = this.#ready;
    return first?.id === 0 ? Math.max(this.waiting, this.#ready.size) : this.#ready.size;
  }

  offer(lane: Lane): void {
    if (!isReady(lane)) return;
    this.#ready.add(lane);
    this.onReady();
  }

  forget(lane: Lane): void {
    this.#ready.delete(lane);
    this.#stalled.delete(lane);
  }

  /** Call when a queue's `mayStart` may have become true. */
  resume(): void {
    if (this.#stalled.size === 0) return;
    this.#ready = new Set([...this.#stalled, ...this.#ready]);
    this.#stalled.clear();
    this.onReady();
  }

  /** Tickets from the front of the next lane; `count` says how many. Empty when no lane is ready. */
  take(count: (waiting: readonly Ticket[]) => number): Ticket[] {
    for (const lane of this.#ready) {
      this.#ready.delete(lane);
      if (!isReady(lane)) continue;
      if (!lane.issuer.mayStart) {
        this.#stalled.add(lane);
        continue;
      }
      const tickets = lane.issuer.issue(lane, count(lane.waiting));
      if (isReady(lane)) this.#ready.add(lane);
      return tickets;
    }
    return [];
  }
}
