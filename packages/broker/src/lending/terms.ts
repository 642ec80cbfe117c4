/** Borrowers say nothing of how their group consumes, so its settings decide. */
import {
  type BorrowRequest,
  type ConsumerHello,
  type GetGroupReply,
  type GetGroupRequest,
  isDeadLetterTopic,
  RETRY_DEFAULTS,
} from "@ordomq/protocol";
import { requireGroup } from "../delivery/subscribe.js";
import type { Desk } from "../leader/desk.js";
import type { StateMachine } from "../state/state-machine.js";

/** The same under every leader, so that a new one goes on with the queues at once. */
export const LENDER_ID = "rocketmq-clients";
/** Of each queue. A key may have a quarter, which fills the batch that RocketMQ's clients ask for. */
const PREFETCH = 128;

export async function getGroup(desk: Desk, { group }: GetGroupRequest): Promise<GetGroupReply> {
  await requireGroup(desk, group);
  return rulesOf(desk.tenure.state, group);
}

/** A dead letter does not become one again. */
export function maxAttemptsOf(state: StateMachine, { group, topic }: Pick<BorrowRequest, "group" | "topic">): number {
  return isDeadLetterTopic(topic) ? Infinity : rulesOf(state, group).maxRetries + 1;
}

/** How the lender of these borrowers joins their group. */
export function helloOf(state: StateMachine, { greeting, group, topic, filter }: BorrowRequest): ConsumerHello {
  return {
    greeting,
    group,
    topic,
    consumerId: LENDER_ID,
    start: { at: { $case: "edge", value: "first" } },
    terms: { ordering: rulesOf(state, group).orderly ? "by_key" : "concurrent", sharing: "balanced", filter },
    instance: "",
    queueIds: [],
    prefetch: PREFETCH,
    offsetsOnly: false,
  };
}

function rulesOf({ groups }: StateMachine, group: string): GetGroupReply {
  const { orderly = false, maxRetries = RETRY_DEFAULTS.maxRetries } = groups.get(group)?.settings ?? {};
  return { orderly, maxRetries };
}
