import type { LogIndex } from "@ordomq/raft";
import { lastEntryOf } from "./batch-list.js";
import type { Pair } from "./index-store.js";
import { type IndexTable, numberAt, pack } from "./index-table.js";

const MIN_STEP_RECORDS = 1000;
const [FIRST_KEY, END_KEY] = [pack("d"), pack("r")];

/** Gives the log entry that each kind of record depends on, by the record's key letter. */
const ENTRY_OF: Readonly<Record<string, (pair: Pair) => LogIndex>> = {
  d: ([, value]) => numberAt(value, 3),
  h: ([, value]) => numberAt(value, 2),
  i: ([key]) => numberAt(key.subarray(-6), 0),
  k: ([key]) => numberAt(key.subarray(-6), 0),
  q: ([, value]) => lastEntryOf(value),
};

/**
 * Walks the index table in steps, and deletes the records that point at expired entries. Until then, readers skip those
 * records.
 */
export class IndexCleaner {
  readonly #table: IndexTable;
  #pass: { from: Buffer; readonly through: LogIndex } | null = null;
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
    const pass = (this.#pass ??= { from: FIRST_KEY, through: snapshotIndex });
    const pairs = await this.#table.scan(pass.from, END_KEY, Math.max(MIN_STEP_RECORDS, 2 * written));
    for (const pair of pairs) {
      const entryIndex = ENTRY_OF[pair[0].toString("latin1", 0, 1)]?.(pair) ?? Infinity;
      if (entryIndex <= snapshotIndex) this.#table.deleteUnlessEdited(pair[0]);
    }
    const [lastKey] = pairs.at(-1) ?? [];
    if (lastKey !== undefined) return void (pass.from = Buffer.concat([lastKey, Uint8Array.of(0)]));
    this.#cleanedThrough = pass.through;
    this.#pass = null;
  }
}
