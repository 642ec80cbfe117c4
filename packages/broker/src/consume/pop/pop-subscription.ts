import {
  type ConsumerHello,
  OrdoError,
  type PopBatchMessage,
  type PopMessage,
  type ReceiveRequest,
  toOrdoError,
  type Topic,
} from "@ordomq/protocol";
import { coalesced, every, type Timer } from "@ordomq/runtime";
import type { LeaderServices } from "../../leader-services.js";
import { inBackground, type LeadershipListener, notLeader } from "../../leader/leadership.js";
import { messagesOfReceipt } from "../../state/in-flight-messages.js";
import { errorOf } from "../../state/result.js";
import { DEAD_LETTER_BYTES_IN_FLIGHT } from "../dispatch/ack-committer.js";
import type { MemberConnection } from "../membership/consumer-registry.js";
import type { Rebalancer } from "../membership/rebalancer.js";
import { subscribe, subscriptionOf } from "../membership/subscribe.js";
import { cutsOrderingGroupShort, distribute } from "./distribute.js";
import { maxAttemptsOf, POP_CONSUMER_ID } from "./group-config.js";
import { PopPrefetchBuffer, type PrefetchedMessage, type PrefetchListener } from "./prefetch-buffer.js";

const TICK_MS = 250;
/** With no borrower for this long, the lender leaves its queues to the group's other members. */
const IDLE_MS = 5000;
/** How long a round waits for a read that may fill a batch, and how often it looks. */
const LINGER_MS = { most: 100, step: 2 } as const;

/** "repeat" if the loan has been made already. */
export type ReceiveResult = PopMessage[] | "repeat";

interface PendingReceive {
  readonly request: ReceiveRequest;
  readonly resolve: (answer: ReceiveResult) => void;
  readonly reject: (error: unknown) => void;
  readonly timer: Timer;
}

/**
 * Stands in a consumer group for all who borrow from one topic. It holds queues as any member does, and hands their
 * messages on through the log. One round is in flight at a time, so each sees the loans of the last.
 */
export class PopSubscription implements PrefetchListener, LeadershipListener {
  readonly connection: MemberConnection;
  readonly #leader: LeaderServices;
  readonly #buffer: PopPrefetchBuffer;
  readonly #joined: Promise<void>;
  readonly #ticker: Timer;
  readonly #scheduleRound: () => void;
  readonly #onClosed: () => void;
  /** By loan id, in the order in which they came. */
  readonly #waiting = new Map<string, PendingReceive>();
  #rebalancer: Rebalancer | null = null;
  #delivering = false;
  #linger: { readonly untilMs: number; readonly timer: Timer } | null = null;
  #closed: OrdoError | null = null;

  /** Throws if it does not fit the group. */
  constructor(leader: LeaderServices, hello: ConsumerHello, onClosed: () => void) {
    const { context, leadership, coordinator } = leader;
    leadership.assertActive();
    this.connection = coordinator.connection(hello);
    this.#leader = leader;
    this.#onClosed = onClosed;
    this.#buffer = new PopPrefetchBuffer(leader, hello, this);
    this.#scheduleRound = coalesced(context.clock, () => inBackground(this.#deliver(), context.halt));
    this.#ticker = every(context.clock, TICK_MS, () => this.#tick());
    leadership.addListener(this);
    this.#joined = this.#join().catch((error: unknown) => this.close(toOrdoError(error)));
  }

  get hasDemand(): boolean {
    return this.#waiting.size > 0;
  }

  async receive(request: ReceiveRequest): Promise<ReceiveResult> {
    const { clock } = this.#leader.context;
    const { receiptId, waitMs } = request;
    await this.#joined;
    if (this.#closed !== null) throw this.#closed;
    this.connection.lastHeardAtMs = clock.now();
    this.#takeWaiting(receiptId)?.resolve([]);
    return new Promise((resolve, reject) => {
      const timer = clock.after(waitMs, () => this.#takeWaiting(receiptId)?.resolve([]));
      this.#waiting.set(receiptId, { request, resolve, reject, timer });
      this.#buffer.refill();
      this.#scheduleRound();
    });
  }

  /** Those who wait get the error. The loans stand. */
  close(error: OrdoError = new OrdoError("UNAVAILABLE", "the group's lender has left")): void {
    if (this.#closed !== null) return;
    this.#closed = error;
    this.#onClosed();
    this.#ticker.cancel();
    this.#linger?.timer.cancel();
    this.#buffer.close();
    for (const receiptId of this.#waiting.keys()) this.#takeWaiting(receiptId)?.reject(error);
    this.#leader.leadership.removeListener(this);
    this.#leader.coordinator.registry.remove(this.connection);
    this.#rebalancer?.leave(POP_CONSUMER_ID, this.#buffer);
  }

  onPrefetched(): void {
    this.#scheduleRound();
  }

  onReleased(): void {
    this.#leader.context.clock.defer(() => this.#closed ?? this.#rebalancer?.rebalance());
  }

  onTopic(topic: Topic | undefined): void {
    if (topic === undefined)
      this.close(errorOf(this.#leader.leadership.state.topics.notFound(this.connection.hello.topic)));
  }

  onEvicted(): void {
    this.close();
  }

  onLeadershipEnd(): void {
    this.close(notLeader());
  }

  async #join(): Promise<void> {
    const { leadership, features, coordinator } = this.#leader;
    const { hello } = this.connection;
    await features.require("popDeliver");
    await subscribe(this.#leader, hello);
    if (this.#closed !== null) return;
    // A deletion of the topic that was logged around the subscription has told only those who had joined by then.
    const { topics, subscriptions } = leadership.state;
    if (topics.get(hello.topic) === undefined) return this.onTopic(undefined);
    if (subscriptions.get(subscriptionOf(hello)) === undefined) return this.close();
    this.#rebalancer = coordinator.rebalancerOf(subscriptionOf(hello));
    this.#rebalancer.join(POP_CONSUMER_ID, this.#buffer);
  }

  #tick(): void {
    const nowMs = this.#leader.context.clock.now();
    if (this.hasDemand || this.#rebalancer === null) this.connection.lastHeardAtMs = nowMs;
    this.#rebalancer?.heartbeat(POP_CONSUMER_ID);
    if (nowMs - this.connection.lastHeardAtMs >= IDLE_MS && !this.#delivering) this.close();
  }

  #takeWaiting(receiptId: string): PendingReceive | undefined {
    const receive = this.#waiting.get(receiptId);
    this.#waiting.delete(receiptId);
    receive?.timer.cancel();
    return receive;
  }

  async #deliver(): Promise<void> {
    if (this.#delivering) return;
    this.#delivering = true;
    for (let entries = this.#round(); entries.length > 0; entries = this.#round()) await Promise.all(entries);
    this.#delivering = false;
  }

  #round(): Promise<void>[] {
    const queues = this.#leader.leadership.state.subscriptions.queues(subscriptionOf(this.connection.hello));
    for (const [receiptId, { request }] of this.#waiting) {
      const delivered = messagesOfReceipt(queues, receiptId).some(
        ({ queueId, offset }) => queues[queueId]?.pending.get(offset)?.renewable === request.renewable,
      );
      if (delivered) this.#takeWaiting(receiptId)?.resolve("repeat");
    }
    const receives = [...this.#waiting.values()];
    const linger = this.#linger;
    this.#linger = null;
    linger?.timer.cancel();
    if (receives.length === 0) return [];
    const exhausted: PrefetchedMessage[] = [];
    const demands = receives.map(({ request: { maxMessages, renewable, onePerKey } }) => ({
      maxMessages,
      onePerOrderingGroup: renewable || onePerKey,
    }));
    const shares = distribute(this.#deliverable(exhausted), demands);
    if (this.#buffer.filling && cutsOrderingGroupShort(shares, demands) && this.#lingers(linger?.untilMs)) return [];
    const allocations = receives.map((receive, i) => ({ receive, items: shares[i] ?? [] }));
    const filled = allocations.filter(({ items }) => items.length > 0);
    return [...exhausted.map((item) => this.#deadLetter(item)), ...(filled.length > 0 ? [this.#commit(filled)] : [])];
  }

  /** Returns false once the round has waited long enough. */
  #lingers(untilMs = this.#leader.context.clock.now() + LINGER_MS.most): boolean {
    const { clock } = this.#leader.context;
    if (clock.now() >= untilMs) return false;
    this.#linger = { untilMs, timer: clock.after(LINGER_MS.step, this.#scheduleRound) };
    return true;
  }

  /** Sets aside the items whose last attempt has lapsed. */
  *#deliverable(exhausted: PrefetchedMessage[]): Generator<PrefetchedMessage> {
    const { state } = this.#leader.leadership;
    let bytes = 0;
    for (const item of this.#buffer.items()) {
      const retry = item.cursor.progress.pending.get(item.offset);
      if (retry?.receiptId === undefined || retry.failures < maxAttemptsOf(state, this.connection.hello, item.keyHash))
        yield item;
      else if (bytes < DEAD_LETTER_BYTES_IN_FLIGHT) {
        exhausted.push(item);
        bytes += item.slice.records.length;
      }
    }
  }

  #deadLetter(item: PrefetchedMessage): Promise<void> {
    const { group, topic } = this.connection.hello;
    const { queueId, offset, cursor, slice } = item;
    const { failures: attempts = 0, reason = "", receiptId, dueAtMs } = cursor.progress.pending.get(offset) ?? {};
    const origin = { topic, instance: "", queueId, offset, attempts, reason: reason || "not acknowledged in time" };
    const value = {
      group,
      origin,
      consumerId: POP_CONSUMER_ID,
      epoch: cursor.epoch,
      requestId: "",
      receiptId,
      dueAtMs,
    };
    const done = (): void => this.#buffer.takeBack(item);
    return this.#leader.leadership.commitThen({ $case: "deadLetter", value }, done, slice.records);
  }

  async #commit(
    allocations: readonly { readonly receive: PendingReceive; readonly items: readonly PrefetchedMessage[] }[],
  ): Promise<void> {
    const { group, topic } = this.connection.hello;
    const batches = allocations.map(({ receive: { request }, items }) => {
      const { receiptId, invisibleMs, renewable } = request;
      this.#takeWaiting(receiptId);
      return { receiptId, invisibleMs, renewable, messages: items.map(batchMessageOf) };
    });
    const answer = (): void => {
      for (const { receive, items } of allocations) {
        // From the back, or the feed would set each aside behind the one before, and have to read it again.
        for (const item of items.toReversed()) this.#buffer.takeBack(item);
        receive.resolve(items.flatMap((item) => popMessageOf(item, receive.request.receiptId)));
      }
    };
    try {
      await this.#leader.leadership.commitThen(
        { $case: "popDeliver", value: { group, topic, consumerId: POP_CONSUMER_ID, batches } },
        answer,
      );
    } catch (error) {
      for (const { receive } of allocations) receive.reject(error);
    }
  }
}

function batchMessageOf({ queueId, offset, keyHash, cursor }: PrefetchedMessage): PopBatchMessage {
  return { queueId, epoch: cursor.epoch, offset, keyHash, dueAtMs: cursor.progress.pending.get(offset)?.dueAtMs ?? 0 };
}

/** Nothing, if the log has not put the item on that loan. */
function popMessageOf({ queueId, offset, slice, cursor }: PrefetchedMessage, receiptId: string): PopMessage | [] {
  const retry = cursor.progress.pending.get(offset);
  return retry?.receiptId === receiptId ? { queueId, delivery: { ...slice, attempt: retry.failures } } : [];
}
