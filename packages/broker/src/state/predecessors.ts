/**
 * Finds what an ordered subscription must finish before it goes on in a queue. A resize moves keys between queues, so
 * the queue's messages of each version must wait for those that its predecessors got under the earlier versions.
 */
import {
  type HostedTopic,
  type Predecessors,
  predecessorsOf,
  type QueueAddress,
  shardOf,
  type VersionedQueues,
} from "@ordomq/protocol";
import { endOfVersion, generationAt } from "./generations.js";
import type { StateMachine } from "./state-machine.js";
import type { SubscriptionName } from "./subscriptions.js";

type State = Pick<StateMachine, "topics" | "subscriptions" | "outbox">;

const EVERY_VERSION = -1;

/** The first version that a subscription may not enter in a queue yet. */
export interface ClosedVersion {
  readonly version: number;
  /** Where the version begins in the queue. */
  readonly offset: number;
  /** One of the queues that it waits for. */
  readonly waitsFor: QueueAddress;
  /** The predecessors in other broker groups, unless the log says that those are finished. */
  readonly remote: readonly Predecessors[];
}

/** Returns null if the subscription may consume all that the queue has, and will get under the present queue map. */
export function firstClosedVersion(state: State, name: SubscriptionName, queueId: number): ClosedVersion | null {
  const { brokerName } = state.topics;
  const hosted = state.topics.get(name.topic);
  const queue = state.subscriptions.queues(name)[queueId];
  if (hosted === undefined || queue === undefined) return null;
  const { versions, topic } = hosted;
  const { committedOffset, clearedVersion } = queue;
  // A broker group that a reset has not reached would go on with a key, and would answer for progress that is undone.
  const [unreset] = versions.length > 1 ? (state.subscriptions.get(name)?.awaitedHosts ?? []) : [];
  if (unreset !== undefined)
    return {
      version: EVERY_VERSION,
      offset: committedOffset,
      waitsFor: { brokerName: unreset, queueId: 0 },
      remote: [],
    };
  const reached = generationAt(hosted, queueId, committedOffset).version;
  for (const [i, { generation: version }] of versions.entries()) {
    if (i === 0 || version < reached) continue;
    const offset = endOfVersion(hosted, queueId, version - 1);
    if (endOfVersion(hosted, queueId, version) <= offset) continue;
    const predecessors = predecessorsOf(versions.slice(0, i + 1), { brokerName, queueId });
    // The messages of a broker group that no longer hosts the topic have expired, or were given up by force.
    const remote = predecessors.filter(
      (each) => clearedVersion < version && each.brokerName !== brokerName && shardOf(topic, each.brokerName),
    );
    for (const local of predecessors.filter((each) => each.brokerName === brokerName)) {
      const unfinished = firstUnfinished(state, hosted, name, local, queueId);
      if (unfinished !== null) return { version, offset, waitsFor: { brokerName, queueId: unfinished }, remote };
    }
    const [first] = remote;
    if (first !== undefined)
      return { version, offset, waitsFor: { brokerName: first.brokerName, queueId: first.firstQueueId }, remote };
  }
  return null;
}

/**
 * Whether the subscription has acknowledged every message that these queues got, or will get, through the version. What
 * it emitted for them must have left the outbox too, or the emits of another broker group could overtake that.
 */
export function hasFinished(state: State, name: SubscriptionName, queues: VersionedQueues): boolean {
  const hosted = state.topics.get(name.topic);
  if (hosted === undefined || state.outbox.holdsEmitsOf(name, queues.version)) return false;
  return firstUnfinished(state, hosted, name, queues) === null;
}

/** A queue need not wait for itself, since its own messages are delivered in order anyway. */
function firstUnfinished(
  { topics, subscriptions }: State,
  hosted: HostedTopic,
  name: SubscriptionName,
  { firstQueueId, count, version }: VersionedQueues,
  waitingQueueId?: number,
): number | null {
  const queues = subscriptions.queues(name);
  const end = Math.min(firstQueueId + count, topics.shardOf(name.topic)?.readQueues ?? 0);
  for (let queueId = firstQueueId; queueId < end; queueId++) {
    const committedOffset = queues[queueId]?.committedOffset ?? hosted.queueStarts[queueId] ?? 0;
    if (queueId !== waitingQueueId && committedOffset < endOfVersion(hosted, queueId, version)) return queueId;
  }
  return null;
}
