/** Implements `ConsumerSession` on the leader, for push and pull consumers. */
import {
  type Ack,
  type AckResult,
  type EmitResult,
  type EmittingAck,
  type Failure,
  invalid,
  LIMITS,
  OrdoError,
  type QueueAssignment,
  type Topic,
  toOrdoError,
} from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import type { EmitCommitter, Emitter } from "../../emit/emit-committer.js";
import type { LeaderContext } from "../../leader/leader-context.js";
import { type LeadershipListener, notLeader } from "../../leader/leadership.js";
import type { ClientId } from "../../leader/work-scheduler.js";
import type { QueueConsumeState } from "../../state/queue-consume-state.js";
import { errorOf } from "../../state/result.js";
import type { SubscriptionName } from "../../state/subscriptions.js";
import { AckCommitter, type AckListener } from "../dispatch/ack-committer.js";
import { ConsumerDispatcher } from "../dispatch/consumer-dispatcher.js";
import type { ClientWindow } from "../dispatch/delivery-window.js";
import type { MemberConnection } from "../membership/consumer-registry.js";
import type { FilterGuard } from "../membership/filter-guard.js";
import type { GroupCoordinator } from "../membership/group-coordinator.js";
import { type GroupMember, subscriptionOf } from "../membership/group-member.js";
import { LEASE_MS, type Rebalancer } from "../membership/rebalancer.js";
import { type ConsumerSpec, memberSpecOf, validateConsumer } from "./consumer-spec.js";
import { RetryPolicy } from "./retry-policy.js";
import type { ConsumerSession, ConsumerSessionListener } from "./session-api.js";

/** The limit on uncommitted acks and failures. It exceeds the number of messages that a consumer can hold. */
const MAX_BACKLOG = 300_000;
const MAX_RANGES_PER_ACK = 4 * LIMITS.prefetch;
/** The work of each step, in the scheduler's units. */
const WORK = { register: 100, join: 100, frame: 50 } as const;

/** The services of the leader that all sessions share. */
export interface SessionServices {
  readonly coordinator: GroupCoordinator;
  readonly filters: FilterGuard;
  readonly emits: EmitCommitter;
}

/** The parts that exist from when the consumer has joined until it leaves or disconnects. */
interface Joined {
  readonly connection: MemberConnection;
  readonly rebalancer: Rebalancer;
  readonly dispatcher: ConsumerDispatcher;
  readonly acks: AckCommitter;
  readonly retryPolicy: RetryPolicy;
  readonly emitter: Emitter;
}

/**
 * The leader's session with one push or pull consumer of one topic. It joins the consumer group, delivers the queues
 * that are assigned to the consumer, and commits the consumer's acks and failures. It knows no wire protocol.
 */
export class LocalConsumerSession implements ConsumerSession, GroupMember, AckListener, LeadershipListener {
  readonly #leader: LeaderContext;
  readonly #coordinator: GroupCoordinator;
  readonly #emits: EmitCommitter;
  readonly #consumer: ConsumerSpec;
  readonly #client: ClientId;
  readonly #clientWindow: ClientWindow;
  /** The bytes that this session has counted against the memory budget. */
  #unsentBytes = 0;
  /** Null once the session is closed. */
  #listener: ConsumerSessionListener | null;
  #connection: MemberConnection | null = null;
  #joined: Joined | null = null;
  #reportedTopic: Topic | undefined;

  /** Throws if the leadership has ended. Any other refusal reaches the listener. */
  constructor(
    leader: LeaderContext,
    { coordinator, filters, emits }: SessionServices,
    consumer: ConsumerSpec,
    listener: ConsumerSessionListener,
    clientWindow: ClientWindow,
  ) {
    this.#leader = leader;
    this.#coordinator = coordinator;
    this.#emits = emits;
    this.#consumer = consumer;
    this.#listener = listener;
    this.#client = listener.connection ?? this;
    this.#clientWindow = clientWindow;
    leader.leadership.addListener(this);
    leader.scheduler.enqueue("consume", this.#client, () => {
      if (this.#listener === null) return 0;
      this.#join(filters).catch((error: unknown) => this.#end(toOrdoError(error)));
      // A newcomer is compared with each member of its consumer group.
      return WORK.register + coordinator.registry.sizeOf(consumer.group);
    });
  }

  get queueIds(): readonly number[] {
    return this.#consumer.queueIds;
  }

  get reading(): boolean {
    return this.#joined?.dispatcher.reading === true;
  }

  heartbeat(): void {
    const { connection, rebalancer } = this.#requireJoined();
    connection.lastHeardAtMs = this.#nowMs;
    rebalancer.heartbeat(this.#consumer.consumerId);
  }

  acknowledge(ack: Ack): void {
    const joined = this.#requireJoined();
    if (ack.ranges.length > 2 * MAX_RANGES_PER_ACK)
      throw invalid(`an ack may have at most ${MAX_RANGES_PER_ACK} ranges`);
    const end = ack.ranges.reduce((most, bound) => Math.max(most, bound), ack.nextOffset);
    this.#checkReport(joined, ack, end);
    joined.acks.acknowledge(ack, [0, ack.nextOffset, ...ack.ranges]);
  }

  emit(ack: EmittingAck): void {
    const joined = this.#requireJoined();
    const end = ack.offsets.reduce((most, offset) => Math.max(most, offset + 1), 0);
    this.#checkReport(joined, ack, end);
    this.#emits.commit(joined.emitter, ack);
  }

  fail(failure: Failure): void {
    const joined = this.#requireJoined();
    const { acks, retryPolicy } = joined;
    this.#checkReport(joined, failure, failure.offset + 1);
    acks.fail(
      { ...failure, delayMs: retryPolicy.delayMs(failure), reason: failure.reason.slice(0, LIMITS.reasonLength) },
      retryPolicy.isExhausted(failure) ? "deadLetter" : "retry",
    );
  }

  release(assignments: readonly QueueAssignment[]): void {
    const { dispatcher, rebalancer } = this.#requireJoined();
    if (assignments.length === 0) return;
    for (const assignment of assignments) dispatcher.release(assignment);
    rebalancer.rebalance();
    dispatcher.wake();
  }

  leave(): void {
    const { rebalancer } = this.#requireJoined();
    this.#stopDelivering();
    rebalancer.leave(this.#consumer.consumerId, this);
  }

  resume(): void {
    this.#joined?.dispatcher.wake();
  }

  scheduleWrite(write: () => void): void {
    this.#leader.scheduler.run("consume", this.#client, () => {
      write();
      return WORK.frame;
    });
  }

  close(): void {
    if (this.#listener === null) return;
    this.#holdUnsent(-this.#unsentBytes);
    this.#listener = null;
    this.#leader.leadership.removeListener(this);
    this.#joined?.rebalancer.disconnect(this.#consumer.consumerId, this);
    this.#stopDelivering();
  }

  assign(queueId: number, queue: QueueConsumeState): void {
    if (this.#joined?.dispatcher.start(queueId, queue) !== true) return;
    const { epoch, committedOffset, acked } = queue;
    this.#listener?.onAssigned(
      { queueId, epoch },
      {
        committedOffset,
        reset: epoch === queue.resetEpoch,
        acked: [...acked.bounds],
        redriven: [...queue.pending.keys()].filter((offset) => queue.isRedriven(offset)),
        missed: queue.unreportedExpired,
        missedTotal: queue.missed,
      },
    );
  }

  revoke(queueId: number): void {
    const cursor = this.#joined?.dispatcher.cursorOf(queueId);
    if (cursor?.phase !== "delivering") return;
    cursor.phase = "revoked";
    this.#listener?.onRevoked({ queueId, epoch: cursor.epoch });
  }

  hasReleased(assignment: QueueAssignment): boolean {
    return this.#joined?.dispatcher.hasReleased(assignment) === true;
  }

  inFlight(queueId: number): number {
    return this.#joined?.dispatcher.cursorOf(queueId)?.dispatchedCount ?? 0;
  }

  onStored(queueId: number): void {
    this.#joined?.dispatcher.wake(queueId);
  }

  onWithdrawn(queueId: number, offset: number): void {
    const cursor = this.#joined?.dispatcher.cursorOf(queueId);
    if (cursor === undefined) return;
    cursor.onAcked(offset, offset + 1);
    this.#listener?.onWithdrawn({ queueId, epoch: cursor.epoch }, offset);
    this.#joined?.dispatcher.wake(queueId);
  }

  onRedriven(queueId: number, offset: number): void {
    this.#joined?.dispatcher.cursorOf(queueId)?.onRedriven(offset, this.#nowMs);
    this.#joined?.dispatcher.wake(queueId);
  }

  onRescheduled(queueId: number, offset: number): void {
    this.#joined?.dispatcher.cursorOf(queueId)?.onRescheduled(offset, this.#nowMs);
    this.#joined?.dispatcher.wake(queueId);
  }

  onTopic(topic: Topic | undefined): void {
    const { state } = this.#leader.leadership;
    if (topic === undefined) return this.#end(errorOf(state.topics.notFound(this.#consumer.topic)));
    // If the ordering that the consumer inherits from the topic or its consumer group has changed, it must rejoin.
    if (memberSpecOf(state, this.#consumer).options.ordering !== this.#connection?.spec.options.ordering)
      return this.#end(new OrdoError("UNAVAILABLE", "the consumer group's ordering has changed"));
    if (topic === this.#reportedTopic) return;
    this.#reportedTopic = topic;
    this.#listener?.onTopicChanged(topic);
  }

  evict(cleanly: boolean): void {
    this.#end(cleanly ? undefined : new OrdoError("UNAVAILABLE", "the consumer's session has ended"));
  }

  onAcked({ queueId, epoch }: QueueAssignment, result: AckResult): void {
    const cursor = this.#joined?.dispatcher.cursorOf(queueId, epoch);
    for (const [from, to] of RangeSet.pairs(result.ranges)) cursor?.onAcked(from, to);
    this.#listener?.onAcked({ queueId, epoch }, result);
    this.#joined?.dispatcher.wake(queueId);
  }

  onFailed(failure: Failure): void {
    const { queueId, epoch, offset } = failure;
    this.#joined?.dispatcher.cursorOf(queueId, epoch)?.takeBack(failure, this.#nowMs);
    this.#listener?.onFailed({ queueId, epoch }, offset);
    this.#joined?.dispatcher.wake(queueId);
  }

  onLeadershipEnd(): void {
    this.#end(notLeader());
  }

  get #nowMs(): number {
    return this.#leader.context.clock.now();
  }

  async #join(filters: FilterGuard): Promise<void> {
    const leader = this.#leader;
    const consumer = this.#consumer;
    const spec = validateConsumer(leader.leadership.state, leader.context.config, consumer);
    const { consumerId, options } = spec;
    const name = subscriptionOf(spec);
    filters.check(spec, "session");
    const connection = (this.#connection = this.#coordinator.register(spec));
    await this.#coordinator.subscriber.subscribe(spec, consumer.start);
    await leader.scheduler.turn("consume", this.#client, WORK.join);
    if (this.#listener === null) return;
    // Entries that were applied since the subscription's may have deleted it, or its topic.
    if (leader.leadership.state.subscriptions.get(name) === undefined)
      throw new OrdoError("UNAVAILABLE", "the subscription was deleted as it was made");
    const rebalancer = this.#coordinator.rebalancerOf(name);
    const acks = new AckCommitter(leader, this.#client, name, consumerId, this);
    const dispatcher = new ConsumerDispatcher(
      leader,
      { ...consumer, options, client: this.#client, clientWindow: this.#clientWindow },
      {
        hasCapacity: (): boolean => this.#joined !== null && this.#listener?.congested === false,
        deliver: (assignment, delivery): void => this.#listener?.onMessages(assignment, delivery),
        flush: (bytes): number => this.#flush(bytes),
        onIdle: (): void => acks.wake(),
        skip: (assignment, from, to): void => acks.skip(assignment, from, to),
        onUnreadable: (assignment, problem): void => this.#listener?.onUnreadable?.(assignment, problem),
      },
    );
    const retryPolicy = new RetryPolicy(leader, consumer, options.ordering);
    this.#joined = { connection, rebalancer, dispatcher, acks, retryPolicy, emitter: this.#emitterOf(name) };
    this.#listener.onOpened({ leaseMs: LEASE_MS, ordering: options.ordering });
    rebalancer.join(consumerId, this);
    this.onTopic(leader.leadership.state.topics.get(spec.topic)?.topic);
  }

  #emitterOf(name: SubscriptionName): Emitter {
    return {
      name,
      consumerId: this.#consumer.consumerId,
      client: this.#client,
      unanswered: new Set(),
      isOpen: (): boolean => this.#joined !== null,
      mayPublish: (topic): boolean => this.#listener?.mayPublish(topic) === true,
      onResult: (assignment, result, ranges): void => this.#onEmitted(assignment, result, ranges),
      onFenced: (assignment): void => this.onAcked(assignment, { committedOffset: 0, ranges: [], fenced: true }),
      onError: (error): void => this.#end(error),
    };
  }

  #onEmitted({ queueId, epoch }: QueueAssignment, result: EmitResult, ranges: readonly number[]): void {
    const cursor = this.#joined?.dispatcher.cursorOf(queueId, epoch);
    for (const [from, to] of RangeSet.pairs(ranges)) cursor?.onAcked(from, to);
    this.#listener?.onEmitted({ queueId, epoch }, result);
    this.#joined?.dispatcher.wake(queueId);
  }

  #flush(bytes: number): number {
    if (this.#listener?.flush === undefined) return 0;
    this.#holdUnsent(bytes);
    this.#listener.flush(() => this.#holdUnsent(-bytes));
    return WORK.frame;
  }

  /** Closing gives back all bytes at once, since a connection that has ended reports no more writes. */
  #holdUnsent(bytes: number): void {
    if (this.#listener === null) return;
    this.#unsentBytes += bytes;
    this.#leader.scheduler.hold(this.#client, bytes);
  }

  #requireJoined(): Joined {
    if (this.#joined === null) throw invalid("the consumer has not joined yet, or has left");
    return this.#joined;
  }

  /** Throws if an ack or a failure reaches beyond the queue's end, or if too many wait to be committed. */
  #checkReport({ connection: { spec }, acks }: Joined, { queueId, epoch }: QueueAssignment, end: number): void {
    const { topics, subscriptions } = this.#leader.leadership.state;
    if (end > (topics.endsOf(spec.topic)[queueId] ?? -1)) {
      // An earlier assignment can date from before the topic was recreated, or the broker group was restored.
      const stale = epoch < (subscriptions.queues(subscriptionOf(spec))[queueId]?.epoch ?? 0);
      if (!stale) throw invalid(`queue ${queueId} does not reach offset ${end}`);
    }
    if (acks.backlog >= MAX_BACKLOG) throw new OrdoError("UNAVAILABLE", "too many acks are waiting");
  }

  #stopDelivering(): void {
    this.#joined?.dispatcher.close();
    this.#joined = null;
    if (this.#connection !== null) this.#coordinator.registry.remove(this.#connection);
  }

  #end(error?: OrdoError): void {
    const listener = this.#listener;
    this.close();
    listener?.onClosed(error);
  }
}
