import {
  type AwaitTopicReply,
  type AwaitTopicRequest,
  checkInstance,
  checkName,
  compileFilter,
  type ConsumerHello,
  isDeadLetterTopic,
  OrdoError,
  type Subscribe,
} from "@ordomq/protocol";
import { checkGreeting, checkSubscribedQueues } from "../leader/checks.js";
import type { Desk } from "../leader/desk.js";
import { errorOf } from "../state/result.js";
import type { SubscriptionName } from "../state/subscriptions.js";

export function subscriptionOf({ group, topic, instance, terms }: ConsumerHello): SubscriptionName {
  return { group, topic, instance: terms?.sharing === "broadcast" ? instance : "" };
}

export function checkHello({ context, tenure }: Desk, hello: ConsumerHello): void {
  const { consumerId, instance, terms, offsetsOnly, queueIds } = hello;
  checkGreeting(hello.greeting, context.config);
  checkName("consumer id", consumerId);
  if (terms === undefined) throw new OrdoError("INVALID_ARGUMENT", "a consumer must say how it consumes");
  if (instance !== "" || terms.sharing === "broadcast") checkInstance(instance);
  if (queueIds.length > 0 && terms.sharing !== "assigned")
    throw new OrdoError("INVALID_ARGUMENT", "only an assigned consumer names queues");
  const { orderly, broadcast } = tenure.state.groups.get(hello.group)?.settings ?? {};
  if (orderly === true && terms.ordering === "concurrent") {
    throw new OrdoError("GROUP_CONFLICT", `group ${hello.group} is set to take only orderly consumers`);
  }
  if (broadcast === false && terms.sharing === "broadcast") {
    throw new OrdoError("GROUP_CONFLICT", `group ${hello.group} is set to take no broadcasting consumers`);
  }
  const sifts = compileFilter(terms.filter) !== null || terms.ordering === "by_key";
  if (!offsetsOnly) return;
  if (sifts)
    throw new OrdoError("INVALID_ARGUMENT", "a consumer that reads from a follower can have no filter or order by key");
  if (context.config.followerReads) return;
  throw new OrdoError("FOLLOWER_READS_OFF", `${context.config.brokerName} does not have slaveReadEnable=true`);
}

/** Even a known group goes through the log, so that a deposed leader cannot welcome anyone. */
export async function subscribe(desk: Desk, hello: ConsumerHello): Promise<void> {
  const { tenure, reader } = desk;
  const { topic, start, terms, queueIds } = hello;
  const name = subscriptionOf(hello);
  const offsets: number[] = [];
  if (start?.at?.$case === "timeMs" && tenure.state.subscriptions.queues(name).length === 0) {
    for (const queueId of tenure.state.topics.endsOf(topic).keys()) {
      offsets.push(await reader.offsetOf(reader.queue(topic, queueId), start));
    }
  }
  if (!isDeadLetterTopic(topic) && tenure.state.topics.get(topic) === undefined) {
    await tenure.catchUp();
    if (tenure.state.topics.get(topic) === undefined) throw errorOf(tenure.state.topics.notFound(topic));
  }
  await commit(desk, { ...name, start: start?.at?.value === "first" ? "first" : "last", offsets, terms });
  for (const queueId of queueIds) reader.queue(topic, queueId);
}

export async function awaitTopic(desk: Desk, { group, topic, instance }: AwaitTopicRequest): Promise<AwaitTopicReply> {
  if (instance !== "") checkInstance(instance);
  await commit(desk, { group, topic, instance, start: "first", offsets: [], terms: undefined });
  return {};
}

/** Throws unless the group exists, or may be created on demand. */
export async function requireGroup({ tenure, context }: Desk, group: string): Promise<void> {
  checkName("group", group);
  const { subscriptions, groups } = tenure.state;
  const known = (): boolean => groups.get(group) !== undefined || subscriptions.ofGroup(group).length > 0;
  if (!context.config.onDemandGroups && !known()) {
    await tenure.catchUp();
    const remedy = "autoCreateSubscriptionGroup is off; create it with admin.updateGroup";
    if (!known()) throw new OrdoError("GROUP_NOT_FOUND", `group ${group} does not exist, and ${remedy}`);
  }
}

async function commit(desk: Desk, command: Subscribe): Promise<void> {
  const { tenure } = desk;
  const { subscriptions } = tenure.state;
  checkName("topic", command.topic);
  await requireGroup(desk, command.group);
  if (subscriptions.queues(command).length === 0) checkSubscribedQueues(subscriptions.weight);
  await tenure.commit({ $case: "subscribe", value: command });
}
