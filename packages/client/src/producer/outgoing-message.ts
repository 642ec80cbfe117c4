/** The message that an application sends, with its validation and its encoding as a record. */
import {
  type Delay,
  encodeRecord,
  invalid,
  LIMITS,
  NO_POSITION,
  type OrdoError,
  parsePosition,
  quoted,
} from "@ordomq/protocol";
import type { QueueChoice } from "@ordomq/routing";
import type { Time } from "../options.js";

/** A message to send. Unknown fields are refused. */
export interface OutgoingMessage {
  topic: string;
  /** A string is sent as UTF-8. The bytes are copied before `send` returns. */
  body: string | Uint8Array;
  /**
   * Messages with the same order key go to the same queue. On a strict topic they are stored in the order of the `send`
   * calls.
   */
  orderKey?: string | undefined;
  /** A label that consumers can filter by. */
  tag?: string | undefined;
  /** Keys by which `admin.findMessages` finds the message. They do not affect its queue or its order. */
  keys?: readonly string[] | undefined;
  /** The application's own name-value pairs. Consumers can filter by them with `sql`. */
  properties?: Readonly<Record<string, string>> | undefined;
  /**
   * Makes the send idempotent. If the topic received a message with this key within the brokers' `dedupWindowMs`, this
   * one is not stored, and the receipt describes the earlier one.
   */
  dedupKey?: string | undefined;
  /**
   * Makes the send conditional. It is stored only if the last message of its `orderKey` has this position, or with null
   * only if the key has no message. Otherwise it is refused with `POSITION_CONFLICT`, as are the sends of the key that
   * wait behind it, and the key is not blocked. In a batch, the first message has the condition for all.
   */
  expectedPosition?: string | null | undefined;
  /** Sends the message to this queue, instead of one that the SDK selects. */
  queueId?: number | undefined;
  /** The broker group of `queueId`. It is needed only if the topic is on several broker groups. */
  brokerName?: string | undefined;
  /** Delays the message: it enters its queue this much later, up to 3 days. */
  delayMs?: number | undefined;
  /** Delays the message by this level of the brokers' `messageDelayLevel`. 0 means no delay. */
  delayLevel?: number | undefined;
  /** Delays the message until this time. Give at most one of `delayMs`, `delayLevel` and `deliverAt`. */
  deliverAt?: Time | undefined;
}

const FIELDS = new Set([
  ..."topic body orderKey tag keys properties dedupKey expectedPosition".split(" "),
  ..."queueId brokerName delayMs delayLevel deliverAt".split(" "),
]);
const NO_KEYS: readonly string[] = [];
const NO_PROPERTIES = {};

/**
 * Checks a message and encodes it as a record. The checks use no schema library, since they run for every message.
 * Unknown fields are refused, so that a misspelt `orderKey` does not send an unordered message.
 */
export function encodeMessage(message: OutgoingMessage, messageId: string, bornAtMs: number): Buffer {
  for (const field in message) {
    if (!FIELDS.has(field)) throw invalid(`a message has no field ${quoted(field)}; it has ${[...FIELDS].join(", ")}`);
  }
  const { body, orderKey, tag, keys = NO_KEYS, properties = NO_PROPERTIES, dedupKey } = message;
  if (typeof body !== "string" && !(body instanceof Uint8Array))
    throw fieldError("body", "a string or a Uint8Array", body);
  if (orderKey !== undefined && !isNonEmptyString(orderKey))
    throw fieldError("orderKey", "a string that is not empty", orderKey);
  if (tag !== undefined && typeof tag !== "string") throw fieldError("tag", "a string", tag);
  if (!Array.isArray(keys) || !keys.every(isNonEmptyString))
    throw fieldError("keys", "an array of strings that are not empty", keys);
  if (properties !== NO_PROPERTIES) checkProperties(properties);
  // UTF-8 cannot encode a lone surrogate, so two keys that differ only in one would be stored as the same key.
  if (
    dedupKey !== undefined &&
    (!isNonEmptyString(dedupKey) || Buffer.byteLength(dedupKey) > LIMITS.dedupKeyBytes || /\p{Cs}/u.test(dedupKey))
  ) {
    throw fieldError("dedupKey", `well-formed text of 1 to ${LIMITS.dedupKeyBytes} bytes`, dedupKey);
  }
  return encodeRecord({ messageId, orderKey, tag, keys, properties, dedupKey, bornAtMs }, body);
}

export function queueChoiceOf({ queueId, brokerName }: OutgoingMessage): QueueChoice | null {
  if (queueId === undefined && brokerName === undefined) return null;
  if (queueId === undefined || !Number.isInteger(queueId) || queueId < 0)
    throw fieldError("queueId", "a whole number", queueId);
  if (brokerName !== undefined && !isNonEmptyString(brokerName))
    throw fieldError("brokerName", "a broker group's name", brokerName);
  return { queueId, brokerName };
}

/** The condition in its form on the wire, where `NO_POSITION` stands for no message. */
export function expectedPositionOf({ expectedPosition, orderKey }: OutgoingMessage): string | undefined {
  if (expectedPosition === undefined) return undefined;
  if (orderKey === undefined) throw invalid("a message with an expectedPosition needs an orderKey");
  if (expectedPosition !== null) parsePosition("expectedPosition", expectedPosition);
  return expectedPosition ?? NO_POSITION;
}

export function delayOf({ delayMs, delayLevel, deliverAt }: OutgoingMessage, nowMs: number): Delay | null {
  const given = Number(delayMs !== undefined) + Number(delayLevel !== undefined) + Number(deliverAt !== undefined);
  if (given > 1) throw invalid("a message may have at most one of delayMs, delayLevel and deliverAt");
  if (delayMs !== undefined) {
    if (!isWithin(delayMs, LIMITS.delayMs))
      throw fieldError("delayMs", `from 0 to ${LIMITS.delayMs}, which is 3 days`, delayMs);
    return { by: { $case: "afterMs", value: Math.ceil(delayMs) } };
  }
  if (deliverAt !== undefined) {
    const atMs = deliverAt instanceof Date ? deliverAt.getTime() : deliverAt;
    if (!isWithin(atMs, nowMs + LIMITS.delayMs))
      throw fieldError("deliverAt", "a Date or milliseconds since 1970, at most 3 days ahead", atMs);
    return { by: { $case: "atMs", value: Math.ceil(atMs) } };
  }
  if (delayLevel === undefined || delayLevel === 0) return null;
  if (!Number.isInteger(delayLevel) || !isWithin(delayLevel, 1000))
    throw fieldError("delayLevel", "a whole number, from 1 for the shortest", delayLevel);
  return { by: { $case: "level", value: delayLevel } };
}

/** Throws unless the messages can be stored together. Returns the first, whose fields select the queue for all. */
export function checkOutgoingBatch(messages: readonly OutgoingMessage[]): OutgoingMessage {
  const [first] = messages;
  if (first === undefined || messages.length > LIMITS.batchMessages) {
    throw invalid(`a batch must have 1 to ${LIMITS.batchMessages} messages, not ${messages.length}`);
  }
  const dedupKeys = new Set<string>();
  for (const message of messages) {
    const differing = (["topic", "orderKey", "queueId", "brokerName"] as const).find(
      (field) => message?.[field] !== first?.[field],
    );
    if (differing !== undefined)
      throw invalid(`a batch goes to one queue, so its messages must have the same ${differing}`);
    if (delayOf(message, Infinity) !== null) throw invalid("a batch cannot be delayed");
    if (message.expectedPosition !== undefined && message.expectedPosition !== first.expectedPosition)
      throw invalid("a batch has one expectedPosition, which its first message must have");
    if (message.dedupKey === undefined) continue;
    if (dedupKeys.has(message.dedupKey)) throw invalid(`a batch has the dedupKey ${quoted(message.dedupKey)} twice`);
    dedupKeys.add(message.dedupKey);
  }
  return first;
}

function checkProperties(properties: unknown): void {
  if (typeof properties !== "object" || properties === null || Symbol.iterator in properties) {
    throw fieldError("properties", "a plain object", properties);
  }
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value !== "string") throw fieldError(`property ${quoted(name)}`, "a string", value);
  }
}

export function isNonEmptyString(value: unknown): value is string {
  return typeof value === "string" && value !== "";
}

function isWithin(value: unknown, max: number): boolean {
  return typeof value === "number" && value >= 0 && value <= max;
}

function fieldError(field: string, kind: string, value: unknown): OrdoError {
  return invalid(`a message's ${field} must be ${kind}, not ${quoted(value)}`);
}
