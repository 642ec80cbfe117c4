/** Reports how far each consumer group is with one message, as RocketMQ's message track does. */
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

export async function track(
  { leadership: { state }, reader }: LeaderContext,
  { topic, queueId, offset }: TrackRequest,
): Promise<TrackReply> {
  const queue = reader.queue(topic, queueId);
  if (offset >= reader.endOf(queue))
    throw new OrdoError("MESSAGE_NOT_FOUND", `queue ${queueId} of ${topic} has no offset ${offset} yet`);
  const record = decodeRecord(Buffer.from((await reader.message(queue, offset)).records), 0);
  const tracks = state.subscriptions
    .ofTopic(topic)
    .slice(0, LIMITS.foundMessages)
    .flatMap(({ group, instance, options, queues }): Track[] => {
      const progress = queues[queueId];
      if (progress === undefined) return [];
      const retry = progress.pending.get(offset);
      // A first loan is a retry that is logged in advance.
      const lent = retry?.receiptId !== undefined && retry.reason === "";
      return [
        {
          subscriber: { group, instance },
          unacked: progress.needsDelivery(offset),
          matches: compileFilter(options?.filter)?.(record) ?? true,
          retry: retry === undefined || lent ? undefined : { ...retry, receiptId: undefined },
          hasDeadLetters: state.topics.get(deadLetterTopic(group)) !== undefined,
        },
      ];
    });
  return { messageId: record.messageId, tracks };
}
