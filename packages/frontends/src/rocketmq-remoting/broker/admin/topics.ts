/** Serves the calls that change and describe topics. */
import { topicPermission } from "@ordomq/auth";
import {
  invalid,
  isDeadLetterTopic,
  LIMITS,
  messageTypeOf,
  OrdoError,
  PERM,
  shardOf,
  type Topic,
} from "@ordomq/protocol";
import { type Command, integerField, type Reply, REQUEST, textField } from "@ordomq/rocketmq";
import { AUTO_CREATE_TOPIC, replyTopicOf, TRACE_TOPIC } from "../../name-server/topic-route.js";
import { retryGroupOf, toJoin } from "../consuming/names.js";
import type { RemotingContext } from "../context.js";
import { type AdminCall, type AdminHandlers, byQueue, jsonReply, TIMEOUT_MS, topicOf } from "./calls.js";

export const TOPIC_HANDLERS: AdminHandlers = {
  [REQUEST.updateAndCreateTopic]: { serve: updateTopic },
  [REQUEST.deleteTopicInBroker]: { serve: deleteTopic },
  [REQUEST.getTopicStatsInfo]: { serve: topicStats },
  [REQUEST.getTopicConfig]: {
    permissions: (request) => {
      const group = retryGroupOf(topicOf(request));
      return [group === null ? topicPermission(topicOf(request), "PUB", "SUB") : toJoin(group)];
    },
    serve: topicConfig,
  },
  [REQUEST.getAllTopicConfig]: { serve: allTopicConfigs },
  [REQUEST.queryTopicConsumeByWho]: { serve: consumerGroupsOfTopic },
  [REQUEST.getSystemTopicListFromBroker]: {
    permissions: () => [],
    serve: ({ config }) => jsonReply({ topicList: [AUTO_CREATE_TOPIC, TRACE_TOPIC, replyTopicOf(config.clusterName)] }),
  },
};

/** The tools send `order=false` unless they are told otherwise, so that value never makes a strict topic normal. */
async function updateTopic({ cluster, config }: RemotingContext, { request }: AdminCall): Promise<Reply> {
  const name = topicOf(request);
  const perm = integerField(request, "perm") & (PERM.read | PERM.write);
  if (isOfConsumerGroup(name)) {
    // Scripts for RocketMQ 4 make these topics readable, which they always are here.
    if ((perm & PERM.read) !== 0) return {};
    throw invalid(`topic ${name} is part of its consumer group, and is always readable`);
  }
  if (name === AUTO_CREATE_TOPIC || name === replyTopicOf(config.clusterName))
    throw invalid(`topic ${name} is built in, and has no settings`);
  const type = messageTypeOf(textField(request, "attributes", ""));
  const changes = {
    writeQueues: queueCount(request, "writeQueueNums"),
    readQueues: queueCount(request, "readQueueNums"),
    perm,
    order: type === "FIFO" || textField(request, "order", "") === "true" ? "strict" : undefined,
  } as const;
  await cluster.ownChanges.updateTopic(name, changes, TIMEOUT_MS);
  return {};
}

/** mqadmin asks every broker group, and stops at the first error. So a topic that is not here is no error. */
async function deleteTopic({ cluster }: RemotingContext, { request }: AdminCall): Promise<Reply> {
  const name = topicOf(request);
  if (retryGroupOf(name) === null) await cluster.ownChanges.deleteTopic(name, TIMEOUT_MS);
  return {};
}

async function topicStats({ cluster, config }: RemotingContext, { request, deadlineAtMs }: AdminCall): Promise<Reply> {
  const topic = topicOf(request);
  const group = retryGroupOf(topic);
  const api = cluster.ownBrokerGroup;
  const queues: { start: number; end: number; lastStoredAtMs?: number }[] =
    group === null
      ? (await api.getTopicStatus({ topic }, deadlineAtMs)).queues
      : [await api.getOffset({ group, topic: "", queueId: 0 }, deadlineAtMs)];
  if (queues.length === 0 && !isDeadLetterTopic(topic)) throw notHere(topic, config.brokerName);
  const rows = queues.map((queue, queueId) => ({ ...queue, topic, brokerName: config.brokerName, queueId }));
  const stats = group === null ? await api.getStats({ topic, group: "" }, deadlineAtMs) : undefined;
  return jsonReply({
    topicPutTps: stats?.storedPerSecond,
    offsetTable: byQueue(rows, (row) => ({
      lastUpdateTimestamp: row.lastStoredAtMs,
      maxOffset: row.end,
      minOffset: row.start,
    })),
  });
}

async function topicConfig({ cluster, config }: RemotingContext, { request, deadlineAtMs }: AdminCall): Promise<Reply> {
  const name = topicOf(request);
  if (isOfConsumerGroup(name)) {
    const perm = isDeadLetterTopic(name) ? PERM.read : PERM.read | PERM.write;
    return jsonReply({ topicName: name, readQueueNums: 1, writeQueueNums: 1, perm, order: false });
  }
  const { topic } = await cluster.ownBrokerGroup.getTopic({ topic: name }, deadlineAtMs);
  const found = topic && configOf(topic, config.brokerName);
  if (!found) throw notHere(name, config.brokerName);
  return jsonReply(found);
}

async function allTopicConfigs({ cluster, config }: RemotingContext, { deadlineAtMs }: AdminCall): Promise<Reply> {
  const { topics } = await cluster.ownBrokerGroup.listTopics({}, deadlineAtMs);
  return jsonReply({ topicConfigTable: new Map(topics.map((each) => [each.name, configOf(each, config.brokerName)])) });
}

async function consumerGroupsOfTopic({ cluster }: RemotingContext, call: AdminCall): Promise<Reply> {
  const topic = topicOf(call.request);
  const owner = retryGroupOf(topic);
  if (owner !== null) return jsonReply({ groupList: [owner] });
  const { subscribers } = await cluster.ownBrokerGroup.getTopicStatus({ topic }, call.deadlineAtMs);
  return jsonReply({ groupList: [...new Set(subscribers.map(({ group }) => group))].toSorted() });
}

function configOf(topic: Topic, brokerName: string): object | undefined {
  const shard = shardOf(topic, brokerName);
  const order = topic.order === "strict";
  return (
    shard && {
      topicName: topic.name,
      readQueueNums: shard.readQueues,
      writeQueueNums: shard.queues,
      perm: isDeadLetterTopic(topic.name) ? PERM.read : topic.perm,
      order,
      attributes: { "message.type": order ? "FIFO" : "NORMAL" },
    }
  );
}

function isOfConsumerGroup(topic: string): boolean {
  return isDeadLetterTopic(topic) || retryGroupOf(topic) !== null;
}

function queueCount(request: Command, field: string): number {
  const count = integerField(request, field);
  if (count >= 0 && count <= LIMITS.queuesPerShard) return count;
  throw invalid(`${field} must be from 0 to ${LIMITS.queuesPerShard}, not ${count}`);
}

function notHere(topic: string, brokerName: string): OrdoError {
  return new OrdoError("TOPIC_NOT_FOUND", `topic ${topic} has no queues on ${brokerName}`);
}
