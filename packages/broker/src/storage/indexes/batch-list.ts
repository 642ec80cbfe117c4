import type { LogIndex } from "@ordomq/raft";
import type { BatchLocation } from "../../state/observer.js";
import { numberAt, writeNumber } from "./index-table.js";

/** A row has a batch's count, bytes, entry index, clock time, position in the entry, checksum, latest time and bytes before. */
const COLUMNS = 8;
const ROW_BYTES = 6 * COLUMNS;

/**
 * The locations of consecutive batches of one queue. They are kept as rows of numbers, because an object for each batch
 * would live long enough to burden the garbage collector.
 */
export class BatchList {
  /** Each row is preceded by the first offset of its batch. */
  readonly #rows: number[];
  /** The position in `#rows` of each batch's first offset. */
  readonly #starts: number[] = [];
  #end = 0;

  /** Lists may share their `rows`. With a thousand queues, one array that grows is much cheaper than a thousand. */
  constructor(rows: number[] = []) {
    this.#rows = rows;
  }

  get length(): number {
    return this.#starts.length;
  }

  add(batch: BatchLocation): void {
    const { offset, count, bytes, entryIndex, timeMs, position, checksum, latestMs, bytesBefore } = batch;
    this.#starts.push(this.#rows.length);
    this.#rows.push(offset, count, bytes, entryIndex, timeMs, position, checksum, latestMs, bytesBefore);
    this.#end = offset + count;
  }

  /**
   * Adds the rows of an index record, whose last batch ends at `end`. Returns false, and adds nothing, unless they follow
   * the batches so far.
   */
  addEncoded(value: Buffer, end: number): boolean {
    const numbers = value.length / 6;
    let offset = end;
    for (let i = 0; i < numbers; i += COLUMNS) offset -= numberAt(value, i);
    if (this.length > 0 && offset !== this.#end) return false;
    for (let i = 0; i < numbers; offset += numberAt(value, i), i += COLUMNS) {
      this.#starts.push(this.#rows.length);
      this.#rows.push(offset);
      for (let column = i; column < i + COLUMNS; column++) this.#rows.push(numberAt(value, column));
    }
    this.#end = end;
    return true;
  }

  /** Encodes up to `count` rows from the batch numbered `first`. `end` is the offset after the last of them. */
  encode(first: number, count: number): { value: Buffer; end: number } {
    const starts = this.#starts.slice(first, first + count);
    const value = Buffer.allocUnsafe(ROW_BYTES * starts.length);
    let at = 0;
    for (const start of starts)
      for (let column = 1; column <= COLUMNS; column++) at = writeNumber(value, at, this.#rows[start + column] ?? 0);
    return { value, end: this.#offsetOf(first + count) };
  }

  /** Up to `limit` batches, from the one that holds `offset`, or null if none does. They end where `takeWhile` fails. */
  from(offset: number, limit: number, takeWhile?: (batch: BatchLocation) => boolean): BatchLocation[] | null {
    if (offset < this.#offsetOf(0) || offset >= this.#end) return null;
    let first = 0;
    for (let high = this.length - 1; first < high;) {
      const middle = (first + high + 1) >>> 1;
      if (this.#offsetOf(middle) <= offset) first = middle;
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

  /** Past the last batch, this is the end of the list. */
  #offsetOf(i: number): number {
    const start = this.#starts[i];
    return start === undefined ? this.#end : (this.#rows[start] ?? 0);
  }

  #batchAt(i: number): BatchLocation {
    const [rows, at] = [this.#rows, this.#starts[i] ?? 0];
    return {
      offset: rows[at] ?? 0,
      count: rows[at + 1] ?? 0,
      bytes: rows[at + 2] ?? 0,
      entryIndex: rows[at + 3] ?? 0,
      timeMs: rows[at + 4] ?? 0,
      position: rows[at + 5] ?? 0,
      checksum: rows[at + 6] ?? 0,
      latestMs: rows[at + 7] ?? 0,
      bytesBefore: rows[at + 8] ?? 0,
    };
  }
}

/** The last log entry that an encoded list points at. */
export function lastEntryOf(value: Buffer): LogIndex {
  return numberAt(value.subarray(-ROW_BYTES), 2);
}
