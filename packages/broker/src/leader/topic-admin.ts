import {
  checkWritableTopic,
  type CreateTopicRequest,
  type GetTopicReply,
  type GetTopicRequest,
  isHostedBy,
  LIMITS,
  OrdoError,
  planTopic,
  type Topic,
} from "@ordomq/protocol";
import { checkCapacity } from "./checks.js";
import type { Desk } from "./desk.js";
import type { Tenure } from "./tenure.js";

const MAX_TOPICS = 10_000;
const MAX_QUEUES = 200_000;
const MAX_BROKER_NAME_LENGTH = 255;

export function getTopic({ tenure, context }: Desk, request: GetTopicRequest): GetTopicReply {
  return { topic: tenure.state.topics.get(request.topic)?.topic, onDemandQueues: context.config.onDemandQueues };
}

export async function createTopic({ tenure, context: { config } }: Desk, request: CreateTopicRequest): Promise<Topic> {
  const topic = checkedTopic(request.topic);
  if (!isHostedBy(topic, config.brokerName)) {
    throw new OrdoError("INVALID_ARGUMENT", `topic ${topic.name} has no queues on ${config.brokerName}`);
  }
  if (tenure.state.topics.get(topic.name) === undefined) {
    if (request.onDemand && config.onDemandQueues === 0) {
      throw new OrdoError("TOPIC_NOT_FOUND", `topic ${topic.name} does not exist, and autoCreateTopicEnable is off`);
    }
    checkRoom(tenure);
  }
  await tenure.commit({ $case: "createTopic", value: topic });
  return tenure.state.topics.get(topic.name)?.topic ?? topic;
}

/** Records other groups' topics. They get no queues here. */
export async function noteForeignTopics(tenure: Tenure, topics: readonly Topic[]): Promise<void> {
  for (const topic of topics) {
    if (tenure.state.topics.get(topic.name) !== undefined) continue;
    checkRoom(tenure);
    await tenure.commit({ $case: "createTopic", value: checkedTopic(topic) });
  }
}

function checkRoom({ state: { topics } }: Tenure): void {
  checkCapacity("topics", topics.size, MAX_TOPICS);
  checkCapacity(
    "queues",
    topics.all().reduce((sum, { queueEnds }) => sum + queueEnds.length, 0),
    MAX_QUEUES,
  );
}

function checkedTopic(topic: Topic | undefined): Topic {
  checkWritableTopic(topic?.name);
  const { name, order, layoutId, shards, open } = topic;
  const invalid = (problem: string): OrdoError => new OrdoError("INVALID_ARGUMENT", `topic ${name} ${problem}`);
  const names = new Set(shards.map(({ brokerName }) => brokerName));
  if (names.size !== shards.length || shards.length > LIMITS.shards) throw invalid("has too many or repeated groups");
  for (const { brokerName, queues } of shards) {
    if (brokerName === "" || brokerName.length > MAX_BROKER_NAME_LENGTH) throw invalid("names an impossible group");
    if (queues < 1 || queues > LIMITS.queuesPerShard)
      throw invalid(`must have 1 to ${LIMITS.queuesPerShard} queues a group`);
  }
  const planned = planTopic(name, order, shards);
  if (planned.layoutId !== layoutId) throw invalid("has a layout id that does not match its layout");
  return { ...planned, open };
}
