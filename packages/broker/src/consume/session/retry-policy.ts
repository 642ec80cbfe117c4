import {
  type Failure,
  type GroupSettings,
  isDeadLetterTopic,
  LIMITS,
  type Ordering,
  orderingGroupOf,
  RETRY_DEFAULTS,
} from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import { delayOfLevel } from "../../config.js";
import type { ConsumerSpec } from "./consumer-spec.js";

/** Decides when a message that a push or pull consumer has failed on is retried, and when it becomes a dead letter. */
export class RetryPolicy {
  readonly #leader: LeaderContext;
  readonly #consumer: ConsumerSpec;
  readonly #ordering: Ordering;

  /** `ordering` is the one in force, which the consumer may have inherited. */
  constructor(leader: LeaderContext, consumer: ConsumerSpec, ordering: Ordering) {
    this.#leader = leader;
    this.#consumer = consumer;
    this.#ordering = ordering;
  }

  /** A delay that the consumer has asked for overrides the default. */
  delayMs(failure: Failure): number {
    return Math.min(LIMITS.delayMs, failure.delayMs ?? this.#defaultDelayMs(failure));
  }

  /** A dead letter is never dead-lettered again, or a consumer group that fails on it would copy it for ever. */
  isExhausted(failure: Failure): boolean {
    if (isDeadLetterTopic(this.#consumer.topic)) return false;
    const defaultLimit = this.#isOrderly(failure) ? Infinity : RETRY_DEFAULTS.maxRetries;
    return failure.attempt > (this.#settings?.maxRetries ?? this.#consumer.maxRetries ?? defaultLimit);
  }

  get #settings(): GroupSettings | undefined {
    return this.#leader.leadership.state.groups.get(this.#consumer.group)?.settings;
  }

  #defaultDelayMs(failure: Failure): number {
    const { delayLevelsMs } = this.#leader.context.config;
    return this.#isOrderly(failure)
      ? RETRY_DEFAULTS.orderlyRetryMs
      : delayOfLevel(RETRY_DEFAULTS.firstRetryLevel + failure.attempt - 1, delayLevelsMs);
  }

  /** If neither the consumer nor an administrator chose the ordering, only messages with an order count as orderly. */
  #isOrderly({ keyHash }: Failure): boolean {
    const chosen = this.#consumer.options?.defaultOrdering !== true || this.#settings?.orderly === true;
    return chosen ? this.#ordering !== "concurrent" : orderingGroupOf(this.#ordering, keyHash) !== 0;
  }
}
