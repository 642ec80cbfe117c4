/** A delivered message inside a consumer, and the ordering group in which it waits for a handler. */
import { asBuffer, type Delivery, hashOfKey, keyHashOf, type Ordering, type OrdoError } from "@ordomq/protocol";
import { decodeMessageAt, type Message, type QueueName } from "../message.js";
import type { Link, LinkedList } from "../linked-list.js";
import type { EmitChecker } from "./emit-checker.js";
import type { PendingAcks } from "./pending-acks.js";
import type { EmittingCall } from "./pending-emits.js";

/**
 * Why an ack of a message would be ignored: its queue moved or was reset, it was withdrawn to the dead letters, an
 * earlier message of its ordering group failed, or the consumer closed.
 */
export type InvalidationReason = "lost" | "reset" | "withdrawn" | "overtaken" | "closed";

/**
 * The queue that a message came from. Whoever takes a message must return it exactly once, with `acknowledge`,
 * `acknowledgeEmitting`, `fail`, `requeue` or `drop`.
 */
export interface AckTarget {
  /** False while the consumer is closing, or cannot be sure that the queue is still assigned to it. */
  readonly mayStart: boolean;
  readonly ordering: Ordering;
  readonly emitChecker: EmitChecker;
  /** Takes messages from the front of the ordering group. */
  take(orderingGroup: OrderingGroup, count: number): InFlightMessage[];
  acknowledge(inFlight: InFlightMessage): void;
  /** Acknowledges messages of this queue together with what was emitted for them, all or nothing. */
  acknowledgeEmitting(call: EmittingCall<InFlightMessage>): void;
  fail(inFlight: InFlightMessage, reason: string, delayMs: number | undefined): void;
  /** Puts the message back at the front of its ordering group, as if it had not been taken. */
  requeue(inFlight: InFlightMessage): void;
  /** Returns the message without acknowledging or failing it. */
  drop(inFlight: InFlightMessage): void;
}

/** What the messages of one delivery have in common. */
export class DeliveredBatch {
  readonly records: Buffer;
  readonly #queue: QueueName;
  readonly #epoch: number;
  readonly #delivery: Delivery;

  constructor(queue: QueueName, epoch: number, delivery: Delivery) {
    this.records = asBuffer(delivery.records);
    this.#queue = queue;
    this.#epoch = epoch;
    this.#delivery = delivery;
  }

  decode(at: number, offset: number): Message {
    return decodeMessageAt(this.#queue, this.#delivery, this.records, at, offset, this.#epoch);
  }
}

/**
 * One delivery of one message. Its record is decoded on first use, so that a message that waits for a handler is one
 * small object, and the decoded one is seldom old enough for the garbage collector to move it.
 */
export class InFlightMessage {
  invalidated: InvalidationReason | null = null;
  /**
   * Why the message was not acknowledged after all, although the application had given it back as handled. That is rare,
   * so the field takes no room until it is set.
   */
  declare refusal?: OrdoError;
  /** Set by whoever takes the message. */
  onInvalidated: ((reason: InvalidationReason) => void) | null = null;
  /** Its place in its queue's `TakenMessages`. */
  takenLink: Link<InFlightMessage> | null = null;
  readonly offset: number;
  readonly orderingGroup: OrderingGroup;
  readonly pendingAcks: PendingAcks;
  /** This is the batch until the record is decoded, so a decoded message does not keep its frame in memory. */
  #content: DeliveredBatch | Message;
  readonly #at: number;
  /** The hash of the order key if that is known, or else the key. The application may change the message's own field. */
  #key: number | string | undefined;

  /** The record starts at byte `at` of the batch. */
  constructor(
    content: DeliveredBatch | Message,
    at: number,
    offset: number,
    orderingGroup: OrderingGroup,
    pendingAcks: PendingAcks,
    key?: number | string,
  ) {
    this.#key = key;
    this.#content = content;
    this.#at = at;
    this.offset = offset;
    this.orderingGroup = orderingGroup;
    this.pendingAcks = pendingAcks;
  }

  get message(): Message {
    return this.decode();
  }

  get keyHash(): number {
    this.decode();
    return typeof this.#key === "number" ? this.#key : hashOfKey(this.#key);
  }

  decode(): Message {
    if (this.#content instanceof DeliveredBatch) {
      const { records } = this.#content;
      this.#content = this.#content.decode(this.#at, this.offset);
      // A message without an order key may still be ordered by its queue.
      this.#key ??= this.#content.orderKey ?? keyHashOf(records, this.#at);
    }
    return this.#content;
  }

  /** The same delivery, as if nobody had taken it. */
  renewed(): InFlightMessage {
    return new InFlightMessage(this.#content, this.#at, this.offset, this.orderingGroup, this.pendingAcks, this.#key);
  }
}

/**
 * Messages of one queue that are handled one at a time, in order: the whole queue, or one key hash. The ordering group
 * with id 0 has the messages that need no order, and runs them concurrently.
 */
export interface OrderingGroup {
  readonly id: number;
  readonly ackTarget: AckTarget;
  readonly waiting: LinkedList<InFlightMessage>;
  /** Its place among the ready ordering groups of the `DispatchQueue`. */
  readyLink: Link<OrderingGroup> | null;
  /** How many messages have been taken and not returned, including those of earlier epochs. */
  takenCount: number;
}

export function isReady({ id, waiting, takenCount }: OrderingGroup): boolean {
  return waiting.size > 0 && (id === 0 || takenCount === 0);
}
