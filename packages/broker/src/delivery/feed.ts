/**
 * One lease on one stream: decides which offset of the queue goes to the consumer next. It does no I/O.
 *
 * A cursor moves over what is unacknowledged. A message that fails waits for its retry, and is a *gate* in its lane: the
 * lane's later messages are *parked*, as offsets alone, until it is acknowledged. So a failing key takes up none of the
 * consumer's window. Nor does a slow one, beyond its share.
 */
import { type Failure, laneOf, type Ordering, RangeSet, type Retry } from "@ordomq/protocol";
import { keysWithin, MAX_WAITING, type Progress } from "../state/progress.js";
import { RetrySchedule } from "./retry-schedule.js";

/** One key may have this part of a queue's window. */
const KEY_SHARE = 1 / 4;

/** What a consumer may have received and not acknowledged. Its feeds share this. */
export interface Window {
  readonly queueMessages: number;
  readonly queueBytes: number;
  usedBytes: number;
}

interface Lane {
  readonly id: number;
  readonly gates: RangeSet;
  readonly parked: RangeSet;
  sent: number;
  sentBytes: number;
  lastBytes: number;
}

export class Feed {
  readonly progress: Progress;
  readonly epoch: number;
  phase: "delivering" | "revoked" | "released" = "delivering";
  readonly #ordering: Ordering;
  readonly #window: Window;
  readonly #schedule = new RetrySchedule();
  /** What the consumer has. */
  readonly #sent = new Map<number, { readonly bytes: number; readonly charge: number; readonly lane: Lane | null }>();
  /** The lane of every offset that has failed and is not acknowledged. */
  readonly #failed = new Map<number, Lane | null>();
  readonly #lanes = new Map<number, Lane>();
  /** Lanes that may be able to go on with what they have parked. */
  readonly #stirred = new Set<Lane>();
  /** To be looked at before the cursor goes on. */
  readonly #again = new RangeSet();
  #cursor = 0;
  /** Earlier leases have left retries up to here. The cursor must reach them, however many there are. */
  #touchedEnd = 0;
  #sentBytes = 0;
  #parkedRanges = 0;

  /** `nowMs` is monotonic, and `wallMs` is the same instant by the group's clock. */
  constructor(progress: Progress, ordering: Ordering, window: Window, nowMs: number, wallMs: number) {
    this.progress = progress;
    this.epoch = progress.epoch;
    this.#ordering = ordering;
    this.#window = window;
    for (const retry of [...progress.retries.values()].toSorted((a, b) => a.dueAtMs - b.dueAtMs)) {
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
  get room(): number {
    return this.#sentBytes < this.#window.queueBytes ? this.#window.queueMessages - this.#sent.size : 0;
  }

  /** How far it pays to read ahead of the next offset. */
  get span(): number {
    return this.#again.empty ? Infinity : this.#again.end - this.#again.first;
  }

  get nextRetryAtMs(): number {
    return this.#schedule.nextAtMs;
  }

  /** Whether the consumer has this message. */
  hasSent(offset: number): boolean {
    return this.#sent.has(offset);
  }

  passTime(nowMs: number): void {
    for (const offset of this.#schedule.takeDue(nowMs)) this.#revisit(offset);
  }

  /** The offset to `visit` next, or null while there is none. */
  next(end: number): number | null {
    if (this.#again.empty) this.#unpark();
    if (!this.#again.empty) return this.#again.first;
    const cursor = (this.#cursor = this.progress.acked.nextMissing(this.#cursor));
    if (cursor >= end) return null;
    if (cursor >= this.#touchedEnd && this.#failed.size + this.#parkedRanges >= MAX_WAITING) return null;
    // With one lane, there is nothing to find behind a gate.
    const only = this.#ordering === "by_queue" ? this.#lanes.get(laneOf("by_queue", 0)) : undefined;
    return only !== undefined && isShut(only, cursor) ? null : cursor;
  }

  /** Says what to do with the message that `next` named. One that does not match the filter is to be acknowledged. */
  visit(offset: number, bytes: number, keyHash: number, matches: boolean): "send" | "acknowledge" | "pass" {
    if (this.#again.empty) this.#cursor = offset + 1;
    else this.#again.delete(offset);
    if (!this.progress.isOpen(offset) || this.#sent.has(offset) || this.#schedule.has(offset)) return "pass";
    if (!matches && !this.#failed.has(offset)) return "acknowledge";
    const lane = this.#laneOf(keyHash);
    if (lane !== null) {
      lane.lastBytes = bytes;
      if (isShut(lane, offset) || this.#fullness(lane) >= 1) {
        this.#editParked(lane, (parked) => parked.add(offset));
        return "pass";
      }
      lane.sent++;
      lane.sentBytes += bytes;
    }
    // Where messages can pass each other, a large one that is slow must leave room for them.
    const charge =
      this.#ordering === "by_queue" ? bytes : Math.min(bytes, Math.ceil(KEY_SHARE * this.#window.queueBytes));
    this.#sent.set(offset, { bytes, charge, lane });
    this.#count(bytes, charge);
    return "send";
  }

  /** These offsets have been acknowledged, or moved to the dead letters. */
  onSettled(from: number, to: number): void {
    for (const offset of keysWithin(this.#sent, from, to)) this.#takeBack(offset);
    for (const offset of keysWithin(this.#failed, from, to)) {
      const lane = this.#failed.get(offset);
      this.#failed.delete(offset);
      this.#schedule.delete(offset);
      lane?.gates.delete(offset);
      if (lane) this.#stirred.add(lane);
    }
  }

  /** A failure has been committed. The consumer has dropped that message, and the later ones of its lane. */
  onFailed({ offset, keyHash, delayMs = 0 }: Pick<Failure, "offset" | "keyHash" | "delayMs">, nowMs: number): void {
    const lane = this.#laneOf(keyHash);
    this.#takeBack(offset);
    if (lane !== null) {
      const later =
        lane.sent === 0 ? [] : [...this.#sent].filter(([other, sent]) => other > offset && sent.lane === lane);
      for (const [other] of later) {
        this.#takeBack(other);
        this.#editParked(lane, (parked) => parked.add(other));
      }
      this.#stirred.add(lane);
    }
    const retry = this.progress.retries.get(offset);
    if (retry !== undefined) this.#await(retry, nowMs + retry.delayMs);
    else if (this.progress.isOpen(offset)) this.#await({ offset, keyHash }, nowMs + delayMs);
    else this.onSettled(offset, offset + 1);
  }

  /** A borrower has changed the time at which its message comes again. That is too late if the consumer has it. */
  onPostponed(offset: number, nowMs: number): void {
    const retry = this.progress.retries.get(offset);
    if (retry === undefined || this.#sent.has(offset)) return;
    this.#schedule.delete(offset);
    this.#await(retry, nowMs + retry.delayMs);
  }

  /** A dead letter has been redriven. */
  onRevived(offset: number, nowMs: number): void {
    const retry = this.progress.retries.get(offset);
    if (retry !== undefined && !this.#failed.has(offset)) this.#await(retry, nowMs);
  }

  /** These offsets have expired, and were acknowledged. Returns whether there may be more to do. */
  forgetBefore(start: number): boolean {
    if (start === Infinity) return false;
    this.#again.delete(0, start);
    return true;
  }

  /** The consumer has nothing of this lease any more. */
  clear(): void {
    for (const offset of this.#sent.keys()) this.#takeBack(offset);
  }

  #await({ offset, keyHash }: Pick<Retry, "offset" | "keyHash">, untilMs: number): void {
    const lane = this.#failed.get(offset) ?? this.#laneOf(keyHash);
    lane?.gates.add(offset);
    this.#failed.set(offset, lane);
    this.#schedule.add(offset, untilMs);
    if (!this.progress.acked.has(offset)) this.#touchedEnd = Math.max(this.#touchedEnd, offset + 1);
  }

  /** The cursor will come to any other offset in its turn. */
  #revisit(offset: number): void {
    if (offset < this.#cursor || this.progress.acked.has(offset)) this.#again.add(offset);
  }

  #takeBack(offset: number): void {
    const sent = this.#sent.get(offset);
    if (sent === undefined) return;
    const { bytes, charge, lane } = sent;
    this.#sent.delete(offset);
    this.#count(-bytes, -charge);
    if (lane === null) return;
    lane.sent--;
    lane.sentBytes -= bytes;
    this.#stirred.add(lane);
  }

  /** Takes no more than a lane has room for, since each offset has to be read to be parked again. */
  #unpark(): void {
    for (const lane of this.#stirred) {
      const { id, gates, parked, lastBytes } = lane;
      if (parked.empty || gates.first < parked.first || this.#fullness(lane) > 1 / 2) {
        this.#stirred.delete(lane);
        if (parked.empty && gates.empty && lane.sent === 0) this.#lanes.delete(id);
        continue;
      }
      const { queueMessages, queueBytes } = this.#window;
      const share = (this.#ordering === "by_key" ? KEY_SHARE / 2 : 1) * Math.min(queueMessages, queueBytes / lastBytes);
      const most = gates.has(parked.first) ? 1 : Math.ceil(share);
      this.#editParked(lane, () => this.#again.addAll(parked.take(most)));
    }
  }

  /** 1 when a key has its share of the window. */
  #fullness({ sent, sentBytes }: Lane): number {
    const { queueMessages, queueBytes } = this.#window;
    return this.#ordering === "by_key" ? Math.max(sent / queueMessages, sentBytes / queueBytes) / KEY_SHARE : 0;
  }

  #laneOf(keyHash: number): Lane | null {
    const id = laneOf(this.#ordering, keyHash);
    if (id === 0) return null;
    let lane = this.#lanes.get(id);
    if (lane === undefined) {
      lane = { id, gates: new RangeSet(), parked: new RangeSet(), sent: 0, sentBytes: 0, lastBytes: 1 };
      this.#lanes.set(id, lane);
    }
    return lane;
  }

  #editParked({ parked }: Lane, edit: (parked: RangeSet) => void): void {
    this.#parkedRanges -= parked.ranges;
    edit(parked);
    this.#parkedRanges += parked.ranges;
  }

  #count(bytes: number, charge: number): void {
    this.#sentBytes += charge;
    this.#window.usedBytes += bytes;
  }
}

/** Whether an earlier message of the lane is still to be sent, or has failed and is not acknowledged. */
function isShut({ gates, parked }: Lane, offset: number): boolean {
  return gates.first < offset || parked.first < offset;
}
