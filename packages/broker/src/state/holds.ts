/** Says which messages retention must not take: those that somebody still has to handle. */
import { type HostedTopic, isDeadLetterTopic } from "@ordomq/protocol";
import type { ConsumerGroups } from "./consumer-groups.js";
import type { QueueConsumeState } from "./queue-consume-state.js";
import type { Subscriptions } from "./subscriptions.js";
import type { Topics } from "./topics.js";

interface State {
  readonly topics: Topics;
  readonly subscriptions: Subscriptions;
  readonly groups: ConsumerGroups;
}

/** The first offset from `start` on that the subscription has yet to finish with. It may be the queue's end. */
export function firstUnfinishedOffset(queue: QueueConsumeState, start: number): number {
  let first = Math.max(start, queue.committedOffset);
  for (const offset of queue.pending.keys()) if (offset >= start && offset < first) first = offset;
  return first;
}

/** For each queue, the first offset that is held, or else its end. Stored logs depend on these rules. */
export function firstHeldOffsets({ topics, subscriptions, groups }: State, hosted: HostedTopic): number[] {
  const { name = "", retention } = hosted.topic ?? {};
  const held = [...hosted.queueEnds];
  if (retention?.expireUnacknowledged === true) return held;
  // A queue that was hidden by force has no consumer that could acknowledge it.
  const readQueues = topics.shardOf(name)?.readQueues ?? 0;
  const hold = (queueId: number, offset: number): void => void (held[queueId] = Math.min(held[queueId] ?? 0, offset));
  for (const { queues } of subscriptions.ofTopic(name)) {
    for (const [queueId, queue] of queues.slice(0, readQueues).entries())
      hold(queueId, firstUnfinishedOffset(queue, hosted.queueStarts[queueId] ?? 0));
  }
  const [start = 0] = hosted.queueStarts;
  if (isDeadLetterTopic(name)) hold(0, groups.ofDeadLetterTopic(name)?.redriven.nextMissing(start) ?? start);
  return held;
}
