/** Names a subscription at one broker group, and updates its in-flight messages there. */
import { BrokerDefinition, LIMITS, type Settlement, type SettleRequest } from "@ordomq/protocol";
import type { Backend } from "./backend.js";
import { Code, type Duration } from "./schema.js";
import { Refusal } from "./status.js";
import { toMs } from "./time.js";

/** One consumer group's subscription to one topic at one broker group, which holds its in-flight messages. */
export interface Account {
  readonly brokerName: string;
  readonly group: string;
  readonly topic: string;
}

/** Acks in-flight messages or changes their invisible time. Resolves with whether the leader applied each update. */
export async function settle(
  backend: Backend,
  { brokerName, group, topic }: Account,
  settlements: readonly (Pick<Settlement, "loanId" | "how"> & Partial<Settlement>)[],
  deadlineAtMs: number,
  { backoff = false }: Partial<Pick<SettleRequest, "backoff">> = {},
): Promise<boolean[]> {
  const brokers = await backend.group(brokerName);
  const whole = settlements.map((each) => ({ message: undefined, reason: "", ...each }));
  const request = { greeting: brokers.greeting, group, topic, settlements: whole, backoff };
  return (await brokers.call(BrokerDefinition.methods.settle, request, deadlineAtMs)).honoured;
}

export function invisibleMs(duration: Duration | undefined): number {
  const ms = duration === undefined ? -1 : toMs(duration);
  if (ms >= 0 && ms <= LIMITS.delayMs) return ms;
  throw new Refusal(Code.ILLEGAL_INVISIBLE_TIME, "the invisible time must be from 0 to 3 days");
}
