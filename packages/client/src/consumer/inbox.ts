import { isReady, type Lane, type Ticket } from "./ticket.js";

/**
 * The ordering groups, from all of a consumer's queues, that have a message ready to start. They are served
 * round-robin.
 */
export class Inbox {
  /** The number of waiting messages in all ordering groups. The process queues update it. */
  waiting = 0;
  onReady: () => void = () => {};
  #ready = new Set<Lane>();
  /**
   * Ordering groups whose queue may not start handlers at present. They keep their order, so that each is served
   * however short the session's lease is.
   */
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

  /**
   * Takes messages from the front of the next ready ordering group; `count` says how many. Returns none if no ordering
   * group is ready.
   */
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
