/** The admin calls for a consumer group's progress, connections and dead letters. */
import {
  BrokerDefinition,
  deadLetterTopic,
  describeFilter,
  OrdoError,
  type RedriveRequest,
  type Retry,
} from "@ordomq/protocol";
import {
  type AdminCall,
  beforeWriting,
  type BrokerGroup,
  type Cluster,
  notSubscribed,
  type QueueChoice,
  resolveQueue,
  toWriteError,
  withWriteOutcome,
  writeToEach,
} from "@ordomq/routing";
import { z } from "zod";
import { describeQueue, type QueueName } from "../message.js";
import * as option from "../options.js";
import { type CallOptions, callSchema, startCall } from "./admin-call.js";

const { methods } = BrokerDefinition;

export interface GroupOptions extends CallOptions {
  group: string;
}

export interface ProgressOptions extends GroupOptions {
  topic?: string;
}

export interface DeadLetterOptions extends GroupOptions, QueueChoice {
  topic: string;
  /** The message to move. By default, the queue's first failed message, or else its first unacknowledged one. */
  offset?: number;
  /** Required if the consumer group broadcasts. */
  instance?: string;
}

export interface RedriveOptions extends GroupOptions {
  /** Only the dead letters from this topic. */
  topic?: string;
  /** Only the dead letter with this id. */
  messageId?: string;
}

export interface RedriveResult {
  redriven: number;
  /**
   * How many dead letters were not redriven, because their topic, queue or subscription is gone, or the queue has too
   * many retries waiting.
   */
  left: number;
}

export interface DiscardResult {
  /** Dead letters that were redriven, consumed or discarded before do not count. */
  discarded: number;
}

/** What retention keeps of a consumer group's dead letters in one broker group. */
export interface DeadLetterBacklog {
  brokerName: string;
  /** How many dead letters nobody has redriven, consumed or discarded. */
  unsettled: number;
  /** The size of the dead letters from the first that is held. */
  backlogBytes: number;
  /** False if `backlogBytes` is an estimate, as while an archive cannot be read. */
  backlogBytesAreExact: boolean;
}

export interface QueuePosition extends QueueName {
  /** Empty unless the consumer group broadcasts. */
  instance: string;
  offset: number;
}

/** A message that has failed and waits for its retry. */
export interface Failing {
  offset: number;
  attempts: number;
  reason: string;
  retryAtMs: number;
}

/** A consumer group's progress in one queue. */
export interface QueueProgress extends QueueName {
  /** Empty unless the consumer group broadcasts. */
  instance: string;
  /** The offset that the queue's next message will get. */
  brokerOffset: number;
  /** The first offset that has not expired. */
  minOffset: number;
  /** How many messages expired unacknowledged, by `expireUnacknowledged` or `cleanFileForciblyEnable`. */
  missed: number;
  /** The committed offset: every message before it has been acknowledged. */
  consumerOffset: number;
  /** How many unacknowledged messages match the consumer group's filter. */
  lag: number;
  /**
   * False if there were too many messages to test against the filter, or some are in a bucket or cannot be read. `lag`
   * then counts the untested ones as matching.
   */
  lagIsExact: boolean;
  /**
   * The size of the queue from the first message that the consumer group has yet to acknowledge. Retention keeps all of
   * it, unless the topic has `expireUnacknowledged`.
   */
  backlogBytes: number;
  /** False if `backlogBytes` is an estimate, as while an archive cannot be read. */
  backlogBytesAreExact: boolean;
  inFlight: number;
  /** How many messages have failed and wait for a retry. */
  retrying: number;
  /** The first message that waits for a retry. In an orderly consumer group it blocks its queue or key. */
  failing: Failing | null;
  /** After a resize, a queue that has earlier messages of this queue's keys, and must be consumed first. */
  waitsFor: Omit<QueueName, "topic"> | null;
  /** The id of the consumer that the queue is assigned to. */
  owner: string | null;
}

export interface Connections {
  /** One for each consumer, topic and broker group. */
  consumers: {
    consumerId: string;
    instance: string;
    topic: string;
    brokerName: string;
    queueIds: number[];
    orderly: boolean | "key";
    broadcast: boolean;
    filter: string;
  }[];
  /** One for each producer and broker group that it is connected to. */
  producers: { instance: string; brokerName: string; checksTransactions: boolean }[];
}

const text = z.string().optional();
export const groupSchema = callSchema.extend({ group: option.validName("group") });
const progressSchema = groupSchema.extend({ topic: text });
const redriveSchema = groupSchema.extend({ topic: text, messageId: z.string().min(1).optional() });
const deadLetterSchema = groupSchema.extend({
  topic: z.string(),
  brokerName: text,
  queueId: option.queueId,
  offset: option.offset.optional(),
  instance: z.string().default(""),
});

export async function consumerProgress(cluster: Cluster, options: ProgressOptions): Promise<QueueProgress[]> {
  const [call, { group, topic }] = startCall(cluster, "consumerProgress", progressSchema, options);
  const groups = await call.brokerGroupsOfTopic(topic);
  return (await Promise.all(groups.map((each) => progressOn(call, each, group, topic ?? "")))).flat();
}

export async function deadLetterBacklog(cluster: Cluster, options: GroupOptions): Promise<DeadLetterBacklog[]> {
  const [call, { group }] = startCall(cluster, "deadLetterBacklog", groupSchema, options);
  const brokerGroups = await call.brokerGroupsOfTopic(undefined);
  const request = { group, topic: deadLetterTopic(group) };
  const replies = await call.callEachLeader(brokerGroups, methods.getProgress, (header) => ({ header, ...request }));
  return replies.flatMap(({ group: { name }, deadLetters }) =>
    deadLetters ? { brokerName: name, ...deadLetters } : [],
  );
}

async function progressOn(
  call: AdminCall,
  brokerGroup: BrokerGroup,
  group: string,
  topicFilter: string,
): Promise<QueueProgress[]> {
  const { queues } = await call.callLeader(brokerGroup, methods.getProgress, {
    header: brokerGroup.header,
    group,
    topic: topicFilter,
  });
  return queues.map(
    ({
      topic,
      instance,
      queueId,
      start,
      end,
      missed,
      committedOffset,
      lag,
      lagIsUpperBound,
      backlogBytes,
      backlogBytesAreExact,
      inFlight,
      retries,
      firstRetry,
      waitsFor,
      owner,
    }) => ({
      topic,
      brokerName: brokerGroup.name,
      queueId,
      instance,
      brokerOffset: end,
      minOffset: start,
      missed,
      consumerOffset: committedOffset,
      lag,
      lagIsExact: !lagIsUpperBound,
      backlogBytes,
      backlogBytesAreExact,
      inFlight,
      retrying: retries,
      failing: failingOf(firstRetry),
      waitsFor: waitsFor ?? null,
      owner: owner || null,
    }),
  );
}

export function failingOf(retry: Retry | undefined): Failing | null {
  return retry
    ? { offset: retry.offset, attempts: retry.failures, reason: retry.reason, retryAtMs: retry.dueAtMs }
    : null;
}

export async function connections(cluster: Cluster, options: GroupOptions): Promise<Connections> {
  const [call, { group }] = startCall(cluster, "connections", groupSchema, options);
  const replies = await call.callEachLeader(await call.brokerGroupsIn({}), methods.getConnections, (header) => ({
    header,
    group,
  }));
  return {
    consumers: replies.flatMap(({ group: { name: brokerName }, consumers }) =>
      consumers.map(({ options: subscription, ...consumer }) => ({
        ...consumer,
        brokerName,
        orderly: subscription?.ordering === "by_key" ? ("key" as const) : subscription?.ordering === "by_queue",
        broadcast: subscription?.sharing === "broadcast",
        filter: describeFilter(subscription?.filter),
      })),
    ),
    producers: replies.flatMap(({ group: { name: brokerName }, producers }) =>
      producers.map(({ instance, answersChecks }) => ({ instance, brokerName, checksTransactions: answersChecks })),
    ),
  };
}

export function deadLetter(cluster: Cluster, options: DeadLetterOptions): Promise<QueuePosition> {
  return withWriteOutcome(async () => {
    const [call, settings] = startCall(cluster, "deadLetter", deadLetterSchema, options);
    const { group, topic, instance } = settings;
    const { brokerName, queueId } = resolveQueue(
      await cluster.topics.require(topic, call.deadlineAtMs),
      settings,
      "read",
    );
    const brokerGroup = cluster.directory.group(brokerName);
    // The offset is chosen before the write, so that a retry of the write cannot move the next message too.
    const findBlockingOffset = async (): Promise<number> => {
      const rows = await beforeWriting(progressOn(call, brokerGroup, group, topic));
      const row = rows.find((each) => each.queueId === queueId && each.instance === instance);
      if (row === undefined) throw notSubscribed(group, topic, instance || (rows.length > 0 ? "" : undefined));
      if (row.failing !== null || row.consumerOffset < row.brokerOffset)
        return row.failing?.offset ?? row.consumerOffset;
      throw new OrdoError("MESSAGE_NOT_FOUND", `consumer group ${group} has acknowledged all of ${describeQueue(row)}`);
    };
    const position = { topic, queueId, instance, offset: settings.offset ?? (await findBlockingOffset()) };
    await call.callLeader(brokerGroup, methods.moveToDeadLetters, {
      ...position,
      header: brokerGroup.header,
      group,
      requestId: cluster.random.id(),
    });
    return { ...position, brokerName };
  });
}

export async function redrive(cluster: Cluster, options: RedriveOptions): Promise<RedriveResult> {
  const result = { redriven: 0, left: 0 };
  await forEachPage(cluster, "redrive", options, async (call, brokerGroup, request) => {
    const reply = await call.callLeader(brokerGroup, methods.redriveDeadLetters, request);
    result.redriven += reply.redriven;
    result.left += reply.left;
    return { ...reply, changed: reply.redriven > 0 };
  });
  return result;
}

export async function discardDeadLetters(cluster: Cluster, options: RedriveOptions): Promise<DiscardResult> {
  const result = { discarded: 0 };
  await forEachPage(cluster, "discardDeadLetters", options, async (call, brokerGroup, request) => {
    const reply = await call.callLeader(brokerGroup, methods.discardDeadLetters, request);
    result.discarded += reply.discarded;
    return { ...reply, changed: reply.discarded > 0 };
  });
  return result;
}

type PageCall = (
  call: AdminCall,
  brokerGroup: BrokerGroup,
  request: RedriveRequest,
) => Promise<{ nextOffset: number; toOffset: number; changed: boolean }>;

/** Goes through the selected dead letters of every broker group. */
function forEachPage(
  cluster: Cluster,
  name: "redrive" | "discardDeadLetters",
  options: RedriveOptions,
  callPage: PageCall,
): Promise<void> {
  return withWriteOutcome(async () => {
    const [call, { group, topic, messageId = "" }] = startCall(cluster, name, redriveSchema, options);
    const what = `${name === "redrive" ? "redriving" : "discarding dead letters"} for consumer group ${group}`;
    let hasChanged = false;
    await writeToEach(what, await call.brokerGroupsOfTopic(topic), async (each) => {
      // The first reply fixes the end of the range. Otherwise redriven messages that fail again at once would keep
      // extending the range.
      let range: { fromOffset: number; toOffset?: number } = { fromOffset: 0 };
      while (range.fromOffset < (range.toOffset ?? Infinity)) {
        const request = { header: each.header, group, topic: topic ?? "", messageId, ...range };
        const { nextOffset, toOffset, changed } = await callPage(call, each, request).catch((cause: unknown) =>
          Promise.reject(toWriteError(cause, hasChanged ? "unknown" : undefined)),
        );
        hasChanged ||= changed;
        range = { fromOffset: nextOffset, toOffset };
      }
    });
  });
}
