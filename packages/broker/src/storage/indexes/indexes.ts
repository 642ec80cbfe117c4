import { FIELD, recordEnd, visitFields } from "@ordomq/protocol";
import type { LogIndex, LogPoint } from "@ordomq/raft";
import type { BatchLocation, QueueId, StateEvent } from "../../state/observer.js";
import { DedupIndex } from "./dedup-index.js";
import { IndexCleaner } from "./index-cleaner.js";
import { IndexCorrupted, type IndexStore } from "./index-store.js";
import { IndexTable } from "./index-table.js";
import { LookupIndex } from "./lookup-index.js";
import { OrderKeyIndex } from "./order-key-index.js";
import { QueueIndex } from "./queue-index.js";
import { ScheduledIndex } from "./scheduled-index.js";

/** About this many batches cost as much as one record of the table. */
const BATCHES_PER_EDIT = 4;
const POSTINGS_PER_EDIT = 16;

/** Holds all the indexes of a node, and updates them from the state machine's events. */
export class Indexes {
  readonly queues: QueueIndex;
  readonly lookups: LookupIndex;
  readonly orderKeys: OrderKeyIndex;
  readonly dedup: DedupIndex;
  readonly scheduled: ScheduledIndex;
  readonly cleaner: IndexCleaner;
  readonly #table: IndexTable;
  readonly #dedupWindowMs: number;
  /** Until then, the disk may hold a checkpoint that is ahead of this index, and that any flush may reach. */
  #hasCheckpointed = false;

  constructor(store: IndexStore, storeId: string, dedupWindowMs: number) {
    this.#dedupWindowMs = dedupWindowMs;
    this.#table = new IndexTable(store, storeId);
    this.queues = new QueueIndex(this.#table);
    this.orderKeys = new OrderKeyIndex(this.#table, storeId);
    this.lookups = new LookupIndex(this.#table, this.orderKeys.add.bind(this.orderKeys));
    this.dedup = new DedupIndex(this.#table);
    this.scheduled = new ScheduledIndex(this.#table);
    this.cleaner = new IndexCleaner(this.#table);
  }

  /** The store reflects every entry through this one. */
  get point(): LogPoint {
    return this.#table.point;
  }

  /** Measures the memory and the work that wait for the next flush. */
  get unwrittenEdits(): number {
    const batchEdits = Math.ceil(this.queues.unwrittenBatches / BATCHES_PER_EDIT);
    const postingEdits = Math.ceil(this.orderKeys.excessPostings / POSTINGS_PER_EDIT);
    return this.#table.unwrittenEdits + this.lookups.unwrittenIds + batchEdits + postingEdits;
  }

  /** Wipes the store unless it holds a complete index of this log. Returns true if it had another format. */
  async open(logHolds: (point: LogPoint) => boolean): Promise<boolean> {
    const hadOtherFormat = await this.#table.open(logHolds);
    await this.orderKeys
      .open()
      .catch((error: unknown) => (error instanceof IndexCorrupted ? this.wipe() : Promise.reject(error)));
    return hadOtherFormat;
  }

  wipe(): Promise<void> {
    this.queues.clear();
    this.lookups.clear();
    this.orderKeys.clear();
    this.#hasCheckpointed = false;
    return this.#table.wipe();
  }

  /**
   * Writes the pending edits, which must cover every entry through `point`. Calls must not overlap.
   *
   * A restart applies the entries since the checkpoint again, so only a checkpoint needs the order keys that are still in
   * memory. Most of them spill before that, and are written only once.
   */
  flush(point: LogPoint, forCheckpoint: boolean): Promise<void> {
    this.lookups.putIds();
    if (forCheckpoint || !this.#hasCheckpointed) this.orderKeys.putPostings();
    this.#hasCheckpointed ||= forCheckpoint;
    return this.queues.flushWith(() => this.#table.flush(point, forCheckpoint));
  }

  onEvent(entryIndex: LogIndex, event: StateEvent): void {
    // After a restart, the entries since the checkpoint are applied again.
    if (entryIndex <= this.point.index) {
      if (event.kind === "stored" && entryIndex > this.#table.marks.postings)
        this.#addOrderKeys(event.queue, event.batch, event.records);
      return;
    }
    switch (event.kind) {
      case "stored": {
        const { queue, batch, records, fresh } = event;
        this.queues.add(queue, batch);
        if (!this.lookups.add(queue, batch, records) || !fresh) return;
        const [{ topicId, queueId }, { timeMs }] = [queue, batch];
        for (let at = 0, offset = batch.offset; at < records.length; at = recordEnd(records, at), offset++)
          this.dedup.add(topicId, records, at, { timeMs, queueId, offset, entryIndex });
        return;
      }
      case "scheduled":
        this.dedup.add(event.scheduled.topicId, event.record, 0, {
          timeMs: event.timeMs,
          queueId: event.scheduled.queueId,
          entryIndex,
        });
        return this.scheduled.add(event.scheduled);
      case "copied": {
        // The dedup key moves with the record, or it would expire with the first entry. Once the dedup window has
        // passed, the key may belong to another message.
        const { topicId, queueId, storedAtMs: timeMs = 0 } = event.scheduled;
        if (event.timeMs - timeMs > this.#dedupWindowMs) return;
        return this.dedup.add(topicId, event.record, 0, { timeMs, queueId, entryIndex });
      }
      case "dedupKeysKept":
        for (const key of event.keys) this.dedup.move(key, entryIndex);
        return;
      case "postponed":
        return this.scheduled.postpone(event.before, event.scheduled);
      case "decided":
        return this.scheduled.decide(event.scheduled, event.offset, entryIndex);
      case "clocksSetBack":
      case "trimmed":
      case "archives":
      case "routes":
      case "inFlightChanged":
      case "clientGroupChanged":
      case "clientsReset":
      case "retryScheduled":
        return;
    }
  }

  #addOrderKeys(queue: QueueId, batch: BatchLocation, records: Buffer): void {
    const visit = (type: number, from: number, to: number): void => {
      if (type === FIELD.orderKey) this.orderKeys.add(queue, batch, records, from, to);
    };
    for (let at = 0; at < records.length; at = recordEnd(records, at)) visitFields(records, at, visit);
  }
}
