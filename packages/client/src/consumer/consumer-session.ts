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
import { EmitChecker } from "./emit-checker.js";
import { type EventSink, FollowerReader } from "./follower-reader.js";
import { ProcessQueue, type ProcessQueueOptions, type ProcessQueueSession } from "./process-queue.js";

const PING_EVERY_MS = 500;
const LEAVE_TIMEOUT_MS = 2000;

/**
 * A frame is sent once it has this many acks and failures, so that it stays far below a broker's limit. One queue's
 * acks are never split, so a frame can exceed this count.
 */
const MAX_ACKS_PER_FRAME = 1000;

/** A frame is also sent once it has this much of emitted messages. */
const MAX_EMITTED_BYTES_PER_FRAME = 512 * 1024;
/** No handler starts while this much has been emitted and is not committed. */
const MAX_HELD_EMITTED_BYTES = 16 * 1024 * 1024;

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
  readonly emitChecker: EmitChecker;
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
  #emittedBytes = 0;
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
    this.emitChecker = new EmitChecker(cluster, brokerGroup);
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
    return this.#emittedBytes < MAX_HELD_EMITTED_BYTES && this.hasLease;
  }

  /** False while the consumer is closing, or cannot be sure that its queues are still assigned to it. */
  get hasLease(): boolean {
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
      this.emitChecker.leaderTakesEmits = welcome.takesEmits === true;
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

  onEmittedBytes(change: number): void {
    const wasFull = this.#emittedBytes >= MAX_HELD_EMITTED_BYTES;
    this.#emittedBytes += change;
    if (wasFull && this.#emittedBytes < MAX_HELD_EMITTED_BYTES) this.#options.dispatchQueue.resume();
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
    const waiting = this.#emittedBytes > 0 ? "emitted messages wait for the leader" : "a handler is still running";
    const problem = this.awaitingReply ? this.brokerGroup.problem : waiting;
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
    if (!this.hasLease && !this.awaitingReply) this.#sendPing();
    if (this.#queuesToFlush.size === 0 || this.#acksMayWait()) return;
    this.#ackPacer?.reset();
    let request = emptyRequest();
    let [bounds, emittedBytes] = [0, 0];
    for (const processQueue of this.#queuesToFlush) {
      const { length } = request.acks;
      const emitting = request.emitting?.acks.length ?? 0;
      processQueue.drainAcks(request);
      const ack = request.emitting?.acks[emitting];
      emittedBytes += ack?.records.length ?? 0;
      bounds += ack?.offsets.length ?? 0;
      bounds += request.acks[length]?.ranges.length ?? 0;
      if (bounds + request.failures.length < MAX_ACKS_PER_FRAME && emittedBytes < MAX_EMITTED_BYTES_PER_FRAME) continue;
      this.#stream.send(request);
      request = emptyRequest();
      bounds = emittedBytes = 0;
    }
    this.#queuesToFlush.clear();
    const { acks, failures, releases, emitting } = request;
    if (acks.length + failures.length + releases.length > 0 || emitting !== undefined) this.#stream.send(request);
  }

  #acksMayWait(): boolean {
    if (this.#phase !== "consuming") return false;
    // Emitted messages gather by themselves while their queue's last ack is under way, and others wait to read them.
    for (const { hasEmits } of this.#queuesToFlush) if (hasEmits) return false;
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
