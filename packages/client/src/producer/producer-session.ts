import {
  BrokerDefinition,
  type Check,
  coalesced,
  every,
  isTransient,
  type Lane as LaneName,
  LIMITS,
  OrdoError,
  type ProduceReply,
  type ProduceRequest,
  type ProduceResult,
  type Timer,
} from "@ordomq/protocol";
import type { BrokerGroup } from "../cluster/broker-group.js";
import type { Cluster } from "../cluster/cluster.js";
import { type Conversation, LeaderStream } from "../cluster/leader-stream.js";
import { Lane, type LaneOwner, type Outlet } from "./lane.js";
import type { Ledger } from "./ledger.js";

/** The most bytes that may be in flight to one broker group's leader. */
const WINDOW_BYTES = 8 * 1024 * 1024;
const REQUEST_OVERHEAD_BYTES = 256;
const FRAME_BYTES = 256 * 1024;
const GOODBYE_TIMEOUT_MS = 1000;
/** This is longer than a failover takes, so that a failover moves no key of a normal topic to another broker group. */
const DOWN_AFTER_MS = 2000;
const PING_EVERY_MS = 1000;

const emptyRequest = (): ProduceRequest => ({
  hello: undefined,
  batches: [],
  seals: [],
  close: false,
  ping: false,
  checked: [],
  answersFor: undefined,
});

export interface SessionOptions extends Pick<LaneOwner, "onDetour" | "onStaleLayout"> {
  readonly ledger: Ledger;
  /** The producer group and the producer's instance name. Each may be empty. */
  readonly group: string;
  readonly instance: string;
  /** Set if the producer sends for others. */
  readonly relay: { readonly answersFor: readonly string[] } | null;
  readonly onDownChanged: () => void;
  /** False once no router refers to the topic's senders. */
  readonly isRouted: (topic: string) => boolean;
  /**
   * Answers a transaction check, and never rejects. If it is set, the session stays connected even with nothing to
   * send.
   */
  readonly onCheck: ((group: BrokerGroup, check: Check) => Promise<void>) | null;
}

/**
 * One producer's Produce stream to one broker group's leader, with a `QueueSender` for each queue. Once per turn of the
 * event loop, the session gathers the senders' batches into frames. The session outlives connections and leaders: the
 * brokers keep its sequence numbers in the replicated log.
 */
export class ProducerSession implements Conversation<ProduceRequest, ProduceReply>, LaneOwner {
  readonly #group: BrokerGroup;
  readonly #options: SessionOptions;
  readonly #ledger: Ledger;
  readonly #pinger: Timer | null;
  readonly #stream: LeaderStream<ProduceRequest, ProduceReply>;
  readonly #scheduleFlush: () => void;
  readonly #lanes = new Map<string, Lane>();
  /** The senders that may have something to send, in round-robin order. */
  readonly #due = new Set<Lane>();
  readonly #unanswered = new Map<
    number,
    { readonly bytes: number; readonly onResult: (result: ProduceResult) => void }
  >();
  readonly onDetour: LaneOwner["onDetour"];
  readonly onStaleLayout: LaneOwner["onStaleLayout"];
  #unansweredBytes = 0;
  #usedLanes = 0;
  #nextRequestId = 1;
  #sessionId = "";
  /** Nothing goes out before a leader's welcome, so a send that never reached a leader can safely fail as refused. */
  #welcome: { readonly maxBodyBytes: number } | null = null;
  #lastError: OrdoError | null = null;
  #pinged = false;
  #down = false;
  #closing = false;

  constructor(cluster: Cluster, group: BrokerGroup, options: SessionOptions) {
    this.#group = group;
    this.#options = options;
    this.#ledger = options.ledger;
    this.onDetour = options.onDetour;
    this.onStaleLayout = options.onStaleLayout;
    this.#stream = new LeaderStream(cluster, group, BrokerDefinition.methods.produce, this);
    this.#scheduleFlush = coalesced(cluster.clock, () => this.#flush());
    // An idle stream learns that the leader has been replaced only when a ping goes unanswered.
    this.#pinger = options.onCheck === null ? null : every(cluster.clock, PING_EVERY_MS, () => this.#ping());
    if (options.onCheck !== null) this.#scheduleFlush();
  }

  get brokerName(): string {
    return this.#group.name;
  }

  get problem(): string {
    return this.#group.problemAfter(this.#lastError);
  }

  get down(): boolean {
    return this.#down;
  }

  get wanted(): boolean {
    if (this.#closing) return false;
    if (this.#down || this.#options.onCheck !== null) return true;
    for (const lane of this.#due) if (!lane.idle) return true;
    return false;
  }

  get awaiting(): boolean {
    return this.#welcome === null || this.#unanswered.size > 0 || this.#pinged;
  }

  lane(name: LaneName): Lane {
    const key = `${name.topic}/${name.layoutId}/${name.queueId}`;
    const lane = this.#lanes.get(key) ?? new Lane(name, this, this.#ledger);
    this.#lanes.set(key, lane);
    return lane;
  }

  /** Keeps any sender that has used sequence numbers, since a new sender for its queue would use the same ones. */
  forgetLanes(): void {
    for (const [key, lane] of this.#lanes) {
      if (lane.idle && !lane.used && !this.#options.isRouted(lane.name.topic)) this.#lanes.delete(key);
    }
  }

  wake(lane: Lane): void {
    this.#due.add(lane);
    this.#scheduleFlush();
  }

  /** Call when the topics that a relay answers for have changed. */
  announceTopics(): void {
    const { relay } = this.#options;
    if (relay === null || this.#welcome === null || this.#closing) return;
    this.#stream.send({ ...emptyRequest(), answersFor: { topics: [...relay.answersFor] } });
  }

  hello(): ProduceRequest {
    const { group, instance, onCheck, relay } = this.#options;
    const { greeting } = this.#group;
    return {
      ...emptyRequest(),
      hello: {
        greeting,
        sessionId: this.#sessionId,
        group,
        instance,
        answersChecks: onCheck !== null,
        relays: relay !== null,
      },
    };
  }

  onReply({ welcome, results, checks, pong }: ProduceReply): void {
    if (pong || welcome !== undefined) this.#pinged = false;
    this.#setDown(false);
    if (welcome !== undefined) {
      this.#welcome = welcome;
      this.#lastError = null;
      this.#sessionId = welcome.sessionId;
      this.announceTopics();
    }
    for (const check of checks) void this.#answer(check);
    for (const result of results) {
      if (result.refusal?.code === "SESSION_EXPIRED")
        return this.#stream.drop(new OrdoError("SESSION_EXPIRED", result.refusal.message));
      const request = this.#unanswered.get(result.requestId);
      this.#unanswered.delete(result.requestId);
      this.#unansweredBytes -= request?.bytes ?? 0;
      request?.onResult(result);
    }
    this.#scheduleFlush();
    this.#ledger.changes.announce();
  }

  onSilence(waitedMs: number): void {
    if (waitedMs >= DOWN_AFTER_MS) this.#setDown(true);
  }

  onLost(error: OrdoError | null): void {
    this.#welcome = null;
    this.#lastError = error;
    this.#unanswered.clear();
    this.#unansweredBytes = 0;
    if (error?.code === "SESSION_EXPIRED") [this.#sessionId, this.#usedLanes] = ["", 0];
    for (const lane of this.#lanes.values()) {
      lane.onDisconnected();
      if (error?.code === "SESSION_EXPIRED") lane.onSessionExpired(error);
      else if (error !== null && !isTransient(error)) lane.refuseWaiting(error);
      if (!lane.idle) this.#due.add(lane);
    }
    this.#ledger.changes.announce();
  }

  /** Ends the session on the broker too, if the leader is reachable. Otherwise the session expires there by itself. */
  async close(): Promise<void> {
    this.#closing = true;
    this.#pinger?.cancel();
    if (this.#welcome !== null) this.#stream.send({ ...emptyRequest(), close: true });
    await this.#ledger.changes.until(() => this.#welcome === null, GOODBYE_TIMEOUT_MS);
    this.#stream.close();
  }

  #renewOnceSettled(): void {
    for (const lane of this.#lanes.values()) if (!lane.settled) return;
    this.#stream.send({ ...emptyRequest(), close: true });
    this.#welcome = null;
    [this.#sessionId, this.#usedLanes] = ["", 0];
    for (const lane of this.#lanes.values()) lane.onNewSession();
    this.forgetLanes();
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

  async #answer(check: Check): Promise<void> {
    const welcome = this.#welcome;
    await this.#options.onCheck?.(this.#group, check);
    // A check's id is valid only on the connection that brought it.
    if (welcome === this.#welcome && !this.#closing) this.#stream.send({ ...emptyRequest(), checked: [check.id] });
  }

  #flush(): void {
    if (this.#closing) return;
    if (this.#welcome === null) return this.#stream.wake();
    let frame = emptyRequest();
    let frameBytes = 0;
    const track = (bytes: number, onResult: (result: ProduceResult) => void): number => {
      frameBytes += bytes;
      this.#unansweredBytes += bytes;
      this.#unanswered.set(this.#nextRequestId, { bytes, onResult });
      return this.#nextRequestId++;
    };
    // The brokers keep a session's sequence numbers for every queue that it has used, even of deleted topics. So a new
    // session must replace this one before it reaches their limit.
    const worn = this.#usedLanes >= LIMITS.producerQueues / 2;
    const outlet: Outlet = {
      maxBodyBytes: this.#welcome.maxBodyBytes,
      takesNewBatches: !worn,
      sendBatch: (batch, onResult): void => {
        frame.batches.push({ ...batch, requestId: track(batch.records.length + REQUEST_OVERHEAD_BYTES, onResult) });
      },
      sendSeal: (seal, onResult): void =>
        void frame.seals.push({ ...seal, requestId: track(REQUEST_OVERHEAD_BYTES, onResult) }),
    };
    for (const lane of this.#due) {
      if (this.#unansweredBytes >= WINDOW_BYTES) break;
      this.#due.delete(lane);
      const { used } = lane;
      if (lane.transmit(outlet)) this.#due.add(lane);
      if (lane.used && !used) this.#usedLanes++;
      if (frameBytes < FRAME_BYTES) continue;
      this.#stream.send(frame);
      frame = emptyRequest();
      frameBytes = 0;
    }
    if (frameBytes > 0) this.#stream.send(frame);
    if (worn && this.#unanswered.size === 0) this.#renewOnceSettled();
    this.#ledger.changes.announce();
  }
}
