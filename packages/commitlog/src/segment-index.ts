import { type Entry, type LogIndex, TermStarts } from "@ordomq/raft";

/** The most bytes that a read has to skip before it reaches the entry that it wants. */
const INDEX_INTERVAL_BYTES = 16 * 1024;

/** Where an entry's frame starts in its segment file. */
export interface SparseIndexEntry {
  readonly index: LogIndex;
  readonly position: number;
}

/**
 * The sparse index of one segment. It keeps the position of one log entry every few kilobytes, so its size depends on
 * the segment's bytes and not on its number of entries.
 */
export class SegmentIndex {
  readonly termStarts = new TermStarts();
  /** The segment's membership entries, which Raft needs at every start. */
  membershipChanges: Entry[] = [];
  readonly #indexes: LogIndex[] = [];
  readonly #positions: number[] = [];
  #end: SparseIndexEntry;

  constructor(start: SparseIndexEntry) {
    this.#end = start;
  }

  /** Where the next entry goes. */
  get end(): SparseIndexEntry {
    return this.#end;
  }

  add({ index, term, kind, data }: Entry, frameBytes: number): void {
    const { position } = this.#end;
    if (position + frameBytes - (this.#positions.at(-1) ?? -Infinity) > INDEX_INTERVAL_BYTES) {
      this.#indexes.push(index);
      this.#positions.push(position);
    }
    this.termStarts.add({ index, term });
    if (kind === "members") this.membershipChanges.push({ index, term, kind, data: Buffer.from(data) });
    this.#end = { index: index + 1, position: position + frameBytes };
  }

  truncateAt(end: SparseIndexEntry): void {
    this.#indexes.length = this.#positions.length = countAtMost(this.#indexes, end.index - 1);
    this.termStarts.truncateFrom(end.index);
    this.membershipChanges = this.membershipChanges.filter(({ index }) => index < end.index);
    this.#end = end;
  }

  /** A range of whole frames that holds entry `index`, and later ones up to about `maxBytes`. */
  span(index: LogIndex, maxBytes: number): { from: SparseIndexEntry; to: SparseIndexEntry } {
    const first = countAtMost(this.#indexes, index) - 1;
    const from = this.#entryAt(first);
    const last = countAtMost(this.#positions, from.position + maxBytes) - 1;
    return { from, to: this.#entryAt(Math.max(first + 1, last)) };
  }

  /**
   * Encodes pairs of u48: the end, the numbers of terms and of index entries, the term starts and the index entries.
   * Each membership entry follows, as its index, term, length and data.
   */
  encode(): Buffer {
    const numbers = [this.#end.index, this.#end.position, this.termStarts.points.length, this.#indexes.length];
    for (const { index, term } of this.termStarts.points) numbers.push(index, term);
    this.#indexes.forEach((index, i) => numbers.push(index, this.#positions[i] ?? 0));
    const membershipChanges = this.membershipChanges.flatMap(({ index, term, data }) => [
      packed([index, term, data.length]),
      data,
    ]);
    return Buffer.concat([packed(numbers), ...membershipChanges]);
  }

  static decode(bytes: Buffer): SegmentIndex {
    let at = -6;
    const next = (): number => bytes.readUIntLE((at += 6), 6);
    const segmentIndex = new SegmentIndex({ index: next(), position: next() });
    const terms = next();
    const entryCount = next();
    for (let i = 0; i < terms; i++) segmentIndex.termStarts.add({ index: next(), term: next() });
    for (let i = 0; i < entryCount; i++) {
      segmentIndex.#indexes.push(next());
      segmentIndex.#positions.push(next());
    }
    while (at + 6 < bytes.length) {
      const [index, term, length] = [next(), next(), next()];
      segmentIndex.membershipChanges.push({
        index,
        term,
        kind: "members",
        data: Buffer.from(bytes.subarray(at + 6, (at += length) + 6)),
      });
    }
    return segmentIndex;
  }

  #entryAt(i: number): SparseIndexEntry {
    const index = this.#indexes[i];
    const position = this.#positions[i];
    return index === undefined || position === undefined ? this.#end : { index, position };
  }
}

function packed(numbers: readonly number[]): Buffer {
  const bytes = Buffer.allocUnsafe(numbers.length * 6);
  numbers.forEach((number, i) => bytes.writeUIntLE(number, i * 6, 6));
  return bytes;
}

/** How many of the ascending `numbers` are at most `limit`. */
function countAtMost(numbers: readonly number[], limit: number): number {
  let low = 0;
  for (let high = numbers.length; low < high;) {
    const middle = (low + high) >>> 1;
    if ((numbers[middle] ?? Infinity) <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}
