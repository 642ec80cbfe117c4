/**
 * A posting says that a batch has a message whose order key has some hash. Postings are kept as bytes, in log order:
 * the hash (u32), the queue id (i16), the batch's first offset (u48) and its entry index (u48), all little-endian.
 */
import type { LogIndex } from "@ordomq/raft";
import type { Candidate } from "./lookup-index.js";

export const POSTING_BYTES = 18;
const [QUEUE_AT, OFFSET_AT, ENTRY_AT] = [4, 6, 12];
const BUCKETS = 16_384;
const MIN_CAPACITY = 256;

export function countOf(postings: Buffer): number {
  return postings.length / POSTING_BYTES;
}

/** A negative `i` counts from the end. */
export function entryAt(postings: Buffer, i: number): LogIndex {
  return postings.readUIntLE((i < 0 ? postings.length : 0) + i * POSTING_BYTES + ENTRY_AT, 6);
}

/** The postings of the entries after `index`. */
export function postingsAfter(postings: Buffer, index: LogIndex): Buffer {
  let low = 0;
  for (let high = countOf(postings); low < high;) {
    const middle = (low + high) >>> 1;
    if (entryAt(postings, middle) > index) high = middle;
    else low = middle + 1;
  }
  return postings.subarray(low * POSTING_BYTES);
}

/** The postings that have this hash, newest first. */
export function withHash(postings: Buffer, hash: number): Candidate[] {
  const view = viewOf(postings);
  const found = [];
  for (let at = postings.length - POSTING_BYTES; at >= 0; at -= POSTING_BYTES)
    if (hashIn(view, at) === hash) found.push(decode(view, at));
  return found;
}

/** Splits postings by `bits` bits of their hashes, above the lowest `shift`. Each part stays in log order. */
export function partition(postings: Buffer, shift: number, bits: number): Buffer[] {
  const parts = Buffer.allocUnsafe(postings.length);
  const [source, target, mask] = [viewOf(postings), viewOf(parts), 2 ** bits - 1];
  const ends = new Uint32Array(mask + 2);
  for (let at = 0; at < postings.length; at += POSTING_BYTES) {
    const next = ((hashIn(source, at) >>> shift) & mask) + 1;
    ends[next] = (ends[next] ?? 0) + POSTING_BYTES;
  }
  // Each part now gets its start, which the copying moves on to its end.
  for (let part = 1; part <= mask; part++) ends[part] = (ends[part] ?? 0) + (ends[part - 1] ?? 0);
  for (let at = 0; at < postings.length; at += POSTING_BYTES) {
    const part = (hashIn(source, at) >>> shift) & mask;
    ends[part] = copyPosting(source, at, target, ends[part] ?? 0);
  }
  return Array.from({ length: mask + 1 }, (_, part) => parts.subarray(ends[part - 1] ?? 0, ends[part]));
}

/** Postings in memory, with a hash table over them. It makes no object for a posting, and never removes one. */
export class PostingBuffer {
  #bytes: Buffer;
  #view: DataView;
  /** These two chain the postings of each bucket, newest first. They count postings from 1, and 0 ends a chain. */
  readonly #newest = new Uint32Array(BUCKETS);
  #previous: Uint32Array;
  #count = 0;

  constructor(expectedCount: number = 0) {
    const capacity = Math.max(MIN_CAPACITY, Math.ceil(expectedCount));
    this.#bytes = Buffer.allocUnsafe(capacity * POSTING_BYTES);
    this.#view = viewOf(this.#bytes);
    this.#previous = new Uint32Array(capacity + 1);
  }

  get count(): number {
    return this.#count;
  }

  /** A batch with many messages of a key nearly always gets one posting. Readers skip any repeats. */
  add(hash: number, queueId: number, offset: number, entryIndex: LogIndex): void {
    const bucket = hash & (BUCKETS - 1);
    const newest = this.#newest[bucket] ?? 0;
    if (newest > 0 && this.#holds((newest - 1) * POSTING_BYTES, hash, queueId, offset, entryIndex)) return;
    const at = this.#count * POSTING_BYTES;
    if (at === this.#bytes.length) this.#grow();
    writePosting(this.#view, at, hash, queueId, offset, entryIndex);
    this.#newest[bucket] = ++this.#count;
    this.#previous[this.#count] = newest;
  }

  addEncoded(postings: Buffer): void {
    const view = viewOf(postings);
    for (let at = 0; at < postings.length; at += POSTING_BYTES) {
      const { queueId, offset, entryIndex } = decode(view, at);
      this.add(hashIn(view, at), queueId, offset, entryIndex);
    }
  }

  /** The postings after the first `count`. */
  encodedAfter(count: number): Buffer {
    return this.#bytes.subarray(count * POSTING_BYTES, this.#count * POSTING_BYTES);
  }

  /** The postings that have this hash, newest first. */
  *withHash(hash: number): Iterable<Candidate> {
    for (let i = this.#newest[hash & (BUCKETS - 1)] ?? 0; i > 0; i = this.#previous[i] ?? 0) {
      const at = (i - 1) * POSTING_BYTES;
      if (hashIn(this.#view, at) === hash) yield decode(this.#view, at);
    }
  }

  /** Fills `found` with the number of posting `i`, counted from 0, and then of the earlier ones with its hash. Returns how many. */
  findSameHash(i: number, found: Uint32Array): number {
    const hash = hashIn(this.#view, i * POSTING_BYTES);
    let count = 0;
    for (let link = i + 1; link > 0; link = this.#previous[link] ?? 0)
      if (hashIn(this.#view, (link - 1) * POSTING_BYTES) === hash) found[count++] = link - 1;
    return count;
  }

  #holds(at: number, hash: number, queueId: number, offset: number, entryIndex: LogIndex): boolean {
    const view = this.#view;
    return (
      hashIn(view, at) === hash &&
      offsetIn(view, at) === offset &&
      queueIn(view, at) === queueId &&
      entryIn(view, at) === entryIndex
    );
  }

  #grow(): void {
    const [bytes, previous] = [Buffer.allocUnsafe(2 * this.#bytes.length), new Uint32Array(2 * this.#count + 1)];
    bytes.set(this.#bytes);
    previous.set(this.#previous);
    this.#bytes = bytes;
    this.#view = viewOf(bytes);
    this.#previous = previous;
  }
}

export function writePosting(
  view: DataView,
  at: number,
  hash: number,
  queueId: number,
  offset: number,
  entryIndex: LogIndex,
): void {
  view.setUint32(at, hash, true);
  view.setInt16(at + QUEUE_AT, queueId, true);
  setUint48(view, at + OFFSET_AT, offset);
  setUint48(view, at + ENTRY_AT, entryIndex);
}

/** Returns the position after the copy. For so few bytes, this is quicker than a call into Buffer's native code. */
export function copyPosting(source: DataView, at: number, target: DataView, to: number): number {
  for (let i = 0; i < 16; i += 4) target.setInt32(to + i, source.getInt32(at + i, true), true);
  target.setUint16(to + 16, source.getUint16(at + 16, true), true);
  return to + POSTING_BYTES;
}

export function hashIn(view: DataView, at: number): number {
  return view.getUint32(at, true);
}

export function queueIn(view: DataView, at: number): number {
  return view.getInt16(at + QUEUE_AT, true);
}

export function offsetIn(view: DataView, at: number): number {
  return getUint48(view, at + OFFSET_AT);
}

export function entryIn(view: DataView, at: number): LogIndex {
  return getUint48(view, at + ENTRY_AT);
}

export function viewOf({ buffer, byteOffset, length }: Buffer): DataView {
  return new DataView(buffer, byteOffset, length);
}

function decode(view: DataView, at: number): Candidate {
  return { queueId: queueIn(view, at), offset: offsetIn(view, at), entryIndex: entryIn(view, at) };
}

function getUint48(view: DataView, at: number): number {
  return view.getUint32(at, true) + view.getUint16(at + 4, true) * 2 ** 32;
}

function setUint48(view: DataView, at: number, number: number): void {
  view.setUint32(at, number >>> 0, true);
  view.setUint16(at + 4, number / 2 ** 32, true);
}
