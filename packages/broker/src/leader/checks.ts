import { checkInstance, checkName, checkProtocolVersion, OrdoError, type RequestHeader } from "@ordomq/protocol";
import type { BrokerConfig } from "../config.js";
import type { LeaderContext } from "./leader-context.js";

export function checkHeader(header: RequestHeader | undefined, { brokerName }: BrokerConfig): void {
  checkProtocolVersion(header?.protocolVersion ?? 0);
  if (header?.brokerName !== brokerName) throw new OrdoError("NOT_LEADER", `this node belongs to ${brokerName}`);
}

/** A name that nothing can have is refused at once. An error that repeated a long one would not fit in a reply. */
export function checkNames({ topic, group, instance }: Readonly<Record<string, unknown>>): void {
  if (typeof topic === "string" && topic !== "") checkName("topic", topic);
  if (typeof group === "string" && group !== "") checkName("group", group);
  if (typeof instance === "string" && instance !== "") checkInstance(instance);
}

export function checkCapacity(what: string, count: number, limit: number, added: number = 1): void {
  if (count + added > limit) throw new OrdoError("LIMIT_EXCEEDED", `a broker group holds at most ${limit} ${what}`);
}

/** Each subscription counts once, once more for each of its queues, and for the length of its filter. */
export function checkSubscribedQueues(weight: number, added: number): void {
  checkCapacity("queues over all consumer groups", weight, 500_000, added);
}

/**
 * For work that checks the room for queues, and commits them. One entry can add thousands, and the state shows them
 * only once it is applied. Calls that did not take turns would all find room, and exhaust every replica's memory.
 */
export function withCapacityLock<T>({ locks }: LeaderContext, work: () => Promise<T>): Promise<T> {
  return locks.runExclusive(["room"], work);
}
