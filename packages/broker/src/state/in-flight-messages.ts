/**
 * Applies the log entries of POP consumption. As in SQS, each delivery logs a visibility timeout, and without an ack by
 * then the message is redelivered. Because that state is in the log, it outlives the leader and the queue's owner.
 * An in-flight message blocks its ordering group, as a failed message does.
 *
 * Applying never checks the visibility timeout. A late ack is accepted until the message has been redelivered.
 */
import { type InFlightUpdate, orderingGroupOf, type PopDeliver, type QueueOffset } from "@ordomq/protocol";
import {
  type AwaitingRetry,
  dueAtMsOf,
  type InFlight,
  type MessageState,
  reasonOf,
  receiptOf,
} from "./message-state.js";
import type { StateObserver } from "./observer.js";
import type { QueueConsumeState } from "./queue-consume-state.js";
import type { Subscription } from "./subscriptions.js";

/** The states in which a message can have a receipt. */
type Delivered = InFlight | AwaitingRetry;

/** A view of one subscription's in-flight messages, which lasts while one entry is applied. */
export class InFlightMessages {
  readonly #subscription: Subscription;
  readonly #timeMs: number;
  readonly #observe: StateObserver;

  constructor(subscription: Subscription, timeMs: number, observe: StateObserver) {
    this.#subscription = subscription;
    this.#timeMs = timeMs;
    this.#observe = observe;
  }

  /** Skips a message whose queue has changed owner, or whose due time has changed, since the leader chose it. */
  deliver({ consumerId, batches }: PopDeliver): void {
    for (const { receiptId, invisibleMs, renewable, messages } of batches) {
      for (const { queueId, epoch, offset, keyHash, dueAtMs } of messages) {
        const queue = this.#subscription.queues[queueId];
        if (queue?.isOwnedBy(consumerId, epoch) !== true || !queue.canTrack(offset)) continue;
        if (dueAtMsOf(queue.pending.get(offset)) !== dueAtMs) continue;
        this.releaseSuccessors({ queueId, offset });
        const attempts = queue.attemptOf(offset);
        queue.put({ kind: "inFlight", offset, keyHash, attempts, receiptId, renewable, ...this.#dueIn(invisibleMs) });
      }
    }
  }

  /** Returns the messages on which the update took effect. */
  update(update: InFlightUpdate): QueueOffset[] {
    const { receiptId, message } = update;
    const { queues } = this.#subscription;
    return (message === undefined ? messagesOfReceipt(queues, receiptId) : [message]).filter(({ queueId, offset }) => {
      const queue = queues[queueId];
      const state = queue?.pending.get(offset);
      if (queue === undefined || !hasReceipt(state, receiptId) || !this.#apply(update, queue, state)) return false;
      this.notify({ queueId, offset });
      return true;
    });
  }

  /**
   * Takes the later messages of this one's ordering group off its receipt. A receiver that has let a message time out
   * must not go on to acknowledge the messages that have to follow it.
   */
  releaseSuccessors({ queueId, offset }: QueueOffset): void {
    const { options, queues } = this.#subscription;
    const groupOf = ({ keyHash }: MessageState): number => orderingGroupOf(options?.ordering ?? "concurrent", keyHash);
    const queue = queues[queueId];
    const timedOut = queue?.pending.get(offset);
    const receiptId = receiptOf(timedOut);
    if (queue === undefined || timedOut === undefined || receiptId === undefined || groupOf(timedOut) === 0) return;
    for (const later of queue.offsetsOfReceipt(receiptId)) {
      const state = queue.pending.get(later);
      if (!hasReceipt(state, receiptId) || later <= offset || groupOf(state) !== groupOf(timedOut)) continue;
      queue.put(this.#released(state));
      this.notify({ queueId, offset: later });
    }
  }

  notify({ queueId, offset }: QueueOffset): void {
    const { group, topic } = this.#subscription;
    this.#observe({ kind: "inFlightChanged", group, topic, queueId, offset });
  }

  #apply({ action, reason }: InFlightUpdate, queue: QueueConsumeState, state: Delivered): boolean {
    switch (action?.$case) {
      case "acknowledge":
        queue.markAcked(state.offset, state.offset + 1);
        return true;
      case "postponeMs":
        queue.put(this.#postponed(state, action.value, reason));
        return true;
      case "renewMs":
        if (state.kind !== "inFlight" || !state.renewable) return false;
        queue.put({ ...state, ...this.#dueIn(action.value) });
        return true;
      case "release":
        queue.put(this.#released(state));
        return true;
      case undefined:
        return false;
    }
  }

  /**
   * A simple consumer may postpone a message just to get more time, so that is a failure only if it gives a reason. A
   * push consumer, whose messages are renewable, postpones only after a failure.
   */
  #postponed(state: Delivered, delayMs: number, reason: string): Delivered {
    const due = this.#dueIn(delayMs);
    if (state.kind === "awaitingRetry") return { ...state, ...due, reason: reason || state.reason };
    if (reason === "" && !state.renewable) return { ...state, ...due };
    const { offset, keyHash, attempts, receiptId } = state;
    const failure = { reason: reason || "the consumer failed on it", receiptId };
    return { kind: "awaitingRetry", offset, keyHash, attempts, ...due, ...failure };
  }

  /** Makes the message due at once. The attempt does not count, because the message itself has not failed. */
  #released(state: Delivered): AwaitingRetry {
    const { offset, keyHash, attempts } = state;
    const reason = reasonOf(state);
    return { kind: "awaitingRetry", offset, keyHash, attempts: attempts - 1, reason, ...this.#dueIn(0) };
  }

  #dueIn(delayMs: number): Pick<Delivered, "dueAtMs" | "delayMs"> {
    return { dueAtMs: this.#timeMs + delayMs, delayMs };
  }
}

export function hasReceipt(state: MessageState | undefined, receiptId: string): state is Delivered {
  return receiptOf(state) === receiptId;
}

export function messagesOfReceipt(queues: readonly QueueConsumeState[], receiptId: string): QueueOffset[] {
  return queues.flatMap((queue, queueId) => queue.offsetsOfReceipt(receiptId).map((offset) => ({ queueId, offset })));
}
