/**
 * One lease on one stream: decides which offset of the queue goes to the consumer next. It does no I/O.
 *
 * A cursor moves over what is unacknowledged. A message that fails waits for its retry, and is a *gate* in its lane: the
 * lane's later messages are *parked*, as offsets alone, until it is acknowledged. So a failing key takes up none of the
 * consumer's window. Nor does a slow one, beyond its share.
 */
import { type Failure, type Ordering, orderingGroupOf, type Retry } from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import { keysWithin, MAX_WAITING, type QueueConsumeState } from "../../state/queue-consume-state.js";
import { RetrySchedule } from "./retry-schedule.js";

/** One key may have this part of a queue's window. */
const KEY_SHARE = 1 / 4;

/** What a consumer may have received and not acknowledged. Its feeds share this. */
export interface Window {
  readonly queueMessages: number;
  readonly queueBytes: number;
  usedBytes: number;
}

interface OrderingGroup {
  readonly id: number;
  readonly blockingOffsets: RangeSet;
  readonly deferred: RangeSet;
  sent: number;
  sentBytes: number;
  lastBytes: number;
}

export class DeliveryCursor {
  readonly progress: QueueConsumeState;
  readonly epoch: number;
  phase: "delivering" | "revoked" | "released" = "delivering";
  readonly #ordering: Ordering;
  readonly #window: Window;
  readonly #schedule = new RetrySchedule();
  /** What the consumer has. */
  readonly #sent = new Map<
    number,
    { readonly bytes: number; readonly charge: number; readonly orderingGroup: OrderingGroup | null }
  >();
  /** The lane of every offset that has failed and is not acknowledged. */
  readonly #failed = new Map<number, OrderingGroup | null>();
  readonly #orderingGroups = new Map<number, OrderingGroup>();
  /** Lanes that may be able to go on with what they have parked. */
  readonly #unblockCandidates = new Set<OrderingGroup>();
  /** To be looked at before the cursor goes on. */
  readonly #revisits = new RangeSet();
  #nextOffset = 0;
  /** Earlier leases have left retries up to here. The cursor must reach them, however many there are. */
  #pendingEnd = 0;
  #sentBytes = 0;
  #deferredRanges = 0;

  /** `nowMs` is monotonic, and `wallMs` is the same instant by the group's clock. */
  constructor(progress: QueueConsumeState, ordering: Ordering, window: Window, nowMs: number, wallMs: number) {
    this.progress = progress;
    this.epoch = progress.epoch;
    this.#ordering = ordering;
    this.#window = window;
    for (const retry of [...progress.pending.values()].toSorted((a, b) => a.dueAtMs - b.dueAtMs)) {
      this.#await(retry, nowMs + Math.min(retry.delayMs, retry.dueAtMs - wallMs));
    }
  }

  get delivering(): boolean {
    return this.phase === "delivering" && this.progress.epoch === this.epoch;
  }

  get inFlight(): number {
    return this.#sent.size;
  }

  /** How many more messages the consumer can take. One message may pass the limit in bytes. */
  get freeSlots(): number {
    return this.#sentBytes < this.#window.queueBytes ? this.#window.queueMessages - this.#sent.size : 0;
  }

  /** How far it pays to read ahead of the next offset. */
  get readAhead(): number {
    return this.#revisits.empty ? Infinity : this.#revisits.end - this.#revisits.first;
  }

  get nextRetryAtMs(): number {
    return this.#schedule.nextAtMs;
  }

  /** Whether the consumer has this message. */
  hasSent(offset: number): boolean {
    return this.#sent.has(offset);
  }

  releaseDueRetries(nowMs: number): void {
    for (const offset of this.#schedule.takeDue(nowMs)) this.#revisit(offset);
  }

  /** The offset to `visit` next, or null while there is none. */
  next(end: number): number | null {
    if (this.#revisits.empty) this.#resumeDeferred();
    if (!this.#revisits.empty) return this.#revisits.first;
    const nextOffset = (this.#nextOffset = this.progress.acked.nextMissing(this.#nextOffset));
    if (nextOffset >= end) return null;
    if (nextOffset >= this.#pendingEnd && this.#failed.size + this.#deferredRanges >= MAX_WAITING) return null;
    // With one lane, there is nothing to find behind a gate.
    const only = this.#ordering === "by_queue" ? this.#orderingGroups.get(orderingGroupOf("by_queue", 0)) : undefined;
    return only !== undefined && isBlocked(only, nextOffset) ? null : nextOffset;
  }

  /** Says what to do with the message that `next` named. One that does not match the filter is to be acknowledged. */
  visit(offset: number, bytes: number, keyHash: number, matches: boolean): "send" | "acknowledge" | "pass" {
    if (this.#revisits.empty) this.#nextOffset = offset + 1;
    else this.#revisits.delete(offset);
    if (!this.progress.needsDelivery(offset) || this.#sent.has(offset) || this.#schedule.has(offset)) return "pass";
    if (!matches && !this.#failed.has(offset)) return "acknowledge";
    const orderingGroup = this.#orderingGroupOf(keyHash);
    if (orderingGroup !== null) {
      orderingGroup.lastBytes = bytes;
      if (isBlocked(orderingGroup, offset) || this.#fullness(orderingGroup) >= 1) {
        this.#editDeferred(orderingGroup, (deferred) => deferred.add(offset));
        return "pass";
      }
      orderingGroup.sent++;
      orderingGroup.sentBytes += bytes;
    }
    // Where messages can pass each other, a large one that is slow must leave room for them.
    const charge =
      this.#ordering === "by_queue" ? bytes : Math.min(bytes, Math.ceil(KEY_SHARE * this.#window.queueBytes));
    this.#sent.set(offset, { bytes, charge, orderingGroup });
    this.#count(bytes, charge);
    return "send";
  }

  /** These offsets have been acknowledged, or moved to the dead letters. */
  onAcked(from: number, to: number): void {
    for (const offset of keysWithin(this.#sent, from, to)) this.#takeBack(offset);
    for (const offset of keysWithin(this.#failed, from, to)) {
      const orderingGroup = this.#failed.get(offset);
      this.#failed.delete(offset);
      this.#schedule.delete(offset);
      orderingGroup?.blockingOffsets.delete(offset);
      if (orderingGroup) this.#unblockCandidates.add(orderingGroup);
    }
  }

  /** A failure has been committed. The consumer has dropped that message, and the later ones of its lane. */
  onFailed({ offset, keyHash, delayMs = 0 }: Pick<Failure, "offset" | "keyHash" | "delayMs">, nowMs: number): void {
    const orderingGroup = this.#orderingGroupOf(keyHash);
    this.#takeBack(offset);
    if (orderingGroup !== null) {
      const later =
        orderingGroup.sent === 0
          ? []
          : [...this.#sent].filter(([other, sent]) => other > offset && sent.orderingGroup === orderingGroup);
      for (const [other] of later) {
        this.#takeBack(other);
        this.#editDeferred(orderingGroup, (deferred) => deferred.add(other));
      }
      this.#unblockCandidates.add(orderingGroup);
    }
    const retry = this.progress.pending.get(offset);
    if (retry !== undefined) this.#await(retry, nowMs + retry.delayMs);
    else if (this.progress.needsDelivery(offset)) this.#await({ offset, keyHash }, nowMs + delayMs);
    else this.onAcked(offset, offset + 1);
  }

  /** A borrower has changed the time at which its message comes again. That is too late if the consumer has it. */
  onRescheduled(offset: number, nowMs: number): void {
    const retry = this.progress.pending.get(offset);
    if (retry === undefined || this.#sent.has(offset)) return;
    this.#schedule.delete(offset);
    this.#await(retry, nowMs + retry.delayMs);
  }

  /** A dead letter has been redriven. */
  onRedriven(offset: number, nowMs: number): void {
    const retry = this.progress.pending.get(offset);
    if (retry !== undefined && !this.#failed.has(offset)) this.#await(retry, nowMs);
  }

  /** These offsets have expired, and were acknowledged. Returns whether there may be more to do. */
  forgetBefore(start: number): boolean {
    if (start === Infinity) return false;
    this.#revisits.delete(0, start);
    return true;
  }

  /** The consumer has nothing of this lease any more. */
  clear(): void {
    for (const offset of this.#sent.keys()) this.#takeBack(offset);
  }

  #await({ offset, keyHash }: Pick<Retry, "offset" | "keyHash">, untilMs: number): void {
    const orderingGroup = this.#failed.get(offset) ?? this.#orderingGroupOf(keyHash);
    orderingGroup?.blockingOffsets.add(offset);
    this.#failed.set(offset, orderingGroup);
    this.#schedule.add(offset, untilMs);
    if (!this.progress.acked.has(offset)) this.#pendingEnd = Math.max(this.#pendingEnd, offset + 1);
  }

  /** The cursor will come to any other offset in its turn. */
  #revisit(offset: number): void {
    if (offset < this.#nextOffset || this.progress.acked.has(offset)) this.#revisits.add(offset);
  }

  #takeBack(offset: number): void {
    const sent = this.#sent.get(offset);
    if (sent === undefined) return;
    const { bytes, charge, orderingGroup } = sent;
    this.#sent.delete(offset);
    this.#count(-bytes, -charge);
    if (orderingGroup === null) return;
    orderingGroup.sent--;
    orderingGroup.sentBytes -= bytes;
    this.#unblockCandidates.add(orderingGroup);
  }

  /** Takes no more than a lane has room for, since each offset has to be read to be parked again. */
  #resumeDeferred(): void {
    for (const orderingGroup of this.#unblockCandidates) {
      const { id, blockingOffsets, deferred, lastBytes } = orderingGroup;
      if (deferred.empty || blockingOffsets.first < deferred.first || this.#fullness(orderingGroup) > 1 / 2) {
        this.#unblockCandidates.delete(orderingGroup);
        if (deferred.empty && blockingOffsets.empty && orderingGroup.sent === 0) this.#orderingGroups.delete(id);
        continue;
      }
      const { queueMessages, queueBytes } = this.#window;
      const share = (this.#ordering === "by_key" ? KEY_SHARE / 2 : 1) * Math.min(queueMessages, queueBytes / lastBytes);
      const most = blockingOffsets.has(deferred.first) ? 1 : Math.ceil(share);
      this.#editDeferred(orderingGroup, () => this.#revisits.addAll(deferred.take(most)));
    }
  }

  /** 1 when a key has its share of the window. */
  #fullness({ sent, sentBytes }: OrderingGroup): number {
    const { queueMessages, queueBytes } = this.#window;
    return this.#ordering === "by_key" ? Math.max(sent / queueMessages, sentBytes / queueBytes) / KEY_SHARE : 0;
  }

  #orderingGroupOf(keyHash: number): OrderingGroup | null {
    const id = orderingGroupOf(this.#ordering, keyHash);
    if (id === 0) return null;
    let orderingGroup = this.#orderingGroups.get(id);
    if (orderingGroup === undefined) {
      orderingGroup = {
        id,
        blockingOffsets: new RangeSet(),
        deferred: new RangeSet(),
        sent: 0,
        sentBytes: 0,
        lastBytes: 1,
      };
      this.#orderingGroups.set(id, orderingGroup);
    }
    return orderingGroup;
  }

  #editDeferred({ deferred }: OrderingGroup, edit: (deferred: RangeSet) => void): void {
    this.#deferredRanges -= deferred.ranges;
    edit(deferred);
    this.#deferredRanges += deferred.ranges;
  }

  #count(bytes: number, charge: number): void {
    this.#sentBytes += charge;
    this.#window.usedBytes += bytes;
  }
}

/** Whether an earlier message of the lane is still to be sent, or has failed and is not acknowledged. */
function isBlocked({ blockingOffsets, deferred }: OrderingGroup, offset: number): boolean {
  return blockingOffsets.first < offset || deferred.first < offset;
}
