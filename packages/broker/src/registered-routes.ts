/** Builds the part of a registration that lists topics and their consumer groups, either whole or as an increment. */
import { isDeadLetterTopic, type Registration, type TopicSubscribers } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import type { StateMachine } from "./state/state-machine.js";
import type { SubscriptionName } from "./state/subscriptions.js";

export type Routes = Pick<Registration, "appliedIndex" | "topics" | "topicSubscribers" | "increment">;

export interface AppliedRoutes {
  readonly state: Pick<StateMachine, "topics" | "subscriptions">;
  readonly appliedIndex: LogIndex;
}

/** The moment of the state that a registration described. */
export interface RoutesCursor extends AppliedRoutes {
  readonly topicChanges: number;
  readonly subscriptionChanges: number;
}

export function cursorOf({ state, appliedIndex }: AppliedRoutes): RoutesCursor {
  return {
    state,
    appliedIndex,
    topicChanges: state.topics.changes.count,
    subscriptionChanges: state.subscriptions.changes.count,
  };
}

export function allRoutes({ state, appliedIndex }: AppliedRoutes): Routes {
  return {
    appliedIndex,
    topics: state.topics.all().flatMap(({ topic }) => (topic && !isDeadLetterTopic(topic.name) ? topic : [])),
    topicSubscribers: state.subscriptions.topicSubscribers(),
    increment: undefined,
  };
}

/**
 * Describes the present state of each topic and subscription that has changed since the cursor. Returns null if the
 * changes are not known, because they were too many or the state has been rebuilt.
 */
export function changedRoutes({ state, appliedIndex }: AppliedRoutes, since: RoutesCursor): Routes | null {
  if (state !== since.state) return null;
  const { topics, subscriptions } = state;
  const changedTopics = topics.changes.after(since.topicChanges);
  const changedSubscriptions = subscriptions.changes.after(since.subscriptionChanges);
  if (changedTopics === null || changedSubscriptions === null) return null;
  const names = [...new Set(changedTopics)].filter((name) => !isDeadLetterTopic(name));
  // Many instances of a broadcasting consumer group can change together, and one look at them all is enough.
  const distinct = new Map(changedSubscriptions.map((name) => [`${name.topic}/${name.group}`, name]));
  const [present, removed]: [SubscriptionName[], SubscriptionName[]] = [[], []];
  for (const name of distinct.values()) (subscriptions.consumes(name) ? present : removed).push(name);
  return {
    appliedIndex,
    topics: names.flatMap((name) => topics.get(name)?.topic ?? []),
    topicSubscribers: byTopic(present),
    increment: {
      sinceIndex: since.appliedIndex,
      removedTopics: names.filter((name) => topics.get(name) === undefined),
      removedSubscribers: byTopic(removed),
    },
  };
}

function byTopic(subscriptions: readonly SubscriptionName[]): TopicSubscribers[] {
  const groupsOf = new Map<string, Set<string>>();
  for (const { topic, group } of subscriptions)
    groupsOf.set(topic, (groupsOf.get(topic) ?? new Set<string>()).add(group));
  return [...groupsOf].map(([topic, groups]) => ({ topic, groups: [...groups] }));
}
