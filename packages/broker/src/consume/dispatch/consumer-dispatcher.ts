/** Reads messages from the log and pushes them, with flow control, to the owner of their queues. */
import {
  compileFilter,
  decodeRecord,
  type Delivery,
  keyHashOf,
  type Matcher,
  type Ordering,
  type QueueAssignment,
  recordEnd,
  type SubscriptionOptions,
} from "@ordomq/protocol";
import type { Timer } from "@ordomq/runtime";
import type { LeaderContext } from "../../leader/leader-context.js";
import { inBackground } from "../../leader/leadership.js";
import type { ClientId } from "../../leader/work-scheduler.js";
import { subscriptionKey } from "../../stats.js";
import type { QueueId } from "../../state/observer.js";
import type { QueueConsumeState } from "../../state/queue-consume-state.js";
import { ArchiveUnavailable } from "../../storage/archive/archive-files.js";
import type { MessageSlice } from "../../storage/batch-reader.js";
import { type ReadLimit, nullIfDeleted } from "../../storage/message-reader.js";
import { subscriptionOf } from "../membership/group-member.js";
import { DeliveryCursor } from "./delivery-cursor.js";
import { type ClientWindow, DeliveryWindow } from "./delivery-window.js";
import { GenerationGate } from "./generation-gate.js";
import { mayNeedArchive, readMessage } from "./read-message.js";
import { ReadSlots } from "./read-slots.js";

const MIB = 1024 * 1024;
/** This is added to each message's size, so that a limit in bytes also bounds tiny messages on many queues. */
const MESSAGE_OVERHEAD_BYTES = 256;
/** One task reads about this much. While the leader's memory budget is used up, it reads less. */
const READ_BYTES = { normal: MIB / 2, tight: MIB / 16 } as const;
/** A read takes a whole batch from the log, so it waits until this fraction of the window is free. */
const REFILL_SHARE = 1 / 8;
/** The work of each part of dispatching, in the scheduler's units. A byte is copied into a frame and to the socket. */
const WORK = {
  queue: 2,
  diskRead: 50,
  delivery: 2,
  message: 0.1,
  byte: 0.0005,
  keyHash: 0.2,
  filter: 1,
  filterCharacter: 0.02,
} as const;
/** A task starts on no further queue after this much work, and stops in the middle of a batch after that much. */
const TASK_WORK = { enough: 500, most: 2000 } as const;
const NO_RECORDS = Buffer.alloc(0);

export interface DispatchSpec {
  /** Whose share of the scheduler and of its memory budget the reads use. */
  readonly client: ClientId;
  readonly clientWindow: ClientWindow;
  readonly group: string;
  readonly topic: string;
  readonly instance: string;
  readonly options: SubscriptionOptions;
  /** How many unacknowledged messages of one queue the owner will hold. */
  readonly prefetch: number;
  /** Deliveries of messages in the log carry no records, because the consumer reads those from a follower. */
  readonly offsetsOnly?: boolean;
}

export interface DeliverySink {
  /** While this is false nothing is read. Call `wake` when it turns true. */
  hasCapacity(): boolean;
  deliver(assignment: QueueAssignment, delivery: Delivery): void;
  /**
   * Ends a run of deliveries whose records have this size. The sink counts them against the scheduler's memory budget for
   * as long as it keeps them. Returns the work that it has done.
   */
  flush(bytes: number): number;
  /** `reading` has turned false. */
  onIdle?(): void;
  /** The queue waits for an archive. This is called again from time to time while that lasts. */
  onUnreadable?(assignment: QueueAssignment, problem: string): void;
  /** These offsets do not match the filter, and are to be acknowledged without a delivery. */
  skip(assignment: QueueAssignment, from: number, to: number): void;
}

/** `bytesEach` estimates the size of a message when the batch comes without its records. */
type ReadBatch = MessageSlice & { readonly bytesEach?: number };

/** Consecutive messages of a batch that have the same verdict. They start at `offset`, and at byte `at` of the batch. */
interface Run {
  readonly offset: number;
  readonly at: number;
  /** The number of the attempt if the messages are delivered, and otherwise `ACKNOWLEDGE` or `NEITHER`. */
  readonly attempt: number;
  readonly redriven: boolean;
}

const ACKNOWLEDGE = 0;
const NEITHER = -1;

/** What one task has done so far. */
interface Progress {
  work: number;
  bytes: number;
  deliveries: number;
}

/**
 * Reads the queues of one owner round-robin, and pushes their messages to the owner's sink within its window.
 * It keeps a delivery cursor for each assigned queue. Consumer sessions and POP subscriptions each have a dispatcher.
 *
 * All of its work runs in tasks of the leader's scheduler. It has at most one task waiting to read, so the dispatchers of
 * one client take turns.
 */
export class ConsumerDispatcher {
  readonly #leader: LeaderContext;
  readonly #spec: DispatchSpec;
  readonly #ordering: Ordering;
  readonly #matches: Matcher | null;
  readonly #workPerMessage: number;
  readonly #statsKey: string;
  readonly #sink: DeliverySink;
  /** Null if the subscription has no order to keep. */
  readonly #gate: GenerationGate | null;
  readonly #cursors = new Map<number, DeliveryCursor>();
  readonly #released = new Set<number>();
  readonly #window: DeliveryWindow;
  /** The queues that may have something to dispatch, in the order in which they will be read. */
  readonly #readyQueues = new Set<number>();
  /** A queue that is being read becomes ready again when its read has been dispatched. */
  readonly #reads: ReadSlots;
  readonly #retryTimers = new Map<number, { readonly atMs: number; readonly timer: Timer }>();
  #scheduled = false;

  constructor(leader: LeaderContext, spec: DispatchSpec, sink: DeliverySink) {
    this.#leader = leader;
    this.#spec = spec;
    this.#ordering = spec.options.ordering;
    this.#matches = compileFilter(spec.options.filter);
    const { tags = "", sql = "" } = spec.options.filter ?? {};
    const filterWork = this.#matches === null ? 0 : WORK.filter + WORK.filterCharacter * (tags.length + sql.length);
    this.#workPerMessage = WORK.message + filterWork + (this.#ordering === "by_key" ? WORK.keyHash : 0);
    this.#statsKey = subscriptionKey(spec);
    this.#sink = sink;
    const wake = (queueId: number): void => this.wake(queueId);
    this.#reads = new ReadSlots(leader.context.clock, wake);
    this.#gate =
      this.#ordering === "concurrent" ? null : new GenerationGate(leader, subscriptionOf(spec), spec.client, wake);
    this.#window = new DeliveryWindow(spec.prefetch, spec.clientWindow, () => {
      for (const queueId of this.#cursors.keys()) this.wake(queueId);
    });
  }

  /** Whether a read is under way, so that more deliveries may be about to come. */
  get reading(): boolean {
    return this.#reads.busy || (this.#scheduled && this.#leader.scheduler.mayRead(this.#spec.client));
  }

  /** Why a queue waits for an archive, if one does. */
  get unreadable(): string | undefined {
    return this.#reads.failure;
  }

  /** The size of the messages that the owner has and has not acknowledged, with an overhead for each. */
  get dispatchedBytes(): number {
    return this.#window.usedBytes;
  }

  /** The cursor of the queue's newest assignment. If an epoch is given, the assignment must have that epoch. */
  cursorOf(queueId: number, epoch?: number): DeliveryCursor | undefined {
    const cursor = this.#cursors.get(queueId);
    return epoch === undefined || cursor?.epoch === epoch ? cursor : undefined;
  }

  /** Starts delivering the queue. Returns false, and does nothing, if it was already started in the same epoch. */
  start(queueId: number, queue: QueueConsumeState): boolean {
    const old = this.#cursors.get(queueId);
    if (old?.epoch === queue.epoch) return false;
    const { context, leadership } = this.#leader;
    old?.clear();
    const cursor = new DeliveryCursor(queue, this.#ordering, this.#window, context.clock.now(), leadership.wallMs);
    this.#cursors.set(queueId, cursor);
    this.#released.delete(queueId);
    this.#reads.forgetFailures(queueId);
    this.#gate?.forget(queueId);
    this.#shareWindow();
    this.wake(queueId);
    return true;
  }

  release({ queueId, epoch }: QueueAssignment): void {
    const cursor = this.cursorOf(queueId, epoch);
    if (cursor === undefined) return;
    cursor.clear();
    cursor.phase = "released";
    this.#released.add(queueId);
    this.#reads.forgetFailures(queueId);
    this.#gate?.forget(queueId);
    this.#shareWindow();
  }

  hasReleased({ queueId, epoch }: QueueAssignment): boolean {
    return this.cursorOf(queueId, epoch)?.phase === "released";
  }

  /** Resumes reading the queues that are ready. If `queueId` is given, that queue is marked as ready first. */
  wake(queueId?: number): void {
    if (queueId !== undefined && !this.#reads.isReading(queueId)) this.#readyQueues.add(queueId);
    if (this.#scheduled || this.#readyQueues.size === 0) return;
    this.#scheduled = true;
    this.#leader.scheduler.enqueue("read", this.#spec.client, () => this.#readQueues());
  }

  close(): void {
    for (const cursor of this.#cursors.values()) cursor.clear();
    for (const queueId of this.#cursors.keys()) {
      this.#gate?.forget(queueId);
      this.#reads.forgetFailures(queueId);
    }
    this.#cursors.clear();
    this.#released.clear();
    this.#shareWindow();
    this.#readyQueues.clear();
    for (const { timer } of this.#retryTimers.values()) timer.cancel();
  }

  #shareWindow(): void {
    this.#window.share(this.#cursors.size - this.#released.size);
  }

  /** Reads the ready queues in turn, until the task has done enough. What is in memory goes out in a single flush. */
  #readQueues(): number {
    const { scheduler } = this.#leader;
    const progress = { work: 0, bytes: 0, deliveries: 0 };
    const maxBytes = scheduler.memoryIsTight ? READ_BYTES.tight : READ_BYTES.normal;
    this.#scheduled = false;
    this.#shareWindow();
    for (const queueId of this.#readyQueues) {
      if (!this.#sink.hasCapacity() || this.#window.full) break;
      if (this.#reads.logIsFull) break;
      if (progress.work >= TASK_WORK.enough || progress.bytes >= maxBytes || !scheduler.mayRead(this.#spec.client)) {
        this.wake();
        break;
      }
      this.#readyQueues.delete(queueId);
      this.#readQueue(queueId, maxBytes, progress);
    }
    return this.#finishTask(progress);
  }

  /** Dispatches the queue's next messages if they are in memory, and otherwise starts to read them from the disk. */
  #readQueue(queueId: number, maxBytes: number, progress: Progress): void {
    const { context, reader } = this.#leader;
    const cursor = this.#cursors.get(queueId);
    progress.work += WORK.queue;
    if (cursor?.delivering !== true) return;
    if (cursor.nextRetryAtMs < Infinity) {
      cursor.releaseDueRetries(context.clock.now());
      this.#setRetryTimer(queueId, cursor.nextRetryAtMs);
    }
    const queue = reader.queue(this.#spec.topic, queueId);
    const offset = cursor.next(this.#endOf(queue));
    if (offset === null || cursor.freeSlots < Math.max(1, REFILL_SHARE * this.#window.queueMessages)) return;
    const mayPassOver = this.#matches !== null || this.#ordering === "by_key";
    const wanted = Math.min(cursor.readAhead, mayPassOver ? Infinity : cursor.freeSlots);
    const limit = { bytes: maxBytes, messages: Math.min(wanted, Math.ceil(TASK_WORK.most / this.#workPerMessage)) };
    const cached = this.#spec.offsetsOnly === true ? null : reader.readCached(queue, offset, limit);
    if (cached !== null) return this.#dispatch(queue, cursor, cached, progress);
    const kind = this.#reads.acquire(queueId, mayNeedArchive(reader, queue.topic, { queueId, offset }));
    if (kind === null) return;
    // The read will probably fail again, and its share of the memory budget is held until it does.
    if (kind === "retry") limit.bytes = READ_BYTES.tight;
    progress.work += WORK.diskRead;
    // A batch that does not fit in the window would be read again for the rest of its messages.
    inBackground(this.#readFromDisk(queue, cursor, offset, { ...limit, wholeBatches: true }), context.halt);
  }

  /** The offset after the last message that may be delivered now. */
  #endOf(queue: QueueId): number {
    return Math.min(this.#leader.reader.endOf(queue), this.#gate?.limitOf(queue.queueId) ?? Infinity);
  }

  async #readFromDisk(queue: QueueId, cursor: DeliveryCursor, offset: number, limit: ReadLimit): Promise<void> {
    const { reader, scheduler } = this.#leader;
    const { client } = this.#spec;
    const { queueId } = queue;
    scheduler.hold(client, limit.bytes);
    const batches = await this.#fetch(queue, offset, limit).catch((error: unknown) =>
      error instanceof ArchiveUnavailable ? error : nullIfDeleted(error),
    );
    // This task frees memory, so it must not be of the kind that waits for memory.
    scheduler.run("consume", client, () => {
      const progress = { work: WORK.queue, bytes: 0, deliveries: 0 };
      this.#reads.release(queueId);
      if (!(batches instanceof ArchiveUnavailable)) this.#reads.forgetFailures(queueId);
      if (this.#cursors.get(queueId) !== cursor || !cursor.delivering) this.#readyQueues.add(queueId);
      else if (batches instanceof ArchiveUnavailable) this.#onUnreadable({ queueId, epoch: cursor.epoch }, batches);
      else if (batches !== null) this.#dispatch(queue, cursor, batches, progress);
      else if (cursor.forgetBefore(reader.startOf(queue))) this.#readyQueues.add(queueId);
      scheduler.hold(client, -limit.bytes);
      this.wake();
      return this.#finishTask(progress);
    });
  }

  #onUnreadable(assignment: QueueAssignment, { message: cause }: ArchiveUnavailable): void {
    const { group, topic } = this.#spec;
    const { queueId } = assignment;
    if (this.#reads.failure === undefined)
      this.#leader.context.log.warn({ group, topic, queueId, cause }, "a consumer waits for an unreadable archive");
    if (this.#reads.onFailed(queueId, cause)) this.#sink.onUnreadable?.(assignment, cause);
  }

  #finishTask({ work, bytes, deliveries }: Progress): number {
    const flushWork = deliveries === 0 ? 0 : this.#sink.flush(bytes);
    if (!this.reading) this.#sink.onIdle?.();
    return work + flushWork;
  }

  #dispatch(queue: QueueId, cursor: DeliveryCursor, batches: readonly ReadBatch[], progress: Progress): void {
    const assignment = { queueId: queue.queueId, epoch: cursor.epoch };
    const end = this.#endOf(queue);
    const dispatchedBefore = cursor.dispatchedCount;
    for (const batch of batches) if (!this.#dispatchBatch(assignment, cursor, batch, end, progress)) break;
    const delivered = cursor.dispatchedCount - dispatchedBefore;
    if (delivered > 0) this.#leader.context.stats.delivered.add(this.#statsKey, delivered);
    this.#readyQueues.add(queue.queueId);
  }

  async #fetch(queue: QueueId, offset: number, limit: ReadLimit): Promise<ReadBatch[]> {
    const { reader } = this.#leader;
    const message = { queueId: queue.queueId, offset };
    if (offset < reader.startOf(queue)) return [await readMessage(reader, subscriptionOf(this.#spec), message)];
    // A consumer reads from followers in the order of its deliveries, so one archive would hold up all of its queues.
    if (this.#spec.offsetsOnly !== true || offset < reader.logStartOf(queue)) return reader.read(queue, offset, limit);
    return (await reader.batches(queue, offset, limit)).map(
      ({ offset: firstOffset, count, bytes, timeMs: storedAtMs }) => ({
        firstOffset,
        count,
        storedAtMs,
        records: NO_RECORDS,
        attempt: 0,
        origin: undefined,
        generation: reader.state.topics.generationOf(queue.topic, queue.queueId, firstOffset),
        redriven: false,
        bytesEach: Math.ceil(bytes / count),
      }),
    );
  }

  /**
   * Dispatches the batch's messages that the cursor asks for. Returns false if it stops before the end of the batch.
   * Delivery must stop at `end`.
   */
  #dispatchBatch(
    assignment: QueueAssignment,
    cursor: DeliveryCursor,
    batch: ReadBatch,
    end: number,
    progress: Progress,
  ): boolean {
    const { firstOffset, count, records, bytesEach } = batch;
    let run: Run = { offset: firstOffset, at: 0, attempt: NEITHER, redriven: false };
    let offset = firstOffset;
    let at = 0;
    for (; offset < firstOffset + count && progress.work < TASK_WORK.most; offset++) {
      const wanted = cursor.freeSlots > 0 ? cursor.next(end) : null;
      if (wanted === null || wanted < offset) break;
      const nextAt = bytesEach === undefined ? recordEnd(records, at) : 0;
      let attempt = NEITHER;
      if (wanted === offset) {
        const keyHash = this.#ordering === "by_key" ? keyHashOf(records, at) : 0;
        const matches = this.#matches?.(decodeRecord(records, at)) ?? true;
        const verdict = cursor.visit(offset, (bytesEach ?? nextAt - at) + MESSAGE_OVERHEAD_BYTES, keyHash, matches);
        if (verdict !== "pass") attempt = verdict === "send" ? cursor.queue.attemptOf(offset) : ACKNOWLEDGE;
        progress.work += this.#workPerMessage;
      }
      const redriven = attempt > 0 && cursor.queue.isRedriven(offset);
      if (attempt !== run.attempt || redriven !== run.redriven) {
        this.#endRun(assignment, batch, run, offset, at, progress);
        run = { offset, at, attempt, redriven };
      }
      at = nextAt;
    }
    this.#endRun(assignment, batch, run, offset, at, progress);
    return offset === firstOffset + count;
  }

  /** Passes a run to the sink. It ends before `endOffset`, whose record starts at byte `endAt` of the batch. */
  #endRun(
    assignment: QueueAssignment,
    batch: ReadBatch,
    run: Run,
    endOffset: number,
    endAt: number,
    progress: Progress,
  ): void {
    const { offset: firstOffset, at, attempt, redriven } = run;
    if (attempt === NEITHER) return;
    progress.work += WORK.delivery;
    if (attempt === ACKNOWLEDGE) return this.#sink.skip(assignment, firstOffset, endOffset);
    const { storedAtMs, origin, generation } = batch;
    const records = endAt - at === batch.records.length ? batch.records : batch.records.subarray(at, endAt);
    progress.work += WORK.byte * records.length;
    progress.bytes += records.length;
    progress.deliveries++;
    this.#sink.deliver(assignment, {
      firstOffset,
      count: endOffset - firstOffset,
      storedAtMs,
      records,
      attempt,
      origin,
      generation,
      redriven,
    });
  }

  #setRetryTimer(queueId: number, atMs: number): void {
    const { clock } = this.#leader.context;
    const present = this.#retryTimers.get(queueId);
    if (atMs >= (present?.atMs ?? Infinity)) return;
    present?.timer.cancel();
    const fire = (): void => {
      this.#retryTimers.delete(queueId);
      this.wake(queueId);
    };
    this.#retryTimers.set(queueId, { atMs, timer: clock.after(atMs - clock.now(), fire) });
  }
}
