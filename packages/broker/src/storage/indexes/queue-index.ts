/**
 * Finds the log entries that hold a queue's offsets, like RocketMQ's ConsumeQueue. One record describes the batches that
 * a queue got between two flushes, so the number of records hardly depends on the size of the batches.
 *
 * Key: "q", topic id, queue id, the last offset of the record's last batch.
 * Value: a row for each batch, as batch-list.ts describes it.
 *
 * Because the key has the last offset, a scan from any offset starts at the record that holds that offset.
 */
import { LRUCache } from "lru-cache";
import type { BatchLocation, QueueId } from "../../state/observer.js";
import { BatchList } from "./batch-list.js";
import { IndexCorrupted } from "./index-store.js";
import { type IndexTable, MAX_U48, numberAt, pack } from "./index-table.js";

const MAX_ROWS = 64;
/** A scan reads this many records. It keeps this many batches, or this share of the cache's free room if that is more. */
const SCAN = { records: 32, batches: 128, share: 1 / 16 } as const;
const MAX_CACHED_BATCHES = 128 * 1024;

/** Consecutive batches of each queue, by topic id and queue id. */
type BatchesByQueue = Map<number, Map<number, BatchList>>;

export class QueueIndex {
  readonly #table: IndexTable;
  /** Batches are served from these two maps until the store has them. */
  #unwritten: BatchesByQueue = new Map();
  #writing: BatchesByQueue = new Map();
  /** The rows that all the lists in `#unwritten` share. */
  #unwrittenRows: number[] = [];
  #unwrittenBatches = 0;
  /** The last scan of each queue. A reader takes a few batches at a time, and comes back for the next. */
  #scanCache = newScanCache();
  /** The scans that are under way, by queue and offset. Readers at the same offset share one. */
  readonly #scans = new Map<string, Promise<BatchList>>();

  constructor(table: IndexTable) {
    this.#table = table;
  }

  get unwrittenBatches(): number {
    return this.#unwrittenBatches;
  }

  add({ topicId, queueId }: QueueId, batch: BatchLocation): void {
    let queues = this.#unwritten.get(topicId);
    if (queues === undefined) this.#unwritten.set(topicId, (queues = new Map<number, BatchList>()));
    let batches = queues.get(queueId);
    if (batches === undefined) queues.set(queueId, (batches = new BatchList(this.#unwrittenRows)));
    batches.add(batch);
    this.#unwrittenBatches++;
  }

  /** Puts the added batches into the table, which `flush` must then write. Calls must not overlap. */
  async flushWith(flush: () => Promise<void>): Promise<void> {
    for (const [topicId, queues] of this.#unwritten) {
      for (const [queueId, batches] of queues) {
        for (let first = 0; first < batches.length; first += MAX_ROWS) {
          const { value, end } = batches.encode(first, MAX_ROWS);
          this.#table.put(pack("q", topicId, queueId, end - 1), value);
        }
      }
    }
    this.#writing = this.#unwritten;
    this.#unwritten = new Map();
    this.#unwrittenRows = [];
    this.#unwrittenBatches = 0;
    await flush();
    this.#writing = new Map();
  }

  clear(): void {
    this.#unwritten = new Map();
    this.#writing = new Map();
    this.#unwrittenRows = [];
    this.#unwrittenBatches = 0;
    this.#scans.clear();
    // A scan that is under way keeps the old cache, so it cannot put batches of the wiped index into this one.
    this.#scanCache = newScanCache();
  }

  /** Like `batchesFrom`, but returns null unless those batches are in memory. They end where `takeWhile` fails. */
  cachedBatchesFrom(
    queue: QueueId,
    offset: number,
    limit: number,
    takeWhile?: (batch: BatchLocation) => boolean,
  ): BatchLocation[] | null {
    const { topicId, queueId } = queue;
    return (
      this.#unwritten.get(topicId)?.get(queueId)?.from(offset, limit, takeWhile) ??
      this.#writing.get(topicId)?.get(queueId)?.from(offset, limit, takeWhile) ??
      this.#scanCache.get(nameOf(queue))?.from(offset, limit, takeWhile) ??
      null
    );
  }

  /** Consecutive batches, the first of which holds `offset`. The queue must reach that far. */
  async batchesFrom(queue: QueueId, offset: number, limit: number): Promise<BatchLocation[]> {
    const batches =
      this.cachedBatchesFrom(queue, offset, limit) ??
      (await (limit === 1 ? this.#scan(queue, offset, 1) : this.#sharedScan(queue, offset))).from(offset, limit);
    if (batches === null) throw gapIn(queue, offset);
    return batches;
  }

  #sharedScan(queue: QueueId, offset: number): Promise<BatchList> {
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

  async #scan(queue: QueueId, offset: number, records: number): Promise<BatchList> {
    const prefix = pack("q", queue.topicId, queue.queueId);
    const batches = new BatchList();
    const enough = Math.max(SCAN.batches, SCAN.share * (MAX_CACHED_BATCHES - this.#scanCache.calculatedSize));
    for (const [key, value] of await this.#table.scan(pack(prefix, offset), pack(prefix, MAX_U48), records)) {
      if (!batches.addEncoded(value, numberAt(key.subarray(1), 2) + 1)) throw gapIn(queue, offset);
      if (batches.length >= enough) break;
    }
    return batches;
  }
}

function newScanCache(): LRUCache<string, BatchList> {
  return new LRUCache({ maxSize: MAX_CACHED_BATCHES, sizeCalculation: (batches) => batches.length });
}

function nameOf({ topicId, queueId }: QueueId): string {
  return `${topicId}/${queueId}`;
}

function gapIn({ topic, queueId }: QueueId, offset: number): IndexCorrupted {
  return new IndexCorrupted(`the index of ${topic} queue ${queueId} has a gap from offset ${offset} on`);
}
