import { decodeRecord, type Delivery, type Origin } from "@ordomq/protocol";

/** What a producer sent. */
export interface MessageContent {
  readonly topic: string;
  readonly body: Buffer;
  readonly orderKey: string | undefined;
  readonly tag: string | undefined;
  readonly keys: readonly string[];
  readonly properties: Readonly<Record<string, string>>;
  readonly dedupKey: string | undefined;
  readonly messageId: string;
  readonly brokerName: string;
  readonly queueId: number;
  /** The producer's clock at `send`, in milliseconds since 1970. */
  readonly bornAtMs: number;
}

export interface StoredMessage extends MessageContent {
  readonly offset: number;
  /** The broker group's clock when the message entered its queue. It never decreases within a queue. */
  readonly storedAtMs: number;
  /** Set on a dead letter: where it was, how often it failed, and why it did the last time. */
  readonly origin: Readonly<Origin> | undefined;
}

/** A message as a consumer gets it. */
export interface Message extends StoredMessage {
  /**
   * Rises each time the queue changes hands within the consumer group, or is reset. Store it with a side effect, and
   * refuse a lower one later, to fence off a handler that was paused while its queue moved.
   */
  readonly epoch: number;
  /** 1, and one more for each time that the message has failed in this group. The brokers keep the count. */
  readonly attempt: number;
}

export type QueueName = Pick<MessageContent, "topic" | "brokerName" | "queueId">;

/** Decodes the record that starts at `at`. */
export function messageAt(
  { topic, brokerName, queueId }: QueueName,
  { storedAtMs, origin, attempt }: Pick<Delivery, "storedAtMs" | "origin" | "attempt">,
  records: Buffer,
  at: number,
  offset: number,
  epoch: number,
): Message {
  const { messageId, orderKey, tag, keys, properties, dedupKey, bornAtMs, body } = decodeRecord(records, at);
  return {
    topic,
    // A copy, so that keeping one body does not keep its whole frame.
    body: Buffer.from(body),
    orderKey,
    tag,
    keys,
    properties,
    dedupKey,
    messageId,
    brokerName,
    queueId,
    offset,
    epoch,
    attempt,
    bornAtMs,
    storedAtMs,
    origin,
  };
}

export function describeQueue({ topic, brokerName, queueId }: QueueName): string {
  return `queue ${queueId} of ${topic} on ${brokerName}`;
}
