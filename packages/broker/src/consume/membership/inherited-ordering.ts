/** Decides the ordering for a member of a consumer group that did not choose one. */
import { defaultOrderingOf, type Ordering, type SubscriptionOptions } from "@ordomq/protocol";
import type { StateMachine } from "../../state/state-machine.js";
import type { SubscriptionName } from "../../state/subscriptions.js";

export type OrderingOptions = Pick<SubscriptionOptions, "ordering" | "defaultOrdering">;

/**
 * An administrator's setting for the consumer group takes precedence. Next comes the ordering that an earlier member
 * chose for the topic, so that old and new members agree during a rolling deploy. If no member has ever chosen one, the
 * topic's order decides.
 */
export function inheritedOrdering(state: StateMachine, name: SubscriptionName): OrderingOptions {
  const chosen = chosenOrdering(state, name);
  const inherited = chosen ?? defaultOrderingOf(state.topics.get(name.topic)?.topic);
  const orderly = state.groups.get(name.group)?.settings.orderly ?? inherited !== "concurrent";
  const ordering = !orderly ? "concurrent" : inherited === "concurrent" ? "by_key" : inherited;
  return { ordering, defaultOrdering: ordering !== chosen };
}

function chosenOrdering({ subscriptions }: StateMachine, name: SubscriptionName): Ordering | undefined {
  // Each instance of a broadcasting consumer group has its own subscription, and the instances must agree too.
  const siblings = name.instance === "" ? [subscriptions.get(name) ?? []].flat() : subscriptions.ofGroup(name.group);
  const [{ options } = {}] = siblings
    .filter((each) => each.topic === name.topic && each.options !== undefined)
    .toSorted((a, b) => b.activeAtMs - a.activeAtMs);
  return options?.defaultOrdering === true ? undefined : options?.ordering;
}
