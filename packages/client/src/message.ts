/** A message as applications receive it, and its decoding from a stored record. */
// The global `Buffer` is a getter, which would be called for every message.
import { Buffer } from "node:buffer";
import { asBuffer, decodeRecord, type Delivery, formatPosition, type Origin, recordEnd } from "@ordomq/protocol";

/** The fields that a producer sent, and the queue that the message was sent to. */
export interface MessageContent {
  readonly topic: string;
  readonly body: Buffer;
  readonly orderKey: string | undefined;
  readonly tag: string | undefined;
  readonly keys: readonly string[];
  readonly properties: Readonly<Record<string, string>>;
  readonly dedupKey: string | undefined;
  /** The id that the producer gave the message. It is the same in the receipt and in every delivery. */
  readonly messageId: string;
  /** The broker group that stores the message. */
  readonly brokerName: string;
  readonly queueId: number;
  /** The producer's clock when `send` was called, in milliseconds since 1970. */
  readonly bornAtMs: number;
}

/** A message that the brokers have stored. */
export interface StoredMessage extends MessageContent {
  /** The message's place in its queue, counted from 0. */
  readonly offset: number;
  /**
   * The message's place in the history of its order key. On a strict topic a key's positions rise, compared as strings,
   * across resizes and restores. Positions of different keys may be equal.
   */
  readonly position: string;
  /** The broker group's clock when the message entered its queue. It never decreases within a queue. */
  readonly storedAtMs: number;
  /**
   * Set only on a dead letter: its original queue and offset, how often it failed, and the reason for the last failure.
   */
  readonly origin: Readonly<Omit<Origin, "generation" | "storedAtMs">> | undefined;
}

/** A message as a consumer receives it. */
export interface Message extends StoredMessage {
  /**
   * The epoch of the queue's assignment. It rises each time the queue gets a new owner within the consumer group, or is
   * reset. Epochs of different queues cannot be compared, so fence side effects by `position`.
   */
  readonly epoch: number;
  /** 1 at first, and one more after each failure of the message in this consumer group. The brokers keep the count. */
  readonly attempt: number;
  /** True if the message has come back from the dead letters, and so arrives after later messages of its key. */
  readonly redriven: boolean;
}

/** Identifies one queue: its topic, its broker group, and its number within that broker group. */
export type QueueName = Pick<MessageContent, "topic" | "brokerName" | "queueId">;

/** Decodes the record that starts at byte `at` of `records`. */
export function decodeMessageAt(
  { topic, brokerName, queueId }: QueueName,
  { storedAtMs, origin, attempt, generation, redriven }: Omit<Delivery, "firstOffset" | "count" | "records">,
  records: Buffer,
  at: number,
  offset: number,
  epoch: number,
): Message {
  const { messageId, orderKey, tag, keys, properties, dedupKey, bornAtMs, body } = decodeRecord(records, at);
  // The body is copied, so that an application that keeps it does not keep the whole frame in memory.
  const copy = Buffer.allocUnsafe(body.length);
  copy.set(body);
  return {
    topic,
    body: copy,
    orderKey,
    tag,
    keys,
    properties,
    dedupKey,
    messageId,
    brokerName,
    queueId,
    offset,
    position: formatPosition(generation, offset),
    epoch,
    attempt,
    redriven,
    bornAtMs,
    storedAtMs,
    origin: origin && publicOrigin(origin),
  };
}

/** The other fields only serve the brokers, when they redrive the letter. */
function publicOrigin({ topic, instance, queueId, offset, attempts, reason }: Origin): Message["origin"] {
  return { topic, instance, queueId, offset, attempts, reason };
}

/** Decodes messages that were read with no consumer group. */
export function storedMessagesOf(queue: QueueName, delivery: Delivery): StoredMessage[] {
  const records = asBuffer(delivery.records);
  const messages: StoredMessage[] = [];
  for (let at = 0; at < records.length; at = recordEnd(records, at)) {
    const offset = delivery.firstOffset + messages.length;
    const {
      epoch: _,
      attempt: __,
      redriven: ___,
      ...message
    } = decodeMessageAt(queue, delivery, records, at, offset, 0);
    messages.push(message);
  }
  return messages;
}

export function describeQueue({ topic, brokerName, queueId }: QueueName): string {
  return `queue ${queueId} of ${topic} on ${brokerName}`;
}
