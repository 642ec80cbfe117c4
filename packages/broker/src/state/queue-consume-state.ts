import type { Ack, Failure, QueueConsumeSnapshot } from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import { ClientQueue } from "./client-queue.js";
import { attemptsOf, fromRetry, type MessageState, receiptOf, toRetry } from "./message-state.js";

/** Delivery of new messages stops once a queue has this many pending messages and ranges of deferred ones in total. */
export const MAX_WAITING = 10_000;
/**
 * The most acked ranges, and the most pending messages, that a queue tracks. Only a faulty consumer reaches this limit.
 * Beyond it an ack or a failure is ignored, and the message is redelivered.
 */
const MAX_TRACKED = 4 * MAX_WAITING;

/**
 * The replicated state of one consumer group in one queue: which offsets are acknowledged, which messages are in
 * flight, awaiting a retry or redriven, and which consumer owns the queue.
 */
export class QueueConsumeState {
  /** The id of the consumer that the queue is assigned to, or "" for none. */
  owner: string;
  /** Rises with each assignment and each reset. Acks from an earlier epoch are fenced. */
  epoch: number;
  /** The epoch that began with the last reset, or when retention last deleted unacknowledged messages. */
  resetEpoch: number;
  resetOffset: number;
  /** The number of messages that retention deleted before the consumer group acknowledged them. */
  missed: number;
  /** The part of `missed` that has expired since the last ack. The queue's next owner is told of it. */
  unreportedExpired: number;
  /** The newest version of the queue map for which the predecessors in other broker groups are finished. */
  clearedVersion: number;
  acked: RangeSet;
  /**
   * The ranges of the last ack with emitted messages. If a consumer repeats such an ack, they tell whether its offsets
   * are acknowledged because it was stored, or because an administrator has made dead letters of them.
   */
  lastEmittingAck: number[];
  /** Set while the subscription is client-assigned. The queue has no owner then. */
  client: ClientQueue | undefined;
  /** `clientOffset` is at least this, which spares it a search through all the pending messages. */
  #leastClientOffset = 0;
  /** A redriven message is pending although it stays in `acked`, so that the committed offset never falls. */
  readonly #pending = new Map<number, MessageState>();
  readonly #letters = new Map<number, number>();
  /** The pending offsets of each POP receipt. */
  readonly #byReceipt = new Map<string, Set<number>>();

  constructor(saved: Partial<QueueConsumeSnapshot> & Pick<QueueConsumeSnapshot, "committedOffset" | "epoch">) {
    this.owner = saved.owner ?? "";
    this.epoch = saved.epoch;
    this.resetEpoch = saved.resetEpoch ?? 0;
    this.resetOffset = saved.resetOffset ?? 0;
    this.missed = saved.missed ?? 0;
    this.unreportedExpired = saved.unreportedExpired ?? 0;
    this.clearedVersion = saved.clearedVersion ?? 0;
    this.acked = new RangeSet([0, saved.committedOffset, ...(saved.acked ?? [])]);
    this.lastEmittingAck = saved.lastEmittingAck ?? [];
    for (const retry of saved.retries ?? []) this.put(fromRetry(retry));
    for (const [offset, letter] of RangeSet.pairs(saved.letters ?? [])) this.#letters.set(offset, letter);
    this.client = saved.client && new ClientQueue(saved.client);
  }

  /** The messages that are in flight, awaiting a retry or redriven, by offset. */
  get pending(): ReadonlyMap<number, MessageState> {
    return this.#pending;
  }

  /** By the offset of a redriven message, that of its dead letter, which stands in for an original that has expired. */
  get letters(): ReadonlyMap<number, number> {
    return this.#letters;
  }

  /** Every offset below this has been acknowledged. */
  get committedOffset(): number {
    return this.acked.nextMissing(0);
  }

  /** Where the clients of a client-assigned subscription go on. Pending messages reach them by the retry queue. */
  get clientOffset(): number {
    return (this.#leastClientOffset = this.firstUntriedFrom(this.#leastClientOffset));
  }

  /** The first offset from this one on that is neither acknowledged nor pending. */
  firstUntriedFrom(offset: number): number {
    let next = this.acked.nextMissing(offset);
    while (this.#pending.has(next)) next = this.acked.nextMissing(next + 1);
    return next;
  }

  save(): QueueConsumeSnapshot {
    const { committedOffset, owner, epoch, resetEpoch, resetOffset, missed, unreportedExpired, clearedVersion } = this;
    const acked = this.acked.bounds.slice(committedOffset > 0 ? 2 : 0);
    const retries = [...this.#pending.values()].map(toRetry);
    return {
      committedOffset,
      owner,
      epoch,
      resetEpoch,
      resetOffset,
      missed,
      unreportedExpired,
      clearedVersion,
      acked,
      retries,
      lastEmittingAck: this.lastEmittingAck,
      letters: [...this.#letters].flat(),
      client: this.client?.save(),
    };
  }

  /** Whether the consumer group has yet to finish with the message. */
  needsDelivery(offset: number): boolean {
    return !this.acked.has(offset) || this.#pending.has(offset);
  }

  /** A redriven message that has failed again has another state, but it is still both pending and acknowledged. */
  isRedriven(offset: number): boolean {
    return this.#pending.size > 0 && this.#pending.has(offset) && this.acked.has(offset);
  }

  /** The number of the next attempt at the message. */
  attemptOf(offset: number): number {
    return attemptsOf(this.#pending.get(offset)) + 1;
  }

  isOwnedBy(consumerId: string, epoch: number): boolean {
    return this.owner === consumerId && this.epoch === epoch;
  }

  /** Applies a consumer's ack. `end` is the queue's end offset. */
  acknowledge({ nextOffset, ranges }: Ack, end: number): void {
    this.unreportedExpired = 0;
    for (const [from, to] of RangeSet.pairs([0, nextOffset, ...ranges])) {
      const joinsNoRange = from > 0 && !this.acked.has(from - 1) && !this.acked.has(to);
      if (to <= end && !(joinsNoRange && this.acked.ranges >= MAX_TRACKED)) this.markAcked(from, to);
    }
  }

  markAcked(from: number, to: number): void {
    this.acked.add(from, to);
    for (const offset of keysWithin(this.#pending, from, to)) this.#forget(offset);
  }

  /** Acknowledges the messages below the offset, apart from the pending ones. */
  raiseClientOffset(offset: number): void {
    this.acked.addAll(this.#withoutPending(this.clientOffset, offset));
  }

  /** Takes back the acks from the offset on. Redriven messages stay as they are. */
  lowerClientOffset(offset: number): void {
    this.acked.deleteAll(this.#withoutPending(offset, Infinity));
    this.#leastClientOffset = 0;
  }

  /** Makes the failed and in-flight messages untried again. Returns whether there were any. */
  forgetFailures(): boolean {
    const { size } = this.#pending;
    for (const offset of this.#pending.keys()) if (!this.acked.has(offset)) this.#forget(offset);
    this.#leastClientOffset = 0;
    return this.#pending.size < size;
  }

  /** Makes the clients of a client-assigned subscription drop what they have, and go on from `clientOffset`. */
  fenceClients(): void {
    if (this.client === undefined) return;
    this.epoch++;
    this.client.raiseFence(this.clientOffset);
  }

  markDeadLettered(offset: number): void {
    this.markAcked(offset, offset + 1);
    this.client?.rememberFinishedRetry(offset);
    // A reset or a redrive may have delivered the message again since that ack.
    const last = new RangeSet(this.lastEmittingAck);
    last.delete(offset);
    this.lastEmittingAck = [...last.bounds];
  }

  /** Applies a consumer's failure. A repeated report has an old attempt number, and changes nothing. */
  fail({ offset, attempt, keyHash, delayMs = 0, reason }: Failure, end: number, timeMs: number): void {
    if (offset >= end || !this.canTrack(offset) || attempt !== this.attemptOf(offset)) return;
    this.put({ kind: "awaitingRetry", offset, keyHash, attempts: attempt, dueAtMs: timeMs + delayMs, delayMs, reason });
  }

  /** Whether the message may be given a state. */
  canTrack(offset: number): boolean {
    return this.needsDelivery(offset) && (this.#pending.size < MAX_TRACKED || this.#pending.has(offset));
  }

  put(state: MessageState): void {
    const { offset } = state;
    this.#drop(offset);
    this.#pending.set(offset, state);
    const receiptId = receiptOf(state);
    if (receiptId === undefined) return;
    this.#byReceipt.set(receiptId, (this.#byReceipt.get(receiptId) ?? new Set<number>()).add(offset));
  }

  /** The offsets are in ascending order. */
  offsetsOfReceipt(receiptId: string): number[] {
    return [...(this.#byReceipt.get(receiptId) ?? [])].toSorted((a, b) => a - b);
  }

  /** Marks a dead letter's original for redelivery. Returns false if too many messages are pending. */
  redrive(offset: number, keyHash: number, letter?: number): boolean {
    if (this.needsDelivery(offset)) return true;
    if (this.#pending.size >= MAX_WAITING) return false;
    this.put({ kind: "redriven", offset, keyHash });
    if (letter !== undefined) this.#letters.set(offset, letter);
    return true;
  }

  /**
   * Moves the committed offset, and begins a new epoch to fence the acks of earlier deliveries.
   * A redriven message below the offset stays pending, because it cannot be redriven again.
   */
  reset(offset: number): void {
    for (const each of this.#pending.keys()) if (each >= offset || !this.acked.has(each)) this.#forget(each);
    this.acked = new RangeSet([0, offset]);
    this.#leastClientOffset = 0;
    this.resetEpoch = ++this.epoch;
    this.resetOffset = offset;
    this.clearedVersion = 0;
  }

  /**
   * Retention has moved the queue's start. If that skips messages, a new epoch makes the owner go on from there. Returns
   * their number. A redriven message that has its letter is not skipped.
   */
  expireBefore(start: number): number {
    const skipped = new RangeSet([this.committedOffset, start]);
    skipped.deleteAll(this.acked.bounds);
    for (const offset of keysWithin(this.#pending, 0, start)) if (!this.#letters.has(offset)) skipped.add(offset);
    return this.#miss(skipped);
  }

  /**
   * The dead letters before `letterStart` are gone. Returns how many redriven messages that skips, because their
   * originals lie before `start`, the first offset of this queue.
   */
  loseLettersBefore(letterStart: number, start: number): number {
    if (this.#letters.size === 0) return 0;
    const skipped = new RangeSet();
    for (const [offset, letter] of this.#letters) {
      if (letter >= letterStart) continue;
      this.#letters.delete(offset);
      if (offset < start) skipped.add(offset);
    }
    return this.#miss(skipped);
  }

  #withoutPending(from: number, to: number): readonly number[] {
    const offsets = new RangeSet([from, to]);
    for (const each of keysWithin(this.#pending, from, to).toSorted((a, b) => a - b)) offsets.delete(each);
    return offsets.bounds;
  }

  #miss(skipped: RangeSet): number {
    if (skipped.empty) return 0;
    this.missed += skipped.count;
    this.unreportedExpired += skipped.count;
    for (const [from, to] of RangeSet.pairs(skipped.bounds)) this.markAcked(from, to);
    this.resetEpoch = ++this.epoch;
    return skipped.count;
  }

  #forget(offset: number): void {
    this.#drop(offset);
    this.#letters.delete(offset);
  }

  #drop(offset: number): void {
    const receiptId = receiptOf(this.#pending.get(offset));
    this.#pending.delete(offset);
    this.client?.retryOffsets.delete(offset);
    if (receiptId === undefined) return;
    this.#byReceipt.get(receiptId)?.delete(offset);
    if (this.#byReceipt.get(receiptId)?.size === 0) this.#byReceipt.delete(receiptId);
  }
}

/** The map's keys with `from <= key < to`. This iterates over the map or the range, whichever is smaller. */
export function keysWithin(map: ReadonlyMap<number, unknown>, from: number, to: number): number[] {
  if (to - from > map.size) return [...map.keys()].filter((key) => key >= from && key < to);
  const keys: number[] = [];
  for (let key = from; key < to; key++) if (map.has(key)) keys.push(key);
  return keys;
}
