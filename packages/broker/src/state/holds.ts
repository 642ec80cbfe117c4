/** Says which messages retention must not take: those that somebody still has to handle. */
import { deadLetterGroup, type HostedTopic, isDeadLetterTopic } from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import type { ConsumerGroups } from "./consumer-groups.js";
import type { QueueConsumeState } from "./queue-consume-state.js";
import type { SettledLetters } from "./settled-letters.js";
import type { Subscriptions } from "./subscriptions.js";
import type { Topics } from "./topics.js";

interface State {
  readonly topics: Topics;
  readonly subscriptions: Subscriptions;
  readonly groups: ConsumerGroups;
  readonly settledLetters: SettledLetters;
}

/** The first offset from `start` on that the subscription has yet to finish with. It may be the queue's end. */
export function firstUnfinishedOffset(queue: QueueConsumeState, start: number): number {
  let first = Math.max(start, queue.committedOffset);
  for (const offset of queue.pending.keys()) if (offset >= start && offset < first) first = offset;
  return first;
}

/** For each queue, the first offset that is held, or else its end. Stored logs depend on these rules. */
export function firstHeldOffsets(state: State, hosted: HostedTopic): number[] {
  const { topics, subscriptions } = state;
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
  if (isDeadLetterTopic(name)) hold(0, Math.min(unsettledLetters(state, hosted).first, firstLetterInUse(state, name)));
  return held;
}

/** The offsets in a dead-letter topic that nobody has redriven, consumed or discarded. */
export function unsettledLetters({ groups, settledLetters }: State, hosted: HostedTopic): RangeSet {
  const name = hosted.topic?.name ?? "";
  const offsets = new RangeSet([hosted.queueStarts[0] ?? 0, hosted.queueEnds[0] ?? 0]);
  offsets.deleteAll(groups.ofDeadLetterTopic(name)?.redriven.bounds ?? []);
  offsets.deleteAll(settledLetters.rangesOf(name));
  return offsets;
}

/** A redriven message holds its letter until it is acknowledged, since the letter may be its only copy. */
function firstLetterInUse({ topics, subscriptions }: State, deadLetterTopic: string): number {
  let first = Infinity;
  for (const { topic, queues } of subscriptions.ofGroup(deadLetterGroup(deadLetterTopic))) {
    for (const { letters } of queues.slice(0, topics.shardOf(topic)?.readQueues ?? 0))
      for (const letter of letters.values()) first = Math.min(first, letter);
  }
  return first;
}
