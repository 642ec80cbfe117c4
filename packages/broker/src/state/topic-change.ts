/** Decides whether a change of a topic's queues would reorder keys or hide unconsumed messages. */
import {
  type ChangeTopic,
  type HostedTopic,
  isHostedBy,
  PERM,
  sameSettings,
  shardOf,
  type Topic,
} from "@ordomq/protocol";
import { type Refused, refused } from "./result.js";
import type { Subscription, Subscriptions } from "./subscriptions.js";
import type { Topics } from "./topics.js";

interface State {
  readonly topics: Topics;
  readonly subscriptions: Subscriptions;
}

/**
 * Returns why a `changeTopic` command has no effect, or null. Stored logs hold such commands, so these rules must not
 * change.
 */
export function refusalOfChange({ topics, subscriptions }: State, change: ChangeTopic): Refused | null {
  const { topic, force, allowReorder } = change;
  const hosted = topic && topics.get(topic.name);
  const before = hosted?.topic;
  if (topic === undefined || hosted === undefined || before === undefined) return null;
  const { brokerName } = topics;
  if (topic.revision <= before.revision && !sameSettings(topic, before)) {
    return refused("TOPIC_CONFLICT", `topic ${topic.name} was changed on ${brokerName} meanwhile`);
  }
  if (!isHostedBy(before, brokerName)) return null;
  const subscribers = subscriptions.ofTopic(topic.name);
  const moved = before.order === "strict" && before.queueMapId !== topic.queueMapId && !allowReorder;
  const hidden = force
    ? null
    : refusalToHide(hosted, shardOf(topic, brokerName)?.readQueues ?? 0, brokerName, subscribers);
  return (moved ? refusalToReorder(hosted, before, brokerName, subscribers) : null) ?? hidden;
}

/** Returns null only if no key can have unconsumed messages, now or later. */
export function refusalToReorder(
  hosted: HostedTopic,
  topic: Topic,
  brokerName: string,
  subscribers: readonly Subscription[],
): Refused | null {
  const problem = `the change would end the order of the keys of strict topic ${topic.name}`;
  if (!topic.paused && (topic.perm & PERM.write) !== 0) {
    return refused("UNSAFE_CHANGE", `${problem}; set its perm to 4 and let it drain first, or allow reordering`);
  }
  const queueIds = [...hosted.queueEnds.keys()].slice(0, shardOf(topic, brokerName)?.readQueues);
  const orderly = subscribers.filter(({ options }) => options?.ordering !== "concurrent");
  const behind = laggingGroups(hosted, queueIds, orderly);
  return behind === ""
    ? null
    : refused("NOT_DRAINED", `${problem}, and on ${brokerName} it is not drained by ${behind}`);
}

export function refusalToHide(
  hosted: HostedTopic,
  readQueues: number,
  brokerName: string,
  subscribers: readonly Subscription[],
): Refused | null {
  const queueIds = [...hosted.queueEnds.keys()].slice(readQueues, shardOf(hosted.topic, brokerName)?.readQueues);
  const { queueEnds, queueStarts, queueScheduled } = hosted;
  let what = laggingGroups(hosted, queueIds, subscribers).replace(/^(?=.)/, "messages that are not consumed by ");
  if (subscribers.length === 0 && queueIds.some((id) => queueEnds[id] !== queueStarts[id]))
    what = "messages that no consumer group has consumed";
  if (queueIds.some((id) => queueScheduled[id] !== 0)) what ||= "delayed or transactional messages";
  if (what === "") return null;
  const problem = `${readQueues} read queues of ${hosted.topic?.name} on ${brokerName} would hide ${what}`;
  return refused("NOT_DRAINED", `${problem}; lower the write count first and let the rest drain, or force it`);
}

/** Names a few of the consumer groups that have not acknowledged all of these queues. Empty if there is none. */
function laggingGroups(
  { queueEnds, queueStarts }: HostedTopic,
  queueIds: readonly number[],
  subscribers: readonly Subscription[],
): string {
  const behind = subscribers.filter(({ queues }) =>
    queueIds.some(
      (id) => (queues[id]?.committedOffset ?? queueStarts[id]) !== queueEnds[id] || (queues[id]?.pending.size ?? 0) > 0,
    ),
  );
  const groups = [...new Set(behind.map(({ group }) => `group ${group}`))];
  return groups.slice(0, 3).join(", ") + (groups.length > 3 ? ` and ${groups.length - 3} more` : "");
}
