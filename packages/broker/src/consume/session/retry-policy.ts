import { type Failure, LIMITS, type Ordering, RETRY_DEFAULTS } from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import { delayOfLevel } from "../../config.js";
import { type Attempter, isOrderly, maxAttemptsOf } from "../dispatch/retry-limit.js";
import type { ConsumerSpec } from "./consumer-spec.js";

/** Decides when a message that a push or pull consumer has failed on is retried, and when it becomes a dead letter. */
export class RetryPolicy {
  readonly #leader: LeaderContext;
  readonly #attempter: Attempter;

  /** `ordering` is the one in force, which the consumer may have inherited. */
  constructor(leader: LeaderContext, { group, topic, options, maxRetries }: ConsumerSpec, ordering: Ordering) {
    this.#leader = leader;
    this.#attempter = { group, topic, options: { ordering, defaultOrdering: options?.defaultOrdering }, maxRetries };
  }

  /** A delay that the consumer has asked for overrides the default. */
  delayMs(failure: Failure): number {
    return Math.min(LIMITS.delayMs, failure.delayMs ?? this.#defaultDelayMs(failure));
  }

  isExhausted({ attempt, keyHash }: Failure): boolean {
    return attempt >= maxAttemptsOf(this.#leader.leadership.state, this.#attempter, keyHash);
  }

  #defaultDelayMs({ attempt, keyHash }: Failure): number {
    const { leadership, context } = this.#leader;
    return isOrderly(leadership.state, this.#attempter, keyHash)
      ? RETRY_DEFAULTS.orderlyRetryMs
      : delayOfLevel(RETRY_DEFAULTS.firstRetryLevel + attempt - 1, context.config.delayLevelsMs);
  }
}
