/** Validates a topic's settings, and checks that the broker group has capacity for it. */
import {
  canonicalRetention,
  checkInstance,
  checkName,
  checkWritableTopic,
  isHostedBy,
  LIMITS,
  OrdoError,
  PERM,
  planTopic,
  type QueueMapVersion,
  type Retention,
  shardOf,
  type Subscriber,
  type Topic,
  type TopicCopy,
} from "@ordomq/protocol";
import type { BrokerConfig } from "../config.js";
import { checkCapacity, checkSubscribedQueues, MAX_SUBSCRIPTIONS } from "../leader/capacity.js";
import type { StateMachine } from "../state/state-machine.js";

/** A recreated topic continues from the deleted topic's last revision, and a checkpoint can hold only safe integers. */
const MAX_REVISION = 2 ** 48;
const MAX_TOPICS = 10_000;
const MAX_QUEUES = 200_000;
/** Every queue map is in each checkpoint, and in each full registration with a name server. */
const MAX_SHARDS = 200_000;
const MAX_GENERATION_OFFSETS = 2_000_000;
const MAX_BROKER_NAME_LENGTH = 255;

/** Any client that may send can have a topic auto-created, so it must have exactly the default settings. */
export function checkAutoCreate(topic: Topic, { brokerName, autoCreateQueues }: BrokerConfig): void {
  const { name, perm, paused, retention } = topic;
  const missing = (reason: string): OrdoError =>
    new OrdoError("TOPIC_NOT_FOUND", `topic ${name} does not exist, and ${reason}`);
  if (autoCreateQueues === 0) throw missing("autoCreateTopicEnable is off");
  const { queues, readQueues } = shardOf(topic, brokerName) ?? {};
  if (
    queues !== autoCreateQueues ||
    readQueues !== autoCreateQueues ||
    perm !== PERM.write + PERM.read ||
    paused ||
    retention !== undefined
  )
    throw missing(`only an admin can create it on ${brokerName} with other than the default settings`);
}

export function checkTopicCapacity({ topics, subscriptions }: StateMachine, topic: Topic): void {
  const before = topics.get(topic.name)?.topic;
  const { totals } = topics;
  if (before === undefined) checkCapacity("topics", totals.topics, MAX_TOPICS);
  const addedShards = topic.shards.length - (before?.shards.length ?? 0);
  if (addedShards > 0)
    checkCapacity("broker groups over all topics' queue maps", totals.shards, MAX_SHARDS, addedShards);
  const wanted = shardOf(topic, topics.brokerName)?.readQueues ?? 0;
  const added = wanted - topics.endsOf(topic.name).length;
  if (added <= 0) return;
  const subscribers = subscriptions.ofTopic(topic.name).length;
  if (subscribers > 0) checkSubscribedQueues(subscriptions.weight, added * subscribers);
  checkCapacity("queues", totals.queues, MAX_QUEUES, added);
}

/** A generation has an offset for each queue, and every generation is in each checkpoint. */
export function checkGenerationCapacity({ topics }: StateMachine, name: string): void {
  const generations = topics.all().flatMap((hosted) => hosted.generations);
  const count = generations.reduce((sum, { offsets }) => sum + offsets.length, 0);
  checkCapacity("queues over all topics' generations", count, MAX_GENERATION_OFFSETS, topics.endsOf(name).length);
}

export function checkRevision(revision: number): void {
  if (revision > MAX_REVISION)
    throw new OrdoError("INVALID_ARGUMENT", `a topic's revision may be at most ${MAX_REVISION}`);
}

/** Returns the topic in its canonical form. The broker group `host`, if given, must be one of those that host it. */
export function validateTopic(topic: Topic | undefined, host: string | null): Topic {
  checkWritableTopic(topic?.name);
  const { name, order, queueMapId, shards, open, perm, revision, paused, retention, creationId } = topic;
  const invalid = (problem: string): OrdoError => new OrdoError("INVALID_ARGUMENT", `topic ${name} ${problem}`);
  checkRevision(revision);
  const names = new Set(shards.map(({ brokerName }) => brokerName));
  if (names.size !== shards.length || shards.length > LIMITS.shards)
    throw invalid("has too many or repeated broker groups");
  for (const { brokerName, queues, readQueues } of shards) {
    if (brokerName === "" || brokerName.length > MAX_BROKER_NAME_LENGTH)
      throw invalid("names an impossible broker group");
    if (readQueues > LIMITS.queuesPerShard)
      throw invalid(`may have at most ${LIMITS.queuesPerShard} queues on a broker group`);
    if (queues > readQueues)
      throw invalid(`would have ${queues} write queues on ${brokerName}, and only ${readQueues} that are read`);
  }
  if (shards.every(({ queues }) => queues === 0))
    throw invalid("needs a write queue in some broker group; to stop sends, set its perm to 4");
  if (![PERM.write, PERM.read, PERM.write + PERM.read].includes(perm)) throw invalid("must have a perm of 2, 4 or 6");
  if (host !== null && !isHostedBy(topic, host)) throw invalid(`has no queues on ${host}`);
  const planned = planTopic(name, order, shards);
  if (planned.queueMapId !== queueMapId) throw invalid("has a queue map id that does not match its queues");
  if (creationId !== undefined) checkName("request id", creationId);
  const problem = retention && problemOfRetention(retention);
  if (problem !== undefined) throw invalid(problem);
  return { ...planned, open, perm, revision, paused, retention: canonicalRetention(retention), creationId };
}

function problemOfRetention({ ms, forever, bytes }: Retention): string | undefined {
  if (forever && ms !== undefined) return "cannot have both a retention time and retention for ever";
  if (ms === 0 || (ms ?? 0) > LIMITS.timeMs) return `must have a retentionMs from 1 to ${LIMITS.timeMs}, or "forever"`;
  return bytes === 0 ? "must have a retentionBytes of at least 1" : undefined;
}

/** Checks what another broker group has sent, since it goes into the log. */
export function validateCopy({ topic: offered, versions, subscribers }: TopicCopy): TopicCopy & { topic: Topic } {
  const topic = validateTopic(offered, null);
  const isValid = ({ generation, shards }: QueueMapVersion, i: number): boolean =>
    generation > (versions[i - 1]?.generation ?? -1) &&
    generation <= LIMITS.timeMs &&
    shards.length > 0 &&
    shards.length <= LIMITS.shards &&
    shards.every(({ queues }) => queues > 0 && queues <= LIMITS.queuesPerShard);
  if (versions.length === 0 || versions.length > LIMITS.queueMapVersions || !versions.every(isValid))
    throw new OrdoError("INVALID_ARGUMENT", `topic ${topic.name} has an impossible list of queue maps`);
  validateSubscribers(subscribers);
  return { topic, versions, subscribers };
}

export function validateSubscribers(subscribers: readonly Subscriber[]): void {
  checkCapacity("subscriptions", 0, MAX_SUBSCRIPTIONS, subscribers.length);
  for (const { group, instance } of subscribers) {
    checkName("group", group);
    if (instance !== "") checkInstance(instance);
  }
}
