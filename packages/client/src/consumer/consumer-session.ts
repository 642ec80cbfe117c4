import {
  BrokerDefinition,
  Changes,
  coalesced,
  type ConsumeReply,
  type ConsumeRequest,
  type ConsumerHello,
  every,
  isTransient,
  OrdoError,
  type Ordering,
  type QueueEvent,
  type Timer,
  type Topic,
} from "@ordomq/protocol";
import type { BrokerGroup } from "../cluster/broker-group.js";
import type { Cluster } from "../cluster/cluster.js";
import { type Conversation, LeaderStream } from "../cluster/leader-stream.js";
import { type EventSink, FollowerReader } from "./follower-reader.js";
import { Holding, type HoldingOptions, type HoldingOwner } from "./holding.js";

const PING_EVERY_MS = 500;
const GOODBYE_TIMEOUT_MS = 2000;

/**
 * A frame ends after the queue whose acks and failures take it past this count, so it stays far below a broker's limit.
 */
const FRAME_REPORTS = 1000;

const emptyRequest = (): ConsumeRequest => ({
  hello: undefined,
  acks: [],
  failures: [],
  releases: [],
  ping: 0,
  leave: false,
});

export interface SessionOptions extends HoldingOptions {
  /** Called with the topic as this broker group has it, or with null if the broker group does not have it. */
  readonly onTopic: (topic: Topic | null) => void;
}

/**
 * One consumer's Consume stream to one broker group's leader, for one topic. The session passes the leader's events to
 * a `ProcessQueue` for each queue, sends their acks, and pings to renew the lease under which handlers may start.
 */
export class ConsumerSession implements Conversation<ConsumeRequest, ConsumeReply>, HoldingOwner, EventSink {
  /** Notified when the leader has answered, or a process queue may have drained. */
  readonly changes: Changes;
  readonly group: BrokerGroup;
  readonly #hello: ConsumerHello;
  readonly #options: SessionOptions;
  readonly #stream: LeaderStream<ConsumeRequest, ConsumeReply>;
  readonly #scheduleFlush: () => void;
  readonly #pinger: Timer;
  readonly #holdings = new Map<number, Holding>();
  /** The process queues that may have acks, failures or a release to send. */
  readonly #due = new Set<Holding>();
  #reader: FollowerReader | null = null;
  #ordering: Ordering;
  /** Null until this connection's leader has welcomed the consumer. */
  #leaseMs: number | null = null;
  /**
   * When the last hello or ping was sent. The leader counts the lease from receiving it, so the lease here always ends
   * first.
   */
  #spokeAtMs = 0;
  #leaseEndMs = 0;
  #ping = 0;
  #pong = 0;
  #everWelcomed = false;
  /** While `joined` waits, a refusal rejects it instead of going to `onError`. */
  #joining = false;
  #refusal: OrdoError | null = null;
  #phase: "consuming" | "closing" | "leaving" | "left" = "consuming";

  constructor(cluster: Cluster, group: BrokerGroup, hello: Omit<ConsumerHello, "greeting">, options: SessionOptions) {
    this.group = group;
    this.#hello = { ...hello, greeting: group.greeting };
    this.#ordering = hello.terms?.ordering ?? "concurrent";
    this.#options = options;
    this.changes = new Changes(cluster.clock);
    this.#stream = new LeaderStream(cluster, group, BrokerDefinition.methods.consume, this);
    this.#scheduleFlush = coalesced(cluster.clock, () => this.#flush());
    this.#pinger = every(cluster.clock, PING_EVERY_MS, () => this.#sendPing());
    this.#stream.wake();
  }

  get topic(): string {
    return this.#hello.topic;
  }

  get holdings(): ReadonlyMap<number, Holding> {
    return this.#holdings;
  }

  /** The ordering in force, from the leader's last welcome. */
  get ordering(): Ordering {
    return this.#ordering;
  }

  get orderly(): boolean {
    return this.#hello.terms?.defaultOrdering !== true && this.#ordering !== "concurrent";
  }

  get mayStart(): boolean {
    return this.#phase === "consuming" && this.#options.clock.now() < this.#leaseEndMs;
  }

  get wanted(): boolean {
    return this.#phase !== "left";
  }

  get awaiting(): boolean {
    return this.#leaseMs === null || this.#pong < this.#ping;
  }

  /** Resolves once the subscription is committed. */
  async joined(timeoutMs: number): Promise<void> {
    this.#joining = true;
    await this.changes.until(
      () => this.#everWelcomed || this.#refusal !== null || this.#phase !== "consuming",
      timeoutMs,
    );
    this.#joining = false;
    if (this.#everWelcomed) return;
    throw this.#refusal ?? new OrdoError("DEADLINE_EXCEEDED", `cannot subscribe: ${this.group.problem}`);
  }

  hello(): ConsumeRequest {
    this.#spokeAtMs = this.#options.clock.now();
    if (this.#hello.offsetsOnly) this.#reader = new FollowerReader(this.#options.clock, this.group, this.topic, this);
    return { ...emptyRequest(), hello: this.#hello };
  }

  onReply({ welcome, pong, events, topic }: ConsumeReply): void {
    if (topic !== undefined && this.#phase === "consuming") this.#options.onTopic(topic);
    if (welcome !== undefined) {
      this.#leaseMs = welcome.leaseMs;
      this.#ordering = welcome.ordering ?? this.#ordering;
      this.#everWelcomed = true;
      this.#refusal = null;
      for (const holding of this.#holdings.values()) this.onProgress(holding);
      if (this.#phase === "leaving") this.#stream.send({ ...emptyRequest(), leave: true });
    }
    if (welcome !== undefined || pong > this.#pong) {
      this.#pong = Math.max(this.#pong, pong);
      this.#leaseEndMs = this.#spokeAtMs + (this.#leaseMs ?? 0);
      this.#options.inbox.resume();
    }
    if (this.#reader !== null) this.#reader.add(events);
    else for (const event of events) this.#holdingOf(event.queueId).onEvent(event);
    this.changes.announce();
  }

  onEvent(event: QueueEvent): void {
    this.#holdingOf(event.queueId).onEvent(event);
    this.changes.announce();
  }

  /** Reconnects, so that the leader delivers all unacknowledged messages again. */
  onUnreadable(error: OrdoError): void {
    this.#stream.drop(error);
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
    this.changes.announce();
  }

  onProgress(holding: Holding): void {
    this.#due.add(holding);
    this.#scheduleFlush();
  }

  /** Starts no more handlers. Resolves once the running ones have ended and every ack is committed or fenced. */
  async close(timeoutMs: number): Promise<void> {
    this.#phase = "closing";
    const settled = await this.changes.until(
      () => [...this.#holdings.values()].every((holding) => holding.settled),
      timeoutMs,
    );
    if (settled && this.#everWelcomed) {
      // A leave request frees the queues at once. Without one, they move only when the session times out.
      this.#phase = "leaving";
      if (this.#leaseMs !== null) this.#stream.send({ ...emptyRequest(), leave: true });
      await this.changes.until(() => !this.wanted, GOODBYE_TIMEOUT_MS);
    }
    const problem = this.awaiting ? this.group.problem : "a handler is still running";
    this.#phase = "left";
    this.#pinger.cancel();
    this.#stream.close();
    this.#suspend();
    for (const holding of this.#holdings.values()) holding.close();
    this.changes.announce();
    if (!settled)
      throw new OrdoError("DEADLINE_EXCEEDED", `closed before every ack was committed: ${problem}`, {
        outcome: "unknown",
      });
  }

  #flush(): void {
    this.changes.announce();
    if (this.#leaseMs === null || this.#phase === "leaving") return;
    // If a handler blocked the event loop until the lease ended, renew the lease without waiting for the timer.
    if (!this.mayStart && !this.awaiting) this.#sendPing();
    let request = emptyRequest();
    for (const holding of this.#due) {
      holding.speak(request);
      if (request.acks.reduce((count, { ranges }) => count + ranges.length, request.failures.length) < FRAME_REPORTS)
        continue;
      this.#stream.send(request);
      request = emptyRequest();
    }
    this.#due.clear();
    if (request.acks.length + request.failures.length + request.releases.length > 0) this.#stream.send(request);
  }

  /** Keeps pinging while a ping is unanswered, since the pong can be stuck behind deliveries on a slow link. */
  #sendPing(): void {
    if (this.#leaseMs === null || this.#phase === "leaving") return;
    if (this.#pong === this.#ping) {
      this.#ping++;
      this.#spokeAtMs = this.#options.clock.now();
    }
    this.#stream.send({ ...emptyRequest(), ping: this.#ping });
  }

  #suspend(): void {
    this.#reader?.stop();
    for (const holding of this.#holdings.values()) holding.suspend();
  }

  #holdingOf(queueId: number): Holding {
    let holding = this.#holdings.get(queueId);
    if (holding === undefined) {
      holding = new Holding({ topic: this.topic, brokerName: this.group.name, queueId }, this.#options, this);
      this.#holdings.set(queueId, holding);
    }
    return holding;
  }
}
