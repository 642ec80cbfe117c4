import { checkProtocolVersion, type Greeting, OrdoError } from "@ordomq/protocol";
import type { BrokerConfig } from "../config.js";

export function checkGreeting(greeting: Greeting | undefined, { brokerName }: BrokerConfig): void {
  checkProtocolVersion(greeting?.protocolVersion ?? 0);
  if (greeting?.brokerName !== brokerName) throw new OrdoError("NOT_LEADER", `this node belongs to ${brokerName}`);
}

export function checkCapacity(what: string, count: number, limit: number): void {
  if (count >= limit) throw new OrdoError("LIMIT_EXCEEDED", `a broker group holds at most ${limit} ${what}`);
}

/** Each subscription counts once, and once more for each of its queues. */
export function checkSubscribedQueues(weight: number): void {
  checkCapacity("queues over all consumer groups", weight, 500_000);
}
