/** The admin calls that create, describe and delete topics. */
import {
  checkWritableTopic,
  describeQueueMap,
  describeRetention,
  isDeadLetterTopic,
  isHostedBy,
  LIMITS,
  newestTopic,
  OperatorDefinition,
  OrdoError,
  planTopic,
  sameRetention,
  sameSettings,
  type Topic,
  writeHostsOf,
} from "@ordomq/protocol";
import {
  type AdminCall,
  beforeWriting,
  checkRegistered,
  type Cluster,
  DEFAULT_QUEUES,
  findHosts,
  removeTopic,
  withWriteOutcome,
} from "@ordomq/routing";
import { z } from "zod";
import type { QueueName } from "../message.js";
import * as option from "../options.js";
import { type CallOptions, callSchema, type Placement, placementSchema, startCall } from "./admin-call.js";
import {
  checkRetentionSupport,
  planRetention,
  retentionOf,
  type RetentionOptions,
  retentionShape,
  type TopicRetention,
} from "./topic-retention.js";

const { methods } = OperatorDefinition;

export interface TopicOptions extends CallOptions {
  topic: string;
}

/** `cluster` is needed only when the name servers know several clusters. */
export interface CreateTopicOptions extends TopicOptions, Placement, RetentionOptions {
  /** The number of queues in each broker group. Default 8. */
  queues?: number | undefined;
  /** `"strict"` keeps each order key in order, from its producer to its consumers. Default `"normal"`. */
  order?: "strict" | "normal" | undefined;
}

export interface DeleteTopicOptions extends TopicOptions, Placement {
  /**
   * Deletes the topic even if one of its broker groups is not registered. If that broker group comes back, the topic
   * reappears.
   */
  force?: boolean | undefined;
}

export interface TopicInfo extends TopicRetention {
  topic: string;
  order: "strict" | "normal";
  /** 2 allows only sending, 4 only consuming, and 6 both. */
  perm: number;
  /** True only if release 0.1.0 left a resize unfinished. Sends wait until the topic is resized or updated again. */
  paused: boolean;
  /**
   * The topic's queues in each broker group. Producers use the first `queues` of them, and consumers the first
   * `readQueues`.
   */
  shards: { brokerName: string; queues: number; readQueues: number }[];
}

export interface ListedTopic extends TopicInfo {
  clusterNames: string[];
  consumerGroups: string[];
  /** The broker groups that the topic's creation or last change has not reached yet. */
  incompleteOn: string[];
}

export interface TopicRoute extends TopicInfo {
  brokers: {
    clusterName: string;
    brokerName: string;
    leaderId: string | null;
    nodes: { nodeId: string; address: string }[];
  }[];
}

export interface QueueStatus extends QueueName {
  /** The first offset that has not expired. */
  minOffset: number;
  /** The offset that the next message will get. */
  maxOffset: number;
  lastStoredAtMs: number | null;
  /** The number of delayed and half messages that are waiting to enter the queue. */
  held: number;
  /** The size of the messages that have not expired. */
  bytes: number;
  /** The part of `bytes` that has left the log for the archives, on disk or in a bucket. */
  archivedBytes: number;
  /** False if the sizes are estimates, as while an archive cannot be read. */
  bytesAreExact: boolean;
}

export const topicSchema = placementSchema.extend({ topic: option.validName("topic") });
const deleteSchema = topicSchema.extend({ force: z.boolean().default(false) });
const nameSchema = callSchema.extend({ topic: option.validName("topic") });
const createSchema = topicSchema.extend({
  queues: z.int().min(1).max(LIMITS.queuesPerShard).default(DEFAULT_QUEUES),
  order: z.enum(["strict", "normal"]).default("normal"),
  ...retentionShape,
});

export function infoOf(topic: Topic): TopicInfo {
  const { name, order, perm, paused, shards } = topic;
  return { topic: name, order, perm, paused, shards: shards.map((shard) => ({ ...shard })), ...retentionOf(topic) };
}

/**
 * The broker groups to host the topic: the selected ones, or else those that have write queues of it already, even if
 * others have joined the cluster since.
 */
export async function chooseHosts(call: AdminCall, placement: Placement, topic: Topic | undefined): Promise<string[]> {
  const named = placement.cluster !== undefined || placement.brokerNames !== undefined;
  if (topic !== undefined && !named) return writeHostsOf(topic);
  // A broker group need not be registered for the topic to be removed from it.
  if (topic !== undefined && placement.brokerNames?.every((name) => isHostedBy(topic, name)))
    return [...new Set(placement.brokerNames)];
  const groups = await call.brokerGroupsIn(placement);
  const clusters = new Set(groups.map(({ clusterName }) => clusterName));
  if (named || clusters.size === 1) return groups.map(({ name }) => name);
  throw new OrdoError("INVALID_ARGUMENT", `specify the topic's cluster, one of: ${[...clusters].join(", ")}`);
}

export function createTopic(cluster: Cluster, options: CreateTopicOptions): Promise<TopicInfo> {
  return withWriteOutcome(async () => {
    const [call, settings] = startCall(cluster, "createTopic", createSchema, options);
    const { topic: name, queues, order } = settings;
    checkWritableTopic(name);
    const { topic } = await beforeWriting(cluster.topics.askLeaders(name, call.deadlineAtMs));
    const hosts = await chooseHosts(
      call,
      topic === undefined ? settings : { brokerNames: settings.brokerNames },
      topic,
    );
    const planned = planTopic(
      name,
      order,
      hosts.map((brokerName) => ({ brokerName, queues })),
    );
    const retention = planRetention(topic, settings);
    if (topic === undefined) return createOnHosts(call, { ...planned, retention });
    const conflict = (existing: string): OrdoError =>
      new OrdoError("TOPIC_CONFLICT", `topic ${name} exists with other settings: ${existing}`);
    if (topic.queueMapId !== planned.queueMapId) throw conflict(describeQueueMap(topic));
    if (retention !== undefined && !sameRetention(retention, topic.retention))
      throw conflict(describeRetention(topic.retention));
    return createOnHosts(call, topic);
  });
}

export async function createOnHosts(call: AdminCall, topic: Topic): Promise<TopicInfo> {
  await checkRetentionSupport(call, topic);
  return infoOf(await call.cluster.topics.create(topic, call.deadlineAtMs, false));
}

export function deleteTopic(cluster: Cluster, options: DeleteTopicOptions): Promise<{ brokerNames: string[] }> {
  return withWriteOutcome(async () => {
    const [call, { topic: name, force, ...placement }] = startCall(cluster, "deleteTopic", deleteSchema, options);
    const selected = await call.brokerGroupsIn(placement);
    const found = await findHosts(call, name);
    if (found === null) throw new OrdoError("TOPIC_NOT_FOUND", `topic ${name} does not exist`);
    checkRegistered(found, () => force);
    const { hosts } = found;
    const unselected = hosts.find((host) => !selected.includes(host));
    if (unselected !== undefined) {
      const remedy = "to remove it from one broker group, set its read and write queues there to 0";
      throw new OrdoError(
        "INVALID_ARGUMENT",
        `topic ${name} is on ${unselected.name} too, and can only be deleted from all its broker groups; ${remedy}`,
      );
    }
    await removeTopic(call, name, found.revision);
    return { brokerNames: hosts.map((host) => host.name) };
  });
}

export async function topicList(cluster: Cluster, options: Placement): Promise<ListedTopic[]> {
  const [call, placement] = startCall(cluster, "topicList", placementSchema, options);
  const lists = await call.callEachLeader(await call.brokerGroupsIn(placement), methods.listTopics, (header) => ({
    header,
  }));
  const hosted = new Map<string, { topic: Topic; brokerName: string; clusterName: string; readers: string[] }[]>();
  for (const { group, topics, topicSubscribers } of lists) {
    const readers = new Map(topicSubscribers.map(({ topic, groups }) => [topic, groups]));
    for (const topic of topics.filter((each) => isHostedBy(each, group.name))) {
      const copy = {
        topic,
        brokerName: group.name,
        clusterName: group.clusterName,
        readers: readers.get(topic.name) ?? [],
      };
      hosted.set(topic.name, [...(hosted.get(topic.name) ?? []), copy]);
    }
  }
  return [...hosted.keys()].toSorted().flatMap((name) => {
    const copies = hosted.get(name) ?? [];
    const topic = newestTopic(copies.map((copy) => copy.topic));
    if (topic === undefined) return [];
    const copyOn = (brokerName: string): Topic | undefined =>
      copies.find((copy) => copy.brokerName === brokerName)?.topic;
    // Each broker group has its own dead-letter topic, so the copies need not agree.
    const local = isDeadLetterTopic(name);
    const agrees = (copy: Topic | undefined): boolean => local || (copy?.open === true && sameSettings(copy, topic));
    const involved = lists
      .map(({ group }) => group.name)
      .filter((each) => isHostedBy(topic, each) || copyOn(each) !== undefined);
    return {
      ...infoOf(local ? { ...topic, shards: copies.flatMap((copy) => copy.topic.shards) } : topic),
      clusterNames: [...new Set(copies.map(({ clusterName }) => clusterName))],
      consumerGroups: [...new Set(copies.flatMap(({ readers }) => readers))].toSorted(),
      incompleteOn: involved.filter((each) => !agrees(copyOn(each))),
    };
  });
}

export async function topicRoute(cluster: Cluster, options: TopicOptions): Promise<TopicRoute> {
  const [call, { topic: name }] = startCall(cluster, "topicRoute", nameSchema, options);
  const topic = await cluster.topics.require(name, call.deadlineAtMs);
  const routes = (await cluster.directory.refresh()).filter(({ brokerName }) => isHostedBy(topic, brokerName));
  return {
    ...infoOf(topic),
    brokers: routes.map(({ clusterName, brokerName, leaderId, members }) => ({
      clusterName,
      brokerName,
      leaderId: leaderId || null,
      nodes: members,
    })),
  };
}

export async function topicStatus(cluster: Cluster, options: TopicOptions): Promise<QueueStatus[]> {
  const [call, { topic }] = startCall(cluster, "topicStatus", nameSchema, options);
  const answers = await call.callEachLeader(
    await call.brokerGroupsOfTopic(topic),
    methods.getTopicStatus,
    (header) => ({
      header,
      topic,
    }),
  );
  if (answers.every((answer) => answer.topic === undefined))
    throw new OrdoError("TOPIC_NOT_FOUND", `topic ${topic} does not exist`);
  return answers.flatMap(({ group, queues }) =>
    queues.map(({ start, end, lastStoredAtMs, scheduled, bytes, archivedBytes, bytesAreExact }, queueId) => ({
      topic,
      brokerName: group.name,
      queueId,
      minOffset: start,
      maxOffset: end,
      lastStoredAtMs: lastStoredAtMs || null,
      held: scheduled,
      bytes,
      archivedBytes,
      bytesAreExact,
    })),
  );
}
