/** Reads the history of one order key, with no consumer group. */
import { LIMITS, parsePosition } from "@ordomq/protocol";
import { type Cluster, type HostedKeyMessage, lastOfKey, readKeyHistory } from "@ordomq/routing";
import { z } from "zod";
import { type StoredMessage, storedMessagesOf } from "../message.js";
import * as option from "../options.js";

export interface LastMessageOptions {
  topic: string;
  orderKey: string;
  /** How long the call may take, retries included. Default 30,000. */
  deadlineMs?: number | undefined;
}

export interface ReadKeyOptions {
  topic: string;
  orderKey: string;
  /** Only the messages after this position. With null or without it, the read begins at the key's oldest message. */
  after?: string | null | undefined;
  /** The most messages to fetch at a time. Default 1,000. A page also ends at about 4 MiB. */
  pageSize?: number | undefined;
  /** How long each page may take, retries included. Default 30,000. */
  deadlineMs?: number | undefined;
}

const keySchema = z.strictObject({
  topic: option.validName("topic"),
  orderKey: z.string().min(1).max(LIMITS.recordHeaderBytes),
  deadlineMs: option.deadlineMs,
});
const historySchema = keySchema.extend({
  after: z.string().nullish(),
  pageSize: z.int().min(1).max(LIMITS.foundMessages).optional(),
});

/** The key's last message, or null if it has none. It sees every send that was acknowledged before the call. */
export async function lastMessage(cluster: Cluster, options: LastMessageOptions): Promise<StoredMessage | null> {
  const { topic, orderKey, deadlineMs } = option.parseOptions("lastMessage", keySchema, options);
  cluster.lifetime.throwIfClosed();
  const last = await lastOfKey(cluster, { topic, orderKey }, cluster.clock.now() + deadlineMs);
  return last === null ? null : (decode(topic, last)[0] ?? null);
}

/** The key's messages, oldest first, through the last one that it had when the read reached its present queue. */
export async function* readKey(cluster: Cluster, options: ReadKeyOptions): AsyncGenerator<StoredMessage, void> {
  const { after: position, deadlineMs: timeoutMs, ...query } = option.parseOptions("readKey", historySchema, options);
  const after = typeof position === "string" ? parsePosition("after", position) : undefined;
  cluster.lifetime.throwIfClosed();
  for await (const message of readKeyHistory(cluster, { ...query, after, timeoutMs }))
    yield* decode(query.topic, message);
}

function decode(topic: string, { brokerName, queueId, delivery }: HostedKeyMessage): StoredMessage[] {
  return storedMessagesOf({ topic, brokerName, queueId }, delivery);
}
