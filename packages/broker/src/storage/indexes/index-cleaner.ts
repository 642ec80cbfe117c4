import type { LogIndex } from "@ordomq/raft";
import { lastEntryOf } from "./batch-list.js";
import type { Pair } from "./index-store.js";
import { type IndexTable, numberAt, pack } from "./index-table.js";
import { lastEntryOfBundle } from "./posting-bundles.js";
import { lastEntryOfNodeRecord } from "./posting-tree.js";

interface KeyRange {
  readonly from: Buffer;
  readonly to: Buffer;
  /** Scales the number of records in a step. */
  readonly share: number;
}

const MIN_STEP_RECORDS = 1000;
/** A pass walks these ranges of keys side by side. A record of order keys holds hundreds of postings, so a step takes fewer. */
function rangesThrough(index: LogIndex): KeyRange[] {
  return [
    { from: pack("d"), to: pack("r"), share: 1 },
    { from: pack("u"), to: pack("v"), share: 1 / 16 },
    { from: pack("v"), to: pack("v", index + 1), share: 1 / 64 },
  ];
}

/** Gives the log entry that each kind of record depends on, by the record's key letter. */
const ENTRY_OF: Readonly<Record<string, (pair: Pair) => LogIndex>> = {
  d: ([, value]) => numberAt(value, 3),
  h: ([, value]) => numberAt(value, 2),
  i: ([key]) => numberAt(key.subarray(-6), 0),
  k: ([key]) => numberAt(key.subarray(-6), 0),
  q: ([, value]) => lastEntryOf(value),
  u: lastEntryOfNodeRecord,
  v: lastEntryOfBundle,
};

/**
 * Walks the index table in steps, and deletes the records that point at expired entries. Until then, readers skip those
 * records.
 */
export class IndexCleaner {
  readonly #table: IndexTable;
  #pass: { ranges: readonly KeyRange[]; readonly through: LogIndex } | null = null;
  #cleanedThrough: LogIndex = 0;

  constructor(table: IndexTable) {
    this.#table = table;
  }

  isDoneThrough(snapshotIndex: LogIndex): boolean {
    return this.#pass === null && snapshotIndex <= this.#cleanedThrough;
  }

  /**
   * No flush may overlap a step. A step scans twice as many records as were written since the previous step, so that
   * cleaning keeps up with writing.
   */
  async step(snapshotIndex: LogIndex, written: number): Promise<void> {
    if (this.isDoneThrough(snapshotIndex)) return;
    this.#table.raiseMark("expired", snapshotIndex);
    const pass = (this.#pass ??= { ranges: rangesThrough(snapshotIndex), through: snapshotIndex });
    const unfinished = [];
    for (const range of pass.ranges) {
      const limit = Math.ceil(range.share * Math.max(MIN_STEP_RECORDS, 2 * written));
      const pairs = await this.#table.scan(range.from, range.to, limit);
      for (const pair of pairs) {
        const entryIndex = ENTRY_OF[pair[0].toString("latin1", 0, 1)]?.(pair) ?? Infinity;
        if (entryIndex <= snapshotIndex) this.#table.deleteUnlessEdited(pair[0]);
      }
      const [lastKey] = pairs.at(-1) ?? [];
      if (lastKey !== undefined) unfinished.push({ ...range, from: Buffer.concat([lastKey, Uint8Array.of(0)]) });
    }
    pass.ranges = unfinished;
    if (unfinished.length > 0) return;
    this.#cleanedThrough = pass.through;
    this.#pass = null;
  }
}
