import { type Entry, type LogIndex, TermStarts } from "@ordomq/raft";

/** The most bytes that a read has to skip before it reaches the entry that it wants. */
const LANDMARK_SPACING_BYTES = 16 * 1024;

/** Where an entry's frame starts in its segment file. */
export interface Landmark {
  readonly index: LogIndex;
  readonly position: number;
}

/**
 * The sparse index of one segment. It keeps the position of one log entry every few kilobytes, so its size depends on
 * the segment's bytes and not on its number of entries.
 */
export class SegmentMap {
  readonly termStarts = new TermStarts();
  /** The segment's membership entries, which Raft needs at every start. */
  changes: Entry[] = [];
  readonly #indexes: LogIndex[] = [];
  readonly #positions: number[] = [];
  #end: Landmark;

  constructor(start: Landmark) {
    this.#end = start;
  }

  /** Where the next entry goes. */
  get end(): Landmark {
    return this.#end;
  }

  add({ index, term, kind, data }: Entry, frameBytes: number): void {
    const { position } = this.#end;
    if (position + frameBytes - (this.#positions.at(-1) ?? -Infinity) > LANDMARK_SPACING_BYTES) {
      this.#indexes.push(index);
      this.#positions.push(position);
    }
    this.termStarts.add({ index, term });
    if (kind === "members") this.changes.push({ index, term, kind, data: Buffer.from(data) });
    this.#end = { index: index + 1, position: position + frameBytes };
  }

  cutAt(end: Landmark): void {
    this.#indexes.length = this.#positions.length = countAtMost(this.#indexes, end.index - 1);
    this.termStarts.truncateFrom(end.index);
    this.changes = this.changes.filter(({ index }) => index < end.index);
    this.#end = end;
  }

  /** A range of whole frames that holds entry `index`, and later ones up to about `maxBytes`. */
  span(index: LogIndex, maxBytes: number): { from: Landmark; to: Landmark } {
    const first = countAtMost(this.#indexes, index) - 1;
    const from = this.#landmark(first);
    const last = countAtMost(this.#positions, from.position + maxBytes) - 1;
    return { from, to: this.#landmark(Math.max(first + 1, last)) };
  }

  /**
   * Encodes pairs of u48: the end, the numbers of terms and of index entries, the term starts and the index entries.
   * Each membership entry follows, as its index, term, length and data.
   */
  encode(): Buffer {
    const numbers = [this.#end.index, this.#end.position, this.termStarts.points.length, this.#indexes.length];
    for (const { index, term } of this.termStarts.points) numbers.push(index, term);
    this.#indexes.forEach((index, i) => numbers.push(index, this.#positions[i] ?? 0));
    const changes = this.changes.flatMap(({ index, term, data }) => [packed([index, term, data.length]), data]);
    return Buffer.concat([packed(numbers), ...changes]);
  }

  static decode(bytes: Buffer): SegmentMap {
    let at = -6;
    const next = (): number => bytes.readUIntLE((at += 6), 6);
    const map = new SegmentMap({ index: next(), position: next() });
    const terms = next();
    const landmarks = next();
    for (let i = 0; i < terms; i++) map.termStarts.add({ index: next(), term: next() });
    for (let i = 0; i < landmarks; i++) {
      map.#indexes.push(next());
      map.#positions.push(next());
    }
    while (at + 6 < bytes.length) {
      const [index, term, length] = [next(), next(), next()];
      map.changes.push({ index, term, kind: "members", data: Buffer.from(bytes.subarray(at + 6, (at += length) + 6)) });
    }
    return map;
  }

  #landmark(i: number): Landmark {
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
