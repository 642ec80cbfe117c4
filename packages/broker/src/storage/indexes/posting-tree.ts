/**
 * Stores postings in a buffer tree over their hashes. A node covers the hashes with one prefix, and holds their postings
 * in a few records. When it is full, it spills them all into its children, one record for each. So a record is written
 * for a hundred postings or more, a hash's postings lie on one path with the newest on top, and a look-up reads one
 * node of bounded size on each level. The tree gets one level deeper for 16 times the postings.
 *
 * A leaf covers a single hash, and never spills. Only a key with messages in thousands of the root's spills reaches one.
 *
 * Key: "u", the node's depth and prefix as one number, the entry index of the record's last posting.
 * Value: the last entry that the node had taken before this record, and postings. No entry's postings are split between
 * two records of a node.
 *
 * A node that has spilled has one more record, with the highest entry index. Its value is each child's weight, and the
 * last entry that the child has taken.
 *
 * So a chain leads from a parent through its child's records to what that child has spilled. LevelDB can lose a record
 * without an error, and a read then finds the chain broken at an entry that has not expired.
 */
import type { LogIndex } from "@ordomq/raft";
import { IndexCorrupted, type Pair } from "./index-store.js";
import { type IndexTable, MAX_U48, numberAt, pack, packNumbers } from "./index-table.js";
import { countOf, entryAt, partition, postingsAfter } from "./postings.js";

/** The length in bits of the prefixes at each depth. The root is kept in memory too, so it can be larger and wider. */
const PREFIX_BITS = [0, 8, 12, 16, 20, 24, 28, 32] as const;
export const LEAF_DEPTH = PREFIX_BITS.length - 1;
/** A node's weight is its postings, plus this much for each record, so that tiny records cannot pile up. */
const RECORD_WEIGHT = 32;
const CHILDREN_INDEX = MAX_U48 - 1;

export interface TreeNode {
  readonly depth: number;
  readonly prefix: number;
}

export const ROOT: TreeNode = { depth: 0, prefix: 0 };

interface Child {
  readonly weight: number;
  /** The last entry of which the child or its descendants have postings, or 0 if they have none. */
  readonly lastIndex: LogIndex;
}

const EMPTY_CHILD: Child = { weight: 0, lastIndex: 0 };

/** It is empty for a node that has not spilled. */
export type Children = readonly Child[];

export interface NodeContent {
  /** Oldest first. */
  readonly records: readonly Buffer[];
  readonly children: Children;
}

export function nodeOf(hash: number, depth: number): TreeNode {
  return { depth, prefix: Math.floor(hash / 2 ** (32 - bitsAt(depth))) };
}

/** The last entry that the node at `depth` on this hash's path has taken from its parent, whose children these are. */
export function lastIndexOnPath(children: Children, hash: number, depth: number): LogIndex {
  return children[nodeOf(hash, depth).prefix % children.length]?.lastIndex ?? 0;
}

/** The record is of no use once this entry has expired. */
export function lastEntryOfNodeRecord([key, value]: Pair): LogIndex {
  return indexOf(key) === CHILDREN_INDEX ? lastSpilled(decodeChildren(value)) : indexOf(key);
}

/** Reads see only what has been flushed. A spill is flushed whole, so they never see a part of one. */
export class PostingTree {
  readonly #table: IndexTable;
  readonly #nodeWeight: number;

  /** A node is full at a weight between `nodeWeight` and twice that. */
  constructor(table: IndexTable, nodeWeight: number) {
    this.#table = table;
    this.#nodeWeight = nodeWeight;
  }

  /**
   * Reads a node other than a leaf, without the records that end before `fromIndex` or have expired. The node must have
   * taken the entry `lastIndex`, and may have taken later ones since its parent was read.
   */
  async read(node: TreeNode, lastIndex: LogIndex, fromIndex: LogIndex = 0): Promise<NodeContent> {
    const pairs = await this.#table.scan(keyOf(node, fromIndex), keyOf(node, MAX_U48), Infinity);
    const values = new Map(pairs.map(([key, value]) => [indexOf(key), value]));
    const children = decodeChildren(values.get(CHILDREN_INDEX));
    values.delete(CHILDREN_INDEX);
    const oldest = Math.max(fromIndex, lastSpilled(children) + 1);
    const records = [];
    for (let index = Math.max(lastIndex, ...values.keys()); this.#mustHave(index, oldest);) {
      const value = values.get(index) ?? missing();
      records.push(postingsOf(value));
      index = previousOf(value);
    }
    return { records: records.toReversed(), children };
  }

  /** The records of a leaf that end from `fromIndex` through `lastIndex`, one at a time. */
  async *leafNewestFirst(hash: number, lastIndex: LogIndex, fromIndex: LogIndex): AsyncIterable<Buffer> {
    for (let index = lastIndex; this.#mustHave(index, fromIndex);) {
      const [value] = await this.#table.get([keyOf(nodeOf(hash, LEAF_DEPTH), index)]);
      if (!value) return this.#mustHave(index, fromIndex) ? missing() : undefined;
      yield postingsOf(value);
      index = previousOf(value);
    }
  }

  /** Like `leafNewestFirst`, in the opposite order. */
  async *leafOldestFirst(hash: number, lastIndex: LogIndex, fromIndex: LogIndex): AsyncIterable<Buffer> {
    const leaf = nodeOf(hash, LEAF_DEPTH);
    for (let from = fromIndex; this.#mustHave(lastIndex, from);) {
      const [pair] = await this.#table.scan(keyOf(leaf, from), keyOf(leaf, lastIndex + 1), 1);
      if (this.#mustHave(pair === undefined ? lastIndex : previousOf(pair[1]), from)) missing();
      if (pair === undefined) return;
      yield postingsOf(pair[1]);
      from = indexOf(pair[0]) + 1;
    }
  }

  /** Adds a record to a node that has taken the entries through `previous`, and returns the entry index in its key. */
  put(node: TreeNode, previous: LogIndex, postings: Buffer): LogIndex {
    const lastIndex = entryAt(postings, -1);
    this.#table.put(keyOf(node, lastIndex), pack(previous, postings));
    return lastIndex;
  }

  delete(node: TreeNode, lastIndex: LogIndex): void {
    this.#table.delete(keyOf(node, lastIndex));
  }

  /** Moves postings that a node no longer holds into its children, without those that have expired. */
  async spill(node: TreeNode, postings: Buffer, before: Children): Promise<Children> {
    const live = postingsAfter(postings, this.#table.marks.expired);
    if (live.length === 0) return before;
    const depth = node.depth + 1;
    const bits = bitsAt(depth) - bitsAt(node.depth);
    const children = [];
    for (const [i, part] of partition(live, 32 - bitsAt(depth), bits).entries()) {
      const [childNode, child] = [{ depth, prefix: node.prefix * 2 ** bits + i }, before[i] ?? EMPTY_CHILD];
      if (part.length === 0) children.push(child);
      else children.push({ weight: await this.#add(childNode, child, part), lastIndex: entryAt(part, -1) });
    }
    const numbers = children.flatMap(({ weight, lastIndex }) => [weight, lastIndex]);
    this.#table.put(keyOf(node, CHILDREN_INDEX), packNumbers(numbers));
    return children;
  }

  /** Returns the node's new weight. */
  async #add(node: TreeNode, { weight, lastIndex }: Child, postings: Buffer): Promise<number> {
    if (node.depth === LEAF_DEPTH) return this.#addToLeaf(node, lastIndex, postings);
    // Siblings fill at the same pace. With equal capacities they would all spill at once, and stall the flush.
    const capacity = this.#nodeWeight * (1 + (node.prefix % 16) / 16);
    const added = weight + countOf(postings) + RECORD_WEIGHT;
    if (added <= capacity) {
      this.put(node, lastIndex, postings);
      return added;
    }
    const { records, children } = await this.read(node, lastIndex);
    for (const record of records) this.delete(node, entryAt(record, -1));
    const all = postingsAfter(Buffer.concat([...records, postings]), this.#table.marks.expired);
    // A node that is full of tiny records or of expired postings only merges them, so the tree grows no deeper.
    if (countOf(all) < capacity / 2) {
      this.put(node, lastSpilled(children), all);
      return countOf(all) + RECORD_WEIGHT;
    }
    await this.spill(node, all, children);
    return 0;
  }

  #addToLeaf(leaf: TreeNode, lastIndex: LogIndex, postings: Buffer): 0 {
    for (let [rest, previous] = [postings, lastIndex]; rest.length > 0;) {
      const later = postingsAfter(rest, entryAt(rest, Math.min(countOf(rest), this.#nodeWeight) - 1));
      previous = this.put(leaf, previous, rest.subarray(0, rest.length - later.length));
      rest = later;
    }
    return 0;
  }

  /** Whether a read needs the record that ends at `index`. The record may expire during a read, so ask after that too. */
  #mustHave(index: LogIndex, fromIndex: LogIndex): boolean {
    return index >= fromIndex && index > this.#table.marks.expired;
  }
}

function missing(): never {
  throw new IndexCorrupted("a record of order keys is missing");
}

function previousOf(value: Buffer): LogIndex {
  return numberAt(value, 0);
}

function postingsOf(value: Buffer): Buffer {
  return value.subarray(6);
}

function decodeChildren(value: Buffer | undefined): Children {
  if (value === undefined) return [];
  return Array.from({ length: value.length / 12 }, (_, i) => ({
    weight: numberAt(value, 2 * i),
    lastIndex: numberAt(value, 2 * i + 1),
  }));
}

function lastSpilled(children: Children): LogIndex {
  return children.reduce((last, { lastIndex }) => Math.max(last, lastIndex), 0);
}

function bitsAt(depth: number): number {
  return PREFIX_BITS[depth] ?? 32;
}

function keyOf({ depth, prefix }: TreeNode, index: LogIndex): Buffer {
  return pack("u", depth * 2 ** 32 + prefix, Math.min(index, MAX_U48));
}

function indexOf(key: Buffer): LogIndex {
  return numberAt(key.subarray(1), 1);
}
