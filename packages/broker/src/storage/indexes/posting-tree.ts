/**
 * Stores postings in a buffer tree over their hashes. A node covers the hashes with one prefix, and holds their postings
 * in a few records. When it is full, it spills them all into its children, one record for each. So a record is written
 * for a hundred postings or more, a hash's postings lie on one path with the newest on top, and a look-up reads one
 * node of bounded size on each level. The tree gets one level deeper for 16 times the postings.
 *
 * A leaf covers a single hash, and never spills. Only a key with messages in thousands of the root's spills reaches one.
 *
 * Key: "u", the node's depth and prefix as one number, the entry index of the record's last posting.
 * Value: postings. No entry's postings are split between two records of a node.
 *
 * A node that has spilled has one more record, with the highest entry index. Its value is the last entry that the node
 * has spilled, and the weight of each child.
 */
import type { LogIndex } from "@ordomq/raft";
import type { Pair } from "./index-store.js";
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

export interface Children {
  /** The last entry of which the node's descendants have postings, or 0 if it has none. */
  readonly lastIndex: LogIndex;
  readonly weights: readonly number[];
}

export const NO_CHILDREN: Children = { lastIndex: 0, weights: [] };

export interface NodeContent {
  /** Oldest first. */
  readonly records: readonly Buffer[];
  readonly children: Children;
}

export function nodeOf(hash: number, depth: number): TreeNode {
  return { depth, prefix: Math.floor(hash / 2 ** (32 - bitsAt(depth))) };
}

/** The record is of no use once this entry has expired. */
export function lastEntryOfNodeRecord([key, value]: Pair): LogIndex {
  return indexOf(key) === CHILDREN_INDEX ? numberAt(value, 0) : indexOf(key);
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

  /** Reads a node other than a leaf, without the records that end before `fromIndex`. */
  async read(node: TreeNode, fromIndex: LogIndex = 0): Promise<NodeContent> {
    const pairs = await this.#table.scan(keyOf(node, fromIndex), keyOf(node, MAX_U48), Infinity);
    const records = pairs.map(([, value]) => value);
    const [lastKey] = pairs.at(-1) ?? [];
    const last = lastKey !== undefined && indexOf(lastKey) === CHILDREN_INDEX ? records.pop() : undefined;
    if (last === undefined) return { records, children: NO_CHILDREN };
    const [lastIndex = 0, ...weights] = Array.from({ length: last.length / 6 }, (_, i) => numberAt(last, i));
    return { records, children: { lastIndex, weights } };
  }

  /** The records of a leaf that end at or after `fromIndex`, one at a time. */
  async *readLeaf(hash: number, fromIndex: LogIndex, newestFirst: boolean): AsyncIterable<Buffer> {
    const leaf = nodeOf(hash, LEAF_DEPTH);
    for (let [from, to] = [fromIndex, MAX_U48]; ;) {
      const [pair] = await this.#table.scan(keyOf(leaf, from), keyOf(leaf, to), 1, newestFirst);
      if (pair === undefined) return;
      yield pair[1];
      if (newestFirst) to = indexOf(pair[0]);
      else from = indexOf(pair[0]) + 1;
    }
  }

  /** Adds a record to a node, and returns the entry index in its key. */
  put(node: TreeNode, postings: Buffer): LogIndex {
    const lastIndex = entryAt(postings, -1);
    this.#table.put(keyOf(node, lastIndex), postings);
    return lastIndex;
  }

  delete(node: TreeNode, lastIndex: LogIndex): void {
    this.#table.delete(keyOf(node, lastIndex));
  }

  /** Moves postings that a node no longer holds into its children, without those that have expired. */
  async spill(node: TreeNode, postings: Buffer, before: Children, expiredThrough: LogIndex): Promise<Children> {
    const live = postingsAfter(postings, expiredThrough);
    if (live.length === 0) return before;
    const depth = node.depth + 1;
    const bits = bitsAt(depth) - bitsAt(node.depth);
    const weights = [];
    for (const [i, part] of partition(live, 32 - bitsAt(depth), bits).entries()) {
      const [child, weight] = [{ depth, prefix: node.prefix * 2 ** bits + i }, before.weights[i] ?? 0];
      weights.push(part.length === 0 ? weight : await this.#add(child, weight, part, expiredThrough));
    }
    const lastIndex = entryAt(live, -1);
    this.#table.put(keyOf(node, CHILDREN_INDEX), packNumbers([lastIndex, ...weights]));
    return { lastIndex, weights };
  }

  /** Returns the node's new weight. */
  async #add(node: TreeNode, weight: number, postings: Buffer, expiredThrough: LogIndex): Promise<number> {
    if (node.depth === LEAF_DEPTH) return this.#addToLeaf(node, postings);
    // Siblings fill at the same pace. With equal capacities they would all spill at once, and stall the flush.
    const capacity = this.#nodeWeight * (1 + (node.prefix % 16) / 16);
    const added = weight + countOf(postings) + RECORD_WEIGHT;
    if (added <= capacity) {
      this.put(node, postings);
      return added;
    }
    const { records, children } = await this.read(node);
    for (const record of records) this.delete(node, entryAt(record, -1));
    const all = postingsAfter(Buffer.concat([...records, postings]), expiredThrough);
    // A node that is full of tiny records or of expired postings only merges them, so the tree grows no deeper.
    if (countOf(all) < capacity / 2) {
      this.put(node, all);
      return countOf(all) + RECORD_WEIGHT;
    }
    await this.spill(node, all, children, expiredThrough);
    return 0;
  }

  #addToLeaf(leaf: TreeNode, postings: Buffer): 0 {
    for (let rest = postings; rest.length > 0;) {
      const later = postingsAfter(rest, entryAt(rest, Math.min(countOf(rest), this.#nodeWeight) - 1));
      this.put(leaf, rest.subarray(0, rest.length - later.length));
      rest = later;
    }
    return 0;
  }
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
