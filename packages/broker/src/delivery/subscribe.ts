import { checkName, type Greeting, type Subscribe } from "@ordomq/protocol";
import type { BrokerConfig } from "../config.js";
import { checkCapacity, checkGreeting } from "../leader/checks.js";
import type { Tenure } from "../leader/tenure.js";

/** Each subscription counts once, and once more for each of its queues. */
const MAX_SUBSCRIBED_QUEUES = 500_000;

/** Even a known group goes through the log, so that a deposed leader cannot welcome anyone. */
export async function subscribe(
  tenure: Tenure,
  config: BrokerConfig,
  { greeting, group, topic, start }: Subscribe & { readonly greeting: Greeting | undefined },
): Promise<void> {
  checkGreeting(greeting, config);
  checkName("group", group);
  checkName("topic", topic);
  const { subscriptions } = tenure.state;
  if (subscriptions.queues({ group, topic }).length === 0) {
    checkCapacity("queues over all consumer groups", subscriptions.weight, MAX_SUBSCRIBED_QUEUES);
  }
  await tenure.commit({ $case: "subscribe", value: { group, topic, start } });
}
