/**
 * Finds the log entries that hold a queue's offsets, like RocketMQ's ConsumeQueue. One record describes the batches that
 * a queue got between two flushes, so the number of records hardly depends on the size of the batches.
 *
 * Key: "q", topic id, queue id, the last offset of the record's last batch.
 * Value: a row for each batch, with its count, bytes, entry index, clock time, position in the entry and checksum.
 *
 * Because the key has the last offset, a scan from any offset starts at the record that holds that offset.
 */
import type { LogIndex } from "@ordomq/raft";
import { LRUCache } from "lru-cache";
import type { BatchLocation, QueueId } from "../../state/observer.js";
import { IndexCorrupted, type Pair } from "./index-store.js";
import { type IndexTable, MAX_U48, numberAt, pack, packNumbers } from "./index-table.js";

const ROW_BYTES = 36;
const MAX_ROWS = 64;
/** A scan ends at either of these. */
const SCAN = { records: 32, batches: 128 } as const;
const MAX_CACHED_BATCHES = 128 * 1024;

/** Consecutive batches of each queue, by topic id and queue id. */
type BatchesByQueue = Map<number, Map<number, BatchLocation[]>>;

export class QueueIndex {
  readonly #table: IndexTable;
  /** Batches are served from these two maps until the store has them. */
  #unwritten: BatchesByQueue = new Map();
  #writing: BatchesByQueue = new Map();
  #unwrittenBatches = 0;
  /** The last scan of each queue. A reader takes a few batches at a time, and comes back for the next. */
  #scanCache = newScanCache();
  /** The scans that are under way, by queue and offset. Readers at the same offset share one. */
  readonly #scans = new Map<string, Promise<BatchLocation[]>>();

  constructor(table: IndexTable) {
    this.#table = table;
  }

  get unwrittenBatches(): number {
    return this.#unwrittenBatches;
  }

  add({ topicId, queueId }: QueueId, batch: BatchLocation): void {
    let queues = this.#unwritten.get(topicId);
    if (queues === undefined) this.#unwritten.set(topicId, (queues = new Map<number, BatchLocation[]>()));
    const batches = queues.get(queueId);
    if (batches === undefined) queues.set(queueId, [batch]);
    else batches.push(batch);
    this.#unwrittenBatches++;
  }

  /** Puts the added batches into the table, which `flush` must then write. Calls must not overlap. */
  async flushWith(flush: () => Promise<void>): Promise<void> {
    for (const [topicId, queues] of this.#unwritten) {
      for (const [queueId, batches] of queues) {
        for (let i = 0; i < batches.length; i += MAX_ROWS) this.#put(topicId, queueId, batches.slice(i, i + MAX_ROWS));
      }
    }
    this.#writing = this.#unwritten;
    this.#unwritten = new Map();
    this.#unwrittenBatches = 0;
    await flush();
    this.#writing = new Map();
  }

  clear(): void {
    this.#unwritten = new Map();
    this.#writing = new Map();
    this.#unwrittenBatches = 0;
    this.#scans.clear();
    // A scan that is under way keeps the old cache, so it cannot put batches of the wiped index into this one.
    this.#scanCache = newScanCache();
  }

  /** Like `batchesFrom`, but returns null unless those batches are in memory. */
  cachedBatchesFrom(queue: QueueId, offset: number, limit: number): BatchLocation[] | null {
    const { topicId, queueId } = queue;
    return (
      startingAt(this.#unwritten.get(topicId)?.get(queueId), offset, limit) ??
      startingAt(this.#writing.get(topicId)?.get(queueId), offset, limit) ??
      startingAt(this.#scanCache.get(nameOf(queue)), offset, limit)
    );
  }

  /** Consecutive batches, the first of which holds `offset`. The queue must reach that far. */
  async batchesFrom(queue: QueueId, offset: number, limit: number): Promise<BatchLocation[]> {
    const batches =
      this.cachedBatchesFrom(queue, offset, limit) ??
      startingAt(await (limit === 1 ? this.#scan(queue, offset, 1) : this.#sharedScan(queue, offset)), offset, limit);
    if (batches === null) throw gapIn(queue, offset);
    return batches;
  }

  /**
   * Searches for the first offset from `start` on whose batch passes the test, or else returns `end`. Every later batch
   * must pass too.
   */
  async firstOffset(
    queue: QueueId,
    isAtOrAfter: (batch: BatchLocation) => boolean,
    start: number,
    end: number,
  ): Promise<number> {
    let low = start;
    for (let high = end; low < high;) {
      const [batch] = await this.batchesFrom(queue, Math.floor((low + high) / 2), 1);
      if (batch === undefined) break;
      if (isAtOrAfter(batch)) high = batch.offset;
      else low = batch.offset + batch.count;
    }
    return low;
  }

  #put(topicId: number, queueId: number, batches: readonly BatchLocation[]): void {
    const numbers: number[] = [];
    let end = 0;
    for (const { offset, count, bytes, entryIndex, timeMs, position, checksum } of batches) {
      numbers.push(count, bytes, entryIndex, timeMs, position, checksum);
      end = offset + count;
    }
    this.#table.put(pack("q", topicId, queueId, end - 1), packNumbers(numbers));
  }

  #sharedScan(queue: QueueId, offset: number): Promise<BatchLocation[]> {
    const name = `${nameOf(queue)}/${offset}`;
    const running = this.#scans.get(name);
    if (running !== undefined) return running;
    const scanCache = this.#scanCache;
    const scan = this.#scan(queue, offset, SCAN.records).finally(() => this.#scans.delete(name));
    this.#scans.set(name, scan);
    return scan.then((batches) => {
      if (batches.length > 0) scanCache.set(nameOf(queue), batches);
      return batches;
    });
  }

  async #scan(queue: QueueId, offset: number, records: number): Promise<BatchLocation[]> {
    const prefix = pack("q", queue.topicId, queue.queueId);
    const batches: BatchLocation[] = [];
    for (const pair of await this.#table.scan(pack(prefix, offset), pack(prefix, MAX_U48), records)) {
      const [last, rows] = [batches.at(-1), decodeRows(pair)];
      if (last !== undefined && last.offset + last.count !== rows[0]?.offset) throw gapIn(queue, offset);
      if (batches.push(...rows) >= SCAN.batches) break;
    }
    return batches;
  }
}

/** The last log entry that a record of this index points at. */
export function lastEntryOf(value: Buffer): LogIndex {
  return numberAt(value.subarray(-ROW_BYTES), 2);
}

function newScanCache(): LRUCache<string, BatchLocation[]> {
  return new LRUCache({ maxSize: MAX_CACHED_BATCHES, sizeCalculation: (batches) => batches.length });
}

function nameOf({ topicId, queueId }: QueueId): string {
  return `${topicId}/${queueId}`;
}

function gapIn({ topic, queueId }: QueueId, offset: number): IndexCorrupted {
  return new IndexCorrupted(`the index of ${topic} queue ${queueId} has a gap from offset ${offset} on`);
}

/** Up to `limit` of the batches, from the one that holds `offset`, or null if none does. */
function startingAt(batches: BatchLocation[] | undefined, offset: number, limit: number): BatchLocation[] | null {
  if (batches === undefined) return null;
  for (let low = 0, high = batches.length; low < high;) {
    const middle = (low + high) >>> 1;
    const batch = batches[middle];
    if (batch === undefined || offset < batch.offset) high = middle;
    else if (offset >= batch.offset + batch.count) low = middle + 1;
    else return batches.slice(middle, middle + limit);
  }
  return null;
}

/** In an index of version 2, a record has one row, which ends after the clock time. */
function decodeRows([key, value]: Pair): BatchLocation[] {
  const rows: BatchLocation[] = [];
  const complete = value.length >= ROW_BYTES;
  let end = numberAt(key.subarray(1), 2) + 1;
  for (let at = 6 * (Math.ceil(value.length / ROW_BYTES) - 1); at >= 0; at -= 6) {
    const count = numberAt(value, at);
    rows.push({
      offset: (end -= count),
      count,
      bytes: numberAt(value, at + 1),
      entryIndex: numberAt(value, at + 2),
      timeMs: numberAt(value, at + 3),
      position: complete ? numberAt(value, at + 4) : 0,
      checksum: complete ? numberAt(value, at + 5) : 0,
    });
  }
  return rows.toReversed();
}
