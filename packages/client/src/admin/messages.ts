/** The admin calls that look messages up. */
import { BrokerDefinition, type Delivery, type FindRequest, type Found, LIMITS, NO_POSITION } from "@ordomq/protocol";
import { type Cluster, type QueueChoice, resolveQueue } from "@ordomq/routing";
import { z } from "zod";
import { type QueueName, type StoredMessage, storedMessagesOf } from "../message.js";
import * as option from "../options.js";
import { type AdminCall, callSchema, startCall } from "./admin-call.js";

const { methods } = BrokerDefinition;

/** A message that a look-up has found. */
export interface FoundMessage extends StoredMessage {
  /** In any state but `"stored"`, the message is in no queue, and its offset is -1. */
  readonly state: "stored" | "delayed" | "cancelled" | "prepared" | "rolledBack";
  /** When a delayed message is or was due. Only `findMessage` sets it. */
  readonly dueAtMs: number | undefined;
}

interface LookUpOptions {
  topic: string;
  /** How long the call may take, retries included. Default 30,000. */
  deadlineMs?: number;
}

export interface FindMessageOptions extends LookUpOptions {
  messageId: string;
}

export interface FindMessagesOptions extends LookUpOptions {
  key: string;
  /** Only messages stored at or after this time. */
  from?: option.Time;
  /** Only messages stored at or before this time. */
  to?: option.Time;
  /** The most messages to return. Default 32. Each broker group also ends its reply at about 4 MiB. */
  max?: number;
}

export interface ReadMessagesOptions extends LookUpOptions, QueueChoice {
  /** The offset of the first message to read. Give this or `from`. */
  offset?: number;
  from?: option.Place;
  /** The most messages to return. Default 32. The reply also ends at about 4 MiB. */
  max?: number;
  /**
   * `"follower"` requires `slaveReadEnable`, and works without a leader. If the follower does not have the offset yet,
   * the call waits for it. Default `"leader"`.
   */
  readFrom?: "leader" | "follower";
}

const max = z.int().min(1).max(LIMITS.foundMessages).default(32);
const lookUpSchema = callSchema.extend({ topic: z.string() });
const idSchema = lookUpSchema.extend({ messageId: z.string().min(1) });
const keySchema = lookUpSchema.extend({
  key: z.string().min(1),
  from: option.time.default(0),
  to: option.time.default(LIMITS.timeMs),
  max,
});
const readSchema = lookUpSchema.extend({
  brokerName: z.string().optional(),
  queueId: option.queueId,
  offset: option.offset.optional(),
  from: option.place.optional(),
  max,
  readFrom: z.enum(["leader", "follower"]).default("leader"),
});

export async function findMessage(cluster: Cluster, options: FindMessageOptions): Promise<FoundMessage | null> {
  const [call, { topic, messageId }] = startCall(cluster, "findMessage", idSchema, options);
  const by = { $case: "messageId", value: messageId } as const;
  const [found] = await find(call, { topic, by, fromMs: 0, toMs: 0, maxMessages: 1 });
  return found ?? null;
}

export async function findMessages(cluster: Cluster, options: FindMessagesOptions): Promise<FoundMessage[]> {
  const [call, { topic, key, from, to, max: maxMessages }] = startCall(cluster, "findMessages", keySchema, options);
  const by = { $case: "key", value: key } as const;
  const found = await find(call, { topic, by, fromMs: from, toMs: to, maxMessages });
  return found.toSorted((a, b) => a.storedAtMs - b.storedAtMs).slice(0, maxMessages);
}

export async function readMessages(cluster: Cluster, options: ReadMessagesOptions): Promise<FoundMessage[]> {
  const [{ deadlineAtMs }, settings] = startCall(cluster, "readMessages", readSchema, options);
  const { topic, max: maxMessages } = settings;
  const from = option.exactPositionOf("readMessages takes offset or from", settings.offset, settings.from);
  const { brokerName, queueId } = resolveQueue(await cluster.topics.require(topic, deadlineAtMs), settings, "read");
  const group = cluster.directory.group(brokerName);
  const fromReplica = settings.readFrom === "follower";
  const request = { header: group.header, topic, queueId, from, maxMessages, fromReplica };
  const { deliveries } = await (fromReplica
    ? group.callReplica(methods.read, request, deadlineAtMs)
    : group.lookUp(methods.read, request, deadlineAtMs));
  return deliveries.flatMap((delivery) => messagesOf({ topic, brokerName, queueId }, delivery));
}

async function find(call: AdminCall, request: Omit<FindRequest, "header" | "fromReplica">): Promise<FoundMessage[]> {
  const { topic } = request;
  const lists = await Promise.all(
    (await call.brokerGroupsOfTopic(topic)).map(async (group) => {
      const { found } = await group.lookUp(
        methods.find,
        { ...request, header: group.header, fromReplica: false },
        call.deadlineAtMs,
      );
      return found.flatMap((each) => {
        const [message] = each.delivery
          ? messagesOf({ topic, brokerName: group.name, queueId: each.queueId }, each.delivery)
          : [];
        if (message === undefined) return [];
        const place = each.outcome === "released" ? {} : { offset: -1, position: NO_POSITION };
        return { ...message, ...place, state: stateOf(each), dueAtMs: each.dueAtMs || undefined };
      });
    }),
  );
  return lists.flat();
}

function messagesOf(queue: QueueName, delivery: Delivery): FoundMessage[] {
  return storedMessagesOf(queue, delivery).map((message) => ({ ...message, state: "stored", dueAtMs: undefined }));
}

function stateOf({ outcome, half }: Found): FoundMessage["state"] {
  if (outcome === "released") return "stored";
  if (outcome === "pending") return half ? "prepared" : "delayed";
  return half ? "rolledBack" : "cancelled";
}
