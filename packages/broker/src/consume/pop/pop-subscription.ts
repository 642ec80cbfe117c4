/** Defines the member of a consumer group that owns queues on behalf of its POP receivers. */
import {
  type Delivery,
  OrdoError,
  type Position,
  type QueueAssignment,
  type ReceiveRequest,
  type Topic,
  toOrdoError,
} from "@ordomq/protocol";
import { every, type Timer } from "@ordomq/runtime";
import type { LogFormatGate } from "../../leader/log-format-gate.js";
import type { LeaderContext } from "../../leader/leader-context.js";
import { type LeadershipListener, notLeader } from "../../leader/leadership.js";
import type { QueueConsumeState } from "../../state/queue-consume-state.js";
import { errorOf } from "../../state/result.js";
import { AckCommitter } from "../dispatch/ack-committer.js";
import { ConsumerDispatcher } from "../dispatch/consumer-dispatcher.js";
import { ClientWindow } from "../dispatch/delivery-window.js";
import type { MemberConnection } from "../membership/consumer-registry.js";
import type { GroupCoordinator } from "../membership/group-coordinator.js";
import { type GroupMember, type MemberSpec, subscriptionOf } from "../membership/group-member.js";
import type { Rebalancer } from "../membership/rebalancer.js";
import { PopPrefetchBuffer, type PrefetchedMessage } from "./prefetch-buffer.js";
import { type MessageSource, ReceiveQueue, type ReceiveResult } from "./receive-queue.js";

/** The queue owner that the log records for POP. Every leader uses the same id, so a new one can deliver at once. */
export const POP_CONSUMER_ID = "rocketmq-clients";
/** The window of each queue. A key may use a quarter, which fills the batch that RocketMQ's clients ask for. */
const PREFETCH = 128;
const START: Position = { at: { $case: "edge", value: "first" } };
const TICK_MS = 250;
/** After this long without a receive, the subscription leaves its queues to the consumer group's other members. */
const IDLE_MS = 5000;
/** The work of joining the consumer group, in the scheduler's units. */
const JOIN_WORK = 200;

/**
 * Serves all POP receivers of one consumer group and topic. Like a consumer's session, it owns queues and reads them
 * through delivery cursors. Unlike a session, it prefetches into a buffer, and logs each delivery with a visibility
 * timeout. Its receivers have no connection to the leader, so it is itself a client of the scheduler.
 */
export class PopSubscription implements GroupMember, MessageSource, LeadershipListener {
  readonly connection: MemberConnection;
  readonly queueIds: readonly number[] = [];
  readonly #leader: LeaderContext;
  readonly #coordinator: GroupCoordinator;
  readonly #dispatcher: ConsumerDispatcher;
  readonly #buffer: PopPrefetchBuffer;
  readonly #receives: ReceiveQueue;
  readonly #joined: Promise<void>;
  readonly #ticker: Timer;
  readonly #onClosed: () => void;
  #rebalancer: Rebalancer | null = null;
  #closed: OrdoError | null = null;
  #heldBytes = 0;

  /** Throws if the spec conflicts with the consumer group's other members. */
  constructor(
    leader: LeaderContext,
    coordinator: GroupCoordinator,
    logFormat: LogFormatGate,
    spec: MemberSpec,
    onClosed: () => void,
  ) {
    const { context, leadership } = leader;
    leadership.assertActive();
    this.connection = coordinator.register(spec);
    this.#leader = leader;
    this.#coordinator = coordinator;
    this.#onClosed = onClosed;
    leader.scheduler.markPrefetching(this);
    this.#buffer = new PopPrefetchBuffer(spec.options.ordering);
    this.#receives = new ReceiveQueue(leader, spec, this);
    const acks = new AckCommitter(leader, this, subscriptionOf(spec), spec.consumerId);
    this.#dispatcher = new ConsumerDispatcher(
      leader,
      { ...spec, prefetch: PREFETCH, client: this, clientWindow: new ClientWindow() },
      {
        // While no receive waits, nothing is read, and so the filter acknowledges nothing.
        hasCapacity: (): boolean => this.#receives.hasWaiting,
        deliver: (assignment, delivery): void => this.#prefetch(assignment, delivery),
        flush: (): number => {
          this.#countBuffer();
          this.#receives.scheduleRound();
          return 0;
        },
        skip: (assignment, from, to): void => acks.skip(assignment, from, to),
      },
    );
    this.#ticker = every(context.clock, TICK_MS, () => this.#tick());
    leadership.addListener(this);
    this.#joined = this.#join(logFormat).catch((error: unknown) => this.close(toOrdoError(error)));
  }

  get reading(): boolean {
    return this.#dispatcher.reading;
  }

  get unreadable(): string | undefined {
    return this.#dispatcher.unreadable;
  }

  async receive(request: Omit<ReceiveRequest, "header">): Promise<ReceiveResult> {
    await this.#joined;
    if (this.#closed !== null) throw this.#closed;
    this.connection.lastHeardAtMs = this.#nowMs;
    const result = this.#receives.add(request);
    this.#dispatcher.wake();
    return result;
  }

  /** Rejects the waiting receives with the error. Messages that are in flight remain in flight. */
  close(error: OrdoError = new OrdoError("UNAVAILABLE", "the consumer group's POP subscription has closed")): void {
    if (this.#closed !== null) return;
    this.#closed = error;
    this.#onClosed();
    this.#ticker.cancel();
    this.#dispatcher.close();
    this.#buffer.clear();
    this.#countBuffer();
    this.#receives.rejectAll(error);
    this.#leader.leadership.removeListener(this);
    this.#coordinator.registry.remove(this.connection);
    this.#rebalancer?.leave(POP_CONSUMER_ID, this);
  }

  messages(): Iterable<PrefetchedMessage> {
    return this.#buffer.messages();
  }

  takeBack({ queueId, offset, keyHash, cursor }: PrefetchedMessage): void {
    cursor.takeBack({ offset, keyHash }, this.#nowMs);
    this.#wake(queueId);
  }

  assign(queueId: number, queue: QueueConsumeState): void {
    if (this.#dispatcher.start(queueId, queue)) this.#buffer.dropQueue(queueId);
    this.#countBuffer();
  }

  /** The queue is released at once, because its next owner finds the in-flight messages in the replicated state. */
  revoke(queueId: number): void {
    const cursor = this.#dispatcher.cursorOf(queueId);
    if (cursor?.phase !== "delivering") return;
    this.#dispatcher.release({ queueId, epoch: cursor.epoch });
    this.#buffer.dropQueue(queueId);
    this.#countBuffer();
    this.#rebalancer?.rebalance();
  }

  hasReleased(assignment: QueueAssignment): boolean {
    return this.#dispatcher.hasReleased(assignment);
  }

  /**
   * Always 0, because no receiver has seen a prefetched message, and the log records every delivered one as in flight.
   */
  inFlight(): number {
    return 0;
  }

  onStored(queueId: number): void {
    this.#wake(queueId);
  }

  onWithdrawn(queueId: number, offset: number): void {
    this.#dispatcher.cursorOf(queueId)?.onAcked(offset, offset + 1);
    this.#wake(queueId);
  }

  /** The later messages of the key must leave the buffer, or one batch could hold them ahead of the redriven one. */
  onRedriven(queueId: number, offset: number): void {
    this.onRescheduled(queueId, offset);
  }

  /** A prefetched message can always be taken back from the buffer, unlike one that was sent to a consumer. */
  onRescheduled(queueId: number, offset: number): void {
    const cursor = this.#dispatcher.cursorOf(queueId);
    const state = cursor?.queue.pending.get(offset);
    if (cursor === undefined || state === undefined) return;
    cursor.takeBack(state, this.#nowMs);
    cursor.onRescheduled(offset, this.#nowMs);
    this.#wake(queueId);
  }

  onTopic(topic: Topic | undefined): void {
    if (topic !== undefined) return;
    this.close(errorOf(this.#leader.leadership.state.topics.notFound(this.connection.spec.topic)));
  }

  evict(): void {
    this.close();
  }

  onLeadershipEnd(): void {
    this.close(notLeader());
  }

  get #nowMs(): number {
    return this.#leader.context.clock.now();
  }

  async #join(logFormat: LogFormatGate): Promise<void> {
    const { spec } = this.connection;
    await logFormat.require("popDeliver");
    await this.#leader.scheduler.turn("consume", this, JOIN_WORK);
    await this.#coordinator.subscriber.subscribe(spec, START);
    if (this.#closed !== null) return;
    // Deleting a topic notifies only the members that have joined, so check for a deletion during `subscribe`.
    const { topics, subscriptions } = this.#leader.leadership.state;
    if (topics.get(spec.topic) === undefined) return this.onTopic(undefined);
    if (subscriptions.get(subscriptionOf(spec)) === undefined) return this.close();
    this.#rebalancer = this.#coordinator.rebalancerOf(subscriptionOf(spec));
    this.#rebalancer.join(POP_CONSUMER_ID, this);
  }

  #prefetch({ queueId, epoch }: QueueAssignment, delivery: Delivery): void {
    const cursor = this.#dispatcher.cursorOf(queueId, epoch);
    if (cursor === undefined) return;
    this.#buffer.add(queueId, cursor, delivery);
  }

  /** Call this whenever messages may have left the buffer, or the queue may have more to read. */
  #wake(queueId: number): void {
    this.#countBuffer();
    this.#dispatcher.wake(queueId);
  }

  /** The dispatched messages are exactly those in the buffer, and they count against the memory budget. */
  #countBuffer(): void {
    const bytes = this.#dispatcher.dispatchedBytes;
    this.#leader.scheduler.hold(this, bytes - this.#heldBytes);
    this.#heldBytes = bytes;
  }

  #tick(): void {
    const nowMs = this.#nowMs;
    if (this.#receives.hasWaiting || this.#rebalancer === null) this.connection.lastHeardAtMs = nowMs;
    this.#rebalancer?.heartbeat(POP_CONSUMER_ID);
    if (nowMs - this.connection.lastHeardAtMs >= IDLE_MS && !this.#receives.delivering) this.close();
  }
}
