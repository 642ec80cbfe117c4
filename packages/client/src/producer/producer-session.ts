/** A producer's side of the Produce stream to one broker group: framing, flow control and reconnection. */
import {
  BrokerDefinition,
  isTransient,
  LIMITS,
  OrdoError,
  type PackedReceipts,
  type ProduceReply,
  type ProduceRequest,
  type ProducerWelcome,
  type TargetQueue,
  type TransactionCheck,
} from "@ordomq/protocol";
import { type BrokerGroup, type Cluster, LeaderStream, type LeaderStreamHandler } from "@ordomq/routing";
import { coalesced, every, type Timer } from "@ordomq/runtime";
import { emptyRequest, FrameBuilder } from "./frame-builder.js";
import type { PendingSends } from "./pending-sends.js";
import { QueueSender, type SenderSession } from "./queue-sender.js";
import { ReadySenders } from "./ready-senders.js";
import { UnansweredRequests } from "./unanswered-requests.js";

const CLOSE_TIMEOUT_MS = 1000;
/**
 * A broker group counts as down after this much silence. That is longer than a failover takes, so a failover moves no
 * key of a normal topic to another broker group.
 */
const DOWN_AFTER_MS = 2000;
const PING_EVERY_MS = 1000;
const KEY_PAUSE_MS = 100;

export interface SessionOptions extends Pick<SenderSession, "onReroute" | "onStaleQueueMap"> {
  readonly pendingSends: PendingSends;
  /** The producer group and the producer's instance name. Each may be empty. */
  readonly group: string;
  readonly instance: string;
  readonly onDownChanged: () => void;
  /** False once no router refers to the topic's senders. */
  readonly isRouted: (topic: string) => boolean;
  /**
   * Answers a transaction check, and never rejects. If it is set, the session stays connected even with nothing to
   * send.
   */
  readonly onCheck: ((brokerGroup: BrokerGroup, check: TransactionCheck) => Promise<void>) | null;
}

/**
 * One producer's Produce stream to one broker group's leader, with a `QueueSender` for each queue. Once per turn of the
 * event loop, the session gathers the senders' batches into frames. The session outlives connections and leaders: the
 * brokers keep its sequence numbers in the replicated log.
 */
export class ProducerSession implements LeaderStreamHandler<ProduceRequest, ProduceReply>, SenderSession {
  readonly #clock: Cluster["clock"];
  readonly #brokerGroup: BrokerGroup;
  readonly #options: SessionOptions;
  readonly #pendingSends: PendingSends;
  readonly #pinger: Timer | null;
  readonly #stream: LeaderStream<ProduceRequest, ProduceReply>;
  readonly #scheduleFlush: () => void;
  readonly #senders = new Map<string, QueueSender>();
  readonly #unanswered = new UnansweredRequests();
  readonly #readySenders = new ReadySenders(this.#unanswered);
  readonly onReroute: SenderSession["onReroute"];
  readonly onStaleQueueMap: SenderSession["onStaleQueueMap"];
  #usedQueues = 0;
  #sessionId = "";
  /** Nothing goes out before a leader's welcome, so a send that never reached a leader can safely fail as refused. */
  #welcome: ProducerWelcome | null = null;
  #lastError: OrdoError | null = null;
  #pinged = false;
  #down = false;
  #closing = false;

  constructor(cluster: Cluster, brokerGroup: BrokerGroup, options: SessionOptions) {
    this.#clock = cluster.clock;
    this.#brokerGroup = brokerGroup;
    this.#options = options;
    this.#pendingSends = options.pendingSends;
    this.onReroute = options.onReroute;
    this.onStaleQueueMap = options.onStaleQueueMap;
    this.#stream = new LeaderStream(cluster, brokerGroup, BrokerDefinition.methods.produce, this);
    this.#scheduleFlush = coalesced(cluster.clock, () => this.#flush());
    // An idle stream learns that the leader has been replaced only when a ping goes unanswered.
    this.#pinger = options.onCheck === null ? null : every(cluster.clock, PING_EVERY_MS, () => this.#ping());
    if (options.onCheck !== null) this.#scheduleFlush();
  }

  get brokerName(): string {
    return this.#brokerGroup.name;
  }

  get problem(): string {
    return this.#brokerGroup.problemAfter(this.#lastError);
  }

  get down(): boolean {
    return this.#down;
  }

  get needsConnection(): boolean {
    if (this.#closing) return false;
    return this.#down || this.#options.onCheck !== null || !this.#readySenders.allIdle;
  }

  get awaitingReply(): boolean {
    return this.#welcome === null || !this.#unanswered.empty || this.#pinged;
  }

  senderOf(queue: TargetQueue): QueueSender {
    const key = `${queue.topic}/${queue.queueMapId}/${queue.queueId}`;
    const sender = this.#senders.get(key) ?? new QueueSender(queue, this, this.#pendingSends);
    this.#senders.set(key, sender);
    return sender;
  }

  /** Keeps any sender that has used sequence numbers, since a new sender for its queue would use the same ones. */
  deleteUnusedSenders(): void {
    for (const [key, sender] of this.#senders) {
      if (sender.idle && !sender.hasUsedSequences && !this.#options.isRouted(sender.queue.topic))
        this.#senders.delete(key);
    }
  }

  markReady(sender: QueueSender): void {
    this.#readySenders.add(sender);
    this.#scheduleFlush();
  }

  pause(resume: () => void): void {
    this.#clock.after(KEY_PAUSE_MS, () => this.#closing || resume());
  }

  onQueueUsed(): void {
    this.#usedQueues++;
  }

  hello(): ProduceRequest {
    const { group, instance, onCheck } = this.#options;
    const { header } = this.#brokerGroup;
    return {
      ...emptyRequest(),
      hello: {
        header,
        sessionId: this.#sessionId,
        group,
        instance,
        answersChecks: onCheck !== null,
        forwards: false,
      },
    };
  }

  onReply({ welcome, packed, results, checks, pong }: ProduceReply): void {
    if (pong || welcome !== undefined) this.#pinged = false;
    this.#setDown(false);
    if (welcome !== undefined) {
      this.#welcome = welcome;
      this.#lastError = null;
      this.#sessionId = welcome.sessionId;
    }
    for (const check of checks) void this.#answerCheck(check);
    if (packed !== undefined) this.#onReceipts(packed);
    for (const result of results) {
      if (result.refusal?.code === "SESSION_EXPIRED")
        return this.#stream.reconnect(new OrdoError("SESSION_EXPIRED", result.refusal.message));
      this.#unanswered.take(result.requestId)?.onResult(result);
    }
    this.#scheduleFlush();
    this.#pendingSends.changed.notifyAll();
  }

  onSilence(waitedMs: number): void {
    if (waitedMs >= DOWN_AFTER_MS) this.#setDown(true);
  }

  onLost(error: OrdoError | null): void {
    this.#welcome = null;
    this.#lastError = error;
    this.#unanswered.clear();
    if (error?.code === "SESSION_EXPIRED") [this.#sessionId, this.#usedQueues] = ["", 0];
    for (const sender of this.#senders.values()) {
      sender.onDisconnected();
      if (error?.code === "SESSION_EXPIRED") sender.onSessionExpired(error);
      else if (error !== null && !isTransient(error)) sender.refuseWaiting(error);
      if (!sender.idle) this.#readySenders.add(sender);
    }
    this.#pendingSends.changed.notifyAll();
  }

  /** Ends the session on the broker too, if the leader is reachable. Otherwise the session expires there by itself. */
  async close(): Promise<void> {
    this.#closing = true;
    this.#pinger?.cancel();
    if (this.#welcome !== null) this.#stream.send({ ...emptyRequest(), close: true });
    await this.#pendingSends.changed.until(() => this.#welcome === null, CLOSE_TIMEOUT_MS);
    this.#stream.close();
  }

  #onReceipts({ requestIds, offsets, generation }: PackedReceipts): void {
    offsets.forEach((offset, i) => {
      const requestId = requestIds[i] ?? 0;
      const request = this.#unanswered.take(requestId);
      if (request === null) return;
      const receipt = {
        firstSequence: request.firstSequence,
        count: request.count,
        offset,
        duplicates: [],
        generation,
      };
      request.onResult({ requestId, stored: [receipt], refusal: undefined, staleQueueMap: false });
    });
  }

  #renewOnceDrained(): void {
    for (const sender of this.#senders.values()) if (!sender.drained) return;
    this.#stream.send({ ...emptyRequest(), close: true });
    this.#welcome = null;
    [this.#sessionId, this.#usedQueues] = ["", 0];
    for (const sender of this.#senders.values()) sender.onNewSession();
    this.deleteUnusedSenders();
  }

  #setDown(down: boolean): void {
    if (down === this.#down) return;
    this.#down = down;
    this.#options.onDownChanged();
  }

  #ping(): void {
    if (this.#welcome === null || this.#pinged) return;
    this.#pinged = true;
    this.#stream.send({ ...emptyRequest(), ping: true });
  }

  async #answerCheck(check: TransactionCheck): Promise<void> {
    const welcome = this.#welcome;
    await this.#options.onCheck?.(this.#brokerGroup, check);
    // A check's id is valid only on the connection that brought it.
    if (welcome === this.#welcome && !this.#closing) this.#stream.send({ ...emptyRequest(), checked: [check.id] });
  }

  #flush(): void {
    if (this.#closing) return;
    if (this.#welcome === null) return this.#stream.connectIfNeeded();
    // The brokers keep a session's sequence numbers for every queue that it has used, even of deleted topics. So a new
    // session must replace this one before it reaches their limit.
    const needsRenewal = this.#usedQueues >= LIMITS.producerQueues / 2;
    const frames = new FrameBuilder({
      maxBodyBytes: this.#welcome.maxBodyBytes,
      takesPacked: this.#welcome.takesPacked,
      takesConditions: this.#welcome.takesConditions,
      takesNewBatches: !needsRenewal,
      unanswered: this.#unanswered,
      send: (frame): void => this.#stream.send(frame),
    });
    this.#readySenders.transmit(frames);
    frames.flush();
    if (needsRenewal && this.#unanswered.empty) this.#renewOnceDrained();
    this.#pendingSends.changed.notifyAll();
  }
}
