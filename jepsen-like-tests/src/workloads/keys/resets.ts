/** Resets a consumer group of the workload `resize`, and records the epochs that the reset began. */
import { ResetReply, ResetRequest } from "@ordomq/protocol";
import type { Network } from "@ordomq/transport";
import type { EventOf } from "../../history/events.js";
import { queueOf } from "../../history/numbering.js";
import { isMessage } from "../../util/codecs.js";
import { LONG_TIMEOUT_MS } from "../features/features.js";
import type { WorkloadEnv } from "../features/workload-env.js";

const MAX_REWIND_MS = 3000;

/**
 * Goes back to the first message, or by a few seconds. The deadline outlasts every fault, since a reset that is given
 * up could begin epochs that nobody learns of.
 */
export async function resetGroup(env: WorkloadEnv, group: string, topic: string): Promise<void> {
  const { network, clock } = env.environment;
  const queues = new Map<number, EventOf<"groupWasReset">["queues"][number]>();
  // The SDK does not return the epochs, so they are read from the replies.
  const app = env.spawn({
    open: (address, method, listener) => network.open(address, method, listener),
    close: (): void => {},
    call: async (address, method, request, timeoutMs) => {
      const reply = await network.call(address, method, request, timeoutMs);
      if (!isMessage(ResetRequest, method.requestType, request) || !isMessage(ResetReply, method.responseType, reply))
        return reply;
      for (const { queueId, offset, epoch } of reply.queues) {
        const queue = queueOf({ brokerName: request.header?.brokerName ?? "", queueId });
        queues.set(queue, { queue, offset, epoch });
      }
      return reply;
    },
  } satisfies Network);
  const { admin } = await app.client;
  const id = env.nextValue();
  const to = env.random() < 0.6 ? "first" : clock.wallNow() - Math.floor(env.random() * MAX_REWIND_MS);
  env.record({ type: "groupReset", id, audience: group });
  const onError = env.errorHandler("a reset", "PARTLY_DONE");
  if ((await admin.resetOffset({ group, topic, to, deadlineMs: LONG_TIMEOUT_MS }).catch(onError)) !== null)
    env.record({ type: "groupWasReset", id, queues: [...queues.values()] });
  app.kill();
}
