/** Translates a stored record into a RocketMQ message. */
import { createHash } from "node:crypto";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import { decodeRecord } from "@ordomq/protocol";
import type { Dialect } from "./caller.js";
import { extensionsOf } from "@ordomq/rocketmq";
import { DigestType, Encoding, type Message, MessageType, type Resource, type SystemProperties } from "./schema.js";
import { fromMs } from "./time.js";

/** The Node client takes no larger frame. */
const NODE_FRAME_BYTES = 4 * 1024 * 1024;
/** Room for what a frame holds beside a message's body and header. */
const ENVELOPE_BYTES = 4096;

/** The largest body that this client can receive uncompressed, whatever the size of the header. */
export function largestBodyFor(dialect: Dialect): number {
  return dialect === "standard" ? Infinity : NODE_FRAME_BYTES - 64 * 1024;
}

/** Returns null if the message is too large for the client, even compressed. */
export async function toMessage(
  record: Buffer,
  topic: Resource | undefined,
  dialect: Dialect,
  delivery: Partial<SystemProperties>,
): Promise<Message | null> {
  const { messageId, orderKey, tag, keys, properties, bornAtMs, body: plain } = decodeRecord(record, 0);
  const { bornHost = "", traceContext, deliverAtMs, transaction } = extensionsOf(record);
  const userProperties = new Map(Object.entries(properties));
  if (orderKey !== undefined) userProperties.set("__SHARDINGKEY", orderKey);
  if (transaction) userProperties.set("__transactionId__", messageId);
  const headerBytes = record.length - plain.length + Buffer.byteLength(orderKey ?? "") + 4 * userProperties.size;
  const maxBodyBytes = dialect === "standard" ? Infinity : NODE_FRAME_BYTES - ENVELOPE_BYTES - headerBytes;
  const body = plain.length > maxBodyBytes ? await promisify(gzip)(plain) : plain;
  if (body.length > maxBodyBytes) return null;
  const scheduledType = transaction
    ? MessageType.TRANSACTION
    : deliverAtMs === undefined
      ? undefined
      : MessageType.DELAY;
  const systemProperties = {
    messageId,
    tag,
    keys: [...keys],
    messageGroup: orderKey,
    messageType: scheduledType ?? (orderKey === undefined ? MessageType.NORMAL : MessageType.FIFO),
    // The clients format a CRC-32 in three different ways, but agree on MD5 in upper-case hex.
    bodyDigest: { type: DigestType.MD5, checksum: createHash("md5").update(body).digest("hex").toUpperCase() },
    bodyEncoding: body === plain ? Encoding.IDENTITY : Encoding.GZIP,
    bornTimestamp: fromMs(bornAtMs),
    bornHost,
    traceContext,
    deliveryTimestamp: deliverAtMs === undefined ? undefined : fromMs(deliverAtMs),
    storeHost: "",
    queueId: 0,
    ...delivery,
  };
  return { topic, userProperties, systemProperties, body };
}
