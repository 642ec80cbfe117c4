/**
 * A loan is a retry that is logged in advance: the message comes again when its term is up, unless its borrower settles
 * it first. So it holds back its order key as a failed message does, and outlives the leader and the queue's owner.
 *
 * No clock ends a loan here. A borrower is heard until its message has been handed to another.
 */
import { type InFlightUpdate, orderingGroupOf, type PopDeliver, type QueueOffset, type Retry } from "@ordomq/protocol";
import type { StateObserver } from "./observer.js";
import type { QueueConsumeState } from "./queue-consume-state.js";
import type { Subscription } from "./subscriptions.js";

/** The loans of one subscription, while one entry is applied. */
export class InFlightMessages {
  readonly #subscription: Subscription;
  readonly #timeMs: number;
  readonly #observe: StateObserver;

  constructor(subscription: Subscription, timeMs: number, observe: StateObserver) {
    this.#subscription = subscription;
    this.#timeMs = timeMs;
    this.#observe = observe;
  }

  deliver({ consumerId, batches }: PopDeliver): void {
    for (const { receiptId, invisibleMs, renewable, messages } of batches) {
      for (const { queueId, epoch, offset, keyHash, dueAtMs } of messages) {
        const progress = this.#subscription.queues[queueId];
        if (progress?.isOwnedBy(consumerId, epoch) !== true || !progress.mayRetry(offset)) continue;
        if ((progress.pending.get(offset)?.dueAtMs ?? 0) !== dueAtMs) continue;
        this.recallFollowers({ queueId, offset });
        const failures = progress.attemptOf(offset);
        progress.put({ offset, failures, keyHash, reason: "", receiptId, renewable, ...this.#dueIn(invisibleMs) });
      }
    }
  }

  /** Returns the messages on which it took effect. */
  update(update: InFlightUpdate): QueueOffset[] {
    const { receiptId, message } = update;
    const { queues } = this.#subscription;
    return (message === undefined ? messagesOfReceipt(queues, receiptId) : [message]).filter(({ queueId, offset }) => {
      const progress = queues[queueId];
      const retry = progress?.pending.get(offset);
      if (progress === undefined || retry?.receiptId !== receiptId || !this.#apply(update, progress, retry))
        return false;
      this.notify({ queueId, offset });
      return true;
    });
  }

  /** Whoever has let this message lapse must not go on to acknowledge those that have to follow it. */
  recallFollowers({ queueId, offset }: QueueOffset): void {
    const { options, queues } = this.#subscription;
    const lane = ({ keyHash }: Retry): number => orderingGroupOf(options?.ordering ?? "concurrent", keyHash);
    const progress = queues[queueId];
    const lapsed = progress?.pending.get(offset);
    if (progress === undefined || lapsed?.receiptId === undefined || lane(lapsed) === 0) return;
    for (const later of progress.offsetsOfReceipt(lapsed.receiptId)) {
      const retry = progress.pending.get(later);
      if (retry === undefined || later <= offset || lane(retry) !== lane(lapsed)) continue;
      progress.put(this.#released(retry));
      this.notify({ queueId, offset: later });
    }
  }

  notify({ queueId, offset }: QueueOffset): void {
    const { group, topic } = this.#subscription;
    this.#observe({ kind: "settled", group, topic, queueId, offset });
  }

  #apply({ action, reason }: InFlightUpdate, progress: QueueConsumeState, retry: Retry): boolean {
    switch (action?.$case) {
      case "acknowledge":
        progress.markAcked(retry.offset, retry.offset + 1);
        return true;
      case "postponeMs": {
        const usual = retry.renewable === true ? "the consumer failed on it" : retry.reason;
        progress.put({ ...retry, ...this.#dueIn(action.value), renewable: false, reason: reason || usual });
        return true;
      }
      case "renewMs":
        if (retry.renewable === true) progress.put({ ...retry, ...this.#dueIn(action.value) });
        return retry.renewable === true;
      case "release":
        progress.put(this.#released(retry));
        return true;
      case undefined:
        return false;
    }
  }

  /** The attempt does not count, since the message never had its turn. */
  #released({ offset, failures, keyHash, reason }: Retry): Retry {
    return { offset, failures: failures - 1, keyHash, reason, ...this.#dueIn(0) };
  }

  #dueIn(delayMs: number): Pick<Retry, "dueAtMs" | "delayMs"> {
    return { dueAtMs: this.#timeMs + delayMs, delayMs };
  }
}

export function messagesOfReceipt(queues: readonly QueueConsumeState[], receiptId: string): QueueOffset[] {
  return queues.flatMap((progress, queueId) =>
    progress.offsetsOfReceipt(receiptId).map((offset) => ({ queueId, offset })),
  );
}
