/**
 * The delivery cursor decides which offset of one queue goes to the queue's owner next. It lasts for one assignment,
 * and does no I/O. The owner is either a consumer's session or a POP subscription.
 *
 * The cursor moves forward over the unacknowledged offsets. A message is pending if it is in flight with a POP
 * receiver, awaits a retry or is redriven. Until it is acknowledged, it blocks the later messages of its ordering
 * group. The cursor defers those: it keeps only their offsets, and asks for them to be read again later. So a failing
 * key takes up none of the owner's window, and a slow key no more than its share.
 */
import { type Failure, type Ordering, orderingGroupOf } from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import { delayMsOf, dueAtMsOf, type MessageState } from "../../state/message-state.js";
import { keysWithin, MAX_WAITING, type QueueConsumeState } from "../../state/queue-consume-state.js";
import { DispatchedMessages, type QueueWindow } from "./dispatched-messages.js";
import { RetrySchedule } from "./retry-schedule.js";

/** One key may use this fraction of a queue's window. */
const KEY_SHARE = 1 / 4;

/** Limits the messages that are dispatched to an owner and unacknowledged. All cursors of one owner share a window. */
export interface Window extends QueueWindow {
  usedBytes: number;
}

/**
 * The messages of a queue that must be handled in order: those of one key, or all of them. The cursor has this record
 * only while some of them are pending or deferred.
 */
interface OrderingGroup {
  readonly id: number;
  readonly blockingOffsets: RangeSet;
  readonly deferred: RangeSet;
  /** The size of the last message seen, as an estimate for the deferred ones. */
  lastBytes: number;
}

/** A message that has a `MessageState` in the log. It blocks its ordering group, and is dispatched again when due. */
interface Pending {
  readonly kind: MessageState["kind"];
  readonly orderingGroup: OrderingGroup | null;
}

export class DeliveryCursor {
  readonly queue: QueueConsumeState;
  readonly epoch: number;
  phase: "delivering" | "revoked" | "released" = "delivering";
  readonly #ordering: Ordering;
  readonly #window: Window;
  readonly #schedule = new RetrySchedule();
  readonly #pending = new Map<number, Pending>();
  /** These count against the window, and are not recorded in the log. One that is redelivered is pending as well. */
  readonly #dispatched: DispatchedMessages;
  readonly #orderingGroups = new Map<number, OrderingGroup>();
  /** The ordering groups that may be able to go on with their deferred messages. */
  readonly #unblockCandidates = new Set<OrderingGroup>();
  /** Offsets to visit again before the cursor moves on. */
  readonly #revisits = new RangeSet();
  #nextOffset = 0;
  /**
   * The offset after the highest unacknowledged one that has been pending, perhaps since an earlier assignment.
   * `MAX_WAITING` does not stop the cursor below it, because the cursor must reach every pending message.
   */
  #pendingEnd = 0;
  #deferredRanges = 0;

  /** `nowMs` is monotonic, and `wallMs` is the same instant by the broker group's wall clock. */
  constructor(queue: QueueConsumeState, ordering: Ordering, window: Window, nowMs: number, wallMs: number) {
    this.queue = queue;
    this.epoch = queue.epoch;
    this.#ordering = ordering;
    this.#window = window;
    this.#dispatched = new DispatchedMessages(ordering === "by_key");
    for (const state of queue.pending.values()) {
      // The log's times are rounded down to a millisecond, which must not make a retry early.
      this.#waitUntil(state, nowMs + Math.min(delayMsOf(state), dueAtMsOf(state) + 1 - wallMs));
    }
  }

  get delivering(): boolean {
    return this.phase === "delivering" && this.queue.epoch === this.epoch;
  }

  get dispatchedCount(): number {
    return this.#dispatched.count;
  }

  /** How many more messages the owner can take. The last one may exceed the limit in bytes. */
  get freeSlots(): number {
    const { queueMessages, queueBytes } = this.#window;
    // Where messages may overtake each other, a large and slow one must leave room for the others.
    const cap = this.#ordering === "by_queue" ? queueBytes : Math.ceil(KEY_SHARE * queueBytes);
    return this.#dispatched.bytesCappedAt(cap) < queueBytes ? queueMessages - this.#dispatched.count : 0;
  }

  /** How many messages are worth reading, from the next offset on. */
  get readAhead(): number {
    return this.#revisits.empty ? Infinity : this.#revisits.end - this.#revisits.first;
  }

  get nextRetryAtMs(): number {
    return this.#schedule.nextAtMs;
  }

  /** Undefined for a message that is new, deferred or acknowledged. */
  stateOf(offset: number): Pending["kind"] | "dispatched" | undefined {
    return this.#dispatched.has(offset) ? "dispatched" : this.#pending.get(offset)?.kind;
  }

  releaseDueRetries(nowMs: number): void {
    for (const offset of this.#schedule.takeDue(nowMs)) {
      // An unacknowledged offset ahead of the cursor needs no revisit, because the cursor will reach it anyway.
      if (offset < this.#nextOffset || this.queue.acked.has(offset)) this.#revisits.add(offset);
    }
  }

  /** The offset to `visit` next, or null while there is none. `end` is the queue's end offset. */
  next(end: number): number | null {
    if (this.#revisits.empty && this.#unblockCandidates.size > 0) this.#resumeDeferred();
    if (!this.#revisits.empty) return this.#revisits.first;
    const offset = (this.#nextOffset = this.queue.acked.nextMissing(this.#nextOffset));
    if (offset >= end) return null;
    if (offset >= this.#pendingEnd && this.#pending.size + this.#deferredRanges >= MAX_WAITING) return null;
    // If the whole queue is one ordering group, nothing behind a blocking message can be delivered.
    const whole = this.#ordering === "by_queue" ? this.#findOrderingGroup(0) : undefined;
    return whole !== undefined && isBlocked(whole, offset) ? null : offset;
  }

  /**
   * Decides what to do with the message at the offset that `next` returned. `matches` is the verdict of the
   * subscription's filter. "pass" means that the message is neither sent nor acknowledged now.
   */
  visit(offset: number, bytes: number, keyHash: number, matches: boolean): "send" | "acknowledge" | "pass" {
    if (this.#revisits.empty) this.#nextOffset = offset + 1;
    else this.#revisits.delete(offset);
    const isPending = this.#pending.size > 0 && this.#pending.has(offset);
    if (!this.queue.needsDelivery(offset) || this.#dispatched.has(offset)) return "pass";
    if (isPending && this.#schedule.has(offset)) return "pass";
    if (!matches && !isPending) return "acknowledge";
    const orderingGroup = this.#findOrderingGroup(keyHash);
    if (orderingGroup !== undefined) orderingGroup.lastBytes = bytes;
    if (
      (orderingGroup !== undefined && isBlocked(orderingGroup, offset)) ||
      this.#shareOf(keyHash, KEY_SHARE) >= KEY_SHARE
    ) {
      this.#defer(offset, keyHash, bytes);
      return "pass";
    }
    this.#dispatched.add(offset, bytes, keyHash);
    this.#window.usedBytes += bytes;
    return "send";
  }

  /** These offsets have been acknowledged, or moved to the dead letters. */
  onAcked(from: number, to: number): void {
    this.#undispatch(from, to);
    for (const offset of keysWithin(this.#pending, from, to)) {
      const orderingGroup = this.#pending.get(offset)?.orderingGroup ?? null;
      this.#pending.delete(offset);
      this.#schedule.delete(offset);
      orderingGroup?.blockingOffsets.delete(offset);
      if (orderingGroup !== null) this.#unblockCandidates.add(orderingGroup);
    }
  }

  /**
   * Takes a message back from the owner, with the later ones of its ordering group, and then reschedules or forgets it
   * according to its replicated state. Call this after applying an entry about the message: a consumer's failure, a POP
   * delivery, or a dead letter. If the entry has left the message unacknowledged and without a state, the message waits
   * for `delayMs`.
   */
  takeBack({ offset, keyHash, delayMs = 0 }: Pick<Failure, "offset" | "keyHash" | "delayMs">, nowMs: number): void {
    const orderingGroup = this.#orderingGroupOf(keyHash);
    this.#undispatch(offset);
    if (orderingGroup !== null) {
      for (const later of this.#dispatched.offsetsFrom(offset, keyHash)) {
        this.#undispatch(later);
        this.#editDeferred(orderingGroup, (deferred) => deferred.add(later));
      }
      this.#unblockCandidates.add(orderingGroup);
    }
    const state = this.queue.pending.get(offset);
    if (state !== undefined) this.#waitUntil(state, nowMs + delayMsOf(state));
    else if (this.queue.needsDelivery(offset))
      this.#waitUntil({ kind: "awaitingRetry", offset, keyHash }, nowMs + delayMs);
    else this.onAcked(offset, offset + 1);
  }

  /** A POP receiver has changed its message's due time. This is ignored if the message is already dispatched again. */
  onRescheduled(offset: number, nowMs: number): void {
    const state = this.queue.pending.get(offset);
    if (state === undefined || this.stateOf(offset) === "dispatched") return;
    this.#schedule.delete(offset);
    this.#waitUntil(state, nowMs + delayMsOf(state));
  }

  onRedriven(offset: number, nowMs: number): void {
    const state = this.queue.pending.get(offset);
    if (state !== undefined && !this.#pending.has(offset)) this.#waitUntil(state, nowMs);
  }

  /**
   * Retention has deleted and acknowledged the offsets before `start`, apart from the redriven ones that have their
   * letters. Returns whether there may be more to deliver.
   */
  forgetBefore(start: number): boolean {
    if (start === Infinity) return false;
    const redriven = [...this.queue.letters.keys()].filter((offset) => this.#revisits.has(offset));
    this.#revisits.delete(0, start);
    for (const offset of redriven) this.#revisits.add(offset);
    return true;
  }

  /** The owner has dropped all messages of this assignment, so they stop counting against its window. */
  clear(): void {
    this.#undispatch(0, Infinity);
  }

  #waitUntil({ kind, offset, keyHash }: Pick<MessageState, "kind" | "offset" | "keyHash">, untilMs: number): void {
    const pending = { kind, orderingGroup: this.#pending.get(offset)?.orderingGroup ?? this.#orderingGroupOf(keyHash) };
    pending.orderingGroup?.blockingOffsets.add(offset);
    this.#pending.set(offset, pending);
    this.#schedule.add(offset, untilMs);
    if (!this.queue.acked.has(offset)) this.#pendingEnd = Math.max(this.#pendingEnd, offset + 1);
  }

  #undispatch(from: number, to: number = from + 1): void {
    const onRemoved = (keyHash: number, bytes: number): void => {
      const orderingGroup = this.#findOrderingGroup(keyHash);
      if (orderingGroup === undefined) return;
      orderingGroup.lastBytes = bytes;
      this.#unblockCandidates.add(orderingGroup);
    };
    const bytesBefore = this.#dispatched.bytes;
    this.#dispatched.remove(from, to, this.#orderingGroups.size > 0 ? onRemoved : undefined);
    this.#window.usedBytes -= bytesBefore - this.#dispatched.bytes;
  }

  #defer(offset: number, keyHash: number, bytes: number): void {
    const orderingGroup = this.#orderingGroupOf(keyHash);
    if (orderingGroup === null) return;
    orderingGroup.lastBytes = bytes;
    this.#editDeferred(orderingGroup, (deferred) => deferred.add(offset));
  }

  /**
   * Schedules deferred messages to be read again, but only as many as their ordering group has room for. Any more would
   * be read from the log only to be deferred again.
   */
  #resumeDeferred(): void {
    for (const orderingGroup of this.#unblockCandidates) {
      const { id, blockingOffsets, deferred, lastBytes } = orderingGroup;
      if (
        deferred.empty ||
        blockingOffsets.first < deferred.first ||
        this.#shareOf(id, KEY_SHARE / 2) > KEY_SHARE / 2
      ) {
        this.#unblockCandidates.delete(orderingGroup);
        if (deferred.empty && blockingOffsets.empty) this.#orderingGroups.delete(id);
        continue;
      }
      const { queueMessages, queueBytes } = this.#window;
      const share = (this.#ordering === "by_key" ? KEY_SHARE / 2 : 1) * Math.min(queueMessages, queueBytes / lastBytes);
      const limit = blockingOffsets.has(deferred.first) ? 1 : Math.ceil(share);
      this.#editDeferred(orderingGroup, () => this.#revisits.addAll(deferred.take(limit)));
    }
  }

  /** Messages without a key, and those of a queue that is not ordered by key, have no share to keep to. */
  #shareOf(keyHash: number, threshold: number): number {
    return keyHash === 0 ? 0 : this.#dispatched.shareOf(keyHash, this.#window, threshold);
  }

  #findOrderingGroup(keyHash: number): OrderingGroup | undefined {
    if (this.#orderingGroups.size === 0) return undefined;
    return this.#orderingGroups.get(orderingGroupOf(this.#ordering, keyHash));
  }

  /** Finds the key's ordering group, or creates it. Returns null for a message that has no order. */
  #orderingGroupOf(keyHash: number): OrderingGroup | null {
    const id = orderingGroupOf(this.#ordering, keyHash);
    if (id === 0) return null;
    let orderingGroup = this.#orderingGroups.get(id);
    if (orderingGroup === undefined) {
      orderingGroup = { id, blockingOffsets: new RangeSet(), deferred: new RangeSet(), lastBytes: 1 };
      this.#orderingGroups.set(id, orderingGroup);
    }
    return orderingGroup;
  }

  #editDeferred({ deferred }: OrderingGroup, edit: (deferred: RangeSet) => void): void {
    this.#deferredRanges -= deferred.ranges;
    edit(deferred);
    this.#deferredRanges += deferred.ranges;
  }
}

/** Whether an earlier message of the ordering group is pending or deferred. */
function isBlocked({ blockingOffsets, deferred }: OrderingGroup, offset: number): boolean {
  return blockingOffsets.first < offset || deferred.first < offset;
}
