/** RocketMQ's retries and dead letters are messages of their own. This finds the copy of the one that each repeats. */
import { asBuffer, decodeRecord, LIMITS } from "@ordomq/protocol";
import { decodeStoredMessages, plainBodyOf, REQUEST, RESPONSE, type StoredMessage } from "@ordomq/rocketmq";
import type { TargetQueue } from "../target/target-cluster.js";
import type { MigrationContext } from "./context.js";
import type { TopicCopy } from "./topic-copy.js";

/** An offset id has an IPv4 or IPv6 address, a port and a physical offset. */
const OFFSET_ID = /^(?:[\dA-F]{16}|[\dA-F]{40})(00[\dA-F]{14})$/;

export interface Original extends TargetQueue {
  readonly offset: number;
}

/** Resolves with null if the original had expired on RocketMQ before it could be copied. */
export async function findOriginal(
  context: MigrationContext,
  topic: TopicCopy,
  brokerName: string,
  repeat: StoredMessage,
): Promise<Original | null> {
  return (await byOffsetId(context, topic, brokerName, repeat)) ?? byMessageId(context, topic, repeat);
}

/** This way comes first, since several messages can have one id. */
async function byOffsetId(
  { source }: MigrationContext,
  topic: TopicCopy,
  brokerName: string,
  { properties, body }: StoredMessage,
): Promise<Original | null> {
  const originId = properties.get("ORIGIN_MESSAGE_ID") ?? "";
  const digits = originId === properties.get("UNIQ_KEY") ? undefined : OFFSET_ID.exec(originId)?.[1];
  if (digits === undefined) return null;
  const fields = { topic: topic.entry.name, offset: BigInt(`0x${digits}`).toString() };
  const reply = await source.onMaster(brokerName, (call) =>
    call(REQUEST.viewMessageById, fields, [RESPONSE.systemError]),
  );
  const original = reply.code === RESPONSE.success ? firstMessageOf(reply.body) : undefined;
  const queue = original && topic.queueOf(brokerName, original.queueId);
  if (queue === undefined || original?.topic !== topic.entry.name || !original.body.equals(body)) return null;
  const offset = await queue.offsetFor(original.queueOffset);
  return (await queue.offsetFor(original.queueOffset + 1)) > offset ? { ...queue.target, offset } : null;
}

async function byMessageId(
  { target }: MigrationContext,
  { entry, hosts }: TopicCopy,
  { properties, body, sysFlag }: StoredMessage,
): Promise<Original | null> {
  const messageId = properties.get("UNIQ_KEY") || properties.get("ORIGIN_MESSAGE_ID");
  if (!messageId) return null;
  for (const brokerName of hosts) {
    const { queueId = 0, delivery } = (await target.findById(brokerName, entry.name, messageId)) ?? {};
    if (delivery === undefined) continue;
    const stored = decodeRecord(asBuffer(delivery.records), 0).body;
    if (stored.equals(await plainBodyOf(body, sysFlag, LIMITS.bodyBytes)))
      return { brokerName, topic: entry.name, queueId, offset: delivery.firstOffset };
  }
  return null;
}

/** An id from another broker group can point into the middle of a message, and RocketMQ then returns what lies there. */
function firstMessageOf(bytes: Buffer): StoredMessage | undefined {
  try {
    return decodeStoredMessages(bytes)[0];
  } catch {
    return undefined;
  }
}
