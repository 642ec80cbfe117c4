/** Serves the locks that orderly consumers take on queues. */
import { encodeBody, parseBody, type Reply, REQUEST } from "@ordomq/rocketmq";
import { z } from "zod";
import type { Call, Service } from "../../handler.js";
import type { ConsumingContext } from "./consuming-context.js";
import { answerWithin, HOLD_MS, PATIENCE_MS } from "./deadlines.js";
import { clientIdSchema } from "./heartbeat-body.js";
import { groupQueue, keyOf, retryTopic, toConsume, toJoin } from "./names.js";
import { refOf } from "./sessions.js";

const lockSchema = z.object({
  consumerGroup: z.string(),
  clientId: clientIdSchema,
  mqSet: z.array(z.object({ topic: z.string(), brokerName: z.string(), queueId: z.int() })).nullish(),
});

export function lockHandlers(context: ConsumingContext): Service["handlers"] {
  return {
    [REQUEST.lockBatchQueues]: { permissions: () => [], serve: (call) => change(context, call, "lockQueues") },
    [REQUEST.unlockBatchQueues]: { permissions: () => [], serve: (call) => change(context, call, "unlockQueues") },
  };
}

async function change(context: ConsumingContext, call: Call, operation: "lockQueues" | "unlockQueues"): Promise<Reply> {
  const { clients, clock, cluster, queueOrder } = context;
  const [{ request, principal }, { brokerName }] = [call, context.config];
  const { connectionId } = refOf(context, clients.of(call));
  const { consumerGroup: group, clientId, mqSet } = parseBody(lockSchema, request.body);
  const own = mqSet?.filter((queue) => queue.brokerName === brokerName) ?? [];
  principal.check([toJoin(group), ...own.flatMap(({ topic }) => toConsume(group, topic))]);
  const queues = own.map(({ topic, queueId }) => groupQueue(group, topic, queueId));
  const deadlineAtMs = clock.now() + HOLD_MS;
  // An unlock also waits for the last commit, so that the queue's next consumer repeats nothing.
  const changed = queueOrder.run(queues.map(keyOf), async () =>
    // The client may have locked the queue again elsewhere. Behind a late renewal, its unlock would not seem late.
    call.connection.closed
      ? { locked: [] }
      : cluster.ownBrokerGroup[operation]({ group, clientId, connectionId, queues }, deadlineAtMs),
  );
  const { locked } = await answerWithin(clock, PATIENCE_MS.lock, changed);
  const lockOKMQSet = locked.map(({ topic, queueId }) => ({ brokerName, queueId, topic: topic || retryTopic(group) }));
  return operation === "lockQueues" ? { body: encodeBody({ lockOKMQSet }) } : {};
}
