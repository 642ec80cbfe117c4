/**
 * Finds the batches that may hold messages with an order key, in any queue of a topic. The caller checks their records,
 * since keys can share a hash, even keys of different topics.
 *
 * All topics share one tree of postings, so neither memory nor the number of writes depends on the number of topics.
 * The tree's root is held in memory. So a look-up needs no flush, and reads no record for a recent key.
 */
import { crc32 } from "node:zlib";
import type { LogIndex } from "@ordomq/raft";
import type { BatchLocation, QueueId } from "../../state/observer.js";
import { hashBytes } from "../hash.js";
import type { IndexTable } from "./index-table.js";
import { type Candidate, compareInLog } from "./lookup-index.js";
import { isPointer, putBundles, readBundle } from "./posting-bundles.js";
import { type Children, lastIndexOnPath, LEAF_DEPTH, nodeOf, PostingTree, ROOT } from "./posting-tree.js";
import { entryAt, PostingBuffer, withHash } from "./postings.js";

export interface TreeSizes {
  /** The root spills once it has this many postings, or this many records. Each `putPostings` adds a record. */
  readonly rootPostings: number;
  readonly rootRecords: number;
  readonly nodeWeight: number;
}

const SIZES: TreeSizes = { rootPostings: 49_152, rootRecords: 1024, nodeWeight: 2048 };

/** The root spills only at a flush, so it grows somewhat past its size. */
const ROOT_HEADROOM = 1.5;

/** What a look-up finds on one level of the tree. */
interface Level {
  /** Newest first. */
  readonly postings: Iterable<Candidate>;
  /** The last entry of the hash's leaf if that is the next level, and otherwise 0. */
  readonly lastInLeaf: LogIndex;
}

export class OrderKeyIndex {
  readonly #table: IndexTable;
  readonly #tree: PostingTree;
  readonly #sizes: TreeSizes;
  /** Each store has its own, so nobody can choose keys that share a hash. */
  readonly #seed: number;
  #root = new PostingBuffer();
  /** What the root held before its last spill. It serves look-ups until that spill is flushed, and speeds up later ones. */
  #spilled = new PostingBuffer();
  #children: Children = [];
  /** The children as they were before they took `#spilled`. Look-ups go by these, which are certainly flushed. */
  #earlierChildren: Children = [];
  /** The last entry of each of the root's records. */
  #rootRecords: LogIndex[] = [];
  #writtenPostings = 0;

  constructor(table: IndexTable, storeId: string, sizes: TreeSizes = SIZES) {
    this.#table = table;
    this.#tree = new PostingTree(table, sizes.nodeWeight);
    this.#sizes = sizes;
    this.#seed = crc32(storeId);
  }

  /** The postings by which the root is over its size. */
  get excessPostings(): number {
    return Math.max(0, this.#root.count - this.#sizes.rootPostings);
  }

  get isSpillDue(): boolean {
    return this.#root.count >= this.#sizes.rootPostings || this.#rootRecords.length >= this.#sizes.rootRecords;
  }

  async open(): Promise<void> {
    const { records, children } = await this.#tree.read(ROOT, this.#table.marks.postings);
    for (const record of records) this.#root.addEncoded(record);
    this.#rootRecords = records.map((record) => entryAt(record, -1));
    this.#writtenPostings = this.#root.count;
    this.#children = this.#earlierChildren = children;
  }

  clear(): void {
    this.#emptyRoot(0);
    this.#spilled = new PostingBuffer();
    this.#children = this.#earlierChildren = [];
  }

  /** Indexes the order key at this range of the batch's records. */
  add({ topicId, queueId }: QueueId, batch: BatchLocation, records: Buffer, from: number, to: number): void {
    this.#root.add(this.hashOf(topicId, records, from, to), queueId, batch.offset, batch.entryIndex);
  }

  hashOf(topicId: number, bytes: Buffer, from: number = 0, to: number = bytes.length): number {
    return hashBytes(this.#seed ^ Math.imul(topicId, 0x9e3779b1), bytes, from, to);
  }

  /**
   * Puts the root's new postings into the table. Call it just before the table is flushed. After a restart, the entries
   * past the table's mark of postings must be added again.
   */
  putPostings(): void {
    if (this.#writtenPostings === this.#root.count) return;
    const lastIndex = this.#tree.put(ROOT, this.#table.marks.postings, this.#root.encodedAfter(this.#writtenPostings));
    this.#table.raiseMark("postings", lastIndex);
    this.#rootRecords.push(lastIndex);
    this.#writtenPostings = this.#root.count;
  }

  /** Empties the root. Call it between two entries. No flush may overlap it, and one must follow before the next call. */
  async spill(expiredThrough: LogIndex): Promise<void> {
    if (this.#root.count === 0) return;
    for (const lastIndex of this.#rootRecords) this.#tree.delete(ROOT, lastIndex);
    this.#spilled = this.#root;
    this.#earlierChildren = this.#children;
    this.#emptyRoot(Math.min(this.#spilled.count, this.#sizes.rootPostings) * ROOT_HEADROOM);
    const lastIndex = entryAt(this.#spilled.encodedAfter(0), -1);
    this.#table.raiseMark("postings", lastIndex);
    this.#table.raiseMark("expired", expiredThrough);
    if (lastIndex <= expiredThrough) return;
    const postings = putBundles(this.#table, this.#spilled);
    this.#children = await this.#tree.spill(ROOT, postings, this.#children);
  }

  /** The candidates from entry `fromIndex` on, newest first. They include all that was added before the first is asked for. */
  async *newestFirst(topicId: number, orderKey: Buffer, fromIndex: LogIndex): AsyncIterable<Candidate> {
    const hash = this.hashOf(topicId, orderKey);
    for await (const posting of this.#newestInTree(hash, fromIndex))
      yield* isPointer(posting) ? await this.#bundled(posting, hash, fromIndex) : [posting];
  }

  /** Like `newestFirst`, in the opposite order. */
  async *oldestFirst(topicId: number, orderKey: Buffer, fromIndex: LogIndex): AsyncIterable<Candidate> {
    const hash = this.hashOf(topicId, orderKey);
    for await (const posting of this.#oldestInTree(hash, fromIndex))
      yield* isPointer(posting) ? (await this.#bundled(posting, hash, fromIndex)).toReversed() : [posting];
  }

  /** Newest first. */
  async #bundled(pointer: Candidate, hash: number, fromIndex: LogIndex): Promise<Candidate[]> {
    return [...takeNewest(await readBundle(this.#table, pointer, hash), { from: fromIndex, to: Infinity })];
  }

  async *#newestInTree(hash: number, fromIndex: LogIndex): AsyncIterable<Candidate> {
    const range = { from: fromIndex, to: Infinity };
    for await (const { postings, lastInLeaf } of this.#levels(hash, fromIndex)) {
      yield* takeNewest(postings, range);
      for await (const record of this.#tree.leafNewestFirst(hash, lastInLeaf, fromIndex))
        yield* takeNewest(withHash(record, hash), range);
    }
  }

  async *#oldestInTree(hash: number, fromIndex: LogIndex): AsyncIterable<Candidate> {
    const range = { from: fromIndex, to: Infinity };
    const aboveLeaf: Candidate[] = [];
    let lastInLeaf = 0;
    for await (const level of this.#levels(hash, fromIndex)) {
      for (const posting of takeNewest(level.postings, range)) aboveLeaf.push(posting);
      ({ lastInLeaf } = level);
    }
    for await (const record of this.#tree.leafOldestFirst(hash, lastInLeaf, fromIndex))
      yield* [...takeNewest(withHash(record, hash), { ...range })].toReversed();
    yield* aboveLeaf.toReversed();
  }

  /** Postings move only downwards, so a walk from the top misses none during a spill. It may see some twice. */
  async *#levels(hash: number, fromIndex: LogIndex): AsyncIterable<Level> {
    let lastIndex = lastIndexOnPath(this.#earlierChildren, hash, 1);
    for (const buffer of [this.#root, this.#spilled]) yield { postings: buffer.withHash(hash), lastInLeaf: 0 };
    for (let depth = 1; depth < LEAF_DEPTH && lastIndex >= Math.max(1, fromIndex); depth++) {
      const { records, children } = await this.#tree.read(nodeOf(hash, depth), lastIndex, fromIndex);
      lastIndex = lastIndexOnPath(children, hash, depth + 1);
      const postings = records.toReversed().flatMap((record) => withHash(record, hash));
      yield { postings, lastInLeaf: depth + 1 === LEAF_DEPTH ? lastIndex : 0 };
    }
  }

  #emptyRoot(expectedCount: number): void {
    this.#root = new PostingBuffer(expectedCount);
    this.#rootRecords = [];
    this.#writtenPostings = 0;
  }
}

/**
 * Takes the postings of the entries with `from <= index < to`, newest first and without repeats. It lowers `to` as it
 * goes, so that a later call skips the entries that this one has taken.
 */
function* takeNewest(
  postings: Iterable<Candidate>,
  range: { readonly from: LogIndex; to: LogIndex },
): Iterable<Candidate> {
  let ofEntry: Candidate[] = [];
  for (const posting of postings) {
    if (posting.entryIndex < range.from) break;
    if (posting.entryIndex < range.to) {
      yield* distinctNewestFirst(ofEntry);
      ofEntry = [posting];
      range.to = posting.entryIndex;
    } else if (posting.entryIndex === ofEntry[0]?.entryIndex) {
      ofEntry.push(posting);
    }
  }
  yield* distinctNewestFirst(ofEntry);
}

function distinctNewestFirst(postings: Candidate[]): Candidate[] {
  if (postings.length < 2) return postings;
  const sorted = postings.toSorted((a, b) => compareInLog(b, a));
  return sorted.filter((posting, i) => i === 0 || compareInLog(posting, sorted[i - 1] ?? posting) !== 0);
}
