/** Computes each consumer group's backlog in each topic from the state machine. */
import type { StateMachine } from "../state/state-machine.js";
import type { Subscription } from "../state/subscriptions.js";
import { subscriptionKey } from "../stats.js";

/** The progress of one consumer group in one topic. */
export interface Backlog {
  readonly subscription: Subscription;
  readonly acknowledged: number;
  /** The number of unacknowledged messages in the readable queues, including those that a filter has yet to skip. */
  readonly lag: number;
}

/**
 * Returns the backlogs, largest first, without reading the disk. A consumer group in broadcasting mode has the backlog
 * of its slowest instance.
 */
export function backlogsOf({ subscriptions, topics }: StateMachine): Backlog[] {
  const slowest = new Map<string, Backlog>();
  for (const subscription of subscriptions.all()) {
    const { topic, queues } = subscription;
    if (queues.length === 0) continue;
    const [ends, readable] = [topics.endsOf(topic), topics.shardOf(topic)?.readQueues ?? 0];
    const backlog = { subscription, acknowledged: 0, lag: 0 };
    queues.forEach(({ acked: { count } }, queueId) => {
      backlog.acknowledged += count;
      if (queueId < readable) backlog.lag += Math.max(0, (ends[queueId] ?? 0) - count);
    });
    const key = subscriptionKey(subscription);
    if (backlog.lag > (slowest.get(key)?.lag ?? -1)) slowest.set(key, backlog);
  }
  return [...slowest.values()].toSorted((a, b) => b.lag - a.lag);
}
