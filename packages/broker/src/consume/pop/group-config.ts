/**
 * Decides the ordering and the retry limit for POP receivers. Their requests carry neither, so the consumer group's
 * settings, its earlier members and the topic decide.
 */
import {
  type GetGroupReply,
  type GetGroupRequest,
  type ReceiveRequest,
  RETRY_DEFAULTS,
  type SubscriptionOptions,
} from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import type { StateMachine } from "../../state/state-machine.js";
import type { SubscriptionName } from "../../state/subscriptions.js";
import type { Attempter } from "../dispatch/retry-limit.js";
import { inheritedOrdering } from "../membership/inherited-ordering.js";
import { requireGroup } from "../membership/subscribe.js";

/** From this log format on, every node that may lead gives a push consumer at most one message per key in a batch. */
const ONE_PER_KEY_FORMAT = 4;

export type GroupTopic = Pick<ReceiveRequest, "group" | "topic">;

/** POP receivers never broadcast, so their subscription has no instance. */
export function popSubscriptionName({ group, topic }: GroupTopic): SubscriptionName {
  return { group, topic, instance: "" };
}

export function popOptions(state: StateMachine, request: Omit<ReceiveRequest, "header">): SubscriptionOptions {
  return { ...inheritedOrdering(state, popSubscriptionName(request)), sharing: "balanced", filter: request.filter };
}

export async function getGroup(
  leader: LeaderContext,
  { group }: Omit<GetGroupRequest, "header">,
): Promise<GetGroupReply> {
  await requireGroup(leader, group);
  const { groups, format } = leader.leadership.state;
  const { orderly = false, maxRetries = RETRY_DEFAULTS.maxRetries } = groups.get(group)?.settings ?? {};
  return { orderly, maxRetries, onePerKey: format >= ONE_PER_KEY_FORMAT };
}

/** A POP receiver chooses no ordering, and has no retry limit of its own. */
export function popAttempter(state: StateMachine, { group, topic }: GroupTopic): Attempter {
  const { ordering } = inheritedOrdering(state, popSubscriptionName({ group, topic }));
  return { group, topic, options: { ordering, defaultOrdering: true } };
}
