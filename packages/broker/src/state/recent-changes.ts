/** A reader that is further behind than this may have to read everything again. */
const KEPT = 2048;

/**
 * Lists the keys that have changed lately, so that a reader can catch up without reading everything. It is no part of
 * the replicated state, and a checkpoint leaves it out.
 */
export class RecentChanges<Key> {
  #keys: Key[] = [];
  #forgotten = 0;

  /** The number of changes so far. */
  get count(): number {
    return this.#forgotten + this.#keys.length;
  }

  record(key: Key): void {
    if (this.#keys.push(key) < 2 * KEPT) return;
    this.#keys = this.#keys.slice(KEPT);
    this.#forgotten += KEPT;
  }

  /** Returns the keys of the changes after the first `count`, or null if some of those are forgotten. */
  after(count: number): Key[] | null {
    return count < this.#forgotten ? null : this.#keys.slice(count - this.#forgotten);
  }
}
