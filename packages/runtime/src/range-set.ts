/** A set of integers, stored as sorted half-open ranges `[from, to)`. */
export class RangeSet {
  /** The bounds are strictly increasing, so no two ranges touch. */
  readonly #bounds: number[] = [];

  constructor(bounds: readonly number[] = []) {
    this.addAll(bounds);
  }

  /** The ranges as a flat list of `from, to` pairs, in order. The array changes when the set does. */
  get bounds(): readonly number[] {
    return this.#bounds;
  }

  get empty(): boolean {
    return this.#bounds.length === 0;
  }

  get ranges(): number {
    return this.#bounds.length / 2;
  }

  get count(): number {
    return this.#bounds.reduce((sum, bound, i) => (i % 2 === 0 ? sum - bound : sum + bound), 0);
  }

  /** The smallest member, or Infinity if the set is empty. */
  get first(): number {
    return this.#bounds[0] ?? Infinity;
  }

  /** The largest member plus one, or 0 if the set is empty. */
  get end(): number {
    return this.#bounds.at(-1) ?? 0;
  }

  static *pairs(bounds: readonly number[]): Iterable<[from: number, to: number]> {
    for (let i = 0; i + 1 < bounds.length; i += 2) yield [bounds[i] ?? 0, bounds[i + 1] ?? 0];
  }

  has(number: number): boolean {
    return this.#rank(number) % 2 === 1;
  }

  /** The smallest integer at or above `number` that is not in the set. */
  nextMissing(number: number): number {
    const rank = this.#rank(number);
    return rank % 2 === 1 ? (this.#bounds[rank] ?? number) : number;
  }

  add(from: number, to: number = from + 1): void {
    const last = this.#bounds.length - 1;
    // Acks mostly come in order, and extending the last range needs no search or allocation.
    if (last > 0 && from === this.#bounds[last] && to > from) this.#bounds[last] = to;
    else this.#setRange(from, to, 0);
  }

  delete(from: number, to: number = from + 1): void {
    this.#setRange(from, to, 1);
  }

  addAll(bounds: readonly number[]): void {
    for (let i = 0; i + 1 < bounds.length; i += 2) this.add(bounds[i] ?? 0, bounds[i + 1]);
  }

  deleteAll(bounds: readonly number[]): void {
    for (let i = 0; i + 1 < bounds.length; i += 2) this.delete(bounds[i] ?? 0, bounds[i + 1]);
  }

  /** Removes up to `max` of the smallest members, and returns their bounds. */
  take(max: number = Infinity): number[] {
    if (max === Infinity) return this.#bounds.splice(0);
    const taken: number[] = [];
    let left = max;
    for (const [from, to] of RangeSet.pairs(this.#bounds)) {
      if (left <= 0) break;
      taken.push(from, Math.min(to, from + left));
      left -= to - from;
    }
    this.delete(0, taken.at(-1) ?? 0);
    return taken;
  }

  /**
   * Adds `[from, to)` if `parity` is 0, and removes it if `parity` is 1. An end of that range becomes a bound when its
   * rank modulo 2 equals `parity`, that is, when the numbers just outside it are in the opposite state.
   */
  #setRange(from: number, to: number, parity: 0 | 1): void {
    if (from >= to) return;
    const before = this.#rank(from - 1);
    const through = this.#rank(to);
    const bounds = this.#bounds;
    if (before % 2 !== parity && through % 2 !== parity) bounds.splice(before, through - before);
    else if (before % 2 !== parity) bounds.splice(before, through - before, to);
    else if (through % 2 !== parity) bounds.splice(before, through - before, from);
    else bounds.splice(before, through - before, from, to);
  }

  /** Counts the bounds at or below `number`. The count is odd exactly for members of the set. */
  #rank(number: number): number {
    let low = 0;
    for (let high = this.#bounds.length; low < high;) {
      const middle = (low + high) >>> 1;
      if ((this.#bounds[middle] ?? Infinity) <= number) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
