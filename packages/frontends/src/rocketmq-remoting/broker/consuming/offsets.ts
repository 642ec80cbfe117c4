/** Serves a consumer group's offsets, and the look-ups of a queue's offsets. */
import { topicPermission } from "@ordomq/auth";
import { type Delivery, type GetOffsetReply, LIMITS, OrdoError, type Position } from "@ordomq/protocol";
import { type Command, integerField, type Reply, REQUEST, RESPONSE, textField } from "@ordomq/rocketmq";
import type { Call, Handler, Service } from "../../handler.js";
import type { ConsumingContext } from "./consuming-context.js";
import { HOLD_MS, PATIENCE_MS } from "./deadlines.js";
import { type GroupQueue, groupQueue, keyOf, queueOf, retryGroupOf, toConsumeQueue, toJoin } from "./names.js";
import { refOf } from "./sessions.js";

/** The number that clients give for RocketMQ 5.0.0. */
const VERSION_5 = 413;

type LookUp = (queue: GroupQueue, bounds: GetOffsetReply, request: Command) => Promise<Reply> | Reply;

export function offsetHandlers(context: ConsumingContext): Service["handlers"] {
  return {
    [REQUEST.queryConsumerOffset]: {
      permissions: toConsumeQueue,
      serve: (call) => queryOffset(context, call),
      // Java 4 takes any error for "no offset", and then skips the backlog. After a timeout it asks again.
      misreadsErrors: ({ language, version }) => language !== "GO" && !(language === "JAVA" && version >= VERSION_5),
    },
    [REQUEST.updateConsumerOffset]: { permissions: toConsumeQueue, serve: (call) => commit(context, call) },
    [REQUEST.getMaxOffset]: lookingUp(context, (_, { end }) => ({ fields: { offset: end } })),
    [REQUEST.getMinOffset]: lookingUp(context, (_, { start }) => ({ fields: { offset: start } })),
    [REQUEST.searchOffsetByTimestamp]: lookingUp(context, async (queue, { offset, start, end }, request) => {
      // A retry has no time of its own, so a search leaves the consumer group where it is.
      if (queue.topic === "") return { fields: { offset: offset ?? start } };
      // RocketMQ 5 can ask for the last message up to a time, instead of the first from that time on.
      const upper = textField(request, "boundaryType", "").toUpperCase() === "UPPER" ? 1 : 0;
      const value = Math.max(0, Math.min(LIMITS.timeMs, integerField(request, "timestamp") + upper));
      const first = await readOne(context, queue, { at: { $case: "timeMs", value } });
      return { fields: { offset: Math.max(start, (first?.firstOffset ?? end) - upper) } };
    }),
    [REQUEST.getEarliestMessageStoreTime]: lookingUp(context, async (queue) => {
      const first =
        queue.topic === "" ? undefined : await readOne(context, queue, { at: { $case: "edge", value: "first" } });
      return { fields: { timestamp: first?.storedAtMs ?? -1 } };
    }),
  };
}

/** It sees the commits that this node has received before. */
export function getOffset(
  { clock, cluster, queueOrder }: ConsumingContext,
  queue: GroupQueue,
): Promise<GetOffsetReply> {
  const deadlineAtMs = clock.now() + HOLD_MS;
  return queueOrder.run([keyOf(queue)], () => cluster.ownBrokerGroup.getOffset(queue, deadlineAtMs));
}

async function queryOffset(context: ConsumingContext, call: Call): Promise<Reply> {
  const { clock, sessions } = context;
  const [session, queue, arrivedAtMs] = [sessions.of(call), queueOf(call.request), clock.now()];
  session.setPlaced(queue, false);
  const { offset } = await getOffset(context, queue).catch((error: unknown) => {
    // The trace topic has a route before it exists, and all that such a topic gets will be new.
    if (error instanceof OrdoError && error.code === "TOPIC_NOT_FOUND") return { offset: 0 };
    throw error;
  });
  session.setPlaced(queue, clock.now() - arrivedAtMs < PATIENCE_MS.other);
  if (offset !== undefined) return { fields: { offset } };
  return { code: RESPONSE.queryNotFound, remark: `consumer group ${queue.group} has no offset in this queue yet` };
}

async function commit(context: ConsumingContext, call: Call): Promise<Reply> {
  const { clock, cluster, queueOrder, clients } = context;
  const [queue, offset] = [queueOf(call.request), integerField(call.request, "commitOffset")];
  // ali-ons commits -1 for a queue of which it has handled nothing.
  if (offset < 0) return {};
  const request = {
    ...queue,
    offset: Math.min(offset, Number.MAX_SAFE_INTEGER),
    client: refOf(context, clients.of(call)),
  };
  const deadlineAtMs = clock.now() + HOLD_MS;
  await queueOrder.run([keyOf(queue)], () => cluster.ownBrokerGroup.commitOffset(request, deadlineAtMs));
  return {};
}

/** Producers make these look-ups too. The end is read first, so that a search passes over no message that comes later. */
function lookingUp({ clock, cluster }: ConsumingContext, lookUp: LookUp): Handler {
  return {
    permissions: (request) => {
      const topic = textField(request, "topic");
      const group = retryGroupOf(topic);
      return [group === null ? topicPermission(topic, "PUB", "SUB") : toJoin(group)];
    },
    serve: async ({ request }) => {
      const topic = textField(request, "topic");
      const queue = groupQueue(retryGroupOf(topic) ?? "", topic, integerField(request, "queueId"));
      return lookUp(queue, await cluster.ownBrokerGroup.getOffset(queue, clock.now() + HOLD_MS), request);
    },
  };
}

async function readOne(
  { clock, cluster }: ConsumingContext,
  { topic, queueId }: GroupQueue,
  from: Position,
): Promise<Delivery | undefined> {
  const request = { topic, queueId, from, maxMessages: 1, fromReplica: false };
  return (await cluster.ownBrokerGroup.read(request, clock.now() + HOLD_MS)).deliveries[0];
}
