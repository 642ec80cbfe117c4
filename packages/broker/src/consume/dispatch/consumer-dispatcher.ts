import {
  compileFilter,
  type ConsumerHello,
  decodeRecord,
  type Delivery,
  keyHashOf,
  LIMITS,
  type Matcher,
  type Ordering,
  type QueueAssignment,
  recordEnd,
} from "@ordomq/protocol";
import { type Timer, yieldToLoop } from "@ordomq/runtime";
import type { LeaderContext } from "../../leader/leader-context.js";
import { inBackground } from "../../leader/leadership.js";
import type { QueueId } from "../../state/observer.js";
import type { QueueConsumeState } from "../../state/queue-consume-state.js";
import { subscriptionKey } from "../../stats.js";
import { type MessageSlice, nullIfDeleted, type ReadLimit } from "../../storage/message-reader.js";
import { DeliveryCursor } from "./delivery-cursor.js";

const MIB = 1024 * 1024;
const WINDOW_BYTES = { queue: 4 * MIB, consumer: 64 * MIB } as const;
/** Charged for each message's bookkeeping, so that a limit in bytes also bounds tiny messages on many queues. */
const MESSAGE_OVERHEAD_BYTES = 256;
const READ_BYTES = MIB / 2;
/** A read takes a whole batch from the log, so it waits until this part of the window is free. */
const REFILL_SHARE = 1 / 8;
/** Queues that are read at once, so that one is sent while another waits for the disk. */
const MAX_READ_LOOPS = 3;
const NO_RECORDS = Buffer.alloc(0);

export interface DeliverySink {
  /** False while the stream is congested, and for good once it has closed. */
  hasRoom(): boolean;
  deliver(assignment: QueueAssignment, delivery: Delivery): void;
  /** These offsets do not match the consumer's filter. */
  skip(assignment: QueueAssignment, from: number, to: number): void;
}

/** A slice, or one without its records, whose size is then an estimate. */
type ReadBatch = MessageSlice & { readonly bytesEach?: number };

/** Sends one consumer the messages of the queues that it holds, in turn and within its windows. */
export class ConsumerDispatcher {
  readonly #leader: LeaderContext;
  readonly #hello: ConsumerHello;
  readonly #ordering: Ordering;
  readonly #matches: Matcher | null;
  readonly #sink: DeliverySink;
  readonly #cursors = new Map<number, DeliveryCursor>();
  readonly #released = new Set<number>();
  readonly #window: { readonly queueMessages: number; queueBytes: number; usedBytes: number };
  /** Queues that may have something to send, in the order of their turns. */
  readonly #readyQueues = new Set<number>();
  readonly #retryTimers = new Map<number, { readonly atMs: number; readonly timer: Timer }>();
  /** Queues that are having their turn, and whether each has been woken since. */
  readonly #activeQueues = new Map<number, boolean>();
  #readLoops = 0;

  constructor(leader: LeaderContext, hello: ConsumerHello, sink: DeliverySink) {
    this.#leader = leader;
    this.#hello = hello;
    this.#ordering = hello.options?.ordering ?? "concurrent";
    this.#matches = compileFilter(hello.options?.filter);
    this.#sink = sink;
    const queueMessages = Math.min(LIMITS.prefetch, Math.max(1, hello.prefetch));
    this.#window = { queueMessages, queueBytes: WINDOW_BYTES.queue, usedBytes: 0 };
  }

  /** More may be about to come. */
  get reading(): boolean {
    return this.#readLoops > 0;
  }

  /** The queue's feed: that of its newest lease, or of the given one. */
  cursorOf(queueId: number, epoch?: number): DeliveryCursor | undefined {
    const cursor = this.#cursors.get(queueId);
    return epoch === undefined || cursor?.epoch === epoch ? cursor : undefined;
  }

  /** Returns false when the lease was known already. */
  start(queueId: number, progress: QueueConsumeState): boolean {
    const old = this.#cursors.get(queueId);
    if (old?.epoch === progress.epoch) return false;
    const { context, leadership } = this.#leader;
    old?.clear();
    this.#cursors.set(
      queueId,
      new DeliveryCursor(progress, this.#ordering, this.#window, context.clock.now(), leadership.wallMs),
    );
    this.#released.delete(queueId);
    this.#shareWindow();
    this.wake(queueId);
    return true;
  }

  release(assignments: readonly QueueAssignment[]): void {
    for (const { queueId, epoch } of assignments) {
      const cursor = this.cursorOf(queueId, epoch);
      if (cursor === undefined) continue;
      cursor.clear();
      cursor.phase = "released";
      this.#released.add(queueId);
      this.#shareWindow();
    }
  }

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

  /** An even share, so that queues whose handlers are stuck cannot take the room of the others. */
  #shareWindow(): void {
    const assigned = this.#cursors.size - this.#released.size;
    this.#window.queueBytes = Math.min(WINDOW_BYTES.queue, WINDOW_BYTES.consumer / (2 * assigned));
  }

  async #runReadLoop(): Promise<void> {
    this.#readLoops++;
    // A wake comes in the middle of applying an entry. The reader may look only once that is done.
    await Promise.resolve();
    for (const queueId of this.#readyQueues) {
      if (!this.#sink.hasRoom() || this.#window.usedBytes >= WINDOW_BYTES.consumer) break;
      this.#readyQueues.delete(queueId);
      this.#activeQueues.set(queueId, false);
      const more = await this.#dispatchQueue(queueId);
      if (more || this.#activeQueues.get(queueId) === true) this.#readyQueues.add(queueId);
      this.#activeQueues.delete(queueId);
    }
    this.#readLoops--;
  }

  /** Returns true when the queue should have another turn. */
  async #dispatchQueue(queueId: number): Promise<boolean> {
    const { context, reader } = this.#leader;
    const cursor = this.#cursors.get(queueId);
    if (cursor?.delivering !== true) return false;
    cursor.releaseDueRetries(context.clock.now());
    this.#setRetryTimer(queueId, cursor.nextRetryAtMs);
    const queue = reader.queue(this.#hello.topic, queueId);
    const offset = cursor.next(reader.endOf(queue));
    if (offset === null || cursor.freeSlots < Math.max(1, REFILL_SHARE * this.#window.queueMessages)) return false;
    const readsEveryRecord = this.#matches !== null || this.#ordering === "by_key";
    const messages = Math.min(cursor.readAhead, readsEveryRecord ? Infinity : cursor.freeSlots);
    const batches = await this.#fetch(queue, offset, { bytes: READ_BYTES, messages }).catch(nullIfDeleted);
    if (this.#cursors.get(queueId) !== cursor || !cursor.delivering) return true;
    if (batches === null) return cursor.forgetBefore(reader.startOf(queue));
    for (const batch of batches) if (!this.#dispatchBatch(queue, cursor, batch)) break;
    // Messages that are passed over fill no window, so nothing else would make this loop give way.
    if (readsEveryRecord) await yieldToLoop(context.clock);
    return true;
  }

  async #fetch(queue: QueueId, offset: number, room: ReadLimit): Promise<ReadBatch[]> {
    const { reader } = this.#leader;
    if (!this.#hello.offsetsOnly) return reader.read(queue, offset, room);
    return (await reader.batches(queue, offset, room)).map(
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

  /** Deals with those of the messages that the feed asks for. Returns false if it will ask for none that lie beyond. */
  #dispatchBatch(
    queue: QueueId,
    cursor: DeliveryCursor,
    { firstOffset, count, storedAtMs, records, origin, bytesEach }: ReadBatch,
  ): boolean {
    const assignment = { queueId: queue.queueId, epoch: cursor.epoch };
    const end = this.#leader.reader.endOf(queue);
    /** Neighbours with the same verdict. Attempt 0 stands for those to skip, and -1 for those to pass. */
    let range = { offset: firstOffset, at: 0, attempt: -1 };
    let offset = firstOffset;
    let at = 0;
    const endRange = (next: number): void => {
      const { attempt } = range;
      if (attempt === 0) this.#sink.skip(assignment, range.offset, offset);
      if (attempt > 0) {
        const place = { firstOffset: range.offset, count: offset - range.offset };
        this.#leader.context.stats.delivered.add(subscriptionKey(this.#hello), place.count);
        this.#sink.deliver(assignment, {
          ...place,
          storedAtMs,
          records: records.subarray(range.at, at),
          attempt,
          origin,
        });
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
        if (verdict !== "pass") attempt = verdict === "send" ? cursor.progress.attemptOf(offset) : 0;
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
