import {
  type AckResult,
  asBuffer,
  type Clock,
  type ConsumeRequest,
  type Delivery,
  type Grant,
  keyHashOf,
  laneOf,
  LIMITS,
  OrdoError,
  type Ordering,
  type QueueEvent,
  RangeSet,
  recordEnd,
  type Timer,
} from "@ordomq/protocol";
import { describeQueue, messageAt, type QueueName } from "../message.js";
import type { Reporter } from "../trouble.js";
import type { Inbox } from "./inbox.js";
import { Reports } from "./reports.js";
import type { Issuer, Lane, Ticket, VoidReason } from "./ticket.js";

/** After a revocation, how long handlers of unordered messages may delay the release of the queue. */
const REVOCATION_GRACE_MS = 700;

export interface HoldingOptions {
  readonly clock: Clock;
  readonly inbox: Inbox;
  readonly report: Reporter;
}

/** What a `ProcessQueue` needs of its consumer session. */
export interface HoldingOwner {
  readonly ordering: Ordering;
  /**
   * The application asked for order, so a revoked queue waits even for the handlers of messages that have no order key.
   */
  readonly orderly: boolean;
  readonly mayStart: boolean;
  /** Called when the process queue may have something for `drainAcks`, or may have drained. */
  onProgress(holding: Holding): void;
}

/**
 * A consumer's state for one assigned queue, like RocketMQ's ProcessQueue: the messages that wait for a handler, those
 * that the application has, and the acks and failures that the leader has not committed yet.
 *
 * The state belongs to one assignment epoch. It survives a reconnect within that epoch, so no handled message is
 * handled again. A new epoch invalidates all of it.
 */
export class Holding implements Issuer {
  readonly queue: QueueName;
  readonly #options: HoldingOptions;
  readonly #owner: HoldingOwner;
  readonly #lanes = new Map<number, Lane>();
  /** The messages that the application has and that are still valid, by offset. */
  readonly #out = new Map<number, Ticket>();
  /** How many messages the application has, including invalidated ones. */
  #taken = 0;
  #reports = new Reports();
  #epoch = 0;
  #lastLossReported = -1;
  #phase: "granted" | "revoked" | "ungranted" = "ungranted";
  #grace: Timer | null = null;
  #wasAway = false;
  /**
   * The total of expired messages as of the last grant. A grant's `missed` counts from the last ack, so it can include
   * messages that were reported already.
   */
  #missedInAll = 0;

  constructor(queue: QueueName, options: HoldingOptions, owner: HoldingOwner) {
    this.queue = queue;
    this.#options = options;
    this.#owner = owner;
  }

  get mayStart(): boolean {
    return this.#owner.mayStart;
  }

  get ordering(): Ordering {
    return this.#owner.ordering;
  }

  get held(): boolean {
    return this.#phase !== "ungranted";
  }

  /** True when the application has no message, and the leader has committed every ack and failure. */
  get settled(): boolean {
    return this.#taken === 0 && this.#reports.empty;
  }

  onEvent({ epoch, what }: QueueEvent): void {
    if (what?.$case === "granted" && epoch >= this.#epoch) return this.#onGranted(epoch, what.value);
    if (what === undefined || epoch !== this.#epoch) return;
    if (what.$case === "delivered") return this.#onDelivered(what.value);
    if (what.$case === "acked") this.#onAcked(what.value);
    else if (what.$case === "failed") this.#reports.onFailed(what.value);
    else if (what.$case === "withdrawn") this.#onWithdrawn(what.value);
    else if (what.$case === "revoked") this.#onRevoked();
    if (this.#phase === "revoked") this.#owner.onProgress(this);
  }

  /** Called when the connection is lost. The assignment may be lost too, so nothing starts until the next grant. */
  suspend(): void {
    this.#setPhase("ungranted");
    this.#reports.rewind();
    this.#wasAway = true;
  }

  /** The consumer has closed, so nothing that the application still has can be acknowledged. */
  close(): void {
    this.#void(() => true, "closed");
  }

  /** Called when a seek has begun this epoch. Its grant may not have arrived yet. */
  onReset(epoch: number): void {
    if (epoch > this.#epoch) this.#beginLease(epoch, "reset");
  }

  /** Adds the unsent acks and failures to the request, and the release of a revoked queue once it has drained. */
  speak(request: ConsumeRequest): void {
    const lease = { queueId: this.queue.queueId, epoch: this.#epoch };
    const { ranges, failures } = this.#reports.takeUnsent();
    // The leader answers even an empty ack, which tells a running handler whether its queue has moved meanwhile.
    const asks = this.#wasAway && this.#out.size > 0;
    this.#wasAway = false;
    if (ranges.length > 0 || asks) request.acks.push({ ...lease, nextOffset: 0, ranges });
    request.failures.push(...failures);
    const unordered = this.#owner.orderly ? 0 : (this.#lanes.get(0)?.out ?? 0);
    if (this.#phase !== "revoked" || this.#out.size > 0 || this.#taken > unordered || !this.#reports.empty) return;
    this.#setPhase("ungranted");
    request.releases.push(lease);
  }

  issue(lane: Lane, count: number): Ticket[] {
    const tickets = lane.waiting.splice(0, count);
    for (const ticket of tickets) this.#out.set(ticket.message.offset, ticket);
    lane.out += tickets.length;
    this.#taken += tickets.length;
    this.#options.inbox.waiting -= tickets.length;
    return tickets;
  }

  acknowledge(ticket: Ticket): void {
    const { offset, epoch } = ticket.message;
    if (ticket.voided === null) this.#reports.acknowledge(offset);
    else if (ticket.voided === "lost") this.#reportLoss(epoch, offset);
    this.drop(ticket);
  }

  fail(ticket: Ticket, why: string, delayMs: number | undefined): void {
    const { message, keyHash, lane, voided } = ticket;
    if (voided === null) {
      const { queueId, epoch, offset, attempt } = message;
      const reason = why.slice(0, LIMITS.reasonLength);
      this.#reports.fail({ queueId, epoch, offset, attempt, keyHash, delayMs, reason }, lane.id);
      const behind = (other: Ticket): boolean => lane.id !== 0 && other.lane === lane && other.message.offset > offset;
      if (lane.id !== 0) this.#dropWaiting(lane, behind);
      if (lane.id !== 0 && lane.out > 1) this.#void(behind, "overtaken");
    }
    this.drop(ticket);
  }

  putBack(ticket: Ticket): void {
    if (ticket.voided === null && this.#phase === "granted") {
      ticket.lane.waiting.unshift({ ...ticket });
      this.#options.inbox.waiting++;
    }
    this.drop(ticket);
  }

  drop({ message, lane, voided }: Ticket): void {
    if (voided === null) this.#out.delete(message.offset);
    lane.out--;
    this.#taken--;
    this.#tidy(lane);
    this.#owner.onProgress(this);
  }

  /** A grant of the current epoch keeps the state, so a change of leader makes the application handle nothing twice. */
  #onGranted(epoch: number, { reset, acked, redriven, missed, missedInAll, floor }: Grant): void {
    if (epoch > this.#epoch) this.#beginLease(epoch, reset ? "reset" : "lost");
    // The event that a message was withdrawn can be lost with a connection, so compare with what is acknowledged.
    const settled = new RangeSet(acked);
    for (const offset of redriven) settled.delete(offset);
    this.#void(({ message }) => settled.has(message.offset), "withdrawn");
    this.#setPhase("granted");
    const since = missedInAll - this.#missedInAll;
    this.#reportExpiry(since < 0 ? missed : Math.min(missed, since), floor);
    this.#missedInAll = missedInAll;
  }

  #reportExpiry(missed: number, floor: number): void {
    if (missed === 0) return;
    const problem = `retention deleted ${missed} unconsumed ${missed === 1 ? "message" : "messages"} of ${describeQueue(this.queue)}`;
    this.#options.report(
      new OrdoError("MESSAGES_EXPIRED", `${problem}; the group goes on from offset ${floor}`, { missed }),
    );
  }

  #onDelivered(delivery: Delivery): void {
    if (this.#phase !== "granted") return;
    const { inbox } = this.#options;
    const reports = this.#reports;
    const records = asBuffer(delivery.records);
    for (let at = 0, offset = delivery.firstOffset; at < records.length; at = recordEnd(records, at), offset++) {
      const keyHash = keyHashOf(records, at);
      const id = laneOf(this.ordering, keyHash);
      if (this.#out.has(offset) || reports.has(offset) || reports.isOvertaken(offset, id)) continue;
      const lane = this.#lanes.get(id) ?? { id, issuer: this, waiting: [], out: 0 };
      const message = messageAt(this.queue, delivery, records, at, offset, this.#epoch);
      inbox.waiting++;
      if (lane.waiting.push({ message, keyHash, lane, reports, voided: null, onVoid: null }) > 1) continue;
      this.#lanes.set(id, lane);
      inbox.offer(lane);
    }
    inbox.onReady();
  }

  #onAcked({ ranges, fenced }: AckResult): void {
    if (fenced) return this.#endLease("lost");
    this.#reports.onAcked(ranges);
  }

  #onWithdrawn(offset: number): void {
    const meant = ({ message }: Ticket): boolean => message.offset === offset;
    for (const lane of this.#lanes.values()) this.#dropWaiting(lane, meant);
    this.#void(meant, "withdrawn");
  }

  #onRevoked(): void {
    this.#setPhase("revoked");
    if (this.#owner.orderly || this.#out.size === 0) return;
    this.#grace = this.#options.clock.after(REVOCATION_GRACE_MS, () => {
      this.#void(({ lane }) => lane.id === 0, "lost");
      this.#owner.onProgress(this);
    });
  }

  #beginLease(epoch: number, reason: VoidReason): void {
    this.#endLease(reason);
    this.#epoch = epoch;
  }

  #endLease(reason: VoidReason): void {
    const reports = this.#reports;
    if (reason === "lost" && reports.firstAck < Infinity) this.#reportLoss(this.#epoch, reports.firstAck);
    reports.void = true;
    this.#reports = new Reports();
    this.#setPhase("ungranted");
    this.#void(() => true, reason);
  }

  #setPhase(phase: "granted" | "revoked" | "ungranted"): void {
    this.#phase = phase;
    this.#grace?.cancel();
    for (const lane of this.#lanes.values()) this.#dropWaiting(lane, () => true);
  }

  #dropWaiting(lane: Lane, doomed: (ticket: Ticket) => boolean): void {
    const kept = lane.waiting.filter((ticket) => !doomed(ticket));
    this.#options.inbox.waiting -= lane.waiting.length - kept.length;
    lane.waiting = kept;
    if (kept.length === 0) this.#tidy(lane);
  }

  /** Marks all the messages before it calls any listener, since a listener may return other messages. */
  #void(doomed: (ticket: Ticket) => boolean, reason: VoidReason): void {
    const tickets = [...this.#out.values()].filter(doomed);
    for (const ticket of tickets) {
      this.#out.delete(ticket.message.offset);
      ticket.voided = reason;
    }
    for (const ticket of tickets) ticket.onVoid?.(reason);
  }

  #tidy(lane: Lane): void {
    if (lane.waiting.length > 0) return this.#options.inbox.offer(lane);
    this.#options.inbox.forget(lane);
    if (lane.out === 0) this.#lanes.delete(lane.id);
  }

  #reportLoss(epoch: number, offset: number): void {
    if (epoch <= this.#lastLossReported) return;
    this.#lastLossReported = epoch;
    const problem = `${describeQueue(this.queue)} moved before its messages from offset ${offset} were acknowledged`;
    this.#options.report(new OrdoError("QUEUE_LOST", `${problem}; they may be delivered again`));
  }
}
