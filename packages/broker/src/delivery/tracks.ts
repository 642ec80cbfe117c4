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
import type { Desk } from "../leader/desk.js";

export async function track(
  { tenure: { state }, reader }: Desk,
  { topic, queueId, offset }: TrackRequest,
): Promise<TrackReply> {
  const queue = reader.queue(topic, queueId);
  if (offset >= reader.endOf(queue))
    throw new OrdoError("MESSAGE_NOT_FOUND", `queue ${queueId} of ${topic} has no offset ${offset} yet`);
  const record = decodeRecord(Buffer.from((await reader.message(queue, offset)).records), 0);
  const tracks = state.subscriptions
    .ofTopic(topic)
    .slice(0, LIMITS.foundMessages)
    .flatMap(({ group, instance, terms, queues }): Track[] => {
      const progress = queues[queueId];
      if (progress === undefined) return [];
      const retry = progress.retries.get(offset);
      // A first loan is a retry that is logged in advance.
      const lent = retry?.loanId !== undefined && retry.reason === "";
      return [
        {
          subscriber: { group, instance },
          open: progress.isOpen(offset),
          matches: compileFilter(terms?.filter)?.(record) ?? true,
          retry: retry === undefined || lent ? undefined : { ...retry, loanId: undefined },
          hasDeadLetters: state.topics.get(deadLetterTopic(group)) !== undefined,
        },
      ];
    });
  return { messageId: record.messageId, tracks };
}
