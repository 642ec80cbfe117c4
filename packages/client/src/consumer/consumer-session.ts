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
  type Timer,
} from "@ordomq/protocol";
import type { BrokerGroup } from "../cluster/broker-group.js";
import type { Cluster } from "../cluster/cluster.js";
import { type Conversation, LeaderStream } from "../cluster/leader-stream.js";
import { QueueWorker, type WorkerOptions, type WorkerOwner } from "./queue-worker.js";

const PING_EVERY_MS = 500;
const GOODBYE_TIMEOUT_MS = 2000;

const emptyRequest = (): ConsumeRequest => ({ hello: undefined, acks: [], releases: [], ping: 0, leave: false });

/** One consumer's conversation with one broker group. */
export class ConsumerSession implements Conversation<ConsumeRequest, ConsumeReply>, WorkerOwner {
  readonly #group: BrokerGroup;
  readonly #hello: ConsumerHello;
  readonly #options: WorkerOptions;
  readonly #stream: LeaderStream<ConsumeRequest, ConsumeReply>;
  readonly #changes: Changes;
  readonly #scheduleFlush: () => void;
  readonly #pinger: Timer;
  readonly #workers = new Map<number, QueueWorker>();
  /** Workers that may have an ack or a release to send. */
  readonly #due = new Set<QueueWorker>();
  /** In the order in which they were held up, so that each gets its turn however short the lease. */
  readonly #stalled = new Set<QueueWorker>();
  /** Null until this connection's leader has welcomed the consumer. */
  #leaseMs: number | null = null;
  /** The leader counts the lease from hearing us, so ours counts from speaking and always ends first. */
  #spokeAtMs = 0;
  #leaseEndMs = 0;
  #ping = 0;
  #pong = 0;
  #everWelcomed = false;
  /** While `joined` waits, it is the one to tell of a refusal. */
  #joining = false;
  #refusal: OrdoError | null = null;
  #phase: "consuming" | "closing" | "leaving" | "left" = "consuming";

  constructor(cluster: Cluster, group: BrokerGroup, hello: Omit<ConsumerHello, "greeting">, options: WorkerOptions) {
    this.#group = group;
    this.#hello = { ...hello, greeting: group.greeting };
    this.#options = options;
    this.#changes = new Changes(cluster.clock);
    this.#stream = new LeaderStream(cluster, group, BrokerDefinition.methods.consume, this);
    this.#scheduleFlush = coalesced(cluster.clock, () => this.#flush());
    this.#pinger = every(cluster.clock, PING_EVERY_MS, () => this.#sendPing());
    this.#stream.wake();
  }

  get brokerName(): string {
    return this.#group.name;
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
    await this.#changes.until(
      () => this.#everWelcomed || this.#refusal !== null || this.#phase !== "consuming",
      timeoutMs,
    );
    this.#joining = false;
    if (this.#everWelcomed) return;
    throw this.#refusal ?? new OrdoError("DEADLINE_EXCEEDED", `cannot subscribe: ${this.#group.problem}`);
  }

  hello(): ConsumeRequest {
    this.#spokeAtMs = this.#options.clock.now();
    return { ...emptyRequest(), hello: this.#hello };
  }

  onReply({ welcome, pong, acked, grants, deliveries, revocations }: ConsumeReply): void {
    if (welcome !== undefined) {
      this.#leaseMs = welcome.leaseMs;
      this.#everWelcomed = true;
      this.#refusal = null;
      for (const worker of this.#workers.values()) this.onProgress(worker);
      if (this.#phase === "leaving") this.#stream.send({ ...emptyRequest(), leave: true });
    }
    if (welcome !== undefined || pong > this.#pong) {
      this.#pong = Math.max(this.#pong, pong);
      this.#leaseEndMs = this.#spokeAtMs + (this.#leaseMs ?? 0);
      this.#wakeWorkers();
    }
    for (const result of acked) this.#workers.get(result.queueId)?.onAckResult(result);
    for (const grant of grants) this.#workerOf(grant.queueId).grant(grant);
    for (const delivery of deliveries) this.#workers.get(delivery.queueId)?.deliver(delivery);
    for (const { queueId, epoch } of revocations) this.#workers.get(queueId)?.revoke(epoch);
    for (const { queueId } of [...acked, ...revocations])
      if (this.#workerOf(queueId).settled) this.onProgress(this.#workerOf(queueId));
    this.#changes.announce();
  }

  onLost(error: OrdoError | null): void {
    this.#leaseMs = null;
    this.#pong = this.#ping;
    for (const worker of this.#workers.values()) worker.suspend();
    if (error === null && this.#phase === "leaving") this.#phase = "left";
    if (error !== null && !isTransient(error)) {
      if (!this.#joining && this.#refusal?.message !== error.message) this.#options.report(error);
      this.#refusal = error;
    }
    this.#changes.announce();
  }

  onProgress(worker: QueueWorker): void {
    this.#due.add(worker);
    this.#scheduleFlush();
  }

  onStalled(worker: QueueWorker): void {
    this.#stalled.add(worker);
  }

  /** Starts no more handlers. Resolves once those that run have ended and every ack is committed or fenced. */
  async close(timeoutMs: number): Promise<void> {
    this.#phase = "closing";
    this.#wakeWorkers();
    const settled = await this.#changes.until(
      () => [...this.#workers.values()].every((worker) => worker.settled),
      timeoutMs,
    );
    if (settled && this.#everWelcomed) {
      // A goodbye hands the queues on at once. Without one, they move when the session times out.
      this.#phase = "leaving";
      if (this.#leaseMs !== null) this.#stream.send({ ...emptyRequest(), leave: true });
      await this.#changes.until(() => !this.wanted, GOODBYE_TIMEOUT_MS);
    }
    const problem = this.awaiting ? this.#group.problem : "a handler is still running";
    this.#phase = "left";
    this.#pinger.cancel();
    this.#stream.close();
    this.#changes.announce();
    if (!settled)
      throw new OrdoError("DEADLINE_EXCEEDED", `closed before every ack was committed: ${problem}`, {
        outcome: "unknown",
      });
  }

  #flush(): void {
    this.#changes.announce();
    if (this.#leaseMs === null || this.#phase === "leaving") return;
    // After a handler that blocked for long, the next one need not wait for the timer.
    if (!this.mayStart && !this.awaiting) this.#sendPing();
    const request = emptyRequest();
    for (const worker of this.#due) {
      const ack = worker.pendingAck;
      const epoch = worker.takeRelease();
      if (ack !== null) request.acks.push(ack);
      if (epoch !== null) request.releases.push({ queueId: worker.queueId, epoch });
    }
    this.#due.clear();
    if (request.acks.length + request.releases.length > 0) this.#stream.send(request);
  }

  /** Pings go on while one is unanswered, since its answer can be stuck behind deliveries on a slow link. */
  #sendPing(): void {
    if (this.#leaseMs === null || this.#phase === "leaving") return;
    if (this.#pong === this.#ping) {
      this.#ping++;
      this.#spokeAtMs = this.#options.clock.now();
    }
    this.#stream.send({ ...emptyRequest(), ping: this.#ping });
  }

  #wakeWorkers(): void {
    for (const worker of [...this.#stalled, ...this.#workers.values()]) worker.wake();
    this.#stalled.clear();
  }

  #workerOf(queueId: number): QueueWorker {
    const worker = this.#workers.get(queueId) ?? new QueueWorker(queueId, this.#options, this);
    this.#workers.set(queueId, worker);
    return worker;
  }
}
