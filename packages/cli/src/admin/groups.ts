/** The admin commands about consumer and producer groups. */
import type { Client, Place, QueuePosition } from "@ordomq/client";
import { CliError, counted } from "@ordomq/toolkit";
import { deadlineOf, groupOf, type Outcome, placementOf, type PlacementOptions, table } from "./output.js";

export interface GroupOptions extends PlacementOptions {
  readonly groupName: string;
  readonly topic?: string;
  readonly instance?: string;
}

export interface UpdateOptions extends GroupOptions {
  readonly retryMaxTimes?: number | "default";
  readonly consumeMessageOrderly?: boolean;
  readonly consumeBroadcastEnable?: boolean;
  readonly consumeEnable?: boolean;
}

export async function updateSubGroup({ admin }: Client, options: UpdateOptions): Promise<Outcome> {
  const result = await admin.updateGroup({
    ...(await placementOf(admin, options)),
    group: options.groupName,
    maxRetries: options.retryMaxTimes === "default" ? null : options.retryMaxTimes,
    orderly: options.consumeMessageOrderly,
    broadcast: options.consumeBroadcastEnable,
    enabled: options.consumeEnable,
  });
  const text = table(result, {
    GROUP: (row) => row.group,
    BROKER: (row) => row.brokerName,
    RETRIES: (row) => row.maxRetries ?? "default",
    "ONLY ORDERLY": (row) => row.orderly,
    BROADCAST: (row) => row.broadcast,
    ENABLED: (row) => row.enabled,
  });
  return { result, text };
}

export async function deleteSubGroup(
  { admin }: Client,
  options: GroupOptions & { removeOffset?: boolean },
): Promise<Outcome> {
  const { groupName: group, removeOffset: removeOffsets } = options;
  const result = await admin.deleteGroup({ ...(await placementOf(admin, options)), group, removeOffsets });
  const text = table(result.brokerNames, {
    GROUP: () => group,
    "DELETED ON": (name) => name,
    OFFSETS: () => (removeOffsets ? "deleted" : "kept"),
  });
  return { result, text };
}

export async function consumerProgress(
  { admin }: Client,
  options: Omit<GroupOptions, "groupName"> & { groupName?: string },
): Promise<Outcome> {
  const { topic, groupName } = options;
  const everyGroup = async (): Promise<string[]> => {
    const topics = (await admin.topicList(deadlineOf(options))).filter((each) => each.topic === (topic ?? each.topic));
    return [...new Set(topics.flatMap(({ consumerGroups }) => consumerGroups))].toSorted();
  };
  const result = [];
  for (const group of groupName === undefined ? await everyGroup() : [groupName]) {
    result.push(
      ...(await admin.consumerProgress({ group, topic, ...deadlineOf(options) })).map((queue) => ({ group, ...queue })),
    );
  }
  if (result.length === 0 && groupName !== undefined)
    throw new CliError(`group ${groupName} has not consumed ${topic ?? "any topic"}`);
  const text = table(result, {
    GROUP: (row) => (row.instance === "" ? row.group : `${row.group}@${row.instance}`),
    TOPIC: (row) => row.topic,
    BROKER: (row) => row.brokerName,
    QUEUE: (row) => row.queueId,
    "BROKER OFFSET": (row) => row.brokerOffset,
    "CONSUMER OFFSET": (row) => row.consumerOffset,
    DIFF: (row) => (row.lagIsExact ? row.lag : `<=${row.lag}`),
    "IN FLIGHT": (row) => row.inFlight,
    MISSED: (row) => row.missed,
    OWNER: (row) => row.owner,
    FAILING: ({ failing }) =>
      failing && `offset ${failing.offset}, ${counted(failing.attempts, "attempt")}: ${failing.reason}`,
  });
  return { result, text, notes: [`Diff total: ${result.reduce((sum, { lag }) => sum + lag, 0)}`] };
}

export async function consumerConnection({ admin }: Client, options: GroupOptions): Promise<Outcome> {
  const { consumers } = await admin.connections({ group: options.groupName, ...deadlineOf(options) });
  const result = consumers.filter(({ topic }) => topic === (options.topic ?? topic));
  const text = table(result, {
    CONSUMER: (row) => row.consumerId,
    INSTANCE: (row) => row.instance,
    TOPIC: (row) => row.topic,
    BROKER: (row) => row.brokerName,
    QUEUES: (row) => row.queueIds.join(","),
    ORDERLY: (row) => row.orderly,
    BROADCAST: (row) => row.broadcast,
    FILTER: (row) => row.filter,
  });
  return {
    result,
    text,
    notes: result.length === 0 ? [`No consumer of group ${options.groupName} is connected.`] : [],
  };
}

export async function producerConnection(
  { admin }: Client,
  options: Omit<GroupOptions, "groupName"> & { producerGroup: string },
): Promise<Outcome> {
  const { topic, producerGroup: group } = options;
  const shards = topic === undefined ? null : (await admin.topicRoute({ topic, ...deadlineOf(options) })).shards;
  const { producers } = await admin.connections({ group, ...deadlineOf(options) });
  const result = producers.filter(({ brokerName }) => shards?.some((shard) => shard.brokerName === brokerName) ?? true);
  const text = table(result, {
    INSTANCE: (row) => row.instance,
    BROKER: (row) => row.brokerName,
    "CHECKS TRANSACTIONS": (row) => row.checksTransactions,
  });
  return { result, text, notes: result.length === 0 ? [`No producer of group ${group} is connected.`] : [] };
}

function showPositions(positions: readonly QueuePosition[]): string {
  return table(positions, {
    BROKER: (row) => row.brokerName,
    QUEUE: (row) => row.queueId,
    INSTANCE: (row) => row.instance,
    OFFSET: (row) => row.offset,
  });
}

export async function resetOffsetByTime(
  { admin }: Client,
  options: Omit<GroupOptions, "groupName"> & { group: string; topic: string; timestamp: Place },
): Promise<Outcome> {
  const { group, topic, timestamp: to, instance } = options;
  const result = await admin.resetOffset({ group, topic, to, instance, ...deadlineOf(options) });
  return { result, text: showPositions(result) };
}

export async function deadLetter(
  { admin }: Client,
  options: GroupOptions & { topic: string; queueId: number; offset?: number },
): Promise<Outcome> {
  const { groupName: group, topic, queueId, offset, instance } = options;
  const result = await admin.deadLetter({
    group,
    topic,
    brokerName: await groupOf(admin, options.brokerAddr),
    queueId,
    offset,
    instance,
    ...deadlineOf(options),
  });
  return { result, text: showPositions([result]) };
}

export async function redrive({ admin }: Client, options: GroupOptions & { msgId?: string }): Promise<Outcome> {
  const result = await admin.redrive({
    group: options.groupName,
    topic: options.topic,
    messageId: options.msgId,
    ...deadlineOf(options),
  });
  return { result, text: table([result], { REDRIVEN: (row) => row.redriven, LEFT: (row) => row.left }) };
}
