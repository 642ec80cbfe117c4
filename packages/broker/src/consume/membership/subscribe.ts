/** Records a consumer group's subscription to a topic in the log, within the limits of the broker group. */
import {
  type AwaitTopicReply,
  type AwaitTopicRequest,
  checkInstance,
  checkName,
  deadLetterTopic,
  isDeadLetterTopic,
  OrdoError,
  type Position,
  type Subscribe,
} from "@ordomq/protocol";
import { checkCapacity, checkSubscribedQueues, withCapacityLock } from "../../leader/capacity.js";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { Leadership } from "../../leader/leadership.js";
import { errorOf } from "../../state/result.js";
import type { StateMachine } from "../../state/state-machine.js";
import { weightOf } from "../../state/subscriptions.js";
import { type MemberSpec, subscriptionOf } from "./group-member.js";

export const MAX_SUBSCRIPTIONS = 100_000;
const MAX_TOPICS_WITH_DEAD_LETTERS = 110_000;

/**
 * `start` applies only if the consumer group has never consumed the topic. Even an existing subscription goes through
 * the log, so that a deposed leader cannot accept a member.
 */
export async function subscribe(leader: LeaderContext, spec: MemberSpec, start: Position | undefined): Promise<void> {
  const { leadership, reader } = leader;
  const { topic, options, queueIds } = spec;
  const name = subscriptionOf(spec);
  const offsets: number[] = [];
  if (start?.at?.$case === "timeMs" && leadership.state.subscriptions.queues(name).length === 0) {
    for (const queueId of leadership.state.topics.endsOf(topic).keys()) {
      offsets.push(await reader.offsetOf(reader.queue(topic, queueId), start));
    }
  }
  await requireTopic(leadership, topic);
  await commit(leader, { ...name, start: start?.at?.value === "first" ? "first" : "last", offsets, options });
  // This throws if the member asks for a queue that does not exist.
  for (const queueId of queueIds) reader.queue(topic, queueId);
}

/** Subscribes to a topic that may not exist yet, from its first message. */
export async function awaitTopic(
  leader: LeaderContext,
  { group, topic, instance }: Omit<AwaitTopicRequest, "header">,
): Promise<AwaitTopicReply> {
  if (instance !== "") checkInstance(instance);
  await commit(leader, { group, topic, instance, start: "first", offsets: [], options: undefined });
  return {};
}

/** Throws unless the topic exists. A dead-letter topic is created by its first subscription. */
export async function requireTopic(leadership: Leadership, topic: string): Promise<void> {
  if (isDeadLetterTopic(topic) || leadership.state.topics.get(topic) !== undefined) return;
  await leadership.readBarrier();
  if (leadership.state.topics.get(topic) === undefined) throw errorOf(leadership.state.topics.notFound(topic));
}

/** Throws unless the consumer group exists, or may be created on demand. */
export async function requireGroup({ leadership, context }: LeaderContext, group: string): Promise<void> {
  checkName("group", group);
  const { subscriptions, groups } = leadership.state;
  const known = (): boolean => groups.get(group) !== undefined || subscriptions.ofGroup(group).length > 0;
  if (!context.config.autoCreateGroups && !known()) {
    await leadership.readBarrier();
    const remedy = "autoCreateSubscriptionGroup is off; create it with admin.updateGroup";
    if (!known()) throw new OrdoError("GROUP_NOT_FOUND", `group ${group} does not exist, and ${remedy}`);
  }
}

async function commit(leader: LeaderContext, command: Subscribe): Promise<void> {
  const { leadership } = leader;
  const { subscriptions } = leadership.state;
  checkName("topic", command.topic);
  await requireGroup(leader, command.group);
  const propose = (): Promise<void> => leadership.commit({ $case: "subscribe", value: command });
  if (addedWeight(leadership.state, command) <= 0) return propose();
  await withCapacityLock(leader, async () => {
    if (subscriptions.get(command) === undefined) checkSubscriptionCapacity(leadership.state, command);
    checkSubscribedQueues(subscriptions.weight, addedWeight(leadership.state, command));
    await propose();
  });
}

function addedWeight({ subscriptions, topics }: StateMachine, command: Subscribe): number {
  const earlier = subscriptions.get(command);
  const weight = weightOf(topics.endsOf(command.topic).length, command.options ?? earlier?.options);
  return earlier === undefined ? weight : weight - weightOf(earlier.queues.length, earlier.options);
}

/**
 * Also checks the limit on dead-letter topics. Those outlive their consumer groups, so they need a limit, and it cannot
 * be checked later because a dead letter must never be refused.
 */
function checkSubscriptionCapacity({ subscriptions, topics }: StateMachine, { group, topic }: Subscribe): void {
  checkCapacity("subscriptions", subscriptions.size, MAX_SUBSCRIPTIONS);
  const deadLetters = isDeadLetterTopic(topic) ? topic : deadLetterTopic(group);
  if (topics.get(deadLetters) === undefined)
    checkCapacity("topics, with those of dead letters", topics.size, MAX_TOPICS_WITH_DEAD_LETTERS);
}
