import { OrderedMap } from "@js-sdsl/ordered-map";

type Wait = readonly [untilMs: number, offset: number];

/**
 * Holds the offsets of one queue that wait for their redelivery, by the monotonic clock.
 * The waits are in a search tree rather than a heap, because every POP ack removes one before it is due.
 */
export class RetrySchedule {
  readonly #soonestFirst = new OrderedMap<Wait, null>([], (a, b) => a[0] - b[0] || a[1] - b[1]);
  readonly #byOffset = new Map<number, Wait>();

  get nextAtMs(): number {
    return this.#soonest?.[0] ?? Infinity;
  }

  has(offset: number): boolean {
    return this.#byOffset.has(offset);
  }

  /** An offset that is waiting already keeps its time. */
  add(offset: number, untilMs: number): void {
    if (this.has(offset)) return;
    const wait: Wait = [untilMs, offset];
    this.#byOffset.set(offset, wait);
    this.#soonestFirst.setElement(wait, null);
  }

  delete(offset: number): void {
    const wait = this.#byOffset.get(offset);
    if (wait === undefined) return;
    this.#byOffset.delete(offset);
    this.#soonestFirst.eraseElementByKey(wait);
  }

  takeDue(nowMs: number): number[] {
    const due: number[] = [];
    for (let wait = this.#soonest; wait !== undefined && wait[0] <= nowMs; wait = this.#soonest) {
      due.push(wait[1]);
      this.delete(wait[1]);
    }
    return due;
  }

  get #soonest(): Wait | undefined {
    return this.#soonestFirst.front()?.[0];
  }
}
