/** Reads messages from the log and pushes them, with flow control, to the owner of their queues. */
import {
  compileFilter,
  decodeRecord,
  type Delivery,
  keyHashOf,
  LIMITS,
  type Matcher,
  type Ordering,
  type QueueAssignment,
  recordEnd,
  type SubscriptionOptions,
} from "@ordomq/protocol";
import { type Timer, yieldToLoop } from "@ordomq/runtime";
import type { LeaderContext } from "../../leader/leader-context.js";
import { inBackground } from "../../leader/leadership.js";
import { subscriptionKey } from "../../stats.js";
import type { QueueId } from "../../state/observer.js";
import type { QueueConsumeState } from "../../state/queue-consume-state.js";
import { type ReadLimit, type MessageSlice, nullIfDeleted } from "../../storage/message-reader.js";
import { DeliveryCursor } from "./delivery-cursor.js";

const MIB = 1024 * 1024;
const WINDOW_BYTES = { queue: 4 * MIB, consumer: 64 * MIB } as const;
/** This is added to each message's size, so that a limit in bytes also bounds tiny messages on many queues. */
const MESSAGE_OVERHEAD_BYTES = 256;
const READ_BYTES = MIB / 2;
/** A read takes a whole batch from the log, so it waits until this fraction of the window is free. */
const REFILL_SHARE = 1 / 8;
/** This many queues are read at once, so that one is dispatched while another waits for the disk. */
const MAX_READ_LOOPS = 3;
const NO_RECORDS = Buffer.alloc(0);

export interface DispatchSpec {
  readonly group: string;
  readonly topic: string;
  readonly options: SubscriptionOptions;
  /** How many unacknowledged messages of one queue the owner will hold. */
  readonly prefetch: number;
  /** Deliveries carry no records, because the consumer reads those from a follower. */
  readonly offsetsOnly?: boolean;
}

export interface DeliverySink {
  /** While this is false nothing is read. Call `wake` when it turns true. */
  hasCapacity(): boolean;
  deliver(assignment: QueueAssignment, delivery: Delivery): void;
  /** These offsets do not match the filter, and are to be acknowledged without a delivery. */
  skip(assignment: QueueAssignment, from: number, to: number): void;
}

/** `bytesEach` estimates the size of a message when the batch comes without its records. */
type ReadBatch = MessageSlice & { readonly bytesEach?: number };

/**
 * Reads the queues of one owner round-robin, and pushes their messages to the owner's sink within its window.
 * It keeps a delivery cursor for each assigned queue. Consumer sessions and POP subscriptions each have a dispatcher.
 */
export class ConsumerDispatcher {
  readonly #leader: LeaderContext;
  readonly #spec: DispatchSpec;
  readonly #ordering: Ordering;
  readonly #matches: Matcher | null;
  readonly #sink: DeliverySink;
  readonly #cursors = new Map<number, DeliveryCursor>();
  readonly #released = new Set<number>();
  readonly #window: { readonly queueMessages: number; queueBytes: number; usedBytes: number };
  /** The queues that may have something to dispatch, in the order in which they will be read. */
  readonly #readyQueues = new Set<number>();
  /** The queues that are being read, and whether each has been woken since its read began. */
  readonly #activeQueues = new Map<number, boolean>();
  readonly #retryTimers = new Map<number, { readonly atMs: number; readonly timer: Timer }>();
  #readLoops = 0;

  constructor(leader: LeaderContext, spec: DispatchSpec, sink: DeliverySink) {
    this.#leader = leader;
    this.#spec = spec;
    this.#ordering = spec.options.ordering;
    this.#matches = compileFilter(spec.options.filter);
    this.#sink = sink;
    const queueMessages = Math.min(LIMITS.prefetch, Math.max(1, spec.prefetch));
    this.#window = { queueMessages, queueBytes: WINDOW_BYTES.queue, usedBytes: 0 };
  }

  /** Whether a read is under way, so that more deliveries may be about to come. */
  get reading(): boolean {
    return this.#readLoops > 0;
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
    this.#shareWindow();
  }

  hasReleased({ queueId, epoch }: QueueAssignment): boolean {
    return this.cursorOf(queueId, epoch)?.phase === "released";
  }

  /** Resumes reading the queues that are ready. If `queueId` is given, that queue is marked as ready first. */
  wake(queueId?: number): void {
    if (queueId !== undefined && this.#activeQueues.has(queueId)) this.#activeQueues.set(queueId, true);
    else if (queueId !== undefined) this.#readyQueues.add(queueId);
    while (this.#readLoops < Math.min(MAX_READ_LOOPS, this.#activeQueues.size + this.#readyQueues.size))
      inBackground(this.#runReadLoop(), this.#leader.context.halt);
  }

  close(): void {
    this.#cursors.clear();
    for (const { timer } of this.#retryTimers.values()) timer.cancel();
  }

  /** Each queue gets an even share, so that queues whose handlers are stuck cannot use up the others' window. */
  #shareWindow(): void {
    const assigned = this.#cursors.size - this.#released.size;
    this.#window.queueBytes = Math.min(WINDOW_BYTES.queue, WINDOW_BYTES.consumer / (2 * assigned));
  }

  async #runReadLoop(): Promise<void> {
    this.#readLoops++;
    // `wake` is called in the middle of applying an entry. The reader may look at the state only once that is done.
    await Promise.resolve();
    for (const queueId of this.#readyQueues) {
      if (!this.#sink.hasCapacity() || this.#window.usedBytes >= WINDOW_BYTES.consumer) break;
      this.#readyQueues.delete(queueId);
      this.#activeQueues.set(queueId, false);
      const more = await this.#dispatchQueue(queueId);
      if (more || this.#activeQueues.get(queueId) === true) this.#readyQueues.add(queueId);
      this.#activeQueues.delete(queueId);
    }
    this.#readLoops--;
  }

  /** Reads the queue once and dispatches the messages. Returns true if the queue should be read again. */
  async #dispatchQueue(queueId: number): Promise<boolean> {
    const { context, reader } = this.#leader;
    const cursor = this.#cursors.get(queueId);
    if (cursor?.delivering !== true) return false;
    cursor.releaseDueRetries(context.clock.now());
    this.#setRetryTimer(queueId, cursor.nextRetryAtMs);
    const queue = reader.queue(this.#spec.topic, queueId);
    const offset = cursor.next(reader.endOf(queue));
    if (offset === null || cursor.freeSlots < Math.max(1, REFILL_SHARE * this.#window.queueMessages)) return false;
    const mayPassOver = this.#matches !== null || this.#ordering === "by_key";
    const messages = Math.min(cursor.readAhead, mayPassOver ? Infinity : cursor.freeSlots);
    const batches = await this.#fetch(queue, offset, { bytes: READ_BYTES, messages }).catch(nullIfDeleted);
    if (this.#cursors.get(queueId) !== cursor || !cursor.delivering) return true;
    if (batches === null) return cursor.forgetBefore(reader.startOf(queue));
    for (const batch of batches) if (!this.#dispatchBatch(queue, cursor, batch)) break;
    // Filtered and deferred messages fill no window, so nothing else would make this loop yield.
    if (mayPassOver) await yieldToLoop(context.clock);
    return true;
  }

  async #fetch(queue: QueueId, offset: number, limit: ReadLimit): Promise<ReadBatch[]> {
    const { reader } = this.#leader;
    if (this.#spec.offsetsOnly !== true) return reader.read(queue, offset, limit);
    return (await reader.batches(queue, offset, limit)).map(
      ({ offset: firstOffset, count, bytes, timeMs: storedAtMs }) => ({
        firstOffset,
        count,
        storedAtMs,
        records: NO_RECORDS,
        attempt: 0,
        origin: undefined,
        bytesEach: Math.ceil(bytes / count),
      }),
    );
  }

  /**
   * Dispatches the batch's messages that the cursor asks for. Returns false if it will ask for none beyond the batch.
   */
  #dispatchBatch(queue: QueueId, cursor: DeliveryCursor, batch: ReadBatch): boolean {
    const { firstOffset, count, storedAtMs, records, origin, bytesEach } = batch;
    const assignment = { queueId: queue.queueId, epoch: cursor.epoch };
    const end = this.#leader.reader.endOf(queue);
    /**
     * The current run of consecutive messages with the same verdict. A positive `attempt` means deliver, 0 means
     * acknowledge without a delivery, and -1 means neither.
     */
    let range = { offset: firstOffset, at: 0, attempt: -1 };
    let offset = firstOffset;
    let at = 0;
    const endRange = (next: number): void => {
      const { attempt } = range;
      if (attempt === 0) this.#sink.skip(assignment, range.offset, offset);
      if (attempt > 0) {
        const offsets = { firstOffset: range.offset, count: offset - range.offset };
        const delivery = { ...offsets, storedAtMs, records: records.subarray(range.at, at), attempt, origin };
        this.#leader.context.stats.delivered.add(subscriptionKey(this.#spec), delivery.count);
        this.#sink.deliver(assignment, delivery);
      }
      range = { offset, at, attempt: next };
    };
    for (; offset < firstOffset + count; offset++) {
      const wanted = cursor.freeSlots > 0 ? cursor.next(end) : null;
      if (wanted === null || wanted < offset) break;
      const nextAt = bytesEach === undefined ? recordEnd(records, at) : 0;
      let attempt = -1;
      if (wanted === offset) {
        const keyHash = this.#ordering === "by_key" ? keyHashOf(records, at) : 0;
        const matches = this.#matches?.(decodeRecord(records, at)) ?? true;
        const verdict = cursor.visit(offset, (bytesEach ?? nextAt - at) + MESSAGE_OVERHEAD_BYTES, keyHash, matches);
        if (verdict !== "pass") attempt = verdict === "send" ? cursor.queue.attemptOf(offset) : 0;
      }
      if (attempt !== range.attempt) endRange(attempt);
      at = nextAt;
    }
    endRange(-1);
    return offset === firstOffset + count;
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
