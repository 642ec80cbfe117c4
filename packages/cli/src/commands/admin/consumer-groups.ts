/** This module runs the admin commands for consumer groups, and `producerConnection` for producer groups. */
import type { Admin, Client, Connections, Place, QueuePosition, QueueProgress, RedriveOptions } from "@ordomq/client";
import { deadLetterGroup, deadLetterTopic, isDeadLetterTopic } from "@ordomq/protocol";
import { CliError, pluralize } from "@ordomq/terminal";
import { brokerNameOf, deadlineOf, placementOf, type PlacementOptions } from "./options.js";
import { type Cell, type CommandOutput, formatSize, table } from "./output.js";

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

export interface ResetOptions extends Omit<GroupOptions, "groupName"> {
  readonly group: string;
  readonly topic: string;
  readonly timestamp?: Place;
  readonly force?: boolean;
  readonly queue?: number | "any";
  readonly offset?: number | "any";
}

export async function updateSubGroup({ admin }: Client, options: UpdateOptions): Promise<CommandOutput> {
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
    ORDERLY: (row) => row.orderly ?? "default",
    BROADCAST: (row) => row.broadcast,
    ENABLED: (row) => row.enabled,
  });
  const notes = [];
  if (options.consumeMessageOrderly === false)
    notes.push("With -o false, consumers that do not ask for order handle even a strict topic's keys out of order.");
  if (typeof options.retryMaxTimes === "number" && options.consumeMessageOrderly !== false)
    notes.push(
      "After these retries a message is a dead letter, and an orderly consumer continues with the next message of its key.",
    );
  return { result, text, notes };
}

export async function deleteSubGroup(
  { admin }: Client,
  options: GroupOptions & { removeOffset?: boolean },
): Promise<CommandOutput> {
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
): Promise<CommandOutput> {
  const { topic, groupName } = options;
  const everyGroup = async (): Promise<string[]> => {
    const topics = (await admin.topicList(deadlineOf(options))).filter((each) => each.topic === (topic ?? each.topic));
    const withLetters = topics.flatMap((each) => (isDeadLetterTopic(each.topic) ? deadLetterGroup(each.topic) : []));
    return [...new Set([...topics.flatMap(({ consumerGroups }) => consumerGroups), ...withLetters])].toSorted();
  };
  const result = [];
  const deadLetters: string[] = [];
  for (const group of groupName === undefined ? await everyGroup() : [groupName]) {
    if (topic === undefined || topic === deadLetterTopic(group))
      deadLetters.push(...(await describeDeadLetters(admin, { group, ...deadlineOf(options) })));
    result.push(
      ...(await admin.consumerProgress({ group, topic, ...deadlineOf(options) })).map((queue) => ({ group, ...queue })),
    );
  }
  if (result.length + deadLetters.length === 0 && groupName !== undefined)
    throw new CliError(`consumer group ${groupName} has not consumed ${topic ?? "any topic"}`);
  const text = table(result, {
    GROUP: (row) => (row.instance === "" ? row.group : `${row.group}@${row.instance}`),
    TOPIC: (row) => row.topic,
    BROKER: (row) => row.brokerName,
    QUEUE: (row) => row.queueId,
    "BROKER OFFSET": (row) => row.brokerOffset,
    "CONSUMER OFFSET": (row) => row.consumerOffset,
    DIFF: describeLag,
    "IN FLIGHT": (row) => row.inFlight,
    MISSED: (row) => row.missed,
    BACKLOG: (row) => formatSize(row.backlogBytes, row.backlogBytesAreExact),
    OWNER: (row) => row.owner,
    FAILING: describeFailing,
  });
  const waiting = result.flatMap(({ group, waitsFor, ...queue }) => {
    if (waitsFor === null) return [];
    const earlier = `queue ${waitsFor.queueId} on ${waitsFor.brokerName}, which had its keys before a resize`;
    return `${group} waits in queue ${queue.queueId} of ${queue.topic} on ${queue.brokerName} for ${earlier}.`;
  });
  return {
    result,
    text,
    notes: [...waiting, ...deadLetters, `Diff total: ${result.reduce((sum, { lag }) => sum + lag, 0)}`],
  };
}

async function describeDeadLetters(
  admin: Admin,
  options: Parameters<Admin["deadLetterBacklog"]>[0],
): Promise<string[]> {
  const backlogs = await admin.deadLetterBacklog(options);
  return backlogs.map(({ brokerName, unsettled, backlogBytes, backlogBytesAreExact }) => {
    const size = formatSize(backlogBytes, backlogBytesAreExact);
    return `${options.group} has ${size} of dead letters on ${brokerName}, with ${unsettled} to redrive, consume or discard.`;
  });
}

function describeLag({ lag, lagIsExact }: QueueProgress): Cell {
  return lagIsExact ? lag : `<=${lag}`;
}

function describeFailing({ failing }: QueueProgress): Cell {
  return failing && `offset ${failing.offset}, ${pluralize(failing.attempts, "attempt")}: ${failing.reason}`;
}

async function consumersOf(admin: Admin, options: GroupOptions): Promise<Connections["consumers"]> {
  const only = await brokerNameOf(admin, options.brokerAddr);
  const { consumers } = await admin.connections({ group: options.groupName, ...deadlineOf(options) });
  return consumers.filter(
    ({ topic, brokerName }) => topic === (options.topic ?? topic) && brokerName === (only ?? brokerName),
  );
}

/** mqadmin asks each client for its status. OrdoMQ asks the brokers, which know each consumer's queues and offsets. */
export async function consumerStatus(
  { admin }: Client,
  options: GroupOptions & { clientId?: string },
): Promise<CommandOutput> {
  const { groupName: group, clientId } = options;
  const consumers = (await consumersOf(admin, options)).filter(
    ({ consumerId, instance }) => clientId === undefined || clientId === consumerId || clientId === instance,
  );
  if (consumers.length === 0 && clientId !== undefined)
    throw new CliError(
      `consumer group ${group} has no connected consumer ${clientId}; see ordo admin consumerConnection`,
    );
  const progress = await admin.consumerProgress({ group, ...deadlineOf(options) });
  const result = consumers.map((consumer) => ({
    ...consumer,
    queues: progress.filter(
      ({ owner, topic, brokerName }) =>
        owner === consumer.consumerId && topic === consumer.topic && brokerName === consumer.brokerName,
    ),
  }));
  const rows = result.flatMap((consumer) =>
    (consumer.queues.length > 0 ? consumer.queues : [null]).map((queue) => ({ consumer, queue })),
  );
  const text = table(rows, {
    CONSUMER: ({ consumer }) => consumer.consumerId,
    INSTANCE: ({ consumer }) => consumer.instance,
    TOPIC: ({ consumer }) => consumer.topic,
    ORDERLY: ({ consumer }) => consumer.orderly,
    FILTER: ({ consumer }) => consumer.filter,
    BROKER: ({ consumer }) => consumer.brokerName,
    QUEUE: ({ queue }) => queue?.queueId,
    "CONSUMER OFFSET": ({ queue }) => queue?.consumerOffset,
    DIFF: ({ queue }) => queue && describeLag(queue),
    "IN FLIGHT": ({ queue }) => queue?.inFlight,
    RETRYING: ({ queue }) => queue?.retrying,
    FAILING: ({ queue }) => queue && describeFailing(queue),
  });
  return { result, text, notes: result.length === 0 ? [`Consumer group ${group} has no connected consumer.`] : [] };
}

export async function consumerConnection({ admin }: Client, options: GroupOptions): Promise<CommandOutput> {
  const result = await consumersOf(admin, options);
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
    notes: result.length === 0 ? [`Consumer group ${options.groupName} has no connected consumer.`] : [],
  };
}

export async function producerConnection(
  { admin }: Client,
  options: Omit<GroupOptions, "groupName"> & { producerGroup: string },
): Promise<CommandOutput> {
  const { topic, producerGroup: group } = options;
  const shards = topic === undefined ? null : (await admin.topicRoute({ topic, ...deadlineOf(options) })).shards;
  const { producers } = await admin.connections({ group, ...deadlineOf(options) });
  const result = producers.filter(({ brokerName }) => shards?.some((shard) => shard.brokerName === brokerName) ?? true);
  const text = table(result, {
    INSTANCE: (row) => row.instance,
    BROKER: (row) => row.brokerName,
    "CHECKS TRANSACTIONS": (row) => row.checksTransactions,
  });
  return { result, text, notes: result.length === 0 ? [`Producer group ${group} has no connected producer.`] : [] };
}

function showPositions(positions: readonly QueuePosition[]): string {
  return table(positions, {
    BROKER: (row) => row.brokerName,
    QUEUE: (row) => row.queueId,
    INSTANCE: (row) => row.instance,
    OFFSET: (row) => row.offset,
  });
}

export async function resetOffsetByTime({ admin }: Client, options: ResetOptions): Promise<CommandOutput> {
  const { group, topic, timestamp, instance } = options;
  const [queueId, offset] = [options.queue, options.offset].map((value) => (value === "any" ? undefined : value));
  if (offset !== undefined && queueId === undefined) throw new CliError("-o needs a queue, given with -q");
  if (offset === undefined && timestamp === undefined)
    throw new CliError("give the new position with -s, or with -q and -o");
  const before = await admin.consumerProgress({ group, topic, ...deadlineOf(options) });
  const result = await admin.resetOffset({
    group,
    topic,
    // mqadmin requires -s even when -o is given, and then ignores it.
    ...(offset === undefined ? { to: timestamp } : { offset }),
    instance,
    brokerName: await brokerNameOf(admin, options.brokerAddr),
    queueId,
    rewindOnly: options.force === false,
    createGroup: true,
    ...deadlineOf(options),
  });
  const newGroupNote = `Consumer group ${group} has not consumed ${topic} yet, and will start here. If the name is misspelt, run deleteSubGroup -r.`;
  return { result, text: showPositions(result), notes: before.length === 0 ? [newGroupNote] : [] };
}

export async function deadLetter(
  { admin }: Client,
  options: GroupOptions & { topic: string; queueId: number; offset?: number },
): Promise<CommandOutput> {
  const { groupName: group, topic, queueId, offset, instance } = options;
  const result = await admin.deadLetter({
    group,
    topic,
    brokerName: await brokerNameOf(admin, options.brokerAddr),
    queueId,
    offset,
    instance,
    ...deadlineOf(options),
  });
  return { result, text: showPositions([result]) };
}

type LetterOptions = GroupOptions & { msgId?: string };

function selectionOf(options: LetterOptions): RedriveOptions {
  return { group: options.groupName, topic: options.topic, messageId: options.msgId, ...deadlineOf(options) };
}

export async function discardDeadLetters({ admin }: Client, options: LetterOptions): Promise<CommandOutput> {
  const result = await admin.discardDeadLetters(selectionOf(options));
  return { result, text: table([result], { DISCARDED: (row) => row.discarded }) };
}

export async function redrive({ admin }: Client, options: LetterOptions): Promise<CommandOutput> {
  const result = await admin.redrive(selectionOf(options));
  return { result, text: table([result], { REDRIVEN: (row) => row.redriven, LEFT: (row) => row.left }) };
}
