/**
 * Finds the log entries that hold a queue's offsets, like RocketMQ's ConsumeQueue but with one record for each batch.
 *
 * Key: "q", topic id, queue id, the batch's last offset.
 * Value: count, bytes, entry index, clock time.
 *
 * Because the key has the last offset, a scan from any offset starts at the batch that holds that offset.
 */
import { LRUCache } from "lru-cache";
import type { BatchLocation, QueueId } from "../../state/observer.js";
import { IndexCorrupted, type Pair } from "./index-store.js";
import { type IndexTable, MAX_U48, numberAt, pack } from "./index-table.js";

const CACHED_SCANS = 64;

export class QueueIndex {
  readonly #table: IndexTable;
  /** Batches are served from these two maps until the store has them. */
  #unwritten = new Map<string, BatchLocation[]>();
  #writing = new Map<string, BatchLocation[]>();
  /** The last scan of each of a few queues. A reader takes a few batches at a time, and comes back for the next. */
  #scanCache = newScanCache();

  constructor(table: IndexTable) {
    this.#table = table;
  }

  add(queue: QueueId, batch: BatchLocation): void {
    const { offset, count, bytes, entryIndex, timeMs } = batch;
    this.#table.put(keyOf(queue, offset + count - 1), pack(count, bytes, entryIndex, timeMs));
    const recent = this.#unwritten.get(nameOf(queue));
    if (recent === undefined) this.#unwritten.set(nameOf(queue), [batch]);
    else recent.push(batch);
  }

  /** `flush` must write every batch that has been added. Calls must not overlap. */
  async flushWith(flush: () => Promise<void>): Promise<void> {
    this.#writing = this.#unwritten;
    this.#unwritten = new Map();
    await flush();
    this.#writing = new Map();
  }

  clear(): void {
    this.#unwritten = new Map();
    this.#writing = new Map();
    // A scan that is under way keeps the old cache, so it cannot put batches of the wiped index into this one.
    this.#scanCache = newScanCache();
  }

  /** Consecutive batches, the first of which holds `offset`. The queue must reach that far. */
  async batchesFrom(queue: QueueId, offset: number, limit: number): Promise<BatchLocation[]> {
    const name = nameOf(queue);
    const scanCache = this.#scanCache;
    for (const known of [this.#unwritten, this.#writing, scanCache]) {
      const batches = known.get(name) ?? [];
      const first = batches.findLastIndex((batch) => batch.offset <= offset && offset < batch.offset + batch.count);
      if (first >= 0) return batches.slice(first, first + limit);
    }
    const batches = (await this.#table.scan(keyOf(queue, offset), keyOf(queue, MAX_U48), limit)).map(decodeBatch);
    let next = batches[0]?.offset ?? Infinity;
    if (next > offset || !batches.every((batch) => (next += batch.count) === batch.offset + batch.count)) {
      throw new IndexCorrupted(`the index of ${queue.topic} queue ${queue.queueId} has a gap from offset ${offset} on`);
    }
    if (batches.length > 1) scanCache.set(name, batches);
    else scanCache.delete(name);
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
}

function newScanCache(): LRUCache<string, BatchLocation[]> {
  return new LRUCache({ max: CACHED_SCANS });
}

function nameOf({ topicId, queueId }: QueueId): string {
  return `${topicId}/${queueId}`;
}

function keyOf({ topicId, queueId }: QueueId, offset: number): Buffer {
  return pack("q", topicId, queueId, offset);
}

function decodeBatch([key, value]: Pair): BatchLocation {
  const count = numberAt(value, 0);
  const offset = numberAt(key.subarray(1), 2) - count + 1;
  return { offset, count, bytes: numberAt(value, 1), entryIndex: numberAt(value, 2), timeMs: numberAt(value, 3) };
}
