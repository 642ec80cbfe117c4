import {
  checkName,
  checkWritableTopic,
  type CreateTopicRequest,
  type Done,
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
import { ONE_RUN, unlessGone } from "../reading/queue-reader.js";
import { errorOf } from "../state/result.js";
import { objectionTo } from "../state/topic-change.js";
import { checkCapacity, checkSubscribedQueues, growing } from "./checks.js";
import type { Desk } from "./desk.js";
import type { Office } from "./office.js";
import type { Tenure } from "./tenure.js";

/** A topic that is made anew counts on from its last revision, and a checkpoint can hold only safe integers. */
const MAX_REVISION = 2 ** 48;
const MAX_TOPICS = 10_000;
const MAX_QUEUES = 200_000;
/** Every layout is in each checkpoint, and in each registration with a name server. */
const MAX_SHARDS = 200_000;
const MAX_BROKER_NAME_LENGTH = 255;

export function getTopic({ tenure, context }: Desk, request: GetTopicRequest): GetTopicReply {
  return { topic: tenure.state.topics.get(request.topic)?.topic, onDemandQueues: context.config.onDemandQueues };
}

export function listTopics({ tenure: { state } }: Desk): TopicList {
  return {
    topics: state.topics.all().flatMap(({ topic }) => topic ?? []),
    readerships: state.subscriptions.readerships(),
  };
}

export async function topicStatus({ tenure, reader }: Desk, { topic: name }: GetTopicRequest): Promise<TopicStatus> {
  const {
    topic,
    id: topicId = 0,
    queueEnds = [],
    queueStarts = [],
    queueHeld = [],
  } = tenure.state.topics.get(name) ?? {};
  const queues: QueueStatus[] = [];
  for (const [queueId, end] of queueEnds.slice(0, tenure.state.topics.shardOf(name)?.readQueues).entries()) {
    const runs = await reader.runs({ topic: name, topicId, queueId }, end - 1, ONE_RUN).catch(unlessGone);
    queues.push({
      start: queueStarts[queueId] ?? 0,
      end,
      lastStoredAtMs: runs?.[0]?.timeMs ?? 0,
      held: queueHeld[queueId] ?? 0,
    });
  }
  return { topic, queues, subscribers: tenure.state.subscriptions.ofTopic(name) };
}

export async function createTopic(desk: Desk, request: CreateTopicRequest): Promise<Topic> {
  const {
    tenure,
    context: { config },
  } = desk;
  const asked = checkedTopic(request.topic, config.brokerName);
  const topic = request.onDemand ? { ...asked, revision: 0 } : asked;
  await growing(desk, async () => {
    if (tenure.state.topics.get(topic.name) === undefined) {
      if (request.onDemand) checkOnDemand(topic, config);
      checkRoom(tenure, topic);
    }
    await tenure.commit({ $case: "createTopic", value: topic });
  });
  return tenure.state.topics.get(topic.name)?.topic ?? topic;
}

/** Whoever may send can ask for a topic on demand, so its settings are the broker's to choose. */
function checkOnDemand({ name, shards, perm, paused }: Topic, { brokerName, onDemandQueues }: BrokerConfig): void {
  const missing = (reason: string): OrdoError =>
    new OrdoError("TOPIC_NOT_FOUND", `topic ${name} does not exist, and ${reason}`);
  if (onDemandQueues === 0) throw missing("autoCreateTopicEnable is off");
  const { queues, readQueues } = shards.find((shard) => shard.brokerName === brokerName) ?? {};
  if (queues !== onDemandQueues || readQueues !== onDemandQueues || perm !== PERM.write + PERM.read || paused)
    throw missing(`only an admin can create it on ${brokerName} with other than the default settings`);
}

export async function updateTopic(office: Office, { change, dryRun }: UpdateTopicRequest): Promise<Done> {
  const { tenure, context, steward, dispatcher } = office;
  // A change can take the topic off this group.
  const known = tenure.state.topics.get(change?.topic?.name ?? "") !== undefined;
  const topic = checkedTopic(change?.topic, known ? null : context.config.brokerName);
  const value = { topic, force: change?.force === true, allowReorder: change?.allowReorder === true };
  await steward.require("changeTopic");
  return growing(office, async () => {
    checkRoom(tenure, topic);
    const objection = objectionTo(tenure.state, value);
    if (objection !== null) throw errorOf(objection);
    if (dryRun) return {};
    const result = await tenure.commitThen({ $case: "changeTopic", value }, (applied) => {
      dispatcher.reconsider(topic.name);
      return applied;
    });
    if (result.kind === "refused") throw errorOf(result);
    return {};
  });
}

export async function removeTopic(
  { tenure, steward, dispatcher }: Office,
  { topic, revision }: RemoveTopicRequest,
): Promise<Done> {
  checkName("topic", topic);
  if (revision !== tenure.state.topics.get(topic)?.topic?.revision) checkRevision(revision);
  await steward.require("deleteTopic");
  await tenure.commitThen({ $case: "deleteTopic", value: { topic, revision } }, () => dispatcher.reconsider(topic));
  return {};
}

/** Records other groups' topics, and their changes. They get no queues here. */
export async function noteForeignTopics(
  { tenure, context, steward }: Office,
  offered: readonly Topic[],
): Promise<void> {
  const { topics } = tenure.state;
  for (const topic of offered.map((each) => checkedTopic(each, null))) {
    const known = topics.get(topic.name)?.topic;
    if (topics.wasDeleted(topic) || [topic, known ?? topic].some((each) => isHostedBy(each, context.config.brokerName)))
      continue;
    checkRoom(tenure, topic);
    if (known === undefined) {
      await tenure.commit({ $case: "createTopic", value: topic });
    } else if (known.revision < topic.revision) {
      await steward.require("changeTopic");
      await tenure.commit({ $case: "changeTopic", value: { topic, force: false, allowReorder: false } });
    }
  }
}

function checkRoom({ state: { topics, subscriptions } }: Tenure, topic: Topic): void {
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
  const { name, order, layoutId, shards, open, perm, revision, paused } = topic;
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
  if (planned.layoutId !== layoutId) throw invalid("has a layout id that does not match its layout");
  return { ...planned, open, perm, revision, paused };
}
