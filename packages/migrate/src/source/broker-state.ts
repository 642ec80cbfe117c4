/** Reads what a RocketMQ broker group has, apart from its messages. None of these requests creates or changes anything. */
import { OrdoError, parseDuration } from "@ordomq/protocol";
import { type Command, integerField, mapOf, parseLenientBody, REQUEST, RESPONSE } from "@ordomq/rocketmq";
import { z } from "zod";
import type { Call, SourceCluster } from "./source-cluster.js";

const topicSchema = z.object({
  readQueueNums: z.int(),
  writeQueueNums: z.int(),
  perm: z.int(),
  order: z.boolean().default(false),
  attributes: mapOf(z.string()).optional(),
});
const topicsSchema = z.object({
  topicConfigTable: mapOf(topicSchema),
  topicQueueMappingDetailMap: mapOf(z.unknown()).optional(),
});
const groupSchema = z.object({
  consumeEnable: z.boolean().default(true),
  consumeBroadcastEnable: z.boolean().default(true),
  consumeMessageOrderly: z.boolean().default(false),
  retryMaxTimes: z.int().default(16),
});
const groupsSchema = z.object({ subscriptionGroupTable: mapOf(groupSchema) });
const offsetsSchema = z.object({ offsetTable: mapOf(mapOf(z.int())) });
const delayOffsetsSchema = z.object({ offsetTable: mapOf(z.int()) });
const statsSchema = z.object({ offsetTable: mapOf(z.object({ minOffset: z.int(), maxOffset: z.int() })) });
const queueSchema = z.object({ queueId: z.int() });
const consumersSchema = z.object({ connectionSet: z.array(z.unknown()), messageModel: z.string().optional() });

export type SourceTopic = z.infer<typeof topicSchema>;
export type SourceGroup = z.infer<typeof groupSchema>;

export interface SourceQueue {
  readonly brokerName: string;
  readonly topic: string;
  readonly queueId: number;
}

/** The first offset that has not expired, and the one that the next message will get. */
export interface Bounds {
  readonly start: number;
  readonly end: number;
}

/** A consumer group's committed offsets in one topic, by queue id. */
export interface SourceProgress {
  readonly group: string;
  readonly topic: string;
  readonly offsets: ReadonlyMap<number, number>;
}

export interface BrokerState {
  readonly name: string;
  readonly config: ReadonlyMap<string, string>;
  readonly topics: ReadonlyMap<string, SourceTopic>;
  readonly staticTopics: ReadonlySet<string>;
  readonly groups: ReadonlyMap<string, SourceGroup>;
  readonly progress: readonly SourceProgress[];
  /** For each delay queue, its delay and the first offset that has yet to be released. */
  readonly delayQueues: readonly { readonly delayMs: number; readonly next: number }[];
}

export function readBrokerState(source: SourceCluster, name: string): Promise<BrokerState> {
  return source.onMaster(name, async (call) => {
    const topics = parseLenientBody(topicsSchema, (await call(REQUEST.getAllTopicConfig)).body);
    const groups = parseLenientBody(groupsSchema, (await call(REQUEST.getAllSubscriptionGroupConfig)).body);
    const offsets = parseLenientBody(offsetsSchema, (await call(REQUEST.getAllConsumerOffset)).body);
    const released = parseLenientBody(delayOffsetsSchema, (await call(REQUEST.getAllDelayOffset)).body);
    const config = configOf(await call(REQUEST.getBrokerConfig));
    // The name servers list a former master for a while, and its offsets are out of date.
    if (config.get("brokerRole") === "SLAVE") throw new OrdoError("UNAVAILABLE", `the master of ${name} is changing`);
    return {
      name,
      config,
      topics: topics.topicConfigTable,
      staticTopics: new Set(topics.topicQueueMappingDetailMap?.keys()),
      groups: groups.subscriptionGroupTable,
      progress: [...offsets.offsetTable].map(([key, byQueue]) => {
        const [topic = "", group = ""] = key.split("@");
        return { group, topic, offsets: new Map([...byQueue].map(([queueId, offset]) => [Number(queueId), offset])) };
      }),
      delayQueues: (config.get("messageDelayLevel")?.split(" ") ?? []).map((delay, queueId) => ({
        delayMs: parseDuration(delay) ?? Infinity,
        next: released.offsetTable.get(String(queueId + 1)) ?? 0,
      })),
    };
  });
}

export async function boundsOfQueue(call: Call, { topic, queueId }: SourceQueue): Promise<Bounds> {
  const offsetOf = async (code: number): Promise<number> =>
    Math.max(0, integerField(await call(code, { topic, queueId }), "offset"));
  const [start, end] = await Promise.all([offsetOf(REQUEST.getMinOffset), offsetOf(REQUEST.getMaxOffset)]);
  return { start, end };
}

/** The bounds of the topic's first `queues` queues. */
export function boundsOfTopic(
  source: SourceCluster,
  brokerName: string,
  topic: string,
  queues: number,
): Promise<Bounds[]> {
  return source.onMaster(brokerName, async (call) => {
    const reply = await call(REQUEST.getTopicStatsInfo, { topic }, [RESPONSE.topicNotExist]);
    const table = reply.code === RESPONSE.success ? parseLenientBody(statsSchema, reply.body).offsetTable : [];
    const listed = new Map<number, Bounds>();
    for (const [queue, { minOffset: start, maxOffset: end }] of table)
      listed.set(parseLenientBody(queueSchema, Buffer.from(queue)).queueId, { start, end });
    const bounds: Bounds[] = [];
    // The statistics cover only the write queues.
    for (let queueId = 0; queueId < queues; queueId++)
      bounds.push(listed.get(queueId) ?? (await boundsOfQueue(call, { brokerName, topic, queueId })));
    return bounds;
  });
}

/** Says how the consumer group's connected consumers share their topics, or null if none is connected. */
export function connectedConsumers(
  source: SourceCluster,
  brokerName: string,
  consumerGroup: string,
): Promise<"clustering" | "broadcasting" | null> {
  return source.onMaster(brokerName, async (call) => {
    const reply = await call(REQUEST.getConsumerConnectionList, { consumerGroup }, [RESPONSE.consumerNotOnline]);
    if (reply.code !== RESPONSE.success) return null;
    const { connectionSet, messageModel } = parseLenientBody(consumersSchema, reply.body);
    if (connectionSet.length === 0) return null;
    return messageModel === "BROADCASTING" ? "broadcasting" : "clustering";
  });
}

export function describeQueue({ brokerName, topic, queueId }: SourceQueue): string {
  return `queue ${queueId} of ${topic} on ${brokerName}`;
}

function configOf({ body }: Command): Map<string, string> {
  const lines = body.toString().matchAll(/^([^=\n]+)=(.*)$/gm);
  return new Map([...lines].map(([, key = "", value = ""]) => [key, value.trim()]));
}
