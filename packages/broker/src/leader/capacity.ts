/** Checks that a broker group stays within its limits, which keep its state small enough for memory and checkpoints. */
import { OrdoError } from "@ordomq/protocol";
import type { LeaderContext } from "./leader-context.js";

export const MAX_SUBSCRIPTIONS = 100_000;
const MAX_SUBSCRIBED_QUEUES = 500_000;

export function checkCapacity(what: string, count: number, limit: number, added: number = 1): void {
  if (count + added > limit) throw new OrdoError("LIMIT_EXCEEDED", `a broker group holds at most ${limit} ${what}`);
}

/** Each subscription adds to `weight`: 1 for itself, 1 for each of its queues, and more for a long filter. */
export function checkSubscribedQueues(weight: number, added: number): void {
  checkCapacity("queues over all consumer groups", weight, MAX_SUBSCRIBED_QUEUES, added);
}

/**
 * Serializes work that checks the capacity for queues and then commits them. One entry can add thousands, and the state
 * shows them only once it is applied. Concurrent calls would all pass the check, and exhaust every replica's memory.
 */
export function withCapacityLock<T>({ locks }: LeaderContext, work: () => Promise<T>): Promise<T> {
  return locks.runExclusive(["capacity"], work);
}
