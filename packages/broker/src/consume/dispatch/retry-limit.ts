/** Decides how often a message is attempted, by one rule for consumers with a session and for POP receivers. */
import { isDeadLetterTopic, orderingGroupOf, RETRY_DEFAULTS } from "@ordomq/protocol";
import type { StateMachine } from "../../state/state-machine.js";
import type { OrderingOptions } from "../membership/inherited-ordering.js";

/** Whoever attempts a message. */
export interface Attempter {
  readonly group: string;
  readonly topic: string;
  /** The ordering in force, and whether the consumer has left the choice of it to the broker. */
  readonly options: OrderingOptions;
  /** The consumer's own retry limit. That of its consumer group outranks it. */
  readonly maxRetries?: number | undefined;
}

/** If neither the consumer nor an administrator chose the ordering, only messages with an order count as orderly. */
export function isOrderly({ groups }: StateMachine, { group, options }: Attempter, keyHash: number): boolean {
  const chosen = options.defaultOrdering !== true || groups.get(group)?.settings.orderly === true;
  return chosen ? options.ordering !== "concurrent" : orderingGroupOf(options.ordering, keyHash) !== 0;
}

/**
 * By default an orderly message has no limit. A dead letter never has one, or a consumer group that fails on it would
 * copy it for ever.
 */
export function maxAttemptsOf(state: StateMachine, attempter: Attempter, keyHash: number): number {
  if (isDeadLetterTopic(attempter.topic)) return Infinity;
  const defaultLimit = isOrderly(state, attempter, keyHash) ? Infinity : RETRY_DEFAULTS.maxRetries;
  return (state.groups.get(attempter.group)?.settings.maxRetries ?? attempter.maxRetries ?? defaultLimit) + 1;
}
