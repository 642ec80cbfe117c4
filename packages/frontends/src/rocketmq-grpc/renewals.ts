/**
 * Renews the invisible time of a push consumer's in-flight messages. RocketMQ's push consumers leave that to the
 * server.
 */
import type { ClusterApi } from "@ordomq/broker";
import { LIMITS, type QueueOffset } from "@ordomq/protocol";
import type { Clock } from "@ordomq/runtime";
import { type SubscriptionRef, updateInFlight } from "./subscription-ref.js";

/** How long a push consumer's messages stay invisible once nobody renews them, as when the renewing node has died. */
export const PUSH_INVISIBLE_MS = 30_000;
const RENEW_EVERY_MS = PUSH_INVISIBLE_MS / 3;
/** The limit is RocketMQ's. A listener that hangs must not keep its message for ever. */
const MAX_RENEWAL_MS = 3 * 3_600_000;
const CALL_TIMEOUT_MS = 5000;
/** Ten times the messages that a client caches. Receipts beyond this number are not renewed. */
const MAX_RECEIPTS = 10_000;

/** The messages of one receive, which share a receipt id. */
interface Receipt {
  readonly subscription: SubscriptionRef;
  readonly sinceMs: number;
  readonly size: number;
  readonly finished: Set<string>;
  renewAtMs: number;
}

/** Keeps invisible the messages that one push consumer has received and has not yet acknowledged or failed. */
export class Renewals {
  readonly #clock: Clock;
  readonly #cluster: ClusterApi;
  readonly #receipts = new Map<string, Receipt>();
  /** By subscription: the last receipt and the connection that it went out on, kept until the client polls again. */
  readonly #unconfirmed = new Map<string, { readonly receiptId: string; readonly peer: string }>();

  constructor(clock: Clock, cluster: ClusterApi) {
    this.#clock = clock;
    this.#cluster = cluster;
  }

  onDelivered(subscription: SubscriptionRef, receiptId: string, size: number, peer: string): void {
    this.#add(subscription, receiptId, size, RENEW_EVERY_MS);
    if (this.#unconfirmed.size < MAX_RECEIPTS) this.#unconfirmed.set(keyOf(subscription), { receiptId, peer });
  }

  /**
   * A client polls again as soon as it has an answer. If it does so on another connection, the answer may have been
   * lost with the first connection, and the Go client never asks for it again. Renewing that receipt would block its
   * order keys for hours.
   */
  onPoll(subscription: SubscriptionRef, peer: string): void {
    const last = this.#unconfirmed.get(keyOf(subscription));
    this.#unconfirmed.delete(keyOf(subscription));
    if (last !== undefined && last.peer !== peer && this.#receipts.get(last.receiptId)?.finished.size === 0)
      this.#receipts.delete(last.receiptId);
  }

  /**
   * A receipt that this node does not know was delivered through another node. The client has its messages, so this
   * node renews them.
   */
  onAckOrChange(subscription: SubscriptionRef, receiptId: string, { queueId, offset }: QueueOffset): void {
    const receipt = this.#receipts.get(receiptId);
    if (receipt === undefined) this.#add(subscription, receiptId, LIMITS.popMessages, 0);
    else if (receipt.finished.add(`${queueId}/${offset}`).size >= receipt.size) this.#receipts.delete(receiptId);
  }

  renewDue(): void {
    const nowMs = this.#clock.now();
    for (const [receiptId, { sinceMs }] of this.#receipts)
      if (nowMs - sinceMs > MAX_RENEWAL_MS) this.#receipts.delete(receiptId);
    const due = [...this.#receipts].filter(([, { renewAtMs }]) => renewAtMs <= nowMs);
    this.#renew(due, PUSH_INVISIBLE_MS, RENEW_EVERY_MS);
  }

  /**
   * Shortens the invisible time of a client that seems to have gone. The next `renewDue` undoes this, if it is in time.
   */
  shorten(invisibleMs: number): void {
    this.#renew([...this.#receipts], invisibleMs, 0);
  }

  clear(): void {
    this.#receipts.clear();
    this.#unconfirmed.clear();
  }

  #add(subscription: SubscriptionRef, receiptId: string, size: number, renewInMs: number): void {
    const sinceMs = this.#clock.now();
    if (this.#receipts.size >= MAX_RECEIPTS) return;
    this.#receipts.set(receiptId, { subscription, sinceMs, size, finished: new Set(), renewAtMs: sinceMs + renewInMs });
  }

  #renew(receipts: readonly (readonly [string, Receipt])[], invisibleMs: number, againInMs: number): void {
    const calls = new Map<string, { readonly subscription: SubscriptionRef; readonly receiptIds: string[] }>();
    for (const [receiptId, receipt] of receipts) {
      const { subscription } = receipt;
      const key = keyOf(subscription);
      const call = calls.get(key) ?? { subscription, receiptIds: [] };
      calls.set(key, call);
      call.receiptIds.push(receiptId);
      receipt.renewAtMs = this.#clock.now() + againInMs;
    }
    for (const { subscription, receiptIds } of calls.values()) {
      while (receiptIds.length > 0)
        void this.#call(subscription, receiptIds.splice(0, LIMITS.popMessages), invisibleMs);
    }
  }

  /** A failure is ignored, since the next renewal is still in time. */
  async #call(subscription: SubscriptionRef, receiptIds: readonly string[], invisibleMs: number): Promise<void> {
    const updates = receiptIds.map((receiptId) => ({
      receiptId,
      action: { $case: "renewMs", value: invisibleMs } as const,
    }));
    const deadlineAtMs = this.#clock.now() + CALL_TIMEOUT_MS;
    const accepted = await updateInFlight(this.#cluster, subscription, updates, deadlineAtMs).catch(() => []);
    for (const [i, receiptId] of receiptIds.entries()) if (accepted[i] === false) this.#receipts.delete(receiptId);
  }
}

function keyOf({ brokerName, group, topic }: SubscriptionRef): string {
  return JSON.stringify([brokerName, group, topic]);
}
