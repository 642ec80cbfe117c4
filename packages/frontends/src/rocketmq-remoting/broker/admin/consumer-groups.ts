/** Serves the calls that configure consumer groups, and show or move their progress. */
import { type GroupSettings, invalid, LIMITS, type Position, RETRY_DEFAULTS } from "@ordomq/protocol";
import { type Command, integerField, parseBody, type Reply, REQUEST, textField } from "@ordomq/rocketmq";
import { z } from "zod";
import { retryTopic, toJoin } from "../consuming/names.js";
import type { RemotingContext } from "../context.js";
import { type AdminCall, type AdminHandlers, byQueue, groupOf, jsonReply, TIMEOUT_MS, topicOf } from "./calls.js";

export const CONSUMER_GROUP_HANDLERS: AdminHandlers = {
  [REQUEST.updateAndCreateSubscriptionGroup]: { serve: updateGroup },
  [REQUEST.deleteSubscriptionGroup]: { serve: deleteGroup },
  [REQUEST.getAllSubscriptionGroupConfig]: { serve: allGroups },
  [REQUEST.getConsumeStats]: {
    permissions: (request) => [toJoin(textField(request, "consumerGroup"))],
    serve: consumeStats,
  },
  [REQUEST.invokeBrokerToResetOffset]: { serve: reset },
};

const NO_POLICY = "a consumer group has no delays of its own; retries follow the brokers' messageDelayLevel";

const settingsSchema = z.object({
  groupName: z.string(),
  consumeEnable: z.boolean().optional(),
  consumeBroadcastEnable: z.boolean().optional(),
  consumeMessageOrderly: z.boolean().optional(),
  retryMaxTimes: z.int32().min(0).optional(),
  retryQueueNums: z.int().min(1, "with 0, RocketMQ drops a message that fails; for no retries, use -r 0").optional(),
  groupRetryPolicy: z
    .object({
      type: z.literal("CUSTOMIZED", NO_POLICY).nullish(),
      customizedRetryPolicy: z.null(NO_POLICY).optional(),
    })
    .nullish(),
  attributes: z
    .record(z.string(), z.unknown())
    .refine((all) => Object.keys(all).every((name) => name.startsWith("-")), "a consumer group has no attributes")
    .nullish(),
});

/**
 * The tools send every setting, with RocketMQ's default for those that were not given. Taken as choices, two of those
 * defaults would break order: `consumeMessageOrderly=false` would make a strict topic's consumers concurrent, and 16
 * retries would make orderly consumers pass over a failing message.
 */
async function updateGroup({ cluster }: RemotingContext, { request, deadlineAtMs }: AdminCall): Promise<Reply> {
  const given = parseBody(settingsSchema, request.body);
  const clearMaxRetries = given.retryMaxTimes === RETRY_DEFAULTS.maxRetries;
  const settings = {
    group: given.groupName,
    enabled: given.consumeEnable,
    broadcast: given.consumeBroadcastEnable,
    orderly: given.consumeMessageOrderly === true ? true : undefined,
    maxRetries: clearMaxRetries ? undefined : given.retryMaxTimes,
    clearMaxRetries,
  };
  await cluster.ownBrokerGroup.updateGroup({ settings }, deadlineAtMs);
  return {};
}

/** mqadmin asks every broker group, and stops at the first error. So a consumer group that is not here is no error. */
async function deleteGroup({ cluster }: RemotingContext, { request, deadlineAtMs }: AdminCall): Promise<Reply> {
  const progress = ["removeOffset", "cleanOffset"].some((field) => request.fields.get(field) === "true");
  const deletion = { group: groupOf(request, "groupName"), topic: "", progress };
  await cluster.ownBrokerGroup.removeGroup({ deletion, dryRun: false }, deadlineAtMs);
  return {};
}

async function allGroups({ cluster }: RemotingContext, { deadlineAtMs }: AdminCall): Promise<Reply> {
  const { groups } = await cluster.ownBrokerGroup.listGroups({}, deadlineAtMs);
  return jsonReply({ subscriptionGroupTable: new Map(groups.map((each) => [each.group, configOf(each)])) });
}

function configOf({ group, enabled, broadcast, orderly, maxRetries }: GroupSettings): object {
  return {
    groupName: group,
    consumeEnable: enabled ?? true,
    consumeBroadcastEnable: broadcast ?? true,
    consumeMessageOrderly: orderly ?? false,
    retryMaxTimes: maxRetries ?? RETRY_DEFAULTS.maxRetries,
  };
}

/** The table has one row for a queue, so it leaves out the instances of a broadcasting consumer group. */
async function consumeStats(
  { cluster, config }: RemotingContext,
  { request, deadlineAtMs }: AdminCall,
): Promise<Reply> {
  const group = groupOf(request, "consumerGroup");
  const only = textField(request, "topic", "") && topicOf(request);
  const topic = only === retryTopic(group) ? "" : only;
  const api = cluster.ownBrokerGroup;
  const [{ queues }, stats] = await Promise.all([
    api.getProgress({ group, topic }, deadlineAtMs),
    api.getStats({ group, topic }, deadlineAtMs),
  ]);
  const times = new Map(stats.consumed.map((each) => [`${each.topic}/${each.queueId}`, each.storedAtMs]));
  const rows = queues
    .filter(({ instance }) => instance === "" && topic === only)
    .map((row) => ({
      topic: row.topic,
      queueId: row.queueId,
      end: row.end,
      inFlight: row.inFlight,
      offset: row.clientOffset ?? row.committedOffset,
    }));
  if (topic === "" && queues.some(({ clientOffset }) => clientOffset !== undefined)) {
    const { end, offset = end } = await api.getOffset({ group, topic: "", queueId: 0 }, deadlineAtMs);
    rows.push({ topic: retryTopic(group), queueId: 0, end, inFlight: 0, offset });
  }
  const offsetTable = byQueue(
    rows.map((row) => ({ ...row, brokerName: config.brokerName })),
    (row) => ({
      brokerOffset: row.end,
      consumerOffset: row.offset,
      lastTimestamp: times.get(`${row.topic}/${row.queueId}`),
      pullOffset: row.offset + row.inFlight,
    }),
  );
  return jsonReply({ consumeTps: stats.deliveredPerSecond, offsetTable });
}

async function reset({ cluster }: RemotingContext, { request }: AdminCall): Promise<Reply> {
  const [queueId, offset] = [integerField(request, "queueId", -1), integerField(request, "offset", -1)];
  if (queueId >= LIMITS.queuesPerShard) throw invalid(`no topic has a queue ${queueId}`);
  // With an offset, mqadmin leaves `isForce` at its default.
  const isExact = queueId >= 0 && offset >= 0;
  const positions = await cluster.ownChanges.reset(
    {
      group: groupOf(request, "group"),
      topic: topicOf(request),
      queueId: queueId >= 0 ? queueId : undefined,
      to: isExact ? { at: { $case: "offset", value: Math.min(offset, Number.MAX_SAFE_INTEGER) } } : timeOf(request),
      rewindOnly: !isExact && textField(request, "isForce") !== "true",
    },
    TIMEOUT_MS,
  );
  // The instances of a broadcasting consumer group each have a position in a queue.
  const distinct = new Map(positions.map((each) => [`${each.queueId}/${each.brokerName}`, each]));
  return jsonReply({ offsetTable: byQueue([...distinct.values()], (row) => row.offset) });
}

function timeOf(request: Command): Position {
  const timeMs = integerField(request, "timestamp");
  if (timeMs === -1 || timeMs > LIMITS.timeMs) return { at: { $case: "edge", value: "last" } };
  // Some tutorials write -3600000 to mean an hour ago, but that value makes RocketMQ skip every message.
  if (timeMs < 0) throw invalid("times are not relative; give a time since 1970, or -1 for the end");
  return { at: { $case: "timeMs", value: timeMs } };
}
