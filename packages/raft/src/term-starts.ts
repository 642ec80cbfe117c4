import type { LogIndex, LogPoint, Term } from "./types.js";

/** The term of every entry in a run of the log, kept as the first entry of each term. */
export class TermStarts {
  readonly #points: LogPoint[];

  constructor(points: readonly LogPoint[] = []) {
    this.#points = [...points];
  }

  /** In order. */
  get points(): readonly LogPoint[] {
    return this.#points;
  }

  /** 0 before the first entry. */
  termAt(index: LogIndex): Term {
    return this.#points.findLast((start) => start.index <= index)?.term ?? 0;
  }

  /** Call for entries in order. Those that begin no term may be left out. */
  add({ index, term }: LogPoint): void {
    if (term !== this.#points.at(-1)?.term) this.#points.push({ index, term });
  }

  /** Forgets all before the point, which must lie in the run or replace it. */
  startAt({ index, term }: LogPoint): void {
    const later = this.termAt(index) === term ? this.#points.filter((start) => start.index > index) : [];
    this.#points.splice(0, Infinity, { index, term }, ...later);
  }

  truncateFrom(index: LogIndex): void {
    while ((this.#points.at(-1)?.index ?? 0) >= index) this.#points.pop();
  }
}
