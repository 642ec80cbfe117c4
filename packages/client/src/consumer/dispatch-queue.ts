import { LinkedList } from "../linked-list.js";
import { type InFlightMessage, isReady, type OrderingGroup } from "./in-flight-message.js";

/**
 * The ordering groups, from all of a consumer's queues, that have a message ready to start. They are served
 * round-robin.
 */
export class DispatchQueue {
  /** The number of waiting messages in all ordering groups. The process queues update it. */
  waiting = 0;
  onReady: () => void = () => {};
  readonly #ready = new LinkedList<OrderingGroup>();
  /**
   * Ordering groups whose queue may not start handlers at present. They keep their place in the round-robin order, so
   * that none starves even if the session's lease keeps running out.
   */
  readonly #stalled = new Set<OrderingGroup>();

  /** At most this many calls of `take` could succeed now. */
  get available(): number {
    return this.#ready.first?.id === 0 ? Math.max(this.waiting, this.#ready.size) : this.#ready.size;
  }

  offer(orderingGroup: OrderingGroup): void {
    if (!isReady(orderingGroup)) return;
    this.#append(orderingGroup);
    this.onReady();
  }

  remove(orderingGroup: OrderingGroup): void {
    this.#ready.delete(orderingGroup.readyLink);
    this.#stalled.delete(orderingGroup);
  }

  /** Call when a queue's `mayStart` may have become true. */
  resume(): void {
    if (this.#stalled.size === 0) return;
    for (const orderingGroup of [...this.#stalled].toReversed()) {
      this.#ready.delete(orderingGroup.readyLink);
      orderingGroup.readyLink = this.#ready.addFirst(orderingGroup);
    }
    this.#stalled.clear();
    this.onReady();
  }

  /**
   * Takes messages from the front of the next ready ordering group; `count` says how many. Returns none if no ordering
   * group is ready.
   */
  take(count: (waiting: LinkedList<InFlightMessage>) => number): InFlightMessage[] {
    for (let orderingGroup = this.#ready.shift(); orderingGroup !== undefined; orderingGroup = this.#ready.shift()) {
      if (!isReady(orderingGroup)) continue;
      if (!orderingGroup.ackTarget.mayStart) {
        this.#stalled.add(orderingGroup);
        continue;
      }
      const taken = orderingGroup.ackTarget.take(orderingGroup, count(orderingGroup.waiting));
      if (isReady(orderingGroup)) this.#append(orderingGroup);
      return taken;
    }
    return [];
  }

  /** An ordering group that is among the ready ones already keeps its place. */
  #append(orderingGroup: OrderingGroup): void {
    if (!this.#ready.has(orderingGroup.readyLink)) orderingGroup.readyLink = this.#ready.add(orderingGroup);
  }
}
