/** This module runs the admin commands for topics. */
import type { Client, TopicInfo } from "@ordomq/client";
import { formatDuration, isDeadLetterTopic, PERM } from "@ordomq/protocol";
import { escapeControlChars } from "@ordomq/terminal";
import { type AdminOptions, deadlineOf, placementOf, type PlacementOptions } from "./options.js";
import { type CommandOutput, formatSize, formatTime, table } from "./output.js";

const RETIRED_NOTE =
  "Retired queues stay readable while they hold messages. Once those have expired, this command removes the queues.";

export interface TopicOptions extends PlacementOptions {
  readonly topic: string;
}

export interface TopicAttributes {
  readonly messageType: string | undefined;
}

export interface UpdateOptions extends TopicOptions {
  readonly readQueueNums?: number;
  readonly writeQueueNums?: number;
  readonly perm?: 2 | 4 | 6;
  readonly attributes?: TopicAttributes;
  readonly order?: boolean;
  readonly force?: boolean;
  readonly allowReorder?: boolean;
  readonly retention?: number | "forever" | "default";
  readonly retentionBytes?: number | "default";
  readonly expireUnacknowledged?: boolean;
}

function describeRetention({ retentionMs, retentionBytes, expireUnacknowledged }: TopicInfo): string {
  return [
    typeof retentionMs === "number" ? formatDuration(retentionMs) : (retentionMs ?? "default"),
    ...(retentionBytes === null ? [] : [formatSize(retentionBytes)]),
    ...(expireUnacknowledged ? ["expire-unacknowledged"] : []),
  ].join(",");
}

function showQueueMap(result: TopicInfo): CommandOutput {
  const text = table(result.shards, {
    TOPIC: () => result.topic,
    BROKER: (shard) => shard.brokerName,
    WRITE: (shard) => shard.queues,
    READ: (shard) => shard.readQueues,
    PERM: () => result.perm,
    ORDER: () => result.order,
    RETENTION: () => describeRetention(result),
  });
  return { result, text };
}

export async function updateTopic({ admin }: Client, options: UpdateOptions): Promise<CommandOutput> {
  const { topic, readQueueNums: readQueues, writeQueueNums: writeQueues, perm, force, allowReorder } = options;
  const retention = {
    retentionMs: options.retention === "default" ? null : options.retention,
    retentionBytes: options.retentionBytes === "default" ? null : options.retentionBytes,
    expireUnacknowledged: options.expireUnacknowledged,
  };
  const setsRetention = Object.values(retention).some((value) => value !== undefined);
  // Scripts for RocketMQ 4 run this command to make dead letters readable. In OrdoMQ they always are.
  if (isDeadLetterTopic(topic) && !setsRetention && ((perm ?? PERM.read) & PERM.read) !== 0)
    return { result: null, text: "", notes: [`Nothing was changed: ${topic} is readable once it has a dead letter.`] };
  // Every topic accepts every message type, so a type other than FIFO does not make a strict topic normal.
  const type = options.attributes?.messageType;
  const order = type === "FIFO" || options.order ? "strict" : options.order === false ? "normal" : undefined;
  const change = {
    ...(await placementOf(admin, options)),
    topic,
    readQueues,
    writeQueues,
    perm,
    order,
    force,
    allowReorder,
    ...retention,
  } as const;
  const result = await admin.updateTopic(change);
  const selected = result.shards.filter(({ brokerName }) => change.brokerNames?.includes(brokerName) ?? true);
  const keptQueues = selected.some((shard) => shard.readQueues > (readQueues ?? Infinity));
  const staysStrict = result.order === "strict" && type !== undefined && type !== "FIFO" && !options.order;
  return {
    ...showQueueMap(result),
    notes: [
      ...(staysStrict ? [`${topic} stays strict, and takes ${type} messages too.`] : []),
      ...(keptQueues ? [RETIRED_NOTE] : []),
    ],
  };
}

export async function resizeTopic(
  { admin }: Client,
  options: TopicOptions & { queues: number; allowReorder?: boolean },
): Promise<CommandOutput> {
  const { topic, queues, allowReorder } = options;
  const result = await admin.resizeTopic({ ...(await placementOf(admin, options)), topic, queues, allowReorder });
  return {
    ...showQueueMap(result),
    notes: result.shards.some((shard) => shard.readQueues > shard.queues) ? [RETIRED_NOTE] : [],
  };
}

export async function deleteTopic(
  { admin }: Client,
  options: TopicOptions & { force?: boolean },
): Promise<CommandOutput> {
  const result = await admin.deleteTopic({
    ...(await placementOf(admin, options)),
    topic: options.topic,
    force: options.force,
  });
  return { result, text: table(result.brokerNames, { TOPIC: () => options.topic, "DELETED ON": (name) => name }) };
}

export async function topicList(
  { admin }: Client,
  options: AdminOptions & { clusterModel?: boolean | string },
): Promise<CommandOutput> {
  const result = await admin.topicList(deadlineOf(options));
  const notes = result.flatMap(({ topic, incompleteOn, paused }) => {
    if (incompleteOn.length > 0)
      return `The last change of ${topic} has not reached ${incompleteOn.join(", ")} yet. If it stays so, run it again.`;
    return paused ? `${topic} is paused; run resizeTopic again, or reopen it with updateTopic.` : [];
  });
  if (options.clusterModel === undefined)
    return { result, text: result.map(({ topic }) => escapeControlChars(topic)).join("\n"), notes };
  const text = table(result, {
    CLUSTER: (row) => row.clusterNames.join(","),
    TOPIC: (row) => row.topic,
    ORDER: (row) => row.order,
    BROKERS: (row) => row.shards.map(({ brokerName }) => brokerName).join(","),
    "CONSUMER GROUPS": (row) => row.consumerGroups.join(","),
    RETENTION: describeRetention,
  });
  return { result, text, notes };
}

export async function topicRoute({ admin }: Client, options: TopicOptions): Promise<CommandOutput> {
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

export async function topicStatus({ admin }: Client, options: TopicOptions): Promise<CommandOutput> {
  const result = await admin.topicStatus({ topic: options.topic, ...deadlineOf(options) });
  const text = table(result, {
    BROKER: (queue) => queue.brokerName,
    QUEUE: (queue) => queue.queueId,
    "MIN OFFSET": (queue) => queue.minOffset,
    "MAX OFFSET": (queue) => queue.maxOffset,
    HELD: (queue) => queue.held,
    "LAST STORED": (queue) => formatTime(queue.lastStoredAtMs),
    SIZE: (queue) => formatSize(queue.bytes, queue.bytesAreExact),
    ARCHIVED: (queue) => formatSize(queue.archivedBytes, queue.bytesAreExact),
  });
  const total = (field: "bytes" | "archivedBytes"): string =>
    formatSize(
      result.reduce((sum, queue) => sum + queue[field], 0),
      result.every(({ bytesAreExact }) => bytesAreExact),
    );
  return { result, text, notes: [`Size total: ${total("bytes")}, of which ${total("archivedBytes")} is archived`] };
}
