import {
  type AckResult,
  type ConsumeReply,
  type ConsumeRequest,
  type ConsumerHello,
  type Delivery,
  type Failure,
  invalid,
  LIMITS,
  OrdoError,
  type QueueAssignment,
  type QueueEvent,
  type Topic,
} from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import type { Stream } from "@ordomq/transport";
import type { LeaderServices } from "../leader-services.js";
import { ClientStream } from "../leader/client-stream.js";
import type { QueueConsumeState } from "../state/queue-consume-state.js";
import { errorOf } from "../state/result.js";
import { AckCommitter, type AckListener } from "./dispatch/ack-committer.js";
import { ConsumerDispatcher } from "./dispatch/consumer-dispatcher.js";
import type { MemberConnection } from "./membership/consumer-registry.js";
import { type GroupMember, LEASE_MS, type Rebalancer } from "./membership/rebalancer.js";
import { checkHello, subscribe, subscriptionOf, withOrdering } from "./membership/subscribe.js";

/** A frame goes out early once it is this large. */
const FRAME_BYTES = 512 * 1024;
/** More uncommitted reports than a consumer can have messages. */
const MAX_BACKLOG = 300_000;
const MAX_RANGES_PER_ACK = 4 * LIMITS.prefetch;

interface Membership {
  readonly hello: ConsumerHello;
  readonly rebalancer: Rebalancer;
  readonly dispatcher: ConsumerDispatcher;
  readonly ackCommitter: AckCommitter;
}

/** Speaks the consume protocol for one consumer and topic: subscribes it, and relays its leases, messages and reports. */
export class ConsumerStream extends ClientStream<ConsumeRequest, ConsumeReply> implements GroupMember, AckListener {
  readonly #leader: LeaderServices;
  #connection: MemberConnection | null = null;
  #membership: Membership | null = null;
  #frameBytes = 0;
  #toldTopic: Topic | undefined;
  /** As the consumer sent it. */
  #hello: ConsumerHello | null = null;

  constructor(leader: LeaderServices, stream: Stream<ConsumeReply>) {
    super(leader.leadership, stream, leader.context.clock);
    this.#leader = leader;
  }

  get queueIds(): readonly number[] {
    return this.#connection?.hello.queueIds ?? [];
  }

  assign(queueId: number, progress: QueueConsumeState): void {
    if (this.#membership?.dispatcher.start(queueId, progress) !== true) return;
    const {
      epoch,
      committedOffset,
      resetEpoch,
      pending,
      acked,
      unreportedExpired: missed,
      missed: missedTotal,
    } = progress;
    const redriven = [...pending.keys()].filter((offset) => acked.has(offset));
    const value = {
      committedOffset,
      reset: epoch === resetEpoch,
      acked: [...acked.bounds],
      redriven,
      missed,
      missedTotal,
    };
    this.#tell({ queueId, epoch }, { $case: "assigned", value });
  }

  revoke(queueId: number): void {
    const cursor = this.#membership?.dispatcher.cursorOf(queueId);
    if (cursor?.phase !== "delivering") return;
    cursor.phase = "revoked";
    this.#tell({ queueId, epoch: cursor.epoch }, { $case: "revoked", value: true });
  }

  hasReleased({ queueId, epoch }: QueueAssignment): boolean {
    return this.#membership?.dispatcher.cursorOf(queueId, epoch)?.phase === "released";
  }

  inFlight(queueId: number): number {
    return this.#membership?.dispatcher.cursorOf(queueId)?.inFlight ?? 0;
  }

  onStored(queueId: number): void {
    this.#membership?.dispatcher.wake(queueId);
  }

  onWithdrawn(queueId: number, offset: number): void {
    const cursor = this.#membership?.dispatcher.cursorOf(queueId);
    if (cursor === undefined) return;
    cursor.onAcked(offset, offset + 1);
    this.#tell({ queueId, epoch: cursor.epoch }, { $case: "withdrawn", value: offset });
    this.onStored(queueId);
  }

  onRedriven(queueId: number, offset: number): void {
    this.#membership?.dispatcher.cursorOf(queueId)?.onRedriven(offset, this.#leader.context.clock.now());
    this.onStored(queueId);
  }

  onRescheduled(queueId: number, offset: number): void {
    this.#membership?.dispatcher.cursorOf(queueId)?.onRescheduled(offset, this.#leader.context.clock.now());
    this.onStored(queueId);
  }

  onAcked(assignment: QueueAssignment, result: AckResult): void {
    const cursor = this.#membership?.dispatcher.cursorOf(assignment.queueId, assignment.epoch);
    for (const [from, to] of RangeSet.pairs(result.ranges)) cursor?.onAcked(from, to);
    this.#tell(assignment, { $case: "acked", value: result });
    this.onStored(assignment.queueId);
  }

  onFailed(failure: Failure): void {
    const { queueId, epoch, offset } = failure;
    this.#membership?.dispatcher.cursorOf(queueId, epoch)?.onFailed(failure, this.#leader.context.clock.now());
    this.#tell({ queueId, epoch }, { $case: "failed", value: offset });
    this.onStored(queueId);
  }

  onTopic(topic: Topic | undefined): void {
    if (topic === undefined)
      this.close(errorOf(this.leadership.state.topics.notFound(this.#connection?.hello.topic ?? "")));
    else if (this.#orderingIsStale) this.close(new OrdoError("UNAVAILABLE", "the group's ordering has changed"));
    else if (topic !== this.#toldTopic) this.reply.topic = this.#toldTopic = topic;
  }

  evict(cleanly: boolean): void {
    this.close(cleanly ? undefined : new OrdoError("UNAVAILABLE", "the consumer's session has ended"));
  }

  override onDrain(): void {
    super.onDrain();
    this.#membership?.dispatcher.wake();
  }

  protected emptyReply(): ConsumeReply {
    this.#frameBytes = 0;
    return { welcome: undefined, pong: 0, events: [], topic: undefined };
  }

  protected handle(request: ConsumeRequest): void {
    const membership = this.#membership;
    if (membership === null || this.#connection === null) throw invalid("only a welcomed consumer may speak");
    const { hello, rebalancer, dispatcher } = membership;
    this.#connection.lastHeardAtMs = this.#leader.context.clock.now();
    rebalancer.heartbeat(hello.consumerId);
    if (request.ping > 0) this.reply.pong = request.ping;
    this.#book(membership, request);
    dispatcher.release(request.releases);
    if (request.leave) {
      this.#quit();
      rebalancer.leave(hello.consumerId, this);
    } else if (request.releases.length > 0) {
      rebalancer.rebalance();
      dispatcher.wake();
    }
  }

  protected onEnded(): void {
    this.#membership?.rebalancer.disconnect(this.#membership.hello.consumerId, this);
    this.#quit();
  }

  protected async welcome(sent: ConsumerHello): Promise<void> {
    const { coordinator, loans } = this.#leader;
    const hello = withOrdering(this.leadership.state, (this.#hello = sent));
    checkHello(this.#leader, hello);
    loans.filters.check(hello, "consumer");
    this.#connection = coordinator.connection(hello);
    await subscribe(this.#leader, hello);
    if (this.closed) return;
    // Entries that were applied together with the subscription's may have deleted it, or its topic.
    if (this.leadership.state.subscriptions.get(subscriptionOf(hello)) === undefined)
      throw new OrdoError("UNAVAILABLE", "the subscription was deleted as it was made");
    const rebalancer = coordinator.rebalancerOf(subscriptionOf(hello));
    const ackCommitter = new AckCommitter(this.#leader, hello, this, sent.options?.defaultOrdering === true);
    const dispatcher = new ConsumerDispatcher(this.#leader, hello, {
      hasRoom: (): boolean => !this.congested && this.#membership !== null,
      deliver: (assignment, delivery): void => this.#deliver(assignment, delivery),
      skip: (assignment, from, to): void => ackCommitter.acknowledge(assignment, [from, to]),
    });
    this.#membership = { hello, rebalancer, dispatcher, ackCommitter };
    this.reply.welcome = { leaseMs: LEASE_MS, ordering: hello.options?.ordering };
    rebalancer.join(hello.consumerId, this);
    this.onTopic(this.leadership.state.topics.get(hello.topic)?.topic);
  }

  /** The topic's order or the group's settings have changed under a consumer that follows them. It must join again. */
  get #orderingIsStale(): boolean {
    const present = this.#hello && withOrdering(this.leadership.state, this.#hello);
    return present?.options?.ordering !== this.#connection?.hello.options?.ordering;
  }

  #book({ hello, ackCommitter }: Membership, { acks, failures }: ConsumeRequest): void {
    const ends = this.leadership.state.topics.endsOf(hello.topic);
    const queues = this.leadership.state.subscriptions.queues(subscriptionOf(hello));
    const check = ({ queueId, epoch }: QueueAssignment, end: number): void => {
      // An earlier lease can date from before the topic was made anew, or the group was restored.
      const stale = epoch < (queues[queueId]?.epoch ?? 0);
      if (end > (ends[queueId] ?? -1) && !stale) throw invalid(`queue ${queueId} does not reach offset ${end}`);
      if (ackCommitter.backlog >= MAX_BACKLOG) throw new OrdoError("UNAVAILABLE", "too many acks are waiting");
    };
    for (const ack of acks) {
      if (ack.ranges.length > 2 * MAX_RANGES_PER_ACK)
        throw invalid(`an ack may have at most ${MAX_RANGES_PER_ACK} ranges`);
      check(
        ack,
        ack.ranges.reduce((end, bound) => Math.max(end, bound), ack.nextOffset),
      );
      ackCommitter.acknowledge(ack, [0, ack.nextOffset, ...ack.ranges]);
    }
    for (const failure of failures) {
      check(failure, failure.offset + 1);
      ackCommitter.fail(failure);
    }
  }

  #quit(): void {
    this.#membership?.dispatcher.close();
    this.#membership = null;
    if (this.#connection !== null) this.#leader.coordinator.registry.remove(this.#connection);
  }

  #deliver(assignment: QueueAssignment, delivery: Delivery): void {
    this.#tell(assignment, { $case: "delivered", value: delivery });
    this.#frameBytes += delivery.records.length;
    if (this.#frameBytes >= FRAME_BYTES) this.flush();
  }

  #tell({ queueId, epoch }: QueueAssignment, what: QueueEvent["what"]): void {
    this.reply.events.push({ queueId, epoch, what });
  }
}
