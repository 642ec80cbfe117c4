interface Wait {
  readonly offset: number;
  readonly untilMs: number;
}

/** The offsets of one queue that wait for a retry, by the monotonic clock. */
export class RetrySchedule {
  /** Soonest first. */
  readonly #waits: Wait[] = [];
  readonly #byOffset = new Map<number, Wait>();

  get nextAtMs(): number {
    return this.#waits[0]?.untilMs ?? Infinity;
  }

  has(offset: number): boolean {
    return this.#byOffset.has(offset);
  }

  /** A wait that has begun is not changed. */
  add(offset: number, untilMs: number): void {
    if (this.has(offset)) return;
    const wait = { offset, untilMs };
    this.#byOffset.set(offset, wait);
    this.#waits.splice(this.#waits.findLastIndex((other) => other.untilMs <= untilMs) + 1, 0, wait);
  }

  delete(offset: number): void {
    const wait = this.#byOffset.get(offset);
    if (wait === undefined) return;
    this.#byOffset.delete(offset);
    this.#waits.splice(this.#waits.indexOf(wait), 1);
  }

  takeDue(nowMs: number): number[] {
    if (this.nextAtMs > nowMs) return [];
    const later = this.#waits.findIndex(({ untilMs }) => untilMs > nowMs);
    const due = this.#waits.splice(0, later < 0 ? Infinity : later).map(({ offset }) => offset);
    for (const offset of due) this.#byOffset.delete(offset);
    return due;
  }
}
