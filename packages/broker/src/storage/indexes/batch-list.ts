import type { LogIndex } from "@ordomq/raft";
import type { BatchLocation } from "../../state/observer.js";
import { numberAt, packNumbers } from "./index-table.js";

/** A row has a batch's count, bytes, entry index, clock time, position in the entry and checksum. */
const COLUMNS = 6;
const ROW_BYTES = 6 * COLUMNS;

/**
 * The locations of consecutive batches of one queue. They are kept as rows of numbers, because an object for each batch
 * would live long enough to burden the garbage collector.
 */
export class BatchList {
  /** The first offset of each batch. */
  readonly #offsets: number[] = [];
  readonly #rows: number[] = [];
  #end = 0;

  get length(): number {
    return this.#offsets.length;
  }

  add({ offset, count, bytes, entryIndex, timeMs, position, checksum }: BatchLocation): void {
    this.#offsets.push(offset);
    this.#rows.push(count, bytes, entryIndex, timeMs, position, checksum);
    this.#end = offset + count;
  }

  /**
   * Adds the rows of an index record, whose last batch ends at `end`. Returns false, and adds nothing, unless they follow
   * the batches so far. In an index of version 2, a record has one row, which ends after the clock time.
   */
  addEncoded(value: Buffer, end: number): boolean {
    const numbers = value.length / 6;
    let offset = end;
    for (let i = 0; i < numbers; i += COLUMNS) offset -= numberAt(value, i);
    if (this.length > 0 && offset !== this.#end) return false;
    for (let i = 0; i < numbers; offset += numberAt(value, i), i += COLUMNS) {
      this.#offsets.push(offset);
      for (let column = i; column < i + COLUMNS; column++)
        this.#rows.push(column < numbers ? numberAt(value, column) : 0);
    }
    this.#end = end;
    return true;
  }

  /** Encodes up to `count` rows from the batch numbered `first`. `end` is the offset after the last of them. */
  encode(first: number, count: number): { value: Buffer; end: number } {
    const value = packNumbers(this.#rows.slice(first * COLUMNS, (first + count) * COLUMNS));
    return { value, end: this.#offsets[first + count] ?? this.#end };
  }

  /** Up to `limit` batches, from the one that holds `offset`, or null if none does. They end where `takeWhile` fails. */
  from(offset: number, limit: number, takeWhile?: (batch: BatchLocation) => boolean): BatchLocation[] | null {
    if (offset < (this.#offsets[0] ?? Infinity) || offset >= this.#end) return null;
    let first = 0;
    for (let high = this.length - 1; first < high;) {
      const middle = (first + high + 1) >>> 1;
      if ((this.#offsets[middle] ?? Infinity) <= offset) first = middle;
      else high = middle - 1;
    }
    const batches = [];
    for (let i = first; i < this.length && i < first + limit; i++) {
      const batch = this.#batchAt(i);
      if (takeWhile?.(batch) === false) break;
      batches.push(batch);
    }
    return batches;
  }

  #batchAt(i: number): BatchLocation {
    const [rows, at] = [this.#rows, i * COLUMNS];
    return {
      offset: this.#offsets[i] ?? 0,
      count: rows[at] ?? 0,
      bytes: rows[at + 1] ?? 0,
      entryIndex: rows[at + 2] ?? 0,
      timeMs: rows[at + 3] ?? 0,
      position: rows[at + 4] ?? 0,
      checksum: rows[at + 5] ?? 0,
    };
  }
}

/** The last log entry that an encoded list points at. */
export function lastEntryOf(value: Buffer): LogIndex {
  return numberAt(value.subarray(-ROW_BYTES), 2);
}
