import type { Ack, Failure, QueueConsumeSnapshot, Retry } from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";

/** With this many messages of a queue waiting for a retry, or set aside behind one, delivery goes no further. */
export const MAX_WAITING = 10_000;
/** What only a faulty consumer can reach. Beyond it an ack or a failure is ignored, and its message comes again. */
const MAX_TRACKED = 4 * MAX_WAITING;

/** How far one group has come in one queue, and who may go on. */
export class QueueConsumeState {
  owner: string;
  epoch: number;
  resetEpoch: number;
  resetOffset: number;
  missed: number;
  unreportedExpired: number;
  acked: RangeSet;
  /** A redriven dead letter is here although it is acknowledged, so that the floor never falls. */
  readonly #pending = new Map<number, Retry>();
  /** The offsets of the retries that are on each loan. */
  readonly #byReceipt = new Map<string, Set<number>>();

  constructor(saved: Partial<QueueConsumeSnapshot> & Pick<QueueConsumeSnapshot, "committedOffset" | "epoch">) {
    const {
      committedOffset,
      epoch,
      owner = "",
      resetEpoch = 0,
      resetOffset = 0,
      missed = 0,
      unreportedExpired = 0,
      acked = [],
      retries = [],
    } = saved;
    this.resetOffset = resetOffset;
    this.missed = missed;
    this.unreportedExpired = unreportedExpired;
    this.owner = owner;
    this.epoch = epoch;
    this.resetEpoch = resetEpoch;
    this.acked = new RangeSet([0, committedOffset, ...acked]);
    for (const retry of retries) this.put(retry);
  }

  get pending(): ReadonlyMap<number, Readonly<Retry>> {
    return this.#pending;
  }

  /** Every offset below this has been acknowledged. */
  get committedOffset(): number {
    return this.acked.nextMissing(0);
  }

  save(): QueueConsumeSnapshot {
    const { committedOffset, owner, epoch, resetEpoch, resetOffset, missed, unreportedExpired } = this;
    const acked = this.acked.bounds.slice(committedOffset > 0 ? 2 : 0);
    return {
      committedOffset,
      owner,
      epoch,
      resetEpoch,
      resetOffset,
      missed,
      unreportedExpired,
      acked,
      retries: [...this.pending.values()],
    };
  }

  /** Whether the message is still to be handled. */
  needsDelivery(offset: number): boolean {
    return !this.acked.has(offset) || this.pending.has(offset);
  }

  /** The number of the next attempt at the message. */
  attemptOf(offset: number): number {
    return (this.pending.get(offset)?.failures ?? 0) + 1;
  }

  isOwnedBy(consumerId: string, epoch: number): boolean {
    return this.owner === consumerId && this.epoch === epoch;
  }

  acknowledge({ nextOffset, ranges }: Ack, end: number): void {
    this.unreportedExpired = 0;
    for (const [from, to] of RangeSet.pairs([0, nextOffset, ...ranges])) {
      const joinsNoRange = from > 0 && !this.acked.has(from - 1) && !this.acked.has(to);
      if (to <= end && !(joinsNoRange && this.acked.ranges >= MAX_TRACKED)) this.markAcked(from, to);
    }
  }

  markAcked(from: number, to: number): void {
    this.acked.add(from, to);
    for (const offset of keysWithin(this.pending, from, to)) this.#drop(offset);
  }

  fail({ offset, attempt, keyHash, delayMs = 0, reason }: Failure, end: number, timeMs: number): void {
    if (offset >= end || !this.mayRetry(offset) || attempt !== this.attemptOf(offset)) return;
    this.put({ offset, failures: attempt, dueAtMs: timeMs + delayMs, delayMs, keyHash, reason });
  }

  mayRetry(offset: number): boolean {
    return this.needsDelivery(offset) && (this.pending.size < MAX_TRACKED || this.pending.has(offset));
  }

  put(retry: Retry): void {
    const { offset, receiptId } = retry;
    this.#drop(offset);
    this.#pending.set(offset, retry);
    if (receiptId !== undefined)
      this.#byReceipt.set(receiptId, (this.#byReceipt.get(receiptId) ?? new Set<number>()).add(offset));
  }

  /** In order. */
  offsetsOfReceipt(receiptId: string): number[] {
    return [...(this.#byReceipt.get(receiptId) ?? [])].toSorted((a, b) => a - b);
  }

  /** Returns false when too many retries are waiting. */
  redrive(offset: number, keyHash: number): boolean {
    if (this.needsDelivery(offset)) return true;
    if (this.pending.size >= MAX_WAITING) return false;
    this.put({ offset, failures: 0, dueAtMs: 0, delayMs: 0, keyHash, reason: "" });
    return true;
  }

  /** A new epoch fences the acks of what was delivered before. A redriven message stays, since it cannot be redriven again. */
  reset(offset: number): void {
    for (const each of this.pending.keys()) if (each >= offset || !this.acked.has(each)) this.#drop(each);
    this.acked = new RangeSet([0, offset]);
    this.resetEpoch = ++this.epoch;
    this.resetOffset = offset;
  }

  /** The queue begins at this offset now. If that skips a message, a new epoch has its owner go on from there. */
  expireBefore(start: number): void {
    const open = new RangeSet([this.committedOffset, start]);
    open.deleteAll(this.acked.bounds);
    for (const offset of keysWithin(this.pending, 0, start)) open.add(offset);
    if (open.empty) return;
    this.missed += open.count;
    this.unreportedExpired += open.count;
    this.markAcked(0, start);
    this.resetEpoch = ++this.epoch;
  }

  #drop(offset: number): void {
    const { receiptId } = this.#pending.get(offset) ?? {};
    this.#pending.delete(offset);
    if (receiptId === undefined) return;
    this.#byReceipt.get(receiptId)?.delete(offset);
    if (this.#byReceipt.get(receiptId)?.size === 0) this.#byReceipt.delete(receiptId);
  }
}

/** Whether the message is with a borrower, who has neither failed on it nor run out of time. */
export function isInvisible({ receiptId, reason, dueAtMs }: Retry, wallMs: number): boolean {
  return receiptId !== undefined && reason === "" && dueAtMs > wallMs;
}

/** The map's keys from `from` up to `to`, in time that depends on the smaller of the two. */
export function keysWithin(map: ReadonlyMap<number, unknown>, from: number, to: number): number[] {
  if (to - from > map.size) return [...map.keys()].filter((key) => key >= from && key < to);
  const keys: number[] = [];
  for (let key = from; key < to; key++) if (map.has(key)) keys.push(key);
  return keys;
}
