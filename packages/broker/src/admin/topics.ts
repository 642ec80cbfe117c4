import {
  checkName,
  checkWritableTopic,
  type CreateTopicRequest,
  type EmptyReply,
  type GetTopicReply,
  type GetTopicRequest,
  isDeadLetterTopic,
  isHostedBy,
  LIMITS,
  OrdoError,
  PERM,
  planTopic,
  type QueueStatus,
  type RemoveTopicRequest,
  type Topic,
  type TopicList,
  type TopicStatus,
  type UpdateTopicRequest,
} from "@ordomq/protocol";
import type { BrokerConfig } from "../config.js";
import type { LeaderServices } from "../leader-services.js";
import { checkCapacity, checkSubscribedQueues, withCapacityLock } from "../leader/checks.js";
import type { LeaderContext } from "../leader/leader-context.js";
import type { Leadership } from "../leader/leadership.js";
import { errorOf } from "../state/result.js";
import { refusalOfChange } from "../state/topic-change.js";
import { nullIfDeleted, ONE_BATCH } from "../storage/message-reader.js";

/** A topic that is made anew counts on from its last revision, and a checkpoint can hold only safe integers. */
const MAX_REVISION = 2 ** 48;
const MAX_TOPICS = 10_000;
const MAX_QUEUES = 200_000;
/** Every layout is in each checkpoint, and in each registration with a name server. */
const MAX_SHARDS = 200_000;
const MAX_BROKER_NAME_LENGTH = 255;

export function getTopic({ leadership, context }: LeaderContext, request: GetTopicRequest): GetTopicReply {
  return { topic: leadership.state.topics.get(request.topic)?.topic, onDemandQueues: context.config.autoCreateQueues };
}

export function listTopics({ leadership: { state } }: LeaderContext): TopicList {
  return {
    topics: state.topics.all().flatMap(({ topic }) => topic ?? []),
    topicSubscribers: state.subscriptions.topicSubscribers(),
  };
}

export async function topicStatus(
  { leadership, reader }: LeaderContext,
  { topic: name }: GetTopicRequest,
): Promise<TopicStatus> {
  const {
    topic,
    id: topicId = 0,
    queueEnds = [],
    queueStarts = [],
    queueScheduled = [],
  } = leadership.state.topics.get(name) ?? {};
  const queues: QueueStatus[] = [];
  for (const [queueId, end] of queueEnds.slice(0, leadership.state.topics.shardOf(name)?.readQueues).entries()) {
    const runs = await reader.batches({ topic: name, topicId, queueId }, end - 1, ONE_BATCH).catch(nullIfDeleted);
    queues.push({
      start: queueStarts[queueId] ?? 0,
      end,
      lastStoredAtMs: runs?.[0]?.timeMs ?? 0,
      scheduled: queueScheduled[queueId] ?? 0,
    });
  }
  return { topic, queues, subscribers: leadership.state.subscriptions.ofTopic(name) };
}

export async function createTopic(leader: LeaderContext, request: CreateTopicRequest): Promise<Topic> {
  const {
    leadership,
    context: { config },
  } = leader;
  const asked = checkedTopic(request.topic, config.brokerName);
  const topic = request.onDemand ? { ...asked, revision: 0 } : asked;
  await withCapacityLock(leader, async () => {
    if (leadership.state.topics.get(topic.name) === undefined) {
      if (request.onDemand) checkOnDemand(topic, config);
      checkTopicCapacity(leadership, topic);
    }
    await leadership.commit({ $case: "createTopic", value: topic });
  });
  return leadership.state.topics.get(topic.name)?.topic ?? topic;
}

/** Whoever may send can ask for a topic on demand, so its settings are the broker's to choose. */
function checkOnDemand({ name, shards, perm, paused }: Topic, { brokerName, autoCreateQueues }: BrokerConfig): void {
  const missing = (reason: string): OrdoError =>
    new OrdoError("TOPIC_NOT_FOUND", `topic ${name} does not exist, and ${reason}`);
  if (autoCreateQueues === 0) throw missing("autoCreateTopicEnable is off");
  const { queues, readQueues } = shards.find((shard) => shard.brokerName === brokerName) ?? {};
  if (queues !== autoCreateQueues || readQueues !== autoCreateQueues || perm !== PERM.write + PERM.read || paused)
    throw missing(`only an admin can create it on ${brokerName} with other than the default settings`);
}

export async function updateTopic(leader: LeaderServices, { change, dryRun }: UpdateTopicRequest): Promise<EmptyReply> {
  const { leadership, context, features, consume } = leader;
  // A change can take the topic off this group.
  const known = leadership.state.topics.get(change?.topic?.name ?? "") !== undefined;
  const topic = checkedTopic(change?.topic, known ? null : context.config.brokerName);
  const value = { topic, force: change?.force === true, allowReorder: change?.allowReorder === true };
  await features.require("changeTopic");
  return withCapacityLock(leader, async () => {
    checkTopicCapacity(leadership, topic);
    const refusal = refusalOfChange(leadership.state, value);
    if (refusal !== null) throw errorOf(refusal);
    if (dryRun) return {};
    const result = await leadership.commitThen({ $case: "changeTopic", value }, (applied) => {
      consume.refresh(topic.name);
      return applied;
    });
    if (result.kind === "refused") throw errorOf(result);
    return {};
  });
}

export async function removeTopic(
  { leadership, features, consume }: LeaderServices,
  { topic, revision }: RemoveTopicRequest,
): Promise<EmptyReply> {
  checkName("topic", topic);
  if (revision !== leadership.state.topics.get(topic)?.topic?.revision) checkRevision(revision);
  await features.require("deleteTopic");
  await leadership.commitThen({ $case: "deleteTopic", value: { topic, revision } }, () => consume.refresh(topic));
  return {};
}

/** Records other groups' topics, and their changes. They get no queues here. */
export async function recordForeignTopics(
  { leadership, context, features }: LeaderServices,
  offered: readonly Topic[],
): Promise<void> {
  const { topics } = leadership.state;
  for (const topic of offered.map((each) => checkedTopic(each, null))) {
    const known = topics.get(topic.name)?.topic;
    if (topics.wasDeleted(topic) || [topic, known ?? topic].some((each) => isHostedBy(each, context.config.brokerName)))
      continue;
    checkTopicCapacity(leadership, topic);
    if (known === undefined) {
      await leadership.commit({ $case: "createTopic", value: topic });
    } else if (known.revision < topic.revision) {
      await features.require("changeTopic");
      await leadership.commit({ $case: "changeTopic", value: { topic, force: false, allowReorder: false } });
    }
  }
}

function checkTopicCapacity({ state: { topics, subscriptions } }: Leadership, topic: Topic): void {
  const before = topics.get(topic.name)?.topic;
  const counted = topics.all().filter((hosted) => !isDeadLetterTopic(hosted.topic?.name ?? ""));
  if (before === undefined) checkCapacity("topics", counted.length, MAX_TOPICS);
  const shards = counted.reduce((sum, hosted) => sum + (hosted.topic?.shards.length ?? 0), 0);
  const addedShards = topic.shards.length - (before?.shards.length ?? 0);
  if (addedShards > 0) checkCapacity("broker groups over all topics' layouts", shards, MAX_SHARDS, addedShards);
  const wanted = topic.shards.find(({ brokerName }) => brokerName === topics.brokerName)?.readQueues ?? 0;
  const added = wanted - topics.endsOf(topic.name).length;
  if (added <= 0) return;
  const readers = subscriptions.ofTopic(topic.name).length;
  if (readers > 0) checkSubscribedQueues(subscriptions.weight, added * readers);
  checkCapacity(
    "queues",
    counted.reduce((sum, { queueEnds }) => sum + queueEnds.length, 0),
    MAX_QUEUES,
    added,
  );
}

function checkRevision(revision: number): void {
  if (revision > MAX_REVISION)
    throw new OrdoError("INVALID_ARGUMENT", `a topic's revision may be at most ${MAX_REVISION}`);
}

/** `host` must be among its groups, unless it is null. */
function checkedTopic(topic: Topic | undefined, host: string | null): Topic {
  checkWritableTopic(topic?.name);
  const { name, order, queueMapId, shards, open, perm, revision, paused } = topic;
  const invalid = (problem: string): OrdoError => new OrdoError("INVALID_ARGUMENT", `topic ${name} ${problem}`);
  checkRevision(revision);
  const names = new Set(shards.map(({ brokerName }) => brokerName));
  if (names.size !== shards.length || shards.length > LIMITS.shards) throw invalid("has too many or repeated groups");
  for (const { brokerName, queues, readQueues } of shards) {
    if (brokerName === "" || brokerName.length > MAX_BROKER_NAME_LENGTH) throw invalid("names an impossible group");
    if (readQueues > LIMITS.queuesPerShard) throw invalid(`may have at most ${LIMITS.queuesPerShard} queues a group`);
    if (queues > readQueues)
      throw invalid(`would have ${queues} write queues on ${brokerName}, and only ${readQueues} that are read`);
  }
  if (shards.every(({ queues }) => queues === 0))
    throw invalid("needs a write queue in some group; to stop sends, set its perm to 4");
  if (![PERM.write, PERM.read, PERM.write + PERM.read].includes(perm)) throw invalid("must have a perm of 2, 4 or 6");
  if (host !== null && !isHostedBy(topic, host)) throw invalid(`has no queues on ${host}`);
  const planned = planTopic(name, order, shards);
  if (planned.queueMapId !== queueMapId) throw invalid("has a layout id that does not match its layout");
  return { ...planned, open, perm, revision, paused };
}
