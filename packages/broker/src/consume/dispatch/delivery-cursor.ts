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
import { RetrySchedule } from "./retry-schedule.js";

/** One key may use this fraction of a queue's window. */
const KEY_SHARE = 1 / 4;

/** Limits the messages that are dispatched to an owner and unacknowledged. All cursors of one owner share a window. */
export interface Window {
  readonly queueMessages: number;
  readonly queueBytes: number;
  usedBytes: number;
}

/** The messages of a queue that must be handled in order: those of one key, or all of them. */
interface OrderingGroup {
  readonly id: number;
  readonly blockingOffsets: RangeSet;
  readonly deferred: RangeSet;
  readonly dispatched: Set<number>;
  dispatchedBytes: number;
  /** The size of the last message seen, as an estimate for the deferred ones. */
  lastBytes: number;
}

/** A message that has a `MessageState` in the log. It blocks its ordering group, and is dispatched again when due. */
interface Pending {
  readonly kind: MessageState["kind"];
  readonly orderingGroup: OrderingGroup | null;
}

/** The owner has the message, which counts against the window. This state is not recorded in the log. */
interface Dispatched {
  readonly kind: "dispatched";
  readonly orderingGroup: OrderingGroup | null;
  readonly bytes: number;
  /** The part of `bytes` that counts against this queue's window. */
  readonly charge: number;
  /** Set for a redelivery, which goes on blocking its ordering group. */
  pending: Pending | null;
}

type TrackedMessage = Pending | Dispatched;

export class DeliveryCursor {
  readonly queue: QueueConsumeState;
  readonly epoch: number;
  phase: "delivering" | "revoked" | "released" = "delivering";
  readonly #ordering: Ordering;
  readonly #window: Window;
  readonly #schedule = new RetrySchedule();
  readonly #messages = new Map<number, TrackedMessage>();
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
  #pendingCount = 0;
  #dispatchedCount = 0;
  #chargedBytes = 0;
  #deferredRanges = 0;

  /** `nowMs` is monotonic, and `wallMs` is the same instant by the broker group's wall clock. */
  constructor(queue: QueueConsumeState, ordering: Ordering, window: Window, nowMs: number, wallMs: number) {
    this.queue = queue;
    this.epoch = queue.epoch;
    this.#ordering = ordering;
    this.#window = window;
    for (const state of queue.pending.values()) {
      this.#waitUntil(state, nowMs + Math.min(delayMsOf(state), dueAtMsOf(state) - wallMs));
    }
  }

  get delivering(): boolean {
    return this.phase === "delivering" && this.queue.epoch === this.epoch;
  }

  get dispatchedCount(): number {
    return this.#dispatchedCount;
  }

  /** How many more messages the owner can take. The last one may exceed the limit in bytes. */
  get freeSlots(): number {
    return this.#chargedBytes < this.#window.queueBytes ? this.#window.queueMessages - this.#dispatchedCount : 0;
  }

  /** How many messages are worth reading, from the next offset on. */
  get readAhead(): number {
    return this.#revisits.empty ? Infinity : this.#revisits.end - this.#revisits.first;
  }

  get nextRetryAtMs(): number {
    return this.#schedule.nextAtMs;
  }

  /** Undefined for a message that is new, deferred or acknowledged. */
  stateOf(offset: number): TrackedMessage["kind"] | undefined {
    return this.#messages.get(offset)?.kind;
  }

  releaseDueRetries(nowMs: number): void {
    for (const offset of this.#schedule.takeDue(nowMs)) {
      // An unacknowledged offset ahead of the cursor needs no revisit, because the cursor will reach it anyway.
      if (offset < this.#nextOffset || this.queue.acked.has(offset)) this.#revisits.add(offset);
    }
  }

  /** The offset to `visit` next, or null while there is none. `end` is the queue's end offset. */
  next(end: number): number | null {
    if (this.#revisits.empty) this.#resumeDeferred();
    if (!this.#revisits.empty) return this.#revisits.first;
    const offset = (this.#nextOffset = this.queue.acked.nextMissing(this.#nextOffset));
    if (offset >= end) return null;
    if (offset >= this.#pendingEnd && this.#pendingCount + this.#deferredRanges >= MAX_WAITING) return null;
    // If the whole queue is one ordering group, nothing behind a blocking message can be delivered.
    const whole = this.#ordering === "by_queue" ? this.#orderingGroups.get(orderingGroupOf("by_queue", 0)) : undefined;
    return whole !== undefined && isBlocked(whole, offset) ? null : offset;
  }

  /**
   * Decides what to do with the message at the offset that `next` returned. `matches` is the verdict of the
   * subscription's filter. "pass" means that the message is neither sent nor acknowledged now.
   */
  visit(offset: number, bytes: number, keyHash: number, matches: boolean): "send" | "acknowledge" | "pass" {
    if (this.#revisits.empty) this.#nextOffset = offset + 1;
    else this.#revisits.delete(offset);
    const pending = this.#messages.get(offset) ?? null;
    if (!this.queue.needsDelivery(offset) || pending?.kind === "dispatched" || this.#schedule.has(offset))
      return "pass";
    if (!matches && pending === null) return "acknowledge";
    const orderingGroup = this.#orderingGroupOf(keyHash);
    if (orderingGroup !== null) {
      orderingGroup.lastBytes = bytes;
      if (isBlocked(orderingGroup, offset) || this.#fullness(orderingGroup) >= 1) {
        this.#editDeferred(orderingGroup, (deferred) => deferred.add(offset));
        return "pass";
      }
      orderingGroup.dispatched.add(offset);
      orderingGroup.dispatchedBytes += bytes;
    }
    // Where messages may overtake each other, a large and slow one must leave room for the others.
    const charge =
      this.#ordering === "by_queue" ? bytes : Math.min(bytes, Math.ceil(KEY_SHARE * this.#window.queueBytes));
    this.#messages.set(offset, { kind: "dispatched", orderingGroup, bytes, charge, pending });
    this.#count(1, bytes, charge);
    return "send";
  }

  /** These offsets have been acknowledged, or moved to the dead letters. */
  onAcked(from: number, to: number): void {
    for (const offset of keysWithin(this.#messages, from, to)) {
      this.#undispatch(offset);
      const pending = this.#messages.get(offset);
      if (pending === undefined) continue;
      this.#messages.delete(offset);
      this.#pendingCount--;
      this.#schedule.delete(offset);
      pending.orderingGroup?.blockingOffsets.delete(offset);
      if (pending.orderingGroup !== null) this.#unblockCandidates.add(pending.orderingGroup);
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
      for (const later of orderingGroup.dispatched) {
        if (later < offset) continue;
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
    if (state !== undefined && pendingOf(this.#messages.get(offset)) === null) this.#waitUntil(state, nowMs);
  }

  /**
   * Retention has deleted and acknowledged the offsets before `start`. Returns whether there may be more to deliver.
   */
  forgetBefore(start: number): boolean {
    if (start === Infinity) return false;
    this.#revisits.delete(0, start);
    return true;
  }

  /** The owner has dropped all messages of this assignment, so they stop counting against its window. */
  clear(): void {
    for (const offset of this.#messages.keys()) this.#undispatch(offset);
  }

  #waitUntil({ kind, offset, keyHash }: Pick<MessageState, "kind" | "offset" | "keyHash">, untilMs: number): void {
    const tracked = this.#messages.get(offset);
    const earlier = pendingOf(tracked);
    const pending = { kind, orderingGroup: earlier?.orderingGroup ?? this.#orderingGroupOf(keyHash) };
    pending.orderingGroup?.blockingOffsets.add(offset);
    if (earlier === null) this.#pendingCount++;
    if (tracked?.kind === "dispatched") tracked.pending = pending;
    else this.#messages.set(offset, pending);
    this.#schedule.add(offset, untilMs);
    if (!this.queue.acked.has(offset)) this.#pendingEnd = Math.max(this.#pendingEnd, offset + 1);
  }

  #undispatch(offset: number): void {
    const tracked = this.#messages.get(offset);
    if (tracked?.kind !== "dispatched") return;
    const { orderingGroup, bytes, charge, pending } = tracked;
    if (pending === null) this.#messages.delete(offset);
    else this.#messages.set(offset, pending);
    this.#count(-1, -bytes, -charge);
    if (orderingGroup === null) return;
    orderingGroup.dispatched.delete(offset);
    orderingGroup.dispatchedBytes -= bytes;
    this.#unblockCandidates.add(orderingGroup);
  }

  /**
   * Schedules deferred messages to be read again, but only as many as their ordering group has room for. Any more would
   * be read from the log only to be deferred again.
   */
  #resumeDeferred(): void {
    for (const orderingGroup of this.#unblockCandidates) {
      const { id, blockingOffsets, deferred, dispatched, lastBytes } = orderingGroup;
      if (deferred.empty || blockingOffsets.first < deferred.first || this.#fullness(orderingGroup) > 1 / 2) {
        this.#unblockCandidates.delete(orderingGroup);
        if (deferred.empty && blockingOffsets.empty && dispatched.size === 0) this.#orderingGroups.delete(id);
        continue;
      }
      const { queueMessages, queueBytes } = this.#window;
      const share = (this.#ordering === "by_key" ? KEY_SHARE / 2 : 1) * Math.min(queueMessages, queueBytes / lastBytes);
      const limit = blockingOffsets.has(deferred.first) ? 1 : Math.ceil(share);
      this.#editDeferred(orderingGroup, () => this.#revisits.addAll(deferred.take(limit)));
    }
  }

  /** Returns 1 when a key uses all of its share of the window. */
  #fullness({ dispatched, dispatchedBytes }: OrderingGroup): number {
    if (this.#ordering !== "by_key") return 0;
    const { queueMessages, queueBytes } = this.#window;
    return Math.max(dispatched.size / queueMessages, dispatchedBytes / queueBytes) / KEY_SHARE;
  }

  #orderingGroupOf(keyHash: number): OrderingGroup | null {
    const id = orderingGroupOf(this.#ordering, keyHash);
    if (id === 0) return null;
    let orderingGroup = this.#orderingGroups.get(id);
    if (orderingGroup === undefined) {
      const [blockingOffsets, deferred] = [new RangeSet(), new RangeSet()];
      orderingGroup = { id, blockingOffsets, deferred, dispatched: new Set(), dispatchedBytes: 0, lastBytes: 1 };
      this.#orderingGroups.set(id, orderingGroup);
    }
    return orderingGroup;
  }

  #editDeferred({ deferred }: OrderingGroup, edit: (deferred: RangeSet) => void): void {
    this.#deferredRanges -= deferred.ranges;
    edit(deferred);
    this.#deferredRanges += deferred.ranges;
  }

  #count(messages: number, bytes: number, charge: number): void {
    this.#dispatchedCount += messages;
    this.#chargedBytes += charge;
    this.#window.usedBytes += bytes;
  }
}

function pendingOf(tracked: TrackedMessage | undefined): Pending | null {
  return tracked?.kind === "dispatched" ? tracked.pending : (tracked ?? null);
}

/** Whether an earlier message of the ordering group is pending or deferred. */
function isBlocked({ blockingOffsets, deferred }: OrderingGroup, offset: number): boolean {
  return blockingOffsets.first < offset || deferred.first < offset;
}
