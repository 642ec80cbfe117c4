/** Names a subscription at one broker group, and updates its in-flight messages there. */
import { BrokerDefinition, type InFlightUpdate, LIMITS, type UpdateInFlightRequest } from "@ordomq/protocol";
import type { Backend } from "./backend.js";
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
export async function settle(
  backend: Backend,
  { brokerName, group, topic }: SubscriptionRef,
  updates: readonly (Pick<InFlightUpdate, "receiptId" | "action"> & Partial<InFlightUpdate>)[],
  deadlineAtMs: number,
  { backoff = false }: Partial<Pick<UpdateInFlightRequest, "backoff">> = {},
): Promise<boolean[]> {
  const brokers = await backend.group(brokerName);
  const whole = updates.map((each) => ({ message: undefined, reason: "", ...each }));
  const request = { header: brokers.header, group, topic, updates: whole, backoff };
  return (await brokers.call(BrokerDefinition.methods.settle, request, deadlineAtMs)).accepted;
}

export function invisibleMsOf(duration: Duration | undefined): number {
  const ms = duration === undefined ? -1 : toMs(duration);
  if (ms >= 0 && ms <= LIMITS.delayMs) return ms;
  throw new StatusError(Code.ILLEGAL_INVISIBLE_TIME, "the invisible time must be from 0 to 3 days");
}
