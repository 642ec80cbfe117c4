/** Tracks the messages of one assigned queue inside a consumer, from their delivery until their acks are committed. */
import {
  type AckResult,
  type ConsumeRequest,
  type Delivery,
  isSmallPart,
  keyHashOf,
  LIMITS,
  type Ordering,
  orderingGroupOf,
  OrdoError,
  type QueueAssigned,
  type QueueEvent,
  recordEnd,
} from "@ordomq/protocol";
import { type Clock, RangeSet, type Timer } from "@ordomq/runtime";
import type { ErrorReporter } from "../error-reporter.js";
import { describeQueue, type QueueName } from "../message.js";
import { LinkedList } from "../linked-list.js";
import type { DispatchQueue } from "./dispatch-queue.js";
import type { EmitChecker } from "./emit-checker.js";
import { EmittingAcks } from "./emitting-acks.js";
import {
  type AckTarget,
  DeliveredBatch,
  InFlightMessage,
  type InvalidationReason,
  type OrderingGroup,
} from "./in-flight-message.js";
import { PendingAcks } from "./pending-acks.js";
import type { EmittingCall } from "./pending-emits.js";
import { TakenMessages } from "./taken-messages.js";

/** After a revocation, how long handlers of unordered messages may delay the release of the queue. */
const REVOCATION_GRACE_MS = 700;
/**
 * A message that waits undecoded keeps its whole frame in memory. So a delivery is decoded on arrival if it is less than
 * this fraction of its frame.
 */
const MIN_FRAME_SHARE = 1 / 16;
/** A queue is backlogged while more than this many messages wait for each unsent ack. */
const BACKLOG_PER_ACK = 2;

/** A revoked queue starts no more handlers, and is released once it has drained. */
type Phase = "assigned" | "revoked" | "unassigned";

export interface ProcessQueueOptions {
  readonly clock: Pick<Clock, "after">;
  readonly dispatchQueue: DispatchQueue;
  readonly report: ErrorReporter;
}

/** What a `ProcessQueue` needs of its consumer session. */
export interface ProcessQueueSession {
  readonly ordering: Ordering;
  /**
   * True if the application asked for order. A revoked queue then waits even for the handlers of messages that have no
   * order key.
   */
  readonly orderly: boolean;
  readonly mayStart: boolean;
  readonly emitChecker: EmitChecker;
  /** Called with each change in the memory that the queue's emitted messages take. */
  onEmittedBytes(change: number): void;
  /** Called when the process queue may have something for `drainAcks`, or may have drained. */
  onProgress(processQueue: ProcessQueue): void;
}

/**
 * A consumer's state for one assigned queue, like RocketMQ's ProcessQueue: the messages that wait for a handler, those
 * that the application has, and the acks and failures that the leader has not committed yet.
 *
 * The state belongs to one assignment epoch. It survives a reconnect within that epoch, so no handled message is
 * handled again. A new epoch invalidates all of it.
 */
export class ProcessQueue implements AckTarget {
  readonly queue: QueueName;
  readonly #options: ProcessQueueOptions;
  readonly #session: ProcessQueueSession;
  readonly #orderingGroups = new Map<number, OrderingGroup>();
  readonly #inFlight = new TakenMessages();
  /** How many messages the application has, including invalidated ones. */
  #taken = 0;
  #pendingAcks = new PendingAcks();
  /** Null until something is emitted in this assignment. */
  #emittingAcks: EmittingAcks | null = null;
  #epoch = 0;
  #lastLossReported = -1;
  #phase: Phase = "unassigned";
  #graceTimer: Timer | null = null;
  #wasDisconnected = false;
  /**
   * The total of expired messages as of the last `assigned` event. That event's `missed` counts from the last ack, so
   * it can include messages that were reported already.
   */
  #missedTotal = 0;

  constructor(queue: QueueName, options: ProcessQueueOptions, session: ProcessQueueSession) {
    this.queue = queue;
    this.#options = options;
    this.#session = session;
  }

  get mayStart(): boolean {
    return this.#session.mayStart;
  }

  get ordering(): Ordering {
    return this.#session.ordering;
  }

  get emitChecker(): EmitChecker {
    return this.#session.emitChecker;
  }

  get hasEmits(): boolean {
    return this.#pendingAcks.hasEmits;
  }

  get assigned(): boolean {
    return this.#phase !== "unassigned";
  }

  /** True when the application has no message, and the leader has committed every ack and failure. */
  get drained(): boolean {
    return this.#taken === 0 && this.#pendingAcks.empty;
  }

  /** True while the handlers have far more messages left than they have handled since the last acks were sent. */
  get backlogged(): boolean {
    // The waiting messages of one key say nothing about the other keys.
    const whole = this.ordering === "by_key" ? undefined : this.#orderingGroups.get(orderingGroupOf(this.ordering, 0));
    return (whole?.waiting.size ?? 0) > BACKLOG_PER_ACK * this.#pendingAcks.unsentCount;
  }

  onEvent({ epoch, what }: QueueEvent): void {
    if (what?.$case === "assigned" && epoch >= this.#epoch) return this.#onAssigned(epoch, what.value);
    if (what === undefined || epoch !== this.#epoch) return;
    if (what.$case === "delivered") return this.#onDelivered(what.value);
    if (what.$case === "unreadable") return this.#reportUnreadable(what.value);
    if (what.$case === "acked") this.#onAcked(what.value);
    else if (what.$case === "failed") this.#pendingAcks.onFailed(what.value);
    else if (what.$case === "emitted") this.#emittingAcks?.onResult(what.value);
    else if (what.$case === "withdrawn") this.#onWithdrawn(what.value);
    else if (what.$case === "revoked") this.#onRevoked();
    if (this.#phase === "revoked" || this.hasEmits) this.#session.onProgress(this);
  }

  /**
   * Called when the connection is lost. The assignment may be lost too, so nothing starts until the next `assigned`
   * event.
   */
  suspend(): void {
    this.#setPhase("unassigned");
    this.#pendingAcks.markAllUnsent();
    this.#wasDisconnected = true;
  }

  /** The consumer has closed, so nothing that the application still has can be acknowledged. */
  close(): void {
    this.#invalidate(() => true, "closed");
  }

  /** Called when a seek has begun this epoch. Its `assigned` event may not have arrived yet. */
  onReset(epoch: number): void {
    if (epoch > this.#epoch) this.#beginAssignment(epoch, "reset");
  }

  /** Adds the unsent acks and failures to the request, and the release of a revoked queue once it has drained. */
  drainAcks(request: Pick<ConsumeRequest, "acks" | "emitting" | "failures" | "releases">): void {
    const { queueId } = this.queue;
    const epoch = this.#epoch;
    const emitting = this.#emittingAcks?.take({ queueId, epoch });
    if (emitting) (request.emitting ??= { acks: [] }).acks.push(emitting);
    const { ranges, failures } = this.#pendingAcks.takeUnsent();
    // The leader answers even an empty ack, which tells a running handler whether its queue has moved meanwhile.
    const probeAssignment = this.#wasDisconnected && this.#inFlight.size > 0;
    this.#wasDisconnected = false;
    if (ranges.length > 0 || probeAssignment) request.acks.push({ queueId, epoch, nextOffset: 0, ranges });
    for (const failure of failures) request.failures.push(failure);
    const unordered = this.#session.orderly ? 0 : (this.#orderingGroups.get(0)?.takenCount ?? 0);
    if (this.#phase !== "revoked" || this.#inFlight.size > 0 || this.#taken > unordered || !this.#pendingAcks.empty)
      return;
    this.#setPhase("unassigned");
    request.releases.push({ queueId, epoch });
  }

  take(orderingGroup: OrderingGroup, count: number): InFlightMessage[] {
    const { waiting } = orderingGroup;
    // An array literal has exactly the room that it needs, and most handlers take one message.
    const selected = count === 1 && waiting.first !== undefined ? [waiting.first] : waiting.toArray(count);
    for (const inFlight of selected) {
      waiting.shift();
      this.#inFlight.add(inFlight);
    }
    orderingGroup.takenCount += selected.length;
    this.#taken += selected.length;
    this.#options.dispatchQueue.waiting -= selected.length;
    return selected;
  }

  acknowledge(inFlight: InFlightMessage): void {
    const { offset } = inFlight;
    if (inFlight.invalidated !== null) {
      if (inFlight.invalidated === "lost") this.#reportLoss(inFlight.message.epoch, offset);
    } else if (this.#emittingAcks?.pending.first === undefined) {
      this.#pendingAcks.acknowledge(offset);
    } else {
      // A plain ack would overtake the earlier ones that carry emitted messages.
      this.#emittingAcks.pending.add({ messages: [inFlight], emitted: null, retryDelayMs: undefined, onRefused: null });
    }
    this.drop(inFlight);
  }

  acknowledgeEmitting(call: EmittingCall<InFlightMessage>): void {
    const { messages } = call;
    if (messages.some(({ invalidated }) => invalidated !== null)) {
      // What was emitted belongs to all the messages, so the valid ones are handled again.
      for (const inFlight of messages) if (inFlight.invalidated !== null) this.acknowledge(inFlight);
      for (const inFlight of messages.toReversed()) if (inFlight.invalidated === null) this.requeue(inFlight);
      return;
    }
    this.#emittingAcks ??= new EmittingAcks({
      checker: this.emitChecker,
      pendingAcks: this.#pendingAcks,
      fail: (inFlight, reason, delayMs): void => this.#recordFailure(inFlight, reason, delayMs),
      onProgress: (): void => this.#session.onProgress(this),
      onBytes: (change): void => this.#session.onEmittedBytes(change),
    });
    this.#emittingAcks.pending.add(call);
    for (const inFlight of messages) this.drop(inFlight);
  }

  fail(inFlight: InFlightMessage, cause: string, delayMs: number | undefined): void {
    if (inFlight.invalidated === null) this.#recordFailure(inFlight, cause, delayMs);
    this.drop(inFlight);
  }

  requeue(inFlight: InFlightMessage): void {
    if (inFlight.invalidated === null && this.#phase === "assigned") {
      inFlight.orderingGroup.waiting.addFirst(inFlight.renewed());
      this.#options.dispatchQueue.waiting++;
    }
    this.drop(inFlight);
  }

  drop(inFlight: InFlightMessage): void {
    const { orderingGroup } = inFlight;
    this.#inFlight.delete(inFlight);
    orderingGroup.takenCount--;
    this.#taken--;
    this.#updateReadiness(orderingGroup);
    this.#session.onProgress(this);
  }

  #recordFailure(inFlight: InFlightMessage, cause: string, delayMs: number | undefined): void {
    const { message, keyHash, refusal } = inFlight;
    const { id } = inFlight.orderingGroup;
    const { queueId, epoch, offset, attempt } = message;
    const reason = cause.slice(0, LIMITS.reasonLength);
    this.#pendingAcks.fail({ queueId, epoch, offset, attempt, keyHash, delayMs, reason }, id);
    const orderingGroup = id === 0 ? undefined : this.#orderingGroups.get(id);
    if (orderingGroup === undefined) return;
    const behind = (other: InFlightMessage): boolean => other.orderingGroup === orderingGroup && other.offset > offset;
    this.#dropWaiting(orderingGroup, behind);
    // A message whose emits were refused has been given back, and so is not among the taken ones.
    if (orderingGroup.takenCount > (refusal === undefined ? 1 : 0)) this.#invalidate(behind, "overtaken");
  }

  /** An `assigned` event for the current epoch keeps the state, so no message is handled twice after a failover. */
  #onAssigned(epoch: number, { reset, acked, redriven, missed, missedTotal, committedOffset }: QueueAssigned): void {
    if (epoch > this.#epoch) this.#beginAssignment(epoch, reset ? "reset" : "lost");
    // A `withdrawn` event can be lost with its connection, so treat every message that the leader lists as acknowledged
    // as withdrawn.
    const acknowledged = new RangeSet(acked);
    for (const offset of redriven) acknowledged.delete(offset);
    this.#invalidate(({ offset }) => acknowledged.has(offset), "withdrawn");
    this.#setPhase("assigned");
    const since = missedTotal - this.#missedTotal;
    this.#reportExpiry(since < 0 ? missed : Math.min(missed, since), committedOffset);
    this.#missedTotal = missedTotal;
  }

  #reportExpiry(missed: number, committedOffset: number): void {
    if (missed === 0) return;
    const problem = `retention deleted ${missed} unconsumed ${missed === 1 ? "message" : "messages"} of ${describeQueue(this.queue)}`;
    this.#options.report(
      new OrdoError("MESSAGES_EXPIRED", `${problem}; the consumer group continues from offset ${committedOffset}`, {
        missed,
      }),
    );
  }

  #reportUnreadable(cause: string): void {
    const problem = `${describeQueue(this.queue)} waits for an archive that cannot be read, and the broker keeps trying`;
    this.#options.report(new OrdoError("UNAVAILABLE", `${problem}: ${cause}`));
  }

  #onDelivered(delivery: Delivery): void {
    if (this.#phase !== "assigned") return;
    const { dispatchQueue } = this.#options;
    const pendingAcks = this.#pendingAcks;
    const batch = new DeliveredBatch(this.queue, this.#epoch, delivery);
    const { records } = batch;
    const { ordering } = this;
    // The few messages of a slow key could wait in as many frames, long after the rest of each has been handled.
    const decodeNow = ordering === "by_key" || isSmallPart(records.length, records.buffer, MIN_FRAME_SHARE);
    for (let at = 0, offset = delivery.firstOffset; at < records.length; at = recordEnd(records, at), offset++) {
      const keyHash = ordering === "by_key" ? keyHashOf(records, at) : undefined;
      const id = orderingGroupOf(ordering, keyHash ?? 0);
      if (this.#inFlight.has(offset) || pendingAcks.has(offset) || pendingAcks.isBehindFailure(offset, id)) continue;
      const orderingGroup = this.#orderingGroups.get(id) ?? this.#newOrderingGroup(id);
      const inFlight = new InFlightMessage(batch, at, offset, orderingGroup, pendingAcks, keyHash);
      if (decodeNow) inFlight.decode();
      dispatchQueue.waiting++;
      orderingGroup.waiting.add(inFlight);
      if (orderingGroup.waiting.size > 1) continue;
      this.#orderingGroups.set(id, orderingGroup);
      dispatchQueue.offer(orderingGroup);
    }
    dispatchQueue.onReady();
  }

  #newOrderingGroup(id: number): OrderingGroup {
    return { id, ackTarget: this, waiting: new LinkedList(), readyLink: null, takenCount: 0 };
  }

  #onAcked({ ranges, fenced }: AckResult): void {
    if (fenced) return this.#endAssignment("lost");
    this.#pendingAcks.onAcked(ranges);
  }

  #onWithdrawn(offset: number): void {
    const hasOffset = (inFlight: InFlightMessage): boolean => inFlight.offset === offset;
    for (const orderingGroup of this.#orderingGroups.values()) this.#dropWaiting(orderingGroup, hasOffset);
    this.#invalidate(hasOffset, "withdrawn");
  }

  #onRevoked(): void {
    this.#setPhase("revoked");
    if (this.#session.orderly || this.#inFlight.size === 0) return;
    this.#graceTimer = this.#options.clock.after(REVOCATION_GRACE_MS, () => {
      this.#invalidate(({ orderingGroup }) => orderingGroup.id === 0, "lost");
      this.#session.onProgress(this);
    });
  }

  #beginAssignment(epoch: number, reason: InvalidationReason): void {
    this.#endAssignment(reason);
    this.#epoch = epoch;
  }

  #endAssignment(reason: InvalidationReason): void {
    const pendingAcks = this.#pendingAcks;
    if (reason === "lost" && pendingAcks.firstAck < Infinity) this.#reportLoss(this.#epoch, pendingAcks.firstAck);
    pendingAcks.invalidated = true;
    this.#pendingAcks = new PendingAcks();
    this.#emittingAcks?.pending.abandon();
    this.#emittingAcks = null;
    this.#setPhase("unassigned");
    this.#invalidate(() => true, reason);
  }

  #setPhase(phase: Phase): void {
    this.#phase = phase;
    this.#graceTimer?.cancel();
    for (const orderingGroup of this.#orderingGroups.values()) this.#dropWaiting(orderingGroup, () => true);
  }

  #dropWaiting(orderingGroup: OrderingGroup, matches: (inFlight: InFlightMessage) => boolean): void {
    const { waiting } = orderingGroup;
    for (const inFlight of waiting.takeAll()) {
      if (matches(inFlight)) this.#options.dispatchQueue.waiting--;
      else waiting.add(inFlight);
    }
    if (waiting.size === 0) this.#updateReadiness(orderingGroup);
  }

  /**
   * Marks all the messages before it calls any listener, since a listener may hand other messages back to this queue.
   */
  #invalidate(matches: (inFlight: InFlightMessage) => boolean, reason: InvalidationReason): void {
    const selected = this.#inFlight.toArray().filter(matches);
    for (const inFlight of selected) {
      this.#inFlight.delete(inFlight);
      inFlight.invalidated = reason;
    }
    for (const inFlight of selected) inFlight.onInvalidated?.(reason);
  }

  #updateReadiness(orderingGroup: OrderingGroup): void {
    if (orderingGroup.waiting.size > 0) return this.#options.dispatchQueue.offer(orderingGroup);
    this.#options.dispatchQueue.remove(orderingGroup);
    if (orderingGroup.takenCount === 0) this.#orderingGroups.delete(orderingGroup.id);
  }

  #reportLoss(epoch: number, offset: number): void {
    if (epoch <= this.#lastLossReported) return;
    this.#lastLossReported = epoch;
    const problem = `${describeQueue(this.queue)} moved before its messages from offset ${offset} were acknowledged`;
    this.#options.report(new OrdoError("QUEUE_LOST", `${problem}; they may be delivered again`));
  }
}
