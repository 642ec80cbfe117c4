/**
 * A producer session with a leader on another node, over a Produce stream. Calls that are made together go out as
 * one frame. Like a local session, it ends with that leader, and its caller then resumes it by id.
 */
import {
  type AnsweredChecks,
  type Batch,
  BrokerDefinition,
  type Fence,
  OrdoError,
  type ProduceReply,
  type ProduceRequest,
} from "@ordomq/protocol";
import { type BrokerGroup, type Cluster, LeaderStream, type LeaderStreamHandler } from "@ordomq/routing";
import type {
  AppendResult,
  ProducerListener,
  ProducerOptions,
  ProducerSession,
} from "../../produce/producer-session.js";

/** How much may be on its way to the leader without a result. */
const WINDOW_BYTES = 8 * 1024 * 1024;
/** With `ITEM_OVERHEAD_BYTES`, this also keeps a frame under the leader's limit on batches and fences. */
const FRAME_BYTES = 256 * 1024;
const ITEM_OVERHEAD_BYTES = 256;
/**
 * A ping goes out only after this long without a frame. A stuck leader is detected by its silence, and pongs would hide
 * that silence.
 */
const PING_AFTER_MS = 500;

type Done = (result: AppendResult) => void;

export class RemoteProducerSession implements ProducerSession, LeaderStreamHandler<ProduceRequest, ProduceReply> {
  sessionId = "";
  maxBodyBytes = 0;
  /** True only until the first connection, so that the stream follows no later leader, which may be this node. */
  needsConnection = true;
  readonly #routing: Cluster;
  readonly #hello: ProduceRequest["hello"];
  readonly #listener: ProducerListener;
  readonly #stream: LeaderStream<ProduceRequest, ProduceReply>;
  readonly #unanswered = new Map<number, { readonly bytes: number; readonly done: Done }>();
  /** Set until the leader's welcome. */
  #opening: { resolve(session: ProducerSession): void; reject(error: OrdoError): void } | null = null;
  #frame: ProduceRequest | null = null;
  #frameBytes = 0;
  #sentAtMs = 0;
  #unansweredBytes = 0;
  #nextRequestId = 1;
  #pinged = false;
  #ending = false;
  #closed = false;

  private constructor(routing: Cluster, group: BrokerGroup, options: ProducerOptions, listener: ProducerListener) {
    this.#routing = routing;
    this.#hello = { ...options, header: group.header };
    this.#listener = listener;
    this.#stream = new LeaderStream(routing, group, BrokerDefinition.methods.produce, this);
  }

  /** Connects to the node that `group` knows as its leader at this moment. */
  static open(
    routing: Cluster,
    group: BrokerGroup,
    options: ProducerOptions,
    listener: ProducerListener,
  ): Promise<ProducerSession> {
    return new Promise((resolve, reject) => {
      const session = new RemoteProducerSession(routing, group, options, listener);
      session.#opening = { resolve, reject };
      session.#stream.connectIfNeeded();
    });
  }

  get mustWait(): boolean {
    return this.#unansweredBytes >= WINDOW_BYTES;
  }

  get awaitingReply(): boolean {
    return this.#opening !== null || this.#unanswered.size > 0 || this.#pinged || this.#ending;
  }

  heartbeat(): void {
    if (this.#pinged || this.#routing.clock.now() - this.#sentAtMs < PING_AFTER_MS) return;
    this.#pinged = this.#nextFrame().ping = true;
  }

  append(batch: Omit<Batch, "requestId">, done: Done): void {
    const requestId = this.#track(batch.records.length, done);
    this.#nextFrame().batches.push({ ...batch, requestId });
  }

  fence(fence: Omit<Fence, "requestId">, done: Done): void {
    const requestId = this.#track(0, done);
    this.#nextFrame().fences.push({ ...fence, requestId });
  }

  answerChecksFor(checks: AnsweredChecks): void {
    this.#nextFrame().answersFor = checks;
  }

  finishCheck(id: number): void {
    this.#nextFrame().checked.push(id);
  }

  end(): void {
    this.#ending = this.#nextFrame().close = true;
  }

  disconnect(): void {
    this.#closed = true;
    this.#stream.close();
  }

  hello(): ProduceRequest {
    this.needsConnection = false;
    return { ...emptyFrame(), hello: this.#hello };
  }

  onReply({ welcome, results, checks, pong }: ProduceReply): void {
    if (pong) this.#pinged = false;
    if (welcome !== undefined) {
      this.sessionId = welcome.sessionId;
      this.maxBodyBytes = welcome.maxBodyBytes;
      this.#opening?.resolve(this);
      this.#opening = null;
    }
    for (const check of checks) this.#listener.onCheck(check);
    const hadToWait = this.mustWait;
    for (const result of results) {
      const request = this.#unanswered.get(result.requestId);
      this.#unanswered.delete(result.requestId);
      this.#unansweredBytes -= request?.bytes ?? 0;
      if (!this.#closed) request?.done(result);
    }
    if (hadToWait) this.#listener.onCapacity();
    if (results.length === 0 && this.#unanswered.size > 0) this.#listener.onKeepalive();
  }

  /** No caller holds a session that is still opening or already ending, so it must close itself when the node stops. */
  onSilence(): void {
    if (this.#routing.lifetime.closed) this.onLost(new OrdoError("CLOSED", "this node is stopping"));
  }

  onLost(error: OrdoError | null): void {
    if (this.#closed) return;
    this.disconnect();
    if (this.#opening === null) this.#listener.onClosed(error);
    else this.#opening.reject(error ?? new OrdoError("UNAVAILABLE", "the leader ended the stream before its welcome"));
  }

  /** Returns the id of a new batch or fence. A frame that is full goes out first. */
  #track(recordBytes: number, done: Done): number {
    const bytes = recordBytes + ITEM_OVERHEAD_BYTES;
    if (this.#frameBytes >= FRAME_BYTES) this.#flush();
    this.#frameBytes += bytes;
    this.#unansweredBytes += bytes;
    this.#unanswered.set(this.#nextRequestId, { bytes, done });
    return this.#nextRequestId++;
  }

  #nextFrame(): ProduceRequest {
    // The caller has gathered the sends of a whole turn of the event loop, so the frame does not wait for another.
    if (this.#frame === null) queueMicrotask(() => this.#flush());
    return (this.#frame ??= emptyFrame());
  }

  #flush(): void {
    if (this.#frame === null) return;
    this.#stream.send(this.#frame);
    this.#frame = null;
    this.#frameBytes = 0;
    this.#sentAtMs = this.#routing.clock.now();
  }
}

function emptyFrame(): ProduceRequest {
  return { hello: undefined, batches: [], fences: [], close: false, ping: false, checked: [], answersFor: undefined };
}
