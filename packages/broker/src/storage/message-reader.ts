/** Reads applied messages from the log and the archives, by way of their indexes. */
import {
  FIELD,
  fieldOf,
  OrdoError,
  type Position,
  recordEnd,
  type ScheduledMessage,
  splitRecords,
} from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { generationAt } from "../state/generations.js";
import type { BatchLocation, QueueId } from "../state/observer.js";
import { errorOf } from "../state/result.js";
import type { StateMachine } from "../state/state-machine.js";
import { ArchiveUnavailable } from "./archive/archive-files.js";
import { isArchived } from "./archive/archive-index.js";
import type { ArchiveReader } from "./archive/archive-reader.js";
import { BatchReader, beingRepaired, type MessageSlice } from "./batch-reader.js";
import type { CommittedLog } from "./entry-cache.js";
import { IndexCorrupted } from "./indexes/index-store.js";
import type { Indexes } from "./indexes/indexes.js";
import { LookupLimiter } from "./lookup-limiter.js";

const MAX_BATCHES_PER_READ = 512;
/** Each running lookup gathers its reply in memory. */
const MAX_LOOKUPS = { running: 8, waiting: 10_000 } as const;
const MAX_CONDITION_LOOKUPS = 16;

/** What the reader needs of the state machine and the indexes. `Applier` implements it. */
export interface AppliedState {
  /** A rebuild replaces this object. */
  readonly state: StateMachine;
  readonly index: Indexes;
  /** This is 0 while the index is known to be corrupt. */
  readonly appliedIndex: LogIndex;
  /** False while the state still refers to messages that the log has already deleted. */
  readonly coversSnapshot: boolean;
  until(condition: (state: StateMachine) => boolean, timeoutMs: number): Promise<boolean>;
  flushIndex(): Promise<void>;
  /** Discards the state and the indexes, and builds them again from the log. */
  rebuild(corruption: IndexCorrupted): void;
}

export interface ReadLimit {
  readonly bytes: number;
  readonly messages: number;
  /** Leaves out a batch that has more than the remaining messages, unless it is the first. */
  readonly wholeBatches?: boolean;
}

interface ScheduledBatch {
  readonly records: readonly Buffer[];
  readonly timeMs: number;
}

export const ONE_BATCH: ReadLimit = { bytes: 1, messages: 1 };

/**
 * Reads the messages that this node has applied, wherever they lie. On finding corruption in the log or its index, it
 * starts a repair or stops the node, and throws `UNAVAILABLE`. A leader loses its leadership in either case. While no
 * copy of an archive can be read, it throws `ArchiveUnavailable`, and the leadership goes on.
 */
export class MessageReader {
  readonly archives: ArchiveReader;
  /** Bounds the lookups that clients run on this reader. */
  readonly lookupLimiter = new LookupLimiter(MAX_LOOKUPS.running, MAX_LOOKUPS.waiting);
  /** Bounds the lookups for conditional sends. None is refused, since the limits on pending sends bound how many wait. */
  readonly conditionLimiter = new LookupLimiter(MAX_CONDITION_LOOKUPS, Infinity);
  readonly #halt: (cause: unknown) => void;
  readonly #batches: BatchReader;
  readonly #applied: AppliedState;
  /** The last entry read for a scheduled message. Messages that were scheduled together are often released together. */
  #lastScheduled: { readonly index: LogIndex; readonly batch: Promise<ScheduledBatch> } | null = null;

  constructor(
    { halt }: { readonly halt: (cause: unknown) => void },
    log: CommittedLog,
    applied: AppliedState,
    archives: ArchiveReader,
  ) {
    this.archives = archives;
    this.#halt = halt;
    this.#batches = new BatchReader(log);
    this.#applied = applied;
  }

  get state(): StateMachine {
    return this.#applied.state;
  }

  get appliedIndex(): LogIndex {
    return this.#applied.appliedIndex;
  }

  /** Resolves true once the applied state meets the condition, or false when the time is up. */
  until(condition: (state: StateMachine) => boolean, timeoutMs: number): Promise<boolean> {
    return this.#applied.until((state) => this.#applied.coversSnapshot && condition(state), timeoutMs);
  }

  /** Throws if there is no such queue here. */
  queue(topic: string, queueId: number): QueueId {
    const { topics } = this.state;
    const hosted = topics.get(topic);
    if (hosted === undefined) throw errorOf(topics.notFound(topic));
    if (queueId >= hosted.queueEnds.length) throw errorOf(topics.noQueue(topic, queueId));
    return { topic, topicId: hosted.id, queueId };
  }

  endOf({ topic, queueId }: Pick<QueueId, "topic" | "queueId">): number {
    return this.state.topics.endsOf(topic)[queueId] ?? 0;
  }

  /** The first offset that has not expired. For a deleted topic it is Infinity. */
  startOf({ topic, topicId, queueId }: QueueId): number {
    return this.state.topics.get(topic, topicId)?.queueStarts[queueId] ?? Infinity;
  }

  /** The first offset that is still in the log, whether or not it has expired. */
  logStartOf({ topic, topicId, queueId }: QueueId): number {
    return this.state.topics.get(topic, topicId)?.queueLogStarts[queueId] ?? Infinity;
  }

  /** Runs `work` on the indexes, and runs it again if it failed because messages were moved or deleted meanwhile. */
  async withIndex<T>(work: (index: Indexes) => Promise<T>): Promise<T> {
    const { state } = this;
    const { moves } = state;
    try {
      const result = await work(this.#applied.index);
      if (state === this.state && this.#applied.appliedIndex > 0) return result;
    } catch (error) {
      const mayHaveMoved = error instanceof IndexCorrupted || error instanceof ArchiveUnavailable;
      if (mayHaveMoved && state === this.state && state.moves !== moves) return this.withIndex(work);
      if (error instanceof OrdoError) throw error;
      if (!(error instanceof IndexCorrupted)) this.#halt(error);
      // If a rebuild has replaced the state since the read began, the error is no sign of new corruption.
      else if (state === this.state && this.#applied.coversSnapshot) this.#applied.rebuild(error);
    }
    throw beingRepaired();
  }

  /** Flushes the indexes first, because scans see only what is flushed. */
  withFlushedIndex<T>(work: (index: Indexes) => Promise<T>): Promise<T> {
    return this.withIndex(async (index) => {
      await this.#applied.flushIndex();
      return work(index);
    });
  }

  /** Resolves a position to an offset. It throws for an offset that the queue does not have, other than its end. */
  async offsetOf(queue: QueueId, position: Position | undefined): Promise<number> {
    const end = this.endOf(queue);
    const at = position?.at;
    const start = (): number => Math.min(end, this.startOf(queue));
    if (at?.$case === "timeMs") {
      const isAtOrAfter = (batch: BatchLocation): boolean =>
        this.state.time.searchTimeOf(batch.entryIndex, batch.timeMs) >= at.value;
      return this.firstOffset(queue, isAtOrAfter, end);
    }
    if (at?.$case !== "offset") return at?.value === "first" ? start() : end;
    this.#checkNotExpired(queue, at.value);
    if (at.value <= end) return at.value;
    throw new OrdoError(
      "INVALID_ARGUMENT",
      `queue ${queue.queueId} of ${queue.topic} ends at offset ${end}, before ${at.value}`,
    );
  }

  /**
   * Searches for the first unexpired offset whose batch passes the test, or else returns `end`. Every later batch must
   * pass too.
   */
  firstOffset(queue: QueueId, isAtOrAfter: (batch: BatchLocation) => boolean, end: number): Promise<number> {
    return this.withIndex(async (index) => {
      const start = (): number => Math.min(end, this.startOf(queue));
      let low = start();
      for (let high = end; low < high; low = Math.max(low, start())) {
        const [batch] = await this.#locate(index, queue, Math.floor((low + high) / 2), 1);
        if (batch === undefined) break;
        if (isAtOrAfter(batch)) high = batch.offset;
        else low = batch.offset + batch.count;
      }
      return low;
    });
  }

  /** The batches from `offset` on: at least one, and at most about the limit. `offset` must be below the queue's end. */
  batches(queue: QueueId, offset: number, limit: ReadLimit): Promise<BatchLocation[]> {
    return this.withIndex(async (index) => {
      this.#checkNotExpired(queue, offset);
      const batches = await this.#locate(index, queue, offset, Math.min(MAX_BATCHES_PER_READ, limit.messages));
      const wanted = this.#within(batches, offset, limit);
      if (wanted.length === 0) throw new IndexCorrupted(`the index points past the log at offset ${offset}`);
      return wanted;
    });
  }

  /** The size of the queue's unexpired messages, from the batch that holds `offset` to the end. */
  bytesFrom(queue: QueueId, offset: number): Promise<number> {
    return this.withIndex(async (index) => {
      const hosted = this.state.topics.get(queue.topic, queue.topicId);
      const [from, end] = [Math.max(offset, this.startOf(queue)), this.endOf(queue)];
      if (hosted === undefined || from >= end) return 0;
      const [inLogFrom, endBytes, { archives }] = [
        Math.max(from, this.logStartOf(queue)),
        hosted.queueBytes[queue.queueId] ?? 0,
        hosted,
      ];
      const [[inLog], [archived]] = await Promise.all([
        inLogFrom < end ? this.#locate(index, queue, inLogFrom, 1) : [],
        from < inLogFrom ? this.#locate(index, queue, from, 1) : [],
      ]);
      const archivedBytes =
        archived && (await this.archives.endBytesOf(archives, queue.queueId)) - archived.bytesBefore;
      return Math.max(0, endBytes - (inLog?.bytesBefore ?? endBytes)) + Math.max(0, archivedBytes ?? 0);
    });
  }

  /** The batch that holds `offset`, or null if the queue does not have that offset, or no longer has it. */
  async batchAt(queue: QueueId, offset: number): Promise<BatchLocation | null> {
    if (offset < this.startOf(queue) || offset >= this.endOf(queue)) return null;
    return (await this.batches(queue, offset, ONE_BATCH).catch(nullIfDeleted))?.[0] ?? null;
  }

  /** Reads a batch that `batchAt` has found. Returns null if it has expired since. */
  readBatch(queue: QueueId, batch: BatchLocation): Promise<MessageSlice | null> {
    return this.withIndex(async () => {
      if (batch.offset < this.startOf(queue)) return null;
      const current = this.#hasMoved(queue, batch) ? await this.batchAt(queue, batch.offset) : batch;
      return current && ((await this.#readBatches(queue, [current]))[0] ?? null);
    });
  }

  /** The messages from `offset` on: at least one batch, and at most about the limit. It may return far less. */
  async read(queue: QueueId, offset: number, limit: ReadLimit): Promise<MessageSlice[]> {
    return (await this.readLocated(queue, offset, limit)).slices.map((slice) => skipTo(slice, offset));
  }

  /** Like `read`, with a slice for each of the leading batches. The first may begin before `offset`. */
  readLocated(
    queue: QueueId,
    offset: number,
    limit: ReadLimit,
  ): Promise<{ batches: BatchLocation[]; slices: MessageSlice[] }> {
    return this.withIndex(async () => {
      const batches = await this.batches(queue, offset, limit);
      return { batches, slices: await this.#readBatches(queue, batches) };
    });
  }

  /**
   * Like `read`, but it returns only what is in memory, or null if that is nothing. The first slice is a whole batch, so
   * it may begin before `offset`.
   */
  readCached(queue: QueueId, offset: number, limit: ReadLimit): MessageSlice[] | null {
    if (offset < this.startOf(queue) || offset < this.logStartOf(queue)) return null;
    const maxBatches = Math.min(MAX_BATCHES_PER_READ, limit.messages);
    const inMemory = (batch: BatchLocation): boolean => this.#batches.isCached(batch);
    const batches = this.#applied.index.queues.cachedBatchesFrom(queue, offset, maxBatches, inMemory);
    const slices = this.#batches.readCached(queue, this.#within(batches ?? [], offset, limit));
    return slices.length === 0 ? null : this.#withGenerations(queue, slices);
  }

  async message(queue: QueueId, offset: number): Promise<MessageSlice> {
    const [slice] = await this.read(queue, offset, ONE_BATCH);
    if (slice === undefined) throw beingRepaired();
    return takeFirst(slice, 1);
  }

  scheduled({
    entryIndex,
    position,
    messageId,
    storedAtMs,
  }: ScheduledMessage): Promise<{ record: Buffer; storedAtMs: number }> {
    return this.withIndex(async () => {
      if (entryIndex <= this.state.logStart)
        throw new OrdoError("MESSAGES_EXPIRED", `message ${messageId} has expired`);
      const { records, timeMs } = await this.#scheduledBatch(entryIndex);
      const record = records[position];
      if (record === undefined || fieldOf(record, 0, FIELD.messageId)?.toString() !== messageId) {
        throw new IndexCorrupted(`entry ${entryIndex} lacks the scheduled message that the index says it has`);
      }
      // The record is copied, so that it does not keep its whole entry in memory.
      return { record: Buffer.from(record), storedAtMs: storedAtMs ?? timeMs };
    });
  }

  #scheduledBatch(index: LogIndex): Promise<ScheduledBatch> {
    if (this.#lastScheduled?.index === index) return this.#lastScheduled.batch;
    const batch = this.#batches
      .readSingle(index)
      .then(({ records, timeMs }) => ({ records: splitRecords(records), timeMs }));
    this.#lastScheduled = { index, batch };
    batch.catch(() => (this.#lastScheduled = null));
    return batch;
  }

  #locate({ queues }: Indexes, queue: QueueId, offset: number, limit: number): Promise<BatchLocation[]> {
    if (offset >= this.logStartOf(queue)) return queues.batchesFrom(queue, offset, limit);
    const archives = this.state.topics.get(queue.topic, queue.topicId)?.archives ?? [];
    return this.archives.batchesFrom(archives, queue.queueId, offset, limit);
  }

  #hasMoved(queue: QueueId, batch: BatchLocation): boolean {
    if (!isArchived(batch)) return batch.offset < this.logStartOf(queue);
    return this.state.topics.get(queue.topic, queue.topicId)?.archives.includes(batch.archive) !== true;
  }

  /** The batches are all in the log, or all in one archive. */
  async #readBatches(queue: QueueId, batches: readonly BatchLocation[]): Promise<MessageSlice[]> {
    const slices = batches.every(isArchived) ? this.archives.read(batches) : this.#batches.read(queue, batches);
    return this.#withGenerations(queue, await slices);
  }

  /** A generation begins between two entries, so a batch lies in one. */
  #withGenerations({ topic, queueId }: QueueId, slices: MessageSlice[]): MessageSlice[] {
    const hosted = this.state.topics.get(topic);
    for (const slice of slices) slice.generation = generationAt(hosted, queueId, slice.firstOffset).number;
    return slices;
  }

  #checkNotExpired(queue: QueueId, offset: number): void {
    const start = this.startOf(queue);
    if (offset >= start) return;
    const why = start === Infinity ? "the topic was deleted" : `the queue now begins at offset ${start}`;
    throw new OrdoError(
      "MESSAGES_EXPIRED",
      `offset ${offset} of queue ${queue.queueId} of ${queue.topic} has expired: ${why}`,
    );
  }

  /** The leading batches that are within the limit, and that this node has applied. */
  #within(batches: readonly BatchLocation[], offset: number, limit: ReadLimit): BatchLocation[] {
    // While entries are applied again after a restart, the index is ahead of the state.
    const { appliedIndex } = this.#applied;
    let [count, bytes] = [0, 0];
    for (const batch of batches) {
      if (bytes >= limit.bytes || batch.offset - offset >= limit.messages || batch.entryIndex > appliedIndex) break;
      if (limit.wholeBatches === true && count > 0 && batch.offset + batch.count - offset > limit.messages) break;
      bytes += batch.bytes;
      count++;
    }
    return batches.slice(0, count);
  }
}

/** A `catch` handler for reads: messages can expire, and their topic can be deleted, while they are read. */
export function nullIfDeleted(error: unknown): null {
  if (error instanceof OrdoError && (error.code === "MESSAGES_EXPIRED" || error.code === "TOPIC_NOT_FOUND"))
    return null;
  throw error;
}

export function takeFirst(slice: MessageSlice, count: number): MessageSlice {
  if (slice.count <= count) return slice;
  return { ...slice, count, records: slice.records.subarray(0, endOfRecords(slice.records, count)) };
}

function skipTo(slice: MessageSlice, offset: number): MessageSlice {
  const skipped = offset - slice.firstOffset;
  if (skipped <= 0) return slice;
  const records = slice.records.subarray(endOfRecords(slice.records, skipped));
  return { ...slice, firstOffset: offset, count: slice.count - skipped, records };
}

/** A slice for each message. */
export function splitSlice(slice: MessageSlice): MessageSlice[] {
  return splitRecords(slice.records).map((records, i) => ({
    ...slice,
    firstOffset: slice.firstOffset + i,
    count: 1,
    records,
  }));
}

function endOfRecords(records: Buffer, count: number): number {
  let at = 0;
  for (let i = 0; i < count; i++) at = recordEnd(records, at);
  return at;
}
