/** Counts what a RocketMQ broker group has yet to finish, and no request can read out of it. */
import { LIMITS } from "@ordomq/protocol";
import { mapOf, parseLenientBody, REQUEST, RESPONSE } from "@ordomq/rocketmq";
import { RangeSet } from "@ordomq/runtime";
import { z } from "zod";
import { type Bounds, boundsOfQueue, type BrokerState, type SourceQueue } from "./broker-state.js";
import { POP_LOG_PREFIX, SYSTEM_TOPIC, TRANSACTION_CHECK_GROUP } from "./names.js";
import { readQueue } from "./read-queue.js";
import type { SourceCluster } from "./source-cluster.js";

/** With more half messages than this, all of them count as open until RocketMQ's own check has passed them. */
const MAX_EXAMINED = 1_000_000;
/** The other records are acks, which the reader never passes until a delivery follows them. */
const POP_DELIVERY_TAG = "ck";

const timersSchema = z.object({ timingCount: mapOf(z.object({ count: z.int() })) });

/** Describes each kind of pending work that the broker group has for these topics. */
export async function pendingWorkOf(
  source: SourceCluster,
  broker: BrokerState,
  topics: ReadonlySet<string>,
): Promise<string[]> {
  const timers = await timersByTopic(source, broker);
  const timersOf = (matches: (topic: string) => boolean): number =>
    [...timers].reduce((sum, [topic, { count }]) => sum + (matches(topic) ? Math.max(0, count) : 0), 0);
  const counts = {
    "transactions that may be open": await openTransactions(source, broker, topics),
    "messages that wait for a time of their own": timersOf((topic) => topics.has(topic)),
    "records of POP deliveries": timersOf(isPopLog) + (await unreadPopRecords(source, broker)),
    "delayed messages of levels that cannot be copied": await uncopiedDelays(source, broker),
  };
  return Object.entries(counts).flatMap(([what, count]) => (count > 0 ? `${broker.name} has ${what}: ${count}` : []));
}

/** Whether the delay queue can be pulled, and OrdoMQ allows its delay. */
export function isCopiedDelayQueue({ topics, delayQueues }: BrokerState, queueId: number): boolean {
  const readable = queueId < (topics.get(SYSTEM_TOPIC.delayed)?.readQueueNums ?? 0);
  return readable && (delayQueues[queueId]?.delayMs ?? 0) <= LIMITS.delayMs;
}

async function uncopiedDelays(source: SourceCluster, broker: BrokerState): Promise<number> {
  let count = 0;
  for (const [queueId, { next }] of broker.delayQueues.entries()) {
    if (isCopiedDelayQueue(broker, queueId)) continue;
    const { start, end } = await boundsFrom(source, broker, SYSTEM_TOPIC.delayed, queueId, next);
    count += end - start;
  }
  return count;
}

/** A transaction is open if RocketMQ's check has not passed its half message, and no decision names that message. */
async function openTransactions(
  source: SourceCluster,
  broker: BrokerState,
  topics: ReadonlySet<string>,
): Promise<number> {
  const { halfMessages, decisions } = SYSTEM_TOPIC;
  const unchecked = (topic: string): Promise<Bounds> => {
    const progress = broker.progress.find((each) => each.topic === topic && each.group === TRANSACTION_CHECK_GROUP);
    return boundsFrom(source, broker, topic, 0, progress?.offsets.get(0) ?? 0);
  };
  const queueOf = (topic: string): SourceQueue => ({ brokerName: broker.name, topic, queueId: 0 });
  const halves = await unchecked(halfMessages);
  const count = halves.end - halves.start;
  // RocketMQ 4 lists the two topics only from its first check on, and refuses to pull them until then.
  if (count === 0 || count > MAX_EXAMINED || !broker.topics.has(halfMessages) || !broker.topics.has(decisions))
    return count;
  const open = new RangeSet([halves.start, halves.end]);
  const decided = await unchecked(decisions);
  for await (const messages of readQueue(source, queueOf(decisions), decided.start, decided.end)) {
    for (const [offset] of messages.flatMap(({ body }) => [...body.toString().matchAll(/\d+/g)]))
      open.delete(Number(offset), Number(offset) + 1);
  }
  let found = 0;
  for await (const messages of readQueue(
    source,
    queueOf(halfMessages),
    open.empty ? halves.end : open.first,
    halves.end,
  ))
    found += messages.filter(
      (each) => open.has(each.queueOffset) && topics.has(each.properties.get("REAL_TOPIC") ?? ""),
    ).length;
  return found;
}

async function unreadPopRecords(source: SourceCluster, broker: BrokerState): Promise<number> {
  let count = 0;
  for (const [topic, { readQueueNums }] of [...broker.topics].filter(([name]) => isPopLog(name))) {
    const progress = broker.progress.find((each) => each.topic === topic);
    for (let queueId = 0; queueId < readQueueNums; queueId++) {
      // This reader commits the offset of the last record that it has handled, and not the next one.
      const { start, end } = await boundsFrom(
        source,
        broker,
        topic,
        queueId,
        (progress?.offsets.get(queueId) ?? -1) + 1,
      );
      for await (const records of readQueue(source, { brokerName: broker.name, topic, queueId }, start, end))
        count += records.filter(({ properties }) => properties.get("TAGS") === POP_DELIVERY_TAG).length;
    }
  }
  return count;
}

async function timersByTopic(
  source: SourceCluster,
  { name, config }: BrokerState,
): Promise<Map<string, { count: number }>> {
  if (config.get("timerWheelEnable") !== "true") return new Map();
  const reply = await source.onMaster(name, (call) =>
    call(REQUEST.getTimerMetrics, {}, [RESPONSE.requestCodeNotSupported]),
  );
  return reply.code === RESPONSE.success ? parseLenientBody(timersSchema, reply.body).timingCount : new Map();
}

async function boundsFrom(
  source: SourceCluster,
  { name }: BrokerState,
  topic: string,
  queueId: number,
  from: number,
): Promise<Bounds> {
  const { start, end } = await source.onMaster(name, (call) =>
    boundsOfQueue(call, { brokerName: name, topic, queueId }),
  );
  return { start: Math.min(end, Math.max(start, from)), end };
}

function isPopLog(topic: string): boolean {
  return topic.startsWith(POP_LOG_PREFIX);
}
