/** Validates the messages of a SendMessage call, and translates them into OrdoMQ's records. */
import { promisify } from "node:util";
import { unzip } from "node:zlib";
import type { ForwardedSend } from "@ordomq/broker";
import {
  batchTooLarge,
  bodyTooLarge,
  checkWritableTopic,
  encodeRecord,
  LIMITS,
  messageOf,
  quoted,
} from "@ordomq/protocol";
import type { Caller } from "./caller.js";
import { encodeExtensions } from "@ordomq/rocketmq";
import { Code, Encoding, type Message, MessageType, type SystemProperties } from "./schema.js";
import { StatusError, withStatusCode } from "./status.js";
import { toMs } from "./time.js";

const MESSAGE_ID = new RegExp(`^[!-~]{1,${LIMITS.messageIdBytes}}$`);
const KNOWN_TYPES: readonly MessageType[] = [
  MessageType.MESSAGE_TYPE_UNSPECIFIED,
  MessageType.NORMAL,
  MessageType.FIFO,
  MessageType.DELAY,
  MessageType.TRANSACTION,
];

/** The messages of one call are one send to one queue, so they must agree on everything that picks the queue. */
export async function toForwardedSend(
  caller: Caller,
  messages: readonly Message[],
  maxBodyBytes: number,
): Promise<ForwardedSend> {
  const [head, ...rest] = messages;
  if (head === undefined || messages.length > LIMITS.batchMessages)
    throw new StatusError(
      Code.BAD_REQUEST,
      `a call sends 1 to ${LIMITS.batchMessages} messages, not ${messages.length}`,
    );
  const first = await translate(caller, head, maxBodyBytes);
  if (rest.length === 0) return first;
  const messageIds = new Set(first.messageIds);
  const parts = [first.records];
  let bytes = first.records.length;
  for (const message of rest) {
    const next = await translate(caller, message, maxBodyBytes);
    if (first.schedule !== null || next.schedule !== null)
      throw new StatusError(Code.UNSUPPORTED, "a delayed or transactional message must be sent alone, not in a batch");
    if (next.topic !== first.topic || next.orderKey !== first.orderKey)
      throw new StatusError(
        Code.BAD_REQUEST,
        "the messages of a batch must have one topic, and one message group or none",
      );
    const [messageId = ""] = next.messageIds;
    if (messageIds.has(messageId))
      throw new StatusError(Code.ILLEGAL_MESSAGE_ID, `two messages of the batch have the id ${quoted(messageId)}`);
    if ((bytes += next.records.length) > maxBodyBytes) throw batchTooLarge(bytes, maxBodyBytes);
    messageIds.add(messageId);
    parts.push(next.records);
  }
  return { ...first, messageIds: [...messageIds], records: Buffer.concat(parts) };
}

async function translate(caller: Caller, message: Message, maxBodyBytes: number): Promise<ForwardedSend> {
  const { systemProperties: system, userProperties } = message;
  const topic = caller.topic(message.topic);
  withStatusCode(Code.ILLEGAL_TOPIC, () => checkWritableTopic(topic));
  if (system === undefined || !MESSAGE_ID.test(system.messageId)) {
    const rule = `1 to ${LIMITS.messageIdBytes} printable ASCII characters`;
    throw new StatusError(
      Code.ILLEGAL_MESSAGE_ID,
      `a message id must be ${rule}, not ${quoted(system?.messageId ?? "")}`,
    );
  }
  const { messageId, tag, keys, bornTimestamp } = system;
  if (keys.length > LIMITS.keys || keys.includes(""))
    throw new StatusError(Code.ILLEGAL_MESSAGE_KEY, `a message has at most ${LIMITS.keys} keys, and none is empty`);
  const orderKey = system.messageGroup || undefined;
  const schedule = scheduleOf(system, caller.arrivedAtMs);
  const transaction = schedule === "transaction" || undefined;
  const header = {
    messageId,
    orderKey,
    tag,
    keys,
    properties: Object.fromEntries(userProperties),
    // A client retries a send under the same id, but two clients can draw the same id, so the dedup key includes the
    // client. A transaction takes no dedup key.
    dedupKey: transaction ? undefined : `rmq-${caller.scopedId(messageId)}`,
    bornAtMs: bornTimestamp === undefined ? caller.arrivedAtMs : Math.min(LIMITS.timeMs, toMs(bornTimestamp)),
  };
  const extensions = encodeExtensions({
    bornHost: system.bornHost || undefined,
    traceContext: system.traceContext,
    deliverAtMs: schedule === "transaction" ? undefined : schedule?.by?.value,
    transaction,
    sender: transaction && caller.id,
  });
  const body = await plainBody(message.body, system.bodyEncoding, maxBodyBytes);
  const records = withStatusCode(Code.MESSAGE_PROPERTIES_TOO_LARGE, () => encodeRecord(header, body, extensions));
  return { topic, messageIds: [messageId], orderKey, records, schedule };
}

function scheduleOf(
  { messageType, messageGroup, deliveryTimestamp, liteTopic }: SystemProperties,
  nowMs: number,
): ForwardedSend["schedule"] {
  if (!KNOWN_TYPES.includes(messageType) || liteTopic)
    throw new StatusError(
      Code.UNSUPPORTED,
      "OrdoMQ takes normal, FIFO, delayed and transactional messages, and no other",
    );
  const traits = [
    [MessageType.FIFO, Boolean(messageGroup)],
    [MessageType.DELAY, deliveryTimestamp !== undefined],
    [MessageType.TRANSACTION, messageType === MessageType.TRANSACTION],
  ] as const;
  if (traits.filter(([, has]) => has).length > 1 || traits.some(([type, has]) => type === messageType && !has)) {
    const rule = "a message has at most one of a message group, a delivery time and a transaction, as its type says";
    throw new StatusError(Code.MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, rule);
  }
  if (deliveryTimestamp === undefined) return messageType === MessageType.TRANSACTION ? "transaction" : null;
  const atMs = Math.max(0, toMs(deliveryTimestamp));
  if (atMs <= nowMs + LIMITS.delayMs) return { by: { $case: "atMs", value: atMs } };
  throw new StatusError(Code.ILLEGAL_DELIVERY_TIME, "a message can be delayed by at most 3 days");
}

/** Bodies are stored uncompressed, so that every consumer can read them. */
async function plainBody(body: Uint8Array, encoding: Encoding, maxBodyBytes: number): Promise<Uint8Array> {
  if (body.length > maxBodyBytes) throw bodyTooLarge(body.length, maxBodyBytes);
  if (encoding === Encoding.IDENTITY || encoding === Encoding.ENCODING_UNSPECIFIED) return body;
  if (encoding !== Encoding.GZIP) throw new StatusError(Code.UNSUPPORTED, `the body encoding ${encoding} is unknown`);
  try {
    return await promisify(unzip)(body, { maxOutputLength: maxBodyBytes });
  } catch (error) {
    if (!(error instanceof RangeError))
      throw new StatusError(Code.MESSAGE_CORRUPTED, `the body does not decompress: ${messageOf(error)}`);
    const problem = `the body decompresses to over ${maxBodyBytes} bytes (the brokers' maxMessageSize)`;
    throw new StatusError(Code.MESSAGE_BODY_TOO_LARGE, problem);
  }
}
