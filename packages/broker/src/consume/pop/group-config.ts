/** Borrowers say nothing of how their group consumes, so its settings, its past and the topic decide. */
import {
  type ConsumerHello,
  type GetGroupReply,
  type GetGroupRequest,
  isDeadLetterTopic,
  orderingGroupOf,
  type ReceiveRequest,
  RETRY_DEFAULTS,
} from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { StateMachine } from "../../state/state-machine.js";
import { inheritedOrdering, type OrderingOptions } from "../membership/inherited-ordering.js";
import { requireGroup } from "../membership/subscribe.js";

/** The same under every leader, so that a new one goes on with the queues at once. */
export const POP_CONSUMER_ID = "rocketmq-clients";
/** Of each queue. A key may have a quarter, which fills the batch that RocketMQ's clients ask for. */
const PREFETCH = 128;
/** A member that applies only an earlier log format puts several messages of a key on a push consumer's loan. */
const ONE_PER_KEY_FORMAT = 4;

export type GroupTopic = Pick<ReceiveRequest, "group" | "topic">;

export async function getGroup(leader: LeaderContext, { group }: GetGroupRequest): Promise<GetGroupReply> {
  await requireGroup(leader, group);
  const { groups, format } = leader.leadership.state;
  const { orderly = false, maxRetries = RETRY_DEFAULTS.maxRetries } = groups.get(group)?.settings ?? {};
  return { orderly, maxRetries, onePerKey: format >= ONE_PER_KEY_FORMAT };
}

/** A group that is not set to be orderly is so only for the messages that have an order. */
export function isOrderly(state: StateMachine, groupTopic: GroupTopic, keyHash: number): boolean {
  if (state.groups.get(groupTopic.group)?.settings.orderly === true) return true;
  return orderingGroupOf(orderingOf(state, groupTopic).ordering, keyHash) !== 0;
}

/** An orderly group gives up on no message unless it has a limit, and a dead letter does not become one again. */
export function maxAttemptsOf(state: StateMachine, groupTopic: GroupTopic, keyHash: number): number {
  if (isDeadLetterTopic(groupTopic.topic)) return Infinity;
  const usual = isOrderly(state, groupTopic, keyHash) ? Infinity : RETRY_DEFAULTS.maxRetries;
  return (state.groups.get(groupTopic.group)?.settings.maxRetries ?? usual) + 1;
}

/** How the lender of these borrowers joins their group. */
export function helloOf(state: StateMachine, { header, group, topic, filter }: ReceiveRequest): ConsumerHello {
  return {
    header,
    group,
    topic,
    consumerId: POP_CONSUMER_ID,
    start: { at: { $case: "edge", value: "first" } },
    options: { ...orderingOf(state, { group, topic }), sharing: "balanced", filter },
    instance: "",
    queueIds: [],
    prefetch: PREFETCH,
    offsetsOnly: false,
  };
}

function orderingOf(state: StateMachine, { group, topic }: GroupTopic): OrderingOptions {
  return inheritedOrdering(state, { group, topic, instance: "" });
}
