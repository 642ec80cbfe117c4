/** A consumer's side of the Consume stream to one broker group: deliveries, acks and the lease on its queues. */
import {
  BrokerDefinition,
  type ConsumeReply,
  type ConsumeRequest,
  type ConsumerHello,
  isTransient,
  type Ordering,
  OrdoError,
  type QueueEvent,
  type Topic,
} from "@ordomq/protocol";
import { type BrokerGroup, type Cluster, LeaderStream, type LeaderStreamHandler } from "@ordomq/routing";
import { type Clock, coalesced, Condition, every, type Timer } from "@ordomq/runtime";
import { AckPacer } from "./ack-pacer.js";
import { type EventSink, FollowerReader } from "./follower-reader.js";
import { ProcessQueue, type ProcessQueueOptions, type ProcessQueueSession } from "./process-queue.js";

const PING_EVERY_MS = 500;
const LEAVE_TIMEOUT_MS = 2000;

/**
 * A frame is sent once it has this many acks and failures, so that it stays far below a broker's limit. One queue's
 * acks are never split, so a frame can exceed this count.
 */
const MAX_ACKS_PER_FRAME = 1000;

const emptyRequest = (): ConsumeRequest => ({
  hello: undefined,
  acks: [],
  failures: [],
  releases: [],
  ping: 0,
  leave: false,
});

export interface SessionOptions extends ProcessQueueOptions {
  readonly clock: Clock;
  /** Whether acks may wait a few milliseconds for others. That suits only an application that does not await them. */
  readonly gathersAcks: boolean;
  /** Called with the topic as this broker group has it, or with null if the broker group does not have it. */
  readonly onTopic: (topic: Topic | null) => void;
}

/**
 * One consumer's Consume stream to one broker group's leader, for one topic. The session passes the leader's events to
 * a `ProcessQueue` for each queue, sends their acks, and pings to renew the lease under which handlers may start.
 */
export class ConsumerSession
  implements LeaderStreamHandler<ConsumeRequest, ConsumeReply>, ProcessQueueSession, EventSink
{
  /** Notified when the leader has answered, or a process queue may have drained. */
  readonly changed: Condition;
  readonly brokerGroup: BrokerGroup;
  readonly #hello: ConsumerHello;
  readonly #options: SessionOptions;
  readonly #stream: LeaderStream<ConsumeRequest, ConsumeReply>;
  readonly #scheduleFlush: () => void;
  readonly #pinger: Timer;
  readonly #ackPacer: AckPacer | null;
  readonly #processQueues = new Map<number, ProcessQueue>();
  /** The process queues that may have acks, failures or a release to send. */
  readonly #queuesToFlush = new Set<ProcessQueue>();
  #reader: FollowerReader | null = null;
  #ordering: Ordering;
  /** Null until this connection's leader has welcomed the consumer. */
  #leaseMs: number | null = null;
  /**
   * When the last hello or ping was sent. The leader counts the lease from receiving it, so the lease here always ends
   * first.
   */
  #heartbeatSentAtMs = 0;
  #leaseEndMs = 0;
  #ping = 0;
  #pong = 0;
  #everWelcomed = false;
  /** While `joined` waits, a refusal rejects it instead of going to `onError`. */
  #joining = false;
  #refusal: OrdoError | null = null;
  #phase: "consuming" | "closing" | "leaving" | "left" = "consuming";

  constructor(
    cluster: Cluster,
    brokerGroup: BrokerGroup,
    hello: Omit<ConsumerHello, "header">,
    options: SessionOptions,
  ) {
    this.brokerGroup = brokerGroup;
    this.#hello = { ...hello, header: brokerGroup.header };
    this.#ordering = hello.options?.ordering ?? "concurrent";
    this.#options = options;
    this.changed = new Condition(cluster.clock);
    this.#stream = new LeaderStream(cluster, brokerGroup, BrokerDefinition.methods.consume, this);
    this.#scheduleFlush = coalesced(cluster.clock, () => this.#flush());
    this.#ackPacer = options.gathersAcks ? new AckPacer(cluster.clock, hello.prefetch, () => this.#flush()) : null;
    this.#pinger = every(cluster.clock, PING_EVERY_MS, () => this.#sendPing());
    this.#stream.connectIfNeeded();
  }

  get topic(): string {
    return this.#hello.topic;
  }

  get processQueues(): ReadonlyMap<number, ProcessQueue> {
    return this.#processQueues;
  }

  /** The ordering in force, from the leader's last welcome. */
  get ordering(): Ordering {
    return this.#ordering;
  }

  /** True only if the application asked for an order itself, and did not get it by default. */
  get orderly(): boolean {
    return this.#hello.options?.defaultOrdering !== true && this.#ordering !== "concurrent";
  }

  get mayStart(): boolean {
    return this.#phase === "consuming" && this.#options.clock.now() < this.#leaseEndMs;
  }

  get needsConnection(): boolean {
    return this.#phase !== "left";
  }

  get awaitingReply(): boolean {
    return this.#leaseMs === null || this.#pong < this.#ping;
  }

  /** Resolves once the subscription is committed. */
  async joined(timeoutMs: number): Promise<void> {
    this.#joining = true;
    await this.changed.until(
      () => this.#everWelcomed || this.#refusal !== null || this.#phase !== "consuming",
      timeoutMs,
    );
    this.#joining = false;
    if (this.#everWelcomed) return;
    throw this.#refusal ?? new OrdoError("DEADLINE_EXCEEDED", `cannot subscribe: ${this.brokerGroup.problem}`);
  }

  hello(): ConsumeRequest {
    this.#heartbeatSentAtMs = this.#options.clock.now();
    if (this.#hello.offsetsOnly)
      this.#reader = new FollowerReader(this.#options.clock, this.brokerGroup, this.topic, this);
    return { ...emptyRequest(), hello: this.#hello };
  }

  onReply({ welcome, pong, events, topic }: ConsumeReply): void {
    if (topic !== undefined && this.#phase === "consuming") this.#options.onTopic(topic);
    if (welcome !== undefined) {
      this.#leaseMs = welcome.leaseMs;
      this.#ordering = welcome.ordering ?? this.#ordering;
      this.#everWelcomed = true;
      this.#refusal = null;
      for (const processQueue of this.#processQueues.values()) this.onProgress(processQueue);
      if (this.#phase === "leaving") this.#stream.send({ ...emptyRequest(), leave: true });
    }
    if (welcome !== undefined || pong > this.#pong) {
      this.#pong = Math.max(this.#pong, pong);
      this.#leaseEndMs = this.#heartbeatSentAtMs + (this.#leaseMs ?? 0);
      this.#options.dispatchQueue.resume();
    }
    if (this.#reader !== null) this.#reader.add(events);
    else for (const event of events) this.#dispatch(event);
    this.changed.notifyAll();
  }

  onEvent(event: QueueEvent): void {
    this.#dispatch(event);
    this.changed.notifyAll();
  }

  /** Reconnects, so that the leader delivers all unacknowledged messages again. */
  onUnreadable(error: OrdoError): void {
    this.#stream.reconnect(error);
  }

  onLost(error: OrdoError | null): void {
    this.#leaseMs = null;
    this.#pong = this.#ping;
    this.#suspend();
    if (error?.code === "TOPIC_NOT_FOUND" && !this.#joining) this.#options.onTopic(null);
    if (error === null && this.#phase === "leaving") this.#phase = "left";
    if (error !== null && !isTransient(error)) {
      if (!this.#joining && this.#refusal?.message !== error.message) this.#options.report(error);
      this.#refusal = error;
    }
    this.changed.notifyAll();
  }

  onProgress(processQueue: ProcessQueue): void {
    this.#queuesToFlush.add(processQueue);
    this.#ackPacer?.onHandled();
    this.#scheduleFlush();
  }

  /** Starts no more handlers. Resolves once the running ones have ended and every ack is committed or fenced. */
  async close(timeoutMs: number): Promise<void> {
    this.#phase = "closing";
    this.#scheduleFlush();
    const drained = await this.changed.until(
      () => [...this.#processQueues.values()].every((processQueue) => processQueue.drained),
      timeoutMs,
    );
    if (drained && this.#everWelcomed) {
      // A leave request frees the queues at once. Without one, they move only when the session times out.
      this.#phase = "leaving";
      if (this.#leaseMs !== null) this.#stream.send({ ...emptyRequest(), leave: true });
      await this.changed.until(() => !this.needsConnection, LEAVE_TIMEOUT_MS);
    }
    const problem = this.awaitingReply ? this.brokerGroup.problem : "a handler is still running";
    this.#phase = "left";
    this.#pinger.cancel();
    this.#stream.close();
    this.#suspend();
    for (const processQueue of this.#processQueues.values()) processQueue.close();
    this.changed.notifyAll();
    if (!drained)
      throw new OrdoError("DEADLINE_EXCEEDED", `closed before every ack was committed: ${problem}`, {
        outcome: "unknown",
      });
  }

  #dispatch(event: QueueEvent): void {
    if (event.what?.$case === "delivered") this.#ackPacer?.onDelivered(event.what.value.records.length);
    this.#processQueueOf(event.queueId).onEvent(event);
  }

  #flush(): void {
    this.changed.notifyAll();
    if (this.#leaseMs === null || this.#phase === "leaving" || this.#phase === "left") return;
    // If a handler blocked the event loop until the lease ended, renew the lease without waiting for the timer.
    if (!this.mayStart && !this.awaitingReply) this.#sendPing();
    if (this.#queuesToFlush.size === 0 || this.#acksMayWait()) return;
    this.#ackPacer?.reset();
    let request = emptyRequest();
    let bounds = 0;
    for (const processQueue of this.#queuesToFlush) {
      const { length } = request.acks;
      processQueue.drainAcks(request);
      bounds += request.acks[length]?.ranges.length ?? 0;
      if (bounds + request.failures.length < MAX_ACKS_PER_FRAME) continue;
      this.#stream.send(request);
      request = emptyRequest();
      bounds = 0;
    }
    this.#queuesToFlush.clear();
    if (request.acks.length + request.failures.length + request.releases.length > 0) this.#stream.send(request);
  }

  #acksMayWait(): boolean {
    if (this.#phase !== "consuming") return false;
    return this.#ackPacer?.mayWait([...this.#queuesToFlush].every(({ backlogged }) => backlogged)) === true;
  }

  /** Keeps pinging while a ping is unanswered, since the pong can be stuck behind deliveries on a slow link. */
  #sendPing(): void {
    if (this.#leaseMs === null || this.#phase === "leaving") return;
    if (this.#pong === this.#ping) {
      this.#ping++;
      this.#heartbeatSentAtMs = this.#options.clock.now();
    }
    this.#stream.send({ ...emptyRequest(), ping: this.#ping });
  }

  #suspend(): void {
    this.#reader?.stop();
    for (const processQueue of this.#processQueues.values()) processQueue.suspend();
  }

  #processQueueOf(queueId: number): ProcessQueue {
    let processQueue = this.#processQueues.get(queueId);
    if (processQueue === undefined) {
      processQueue = new ProcessQueue(
        { topic: this.topic, brokerName: this.brokerGroup.name, queueId },
        this.#options,
        this,
      );
      this.#processQueues.set(queueId, processQueue);
    }
    return processQueue;
  }
}
