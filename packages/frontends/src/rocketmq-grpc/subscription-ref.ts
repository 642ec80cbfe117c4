/** Names a subscription at one broker group, and updates its in-flight messages there. */
import type { ClusterApi } from "@ordomq/broker";
import { type InFlightUpdate, LIMITS, type UpdateInFlightRequest } from "@ordomq/protocol";
import { Code, type Duration } from "./schema.js";
import { StatusError } from "./status.js";
import { toMs } from "./time.js";

/** One consumer group's subscription to one topic at one broker group, which holds its in-flight messages. */
export interface SubscriptionRef {
  readonly brokerName: string;
  readonly group: string;
  readonly topic: string;
}

/** Acks in-flight messages or changes their invisible time. Resolves with whether the leader applied each update. */
export async function updateInFlight(
  cluster: Pick<ClusterApi, "brokerGroup">,
  { brokerName, group, topic }: SubscriptionRef,
  updates: readonly (Pick<InFlightUpdate, "receiptId" | "action"> & Partial<InFlightUpdate>)[],
  deadlineAtMs: number,
  { backoff = false }: Partial<Pick<UpdateInFlightRequest, "backoff">> = {},
): Promise<boolean[]> {
  const brokerGroup = await cluster.brokerGroup(brokerName);
  const filled = updates.map((update) => ({ message: undefined, reason: "", ...update }));
  return (await brokerGroup.updateInFlight({ group, topic, updates: filled, backoff }, deadlineAtMs)).accepted;
}

export function invisibleMsOf(duration: Duration | undefined): number {
  const ms = duration === undefined ? -1 : toMs(duration);
  if (ms >= 0 && ms <= LIMITS.delayMs) return ms;
  throw new StatusError(Code.ILLEGAL_INVISIBLE_TIME, "the invisible time must be from 0 to 3 days");
}
