import type { LogIndex, LogPoint, Term } from "./types.js";

/** Knows the term of every entry in a range of the log, by keeping the first entry of each term. */
export class TermStarts {
  readonly #points: LogPoint[];

  constructor(points: readonly LogPoint[] = []) {
    this.#points = [...points];
  }

  /** The first entry of each term, in log order. */
  get points(): readonly LogPoint[] {
    return this.#points;
  }

  /** Returns 0 for an index before the first entry. */
  termAt(index: LogIndex): Term {
    return this.#points.findLast((start) => start.index <= index)?.term ?? 0;
  }

  /** Call this for entries in log order. Entries that begin no term may be left out. */
  add({ index, term }: LogPoint): void {
    if (term !== this.#points.at(-1)?.term) this.#points.push({ index, term });
  }

  /** Forgets everything before the point. A point that is not in the range replaces the whole range. */
  compactTo({ index, term }: LogPoint): void {
    const later = this.termAt(index) === term ? this.#points.filter((start) => start.index > index) : [];
    this.#points.splice(0, Infinity, { index, term }, ...later);
  }

  truncateFrom(index: LogIndex): void {
    while ((this.#points.at(-1)?.index ?? 0) >= index) this.#points.pop();
  }
}
