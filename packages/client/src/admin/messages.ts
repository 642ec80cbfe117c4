/** The admin calls that look messages up. */
import {
  BrokerDefinition,
  type Delivery,
  type FindCursor,
  type FindReply,
  type FindRequest,
  type Found,
  LIMITS,
  type LogPlace,
  NO_POSITION,
  OrdoError,
} from "@ordomq/protocol";
import { type AdminCall, type BrokerGroup, type Cluster, type QueueChoice, resolveQueue } from "@ordomq/routing";
import { z } from "zod";
import { type QueueName, type StoredMessage, storedMessagesOf } from "../message.js";
import * as option from "../options.js";
import { callSchema, startCall } from "./admin-call.js";
import { type Page, PageCursors } from "./page-cursor.js";

const { methods } = BrokerDefinition;

/** A message that a look-up has found. */
export interface FoundMessage extends StoredMessage {
  /** In any state but `"stored"`, the message is in no queue, and its offset is -1. */
  readonly state: "stored" | "delayed" | "cancelled" | "prepared" | "rolledBack";
  /** When a delayed message is or was due. Only `findMessage` sets it. */
  readonly dueAtMs: number | undefined;
}

/** An array of messages. Its `next` is set if there are more. */
export type MessagePage = Page<FoundMessage>;

interface LookUpOptions {
  topic: string;
  /** How long the call may take, retries included. Default 30,000. */
  deadlineMs?: number;
}

export interface FindMessageOptions extends LookUpOptions {
  messageId: string;
}

interface PageOptions extends LookUpOptions {
  /** The most messages to return. Default 32. A page also ends at about 4 MiB from one broker group. */
  max?: number;
  /** The `next` of the previous page, with the other options unchanged. */
  cursor?: string | undefined;
}

export interface FindMessagesOptions extends PageOptions {
  /** One of a message's `keys`, or its `orderKey`. */
  key: string;
  /** Only messages stored at or after this time. */
  from?: option.Time;
  /** Only messages stored at or before this time. */
  to?: option.Time;
}

export interface ReadMessagesOptions extends PageOptions, QueueChoice {
  /** The offset of the first message to read. Give this or `from`. A `cursor` takes the place of either. */
  offset?: number;
  from?: option.Place;
  /**
   * `"follower"` requires `slaveReadEnable`, and works without a leader. If the follower does not have the offset yet,
   * the call waits for it. Default `"leader"`.
   */
  readFrom?: "leader" | "follower";
}

const lookUpSchema = callSchema.extend({ topic: z.string() });
const idSchema = lookUpSchema.extend({ messageId: z.string().min(1) });
const pageSchema = lookUpSchema.extend({
  max: z.int().min(1).max(LIMITS.foundMessages).default(32),
  cursor: z.string().optional(),
});
const keySchema = pageSchema.extend({
  key: z.string().min(1),
  from: option.time.default(0),
  to: option.time.default(LIMITS.timeMs),
});
const readSchema = pageSchema.extend({
  brokerName: z.string().optional(),
  queueId: option.queueId,
  offset: option.offset.optional(),
  from: option.place.optional(),
  readFrom: z.enum(["leader", "follower"]).default("leader"),
});

const placeSchema = z.tuple([option.offset, option.queueId, option.offset, option.offset]);
/** How far a search has got in each broker group. */
const searchCursorSchema = z.array(z.tuple([z.string(), placeSchema, placeSchema]));
type CursorPlace = z.infer<typeof placeSchema>;

export async function findMessage(cluster: Cluster, options: FindMessageOptions): Promise<FoundMessage | null> {
  const [call, { topic, messageId }] = startCall(cluster, "findMessage", idSchema, options);
  const by = { $case: "messageId", value: messageId } as const;
  const request = { topic, by, fromMs: 0, toMs: 0, maxMessages: 1 };
  const lists = await Promise.all(
    (await call.brokerGroupsOfTopic(topic)).map(async (group) =>
      (await find(call, group, request)).found.flatMap((found) => foundMessagesOf(topic, group, found)),
    ),
  );
  return lists.flat()[0] ?? null;
}

/** Merges the broker groups' replies by time. The page ends where one of them does, since its next might be the oldest. */
export async function findMessages(cluster: Cluster, options: FindMessagesOptions): Promise<MessagePage> {
  const [call, { topic, key, from, to, max, cursor }] = startCall(cluster, "findMessages", keySchema, options);
  const cursors = new PageCursors([topic, key], searchCursorSchema);
  const places = cursor === undefined ? [] : cursors.parse(cursor);
  const request = { topic, by: { $case: "key", value: key }, fromMs: from, toMs: to, maxMessages: max } as const;
  const searches = await Promise.all(
    (await call.brokerGroupsOfTopic(topic)).map((group) => {
      const [, lookUpKey, orderKey] = places.find(([brokerName]) => brokerName === group.name) ?? [];
      const after = lookUpKey && orderKey && { lookUpKey: toLogPlace(lookUpKey), orderKey: toLogPlace(orderKey) };
      return searchIn(call, group, { ...request, cursor: after });
    }),
  );
  // A broker of release 0.1.0 ignores a cursor, so every page would repeat its first.
  const tooOld = searches.find(({ found }) => found.some((each) => each.cursor === undefined));
  if (cursor !== undefined && tooOld !== undefined)
    throw new OrdoError("UNSUPPORTED_VERSION", `the leader of ${tooOld.group.name} must be upgraded to take a cursor`);
  const messages: FoundMessage[] = [];
  while (messages.length < max && !searches.some(({ found, next }) => found.length === 0 && next !== undefined)) {
    const [oldest] = searches.filter(({ found }) => found.length > 0).toSorted(compareHeads);
    const found = oldest?.found.shift();
    if (oldest === undefined || found === undefined) break;
    messages.push(...foundMessagesOf(topic, oldest.group, found));
    oldest.reached = (oldest.found.length === 0 ? oldest.next : undefined) ?? found.cursor;
  }
  const hasMore = searches.some(({ found, next }) => found.length > 0 || next !== undefined);
  const next = searches.flatMap(({ group, reached }): z.infer<typeof searchCursorSchema> =>
    reached?.lookUpKey && reached.orderKey
      ? [[group.name, fromLogPlace(reached.lookUpKey), fromLogPlace(reached.orderKey)]]
      : [],
  );
  return cursors.page(messages, hasMore ? next : undefined);
}

export async function readMessages(cluster: Cluster, options: ReadMessagesOptions): Promise<MessagePage> {
  const [{ deadlineAtMs }, settings] = startCall(cluster, "readMessages", readSchema, options);
  const { topic, max: maxMessages, cursor } = settings;
  const start = cursor ?? option.exactPositionOf("readMessages takes offset or from", settings.offset, settings.from);
  const { brokerName, queueId } = resolveQueue(await cluster.topics.require(topic, deadlineAtMs), settings, "read");
  const cursors = new PageCursors([topic, brokerName, queueId], option.offset);
  const from = typeof start === "string" ? ({ at: { $case: "offset", value: cursors.parse(start) } } as const) : start;
  const group = cluster.directory.group(brokerName);
  const fromReplica = settings.readFrom === "follower";
  const request = { header: group.header, topic, queueId, from, maxMessages, fromReplica };
  const { deliveries, nextOffset } = await (fromReplica
    ? group.callReplica(methods.read, request, deadlineAtMs)
    : group.lookUp(methods.read, request, deadlineAtMs));
  const messages = deliveries.flatMap((delivery) => messagesOf({ topic, brokerName, queueId }, delivery));
  return cursors.page(messages, nextOffset);
}

type Query = Omit<FindRequest, "header" | "fromReplica">;

/** A broker group's part of a search by key. `found` holds what is not on the page yet. */
interface Search extends FindReply {
  readonly group: BrokerGroup;
  reached: FindCursor | undefined;
}

function find({ deadlineAtMs }: AdminCall, group: BrokerGroup, query: Query): Promise<FindReply> {
  return group.lookUp(methods.find, { ...query, header: group.header, fromReplica: false }, deadlineAtMs);
}

/** Asks until the broker group has found a message or reached its end, since the work for one reply is bounded. */
async function searchIn(call: AdminCall, group: BrokerGroup, query: Query): Promise<Search> {
  for (let { cursor } = query; ;) {
    const { found, next } = await find(call, group, { ...query, cursor });
    if (found.length > 0 || next === undefined) return { group, found, next, reached: cursor };
    cursor = next;
  }
}

function compareHeads(a: Search, b: Search): number {
  const [first, second] = [a.found[0]?.delivery, b.found[0]?.delivery];
  return (first?.storedAtMs ?? 0) - (second?.storedAtMs ?? 0) || (first?.generation ?? 0) - (second?.generation ?? 0);
}

function toLogPlace([entryIndex, queueId, offset, timeMs]: CursorPlace): LogPlace {
  return { entryIndex, queueId, offset, timeMs };
}

function fromLogPlace({ entryIndex, queueId, offset, timeMs }: LogPlace): CursorPlace {
  return [entryIndex, queueId, offset, timeMs];
}

function foundMessagesOf(topic: string, group: BrokerGroup, found: Found): FoundMessage[] {
  const { queueId, delivery, outcome, dueAtMs } = found;
  const place = outcome === "released" ? {} : { offset: -1, position: NO_POSITION };
  const messages = delivery === undefined ? [] : messagesOf({ topic, brokerName: group.name, queueId }, delivery);
  return messages.map((message) => ({ ...message, ...place, state: stateOf(found), dueAtMs: dueAtMs || undefined }));
}

function messagesOf(queue: QueueName, delivery: Delivery): FoundMessage[] {
  return storedMessagesOf(queue, delivery).map((message) => ({ ...message, state: "stored", dueAtMs: undefined }));
}

function stateOf({ outcome, half }: Found): FoundMessage["state"] {
  if (outcome === "released") return "stored";
  if (outcome === "pending") return half ? "prepared" : "delayed";
  return half ? "rolledBack" : "cancelled";
}
