/** The admin commands about topics. */
import type { Client, TopicInfo } from "@ordomq/client";
import { printable, stopRequested } from "@ordomq/toolkit";
import {
  type AdminOptions,
  deadlineOf,
  type Outcome,
  placementOf,
  type PlacementOptions,
  table,
  timeOf,
} from "./output.js";

export interface TopicOptions extends PlacementOptions {
  readonly topic: string;
}

export interface UpdateOptions extends TopicOptions {
  readonly readQueueNums?: number;
  readonly writeQueueNums?: number;
  readonly perm?: "2" | "4" | "6";
  readonly order?: boolean;
  readonly force?: boolean;
  readonly allowReorder?: boolean;
}

const PERMS = { 2: 2, 4: 4, 6: 6 } as const;

function showLayout(result: TopicInfo): Outcome {
  const text = table(result.shards, {
    TOPIC: () => result.topic,
    BROKER: (shard) => shard.brokerName,
    WRITE: (shard) => shard.queues,
    READ: (shard) => shard.readQueues,
    PERM: () => result.perm,
    ORDER: () => result.order,
  });
  return { result, text };
}

export async function updateTopic({ admin }: Client, options: UpdateOptions): Promise<Outcome> {
  const { topic, readQueueNums: readQueues, writeQueueNums: writeQueues, force, allowReorder } = options;
  const order = options.order === undefined ? undefined : options.order ? "strict" : "normal";
  const perm = options.perm && PERMS[options.perm];
  return showLayout(
    await admin.updateTopic({
      ...(await placementOf(admin, options)),
      topic,
      readQueues,
      writeQueues,
      perm,
      order,
      force,
      allowReorder,
    }),
  );
}

export async function resizeTopic(
  { admin }: Client,
  options: TopicOptions & { queues: number; drainTimeout: number },
): Promise<Outcome> {
  const { topic, queues, drainTimeout } = options;
  const interrupt = new AbortController();
  void stopRequested().then(() => interrupt.abort());
  const result = await admin.resizeTopic({
    ...(await placementOf(admin, options)),
    topic,
    queues,
    drainTimeoutMs: drainTimeout * 1000,
    signal: interrupt.signal,
  });
  const lingering = result.shards.some((shard) => shard.queues === queues && shard.readQueues > queues);
  const notes = lingering
    ? [`The old queues stay readable, since they hold unconsumed messages. Later, run updateTopic with -r ${queues}.`]
    : [];
  return { ...showLayout(result), notes };
}

export async function deleteTopic({ admin }: Client, options: TopicOptions & { force?: boolean }): Promise<Outcome> {
  const result = await admin.deleteTopic({
    ...(await placementOf(admin, options)),
    topic: options.topic,
    force: options.force,
  });
  return { result, text: table(result.brokerNames, { TOPIC: () => options.topic, "DELETED ON": (name) => name }) };
}

export async function topicList(
  { admin }: Client,
  options: AdminOptions & { clusterModel?: boolean },
): Promise<Outcome> {
  const result = await admin.topicList(deadlineOf(options));
  const notes = result.flatMap(({ topic, incompleteOn, paused }) => {
    if (incompleteOn.length > 0)
      return `The last change of ${topic} has not reached ${incompleteOn.join(", ")}; run it again.`;
    return paused ? `${topic} is paused; run resizeTopic again, or reopen it with updateTopic.` : [];
  });
  if (!options.clusterModel) return { result, text: result.map(({ topic }) => printable(topic)).join("\n"), notes };
  const text = table(result, {
    CLUSTER: (row) => row.clusterNames.join(","),
    TOPIC: (row) => row.topic,
    ORDER: (row) => row.order,
    BROKERS: (row) => row.shards.map(({ brokerName }) => brokerName).join(","),
    "CONSUMER GROUPS": (row) => row.consumerGroups.join(","),
  });
  return { result, text, notes };
}

export async function topicRoute({ admin }: Client, options: TopicOptions): Promise<Outcome> {
  const result = await admin.topicRoute({ topic: options.topic, ...deadlineOf(options) });
  const rows = result.shards.map((shard) => ({
    ...shard,
    broker: result.brokers.find(({ brokerName }) => brokerName === shard.brokerName),
  }));
  const text = table(rows, {
    CLUSTER: (row) => row.broker?.clusterName,
    BROKER: (row) => row.brokerName,
    WRITE: (row) => row.queues,
    READ: (row) => row.readQueues,
    PERM: () => (result.paused ? `${result.perm}, paused` : result.perm),
    ORDER: () => result.order,
    LEADER: (row) => row.broker?.leaderId,
    NODES: (row) => row.broker?.nodes.map(({ nodeId, address }) => `${nodeId}-${address}`).join(";"),
  });
  return { result, text };
}

export async function topicStatus({ admin }: Client, options: TopicOptions): Promise<Outcome> {
  const result = await admin.topicStatus({ topic: options.topic, ...deadlineOf(options) });
  const text = table(result, {
    BROKER: (queue) => queue.brokerName,
    QUEUE: (queue) => queue.queueId,
    "MIN OFFSET": (queue) => queue.minOffset,
    "MAX OFFSET": (queue) => queue.maxOffset,
    HELD: (queue) => queue.held,
    "LAST STORED": (queue) => timeOf(queue.lastStoredAtMs),
  });
  return { result, text };
}
