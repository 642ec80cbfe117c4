/**
 * A loan is a retry that is logged in advance: the message comes again when its term is up, unless its borrower settles
 * it first. So it holds back its order key as a failed message does, and outlives the leader and the queue's owner.
 *
 * No clock ends a loan here. A borrower is heard until its message has been handed to another.
 */
import { laneOf, type Lend, type QueueOffset, type Retry, type Settlement } from "@ordomq/protocol";
import type { StateObserver } from "./observer.js";
import type { Progress } from "./progress.js";
import type { Subscription } from "./subscriptions.js";

/** The loans of one subscription, while one entry is applied. */
export class Loans {
  readonly #subscription: Subscription;
  readonly #timeMs: number;
  readonly #observe: StateObserver;

  constructor(subscription: Subscription, timeMs: number, observe: StateObserver) {
    this.#subscription = subscription;
    this.#timeMs = timeMs;
    this.#observe = observe;
  }

  lend({ consumerId, loans }: Lend): void {
    for (const { loanId, termMs, renewable, messages } of loans) {
      for (const { queueId, epoch, offset, keyHash, dueAtMs } of messages) {
        const progress = this.#subscription.queues[queueId];
        if (progress?.isHeldBy(consumerId, epoch) !== true || !progress.mayRetry(offset)) continue;
        if ((progress.retries.get(offset)?.dueAtMs ?? 0) !== dueAtMs) continue;
        this.recallFollowers({ queueId, offset });
        const failures = progress.attemptOf(offset);
        progress.put({ offset, failures, keyHash, reason: "", loanId, renewable, ...this.#dueIn(termMs) });
      }
    }
  }

  /** Returns the messages on which it took effect. */
  settle(settlement: Settlement): QueueOffset[] {
    const { loanId, message } = settlement;
    const { queues } = this.#subscription;
    return (message === undefined ? messagesOn(queues, loanId) : [message]).filter(({ queueId, offset }) => {
      const progress = queues[queueId];
      const retry = progress?.retries.get(offset);
      if (progress === undefined || retry?.loanId !== loanId || !this.#apply(settlement, progress, retry)) return false;
      this.announce({ queueId, offset });
      return true;
    });
  }

  /** Whoever has let this message lapse must not go on to acknowledge those that have to follow it. */
  recallFollowers({ queueId, offset }: QueueOffset): void {
    const { terms, queues } = this.#subscription;
    const lane = ({ keyHash }: Retry): number => laneOf(terms?.ordering ?? "concurrent", keyHash);
    const progress = queues[queueId];
    const lapsed = progress?.retries.get(offset);
    if (progress === undefined || lapsed?.loanId === undefined || lane(lapsed) === 0) return;
    for (const later of progress.onLoan(lapsed.loanId)) {
      const retry = progress.retries.get(later);
      if (retry === undefined || later <= offset || lane(retry) !== lane(lapsed)) continue;
      progress.put(this.#unlent(retry));
      this.announce({ queueId, offset: later });
    }
  }

  announce({ queueId, offset }: QueueOffset): void {
    const { group, topic } = this.#subscription;
    this.#observe({ kind: "settled", group, topic, queueId, offset });
  }

  #apply({ how, reason }: Settlement, progress: Progress, retry: Retry): boolean {
    switch (how?.$case) {
      case "acknowledge":
        progress.settle(retry.offset, retry.offset + 1);
        return true;
      case "postponeMs": {
        const usual = retry.renewable === true ? "the consumer failed on it" : retry.reason;
        progress.put({ ...retry, ...this.#dueIn(how.value), renewable: false, reason: reason || usual });
        return true;
      }
      case "renewMs":
        if (retry.renewable === true) progress.put({ ...retry, ...this.#dueIn(how.value) });
        return retry.renewable === true;
      case "giveBack":
        progress.put(this.#unlent(retry));
        return true;
      case undefined:
        return false;
    }
  }

  /** The attempt does not count, since the message never had its turn. */
  #unlent({ offset, failures, keyHash, reason }: Retry): Retry {
    return { offset, failures: failures - 1, keyHash, reason, ...this.#dueIn(0) };
  }

  #dueIn(delayMs: number): Pick<Retry, "dueAtMs" | "delayMs"> {
    return { dueAtMs: this.#timeMs + delayMs, delayMs };
  }
}

export function messagesOn(queues: readonly Progress[], loanId: string): QueueOffset[] {
  return queues.flatMap((progress, queueId) => progress.onLoan(loanId).map((offset) => ({ queueId, offset })));
}
