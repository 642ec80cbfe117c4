import {
  type AwaitTopicReply,
  type AwaitTopicRequest,
  checkInstance,
  checkName,
  compileFilter,
  type ConsumerHello,
  deadLetterTopic,
  isDeadLetterTopic,
  LIMITS,
  OrdoError,
  type Subscribe,
} from "@ordomq/protocol";
import { checkCapacity, checkHeader, checkSubscribedQueues, withCapacityLock } from "../../leader/checks.js";
import type { LeaderContext } from "../../leader/leader-context.js";
import { errorOf } from "../../state/result.js";
import type { StateMachine } from "../../state/state-machine.js";
import { type SubscriptionName, weightOf } from "../../state/subscriptions.js";
import { inheritedOrdering } from "./inherited-ordering.js";

/** One for each consumer group and topic, or each instance of a broadcasting group. */
const MAX_SUBSCRIPTIONS = 100_000;
const MAX_TOPICS_WITH_DEAD_LETTERS = 110_000;

export function subscriptionOf({ group, topic, instance, options }: ConsumerHello): SubscriptionName {
  return { group, topic, instance: options?.sharing === "broadcast" ? instance : "" };
}

/** The hello with the ordering that holds for it, if the consumer has left that to the leader. */
export function withOrdering(state: StateMachine, hello: ConsumerHello): ConsumerHello {
  if (hello.options?.defaultOrdering !== true) return hello;
  const options = { ...hello.options, ...inheritedOrdering(state, subscriptionOf(hello)) };
  // The leader does not read the messages of a consumer that reads from a follower, so it cannot tell their keys apart.
  if (hello.offsetsOnly && options.ordering === "by_key") options.ordering = "by_queue";
  return { ...hello, options };
}

export function checkHello({ context, leadership }: LeaderContext, hello: ConsumerHello): void {
  const { consumerId, instance, options, offsetsOnly, queueIds } = hello;
  checkHeader(hello.header, context.config);
  checkName("consumer id", consumerId);
  checkName("group", hello.group);
  checkName("topic", hello.topic);
  if (queueIds.length > LIMITS.queuesPerShard)
    throw new OrdoError("LIMIT_EXCEEDED", `a consumer names at most ${LIMITS.queuesPerShard} queues`);
  if (options === undefined) throw new OrdoError("INVALID_ARGUMENT", "a consumer must say how it consumes");
  if (instance !== "" || options.sharing === "broadcast") checkInstance(instance);
  if (queueIds.length > 0 && options.sharing !== "assigned")
    throw new OrdoError("INVALID_ARGUMENT", "only an assigned consumer names queues");
  const { orderly, broadcast } = leadership.state.groups.get(hello.group)?.settings ?? {};
  if (orderly === true && options.ordering === "concurrent") {
    throw new OrdoError("GROUP_CONFLICT", `group ${hello.group} is set to take only orderly consumers`);
  }
  if (broadcast === false && options.sharing === "broadcast") {
    throw new OrdoError("GROUP_CONFLICT", `group ${hello.group} is set to take no broadcasting consumers`);
  }
  const readsEveryRecord = compileFilter(options.filter) !== null || options.ordering === "by_key";
  if (!offsetsOnly) return;
  if (readsEveryRecord)
    throw new OrdoError("INVALID_ARGUMENT", "a consumer that reads from a follower can have no filter or order by key");
  if (context.config.followerReads) return;
  throw new OrdoError("FOLLOWER_READS_OFF", `${context.config.brokerName} does not have slaveReadEnable=true`);
}

/** Even a known group goes through the log, so that a deposed leader cannot welcome anyone. */
export async function subscribe(leader: LeaderContext, hello: ConsumerHello): Promise<void> {
  const { leadership, reader } = leader;
  const { topic, start, options, queueIds } = hello;
  const name = subscriptionOf(hello);
  const offsets: number[] = [];
  if (start?.at?.$case === "timeMs" && leadership.state.subscriptions.queues(name).length === 0) {
    for (const queueId of leadership.state.topics.endsOf(topic).keys()) {
      offsets.push(await reader.offsetOf(reader.queue(topic, queueId), start));
    }
  }
  if (!isDeadLetterTopic(topic) && leadership.state.topics.get(topic) === undefined) {
    await leadership.readBarrier();
    if (leadership.state.topics.get(topic) === undefined) throw errorOf(leadership.state.topics.notFound(topic));
  }
  await commit(leader, { ...name, start: start?.at?.value === "first" ? "first" : "last", offsets, options });
  for (const queueId of queueIds) reader.queue(topic, queueId);
}

export async function awaitTopic(
  leader: LeaderContext,
  { group, topic, instance }: AwaitTopicRequest,
): Promise<AwaitTopicReply> {
  if (instance !== "") checkInstance(instance);
  await commit(leader, { group, topic, instance, start: "first", offsets: [], options: undefined });
  return {};
}

/** Throws unless the group exists, or may be created on demand. */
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

/** Dead letters outlive their group, and none may be refused. So the limit on their topics is met here. */
function checkSubscriptionCapacity({ subscriptions, topics }: StateMachine, { group, topic }: Subscribe): void {
  checkCapacity("subscriptions", subscriptions.size, MAX_SUBSCRIPTIONS);
  const deadLetters = isDeadLetterTopic(topic) ? topic : deadLetterTopic(group);
  if (topics.get(deadLetters) === undefined)
    checkCapacity("topics, with those of dead letters", topics.size, MAX_TOPICS_WITH_DEAD_LETTERS);
}
