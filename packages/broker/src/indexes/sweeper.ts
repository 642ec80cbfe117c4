import type { LogIndex } from "@ordomq/raft";
import type { Pair } from "./index-store.js";
import { numberAt, pack, type Table } from "./table.js";

const LEAST_STEP = 1000;
const [FIRST_KEY, END_KEY] = [pack("d"), pack("r")];

/** Gives the log entry that each kind of record depends on, by the record's key letter. */
const ENTRY_OF: Readonly<Record<string, (pair: Pair) => LogIndex>> = {
  d: ([, value]) => numberAt(value, 3),
  h: ([, value]) => numberAt(value, 2),
  i: ([key]) => numberAt(key.subarray(-6), 0),
  k: ([key]) => numberAt(key.subarray(-6), 0),
  q: ([, value]) => numberAt(value, 2),
};

/**
 * Walks the index table in steps, and deletes the records that point at expired entries. Until then, readers skip those
 * records.
 */
export class Sweeper {
  readonly #table: Table;
  #pass: { from: Buffer; readonly through: LogIndex } | null = null;
  #sweptThrough: LogIndex = 0;

  constructor(table: Table) {
    this.#table = table;
  }

  /**
   * No flush may overlap a step. A step reads twice as many records as were written since the last, so cleaning keeps
   * up.
   */
  async step(logStart: LogIndex, written: number): Promise<void> {
    if (this.#pass === null && logStart <= this.#sweptThrough) return;
    const pass = (this.#pass ??= { from: FIRST_KEY, through: logStart });
    const pairs = await this.#table.scan(pass.from, END_KEY, Math.max(LEAST_STEP, 2 * written));
    for (const pair of pairs) {
      const entryIndex = ENTRY_OF[pair[0].toString("latin1", 0, 1)]?.(pair) ?? Infinity;
      if (entryIndex <= logStart) this.#table.deleteUnlessEdited(pair[0]);
    }
    const [lastKey] = pairs.at(-1) ?? [];
    if (lastKey !== undefined) return void (pass.from = Buffer.concat([lastKey, Uint8Array.of(0)]));
    this.#sweptThrough = pass.through;
    this.#pass = null;
  }
}
