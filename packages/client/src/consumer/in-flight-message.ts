/** A delivered message inside a consumer, and the ordering group in which it waits for a handler. */
import type { Ordering } from "@ordomq/protocol";
import type { Message } from "../message.js";
import type { PendingAcks } from "./pending-acks.js";

/**
 * Why an ack of a message would be ignored: its queue moved or was reset, it was withdrawn to the dead letters, an
 * earlier message of its ordering group failed, or the consumer closed.
 */
export type InvalidationReason = "lost" | "reset" | "withdrawn" | "overtaken" | "closed";

/**
 * The queue that a message came from. Whoever takes a message must return it exactly once, with `acknowledge`, `fail`,
 * `requeue` or `drop`.
 */
export interface AckTarget {
  /** False while the consumer is closing, or cannot be sure that the queue is still assigned to it. */
  readonly mayStart: boolean;
  readonly ordering: Ordering;
  /** Takes messages from the front of the ordering group. */
  take(orderingGroup: OrderingGroup, count: number): InFlightMessage[];
  acknowledge(inFlight: InFlightMessage): void;
  fail(inFlight: InFlightMessage, reason: string, delayMs: number | undefined): void;
  /** Puts the message back at the front of its ordering group, as if it had not been taken. */
  requeue(inFlight: InFlightMessage): void;
  /** Returns the message without acknowledging or failing it. */
  drop(inFlight: InFlightMessage): void;
}

/** One delivery of one message. */
export interface InFlightMessage {
  readonly message: Message;
  readonly keyHash: number;
  readonly orderingGroup: OrderingGroup;
  readonly pendingAcks: PendingAcks;
  invalidated: InvalidationReason | null;
  /** Set by whoever takes the message. */
  onInvalidated: ((reason: InvalidationReason) => void) | null;
}

/**
 * Messages of one queue that are handled one at a time, in order: the whole queue, or one key hash. The ordering group
 * with id 0 has the messages that need no order, and runs them concurrently.
 */
export interface OrderingGroup {
  readonly id: number;
  readonly ackTarget: AckTarget;
  waiting: InFlightMessage[];
  /** How many messages have been taken and not returned, including those of earlier epochs. */
  takenCount: number;
}

export function isReady({ id, waiting, takenCount }: OrderingGroup): boolean {
  return waiting.length > 0 && (id === 0 || takenCount === 0);
}
