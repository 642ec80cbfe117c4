/** Reports whether each consumer group has consumed a given message, as RocketMQ's message track does. */
import {
  compileFilter,
  deadLetterTopic,
  decodeRecord,
  LIMITS,
  OrdoError,
  type Track,
  type TrackReply,
  type TrackRequest,
} from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import { toReportedRetry } from "../../state/message-state.js";

export async function track(
  { leadership: { state }, reader }: LeaderContext,
  { topic, queueId, offset }: Omit<TrackRequest, "header">,
): Promise<TrackReply> {
  const queue = reader.queue(topic, queueId);
  if (offset >= reader.endOf(queue))
    throw new OrdoError("MESSAGE_NOT_FOUND", `queue ${queueId} of ${topic} has no offset ${offset} yet`);
  const record = decodeRecord(Buffer.from((await reader.message(queue, offset)).records), 0);
  const tracks = state.subscriptions
    .ofTopic(topic)
    .slice(0, LIMITS.foundMessages)
    .flatMap(({ group, instance, options, queues }): Track[] => {
      const consumeState = queues[queueId];
      if (consumeState === undefined) return [];
      const pending = consumeState.pending.get(offset);
      return [
        {
          subscriber: { group, instance },
          unacked: consumeState.needsDelivery(offset),
          matches: compileFilter(options?.filter)?.(record) ?? true,
          retry: pending === undefined || pending.kind === "inFlight" ? undefined : toReportedRetry(pending),
          hasDeadLetters: state.topics.get(deadLetterTopic(group)) !== undefined,
        },
      ];
    });
  return { messageId: record.messageId, tracks };
}
