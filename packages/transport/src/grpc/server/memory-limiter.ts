/**
 * This module bounds the memory that the connections of one gRPC server can use. A large request frame needs a
 * reservation in a budget. Everything else that a call buffers is counted against its connection, and when the
 * connections together buffer too much, the one with the most is closed.
 */
import type { ServerHttp2Session, ServerHttp2Stream } from "node:http2";
import type { Metadata, ServerInterceptingCallInterface } from "@grpc/grpc-js";
import { OrdoError, toOrdoError } from "@ordomq/protocol";
import { coalesced, systemClock } from "@ordomq/runtime";
import type { ServerConnection } from "../../port/server-connection.js";
import { type ServerLog, ThrottledLogger } from "../../port/throttled-logger.js";
import { LargeReplyLimiter } from "./large-reply-limiter.js";
import { MemoryBudget } from "./memory-budget.js";
import { MeteredCall } from "./metered-call.js";
import type { MethodPolicy } from "./method-policy.js";

const KIB = 1024;
const MIB = 1024 * KIB;
const SWEEP_MS = 1000;

/** A front end's single connection to a leader carries the long polls of all its clients. */
const MAX_CALLS = { connection: 12_000, server: 30_000 } as const;
/** Each connection gets this many calls even on a full server, so that a node can always log in and replicate. */
const GUARANTEED_CALLS = 4;
/**
 * This limit is announced as an HTTP/2 setting, so clients queue further calls. A burst of calls on a new connection
 * therefore waits and is not rejected.
 */
export const MAX_UNAUTHENTICATED_CALLS = 16;
const MAX_HEADER_BYTES = 16 * KIB;

/**
 * The budgets are separate because a RocketMQ send keeps its reservation until the front end has forwarded it on a
 * produce stream, which needs a reservation too. One shared budget could deadlock.
 */
const BUDGET_BYTES = { producers: 32 * MIB, others: 64 * MIB, unauthenticated: 32 * MIB } as const;
/**
 * Each connection may buffer `allowance`, which is enough for a paused producer. `server` bounds the total that all
 * connections buffer beyond their allowances.
 */
const BUFFERED_BYTES = { allowance: 256 * KIB, server: 256 * MIB } as const;
const RECOUNT_EVERY_BYTES = 16 * MIB;
/** Once the server buffers `tightAbove`, streams become congested sooner, so that many slow readers fit in memory. */
const CONGESTION_BYTES = { normal: 4 * MIB, tight: 64 * KIB, tightAbove: 32 * MIB } as const;

/**
 * HTTP/2's default window makes a busy producer stop and wait many times per frame, but a paused call fills whatever
 * window it has. So only the first connections that receive `thresholdBytes` between two sweeps get a wide window.
 */
const WINDOW = { defaultBytes: 64 * KIB, wideBytes: MIB, thresholdBytes: 128 * KIB, wideConnections: 64 } as const;

interface TrackedConnection {
  readonly session: ServerHttp2Session;
  readonly connection: ServerConnection;
  readonly calls: Set<MeteredCall>;
  readonly replies: LargeReplyLimiter;
  /** Whether the connection is still limited to `MAX_UNAUTHENTICATED_CALLS`. */
  restricted: boolean;
  /** Bytes received since the last sweep. */
  receivedBytes: number;
}

export interface TrackedCall {
  readonly call: MeteredCall;
  readonly connection: ServerConnection;
}

export class MemoryLimiter {
  readonly #throttledLog: ThrottledLogger;
  readonly #connections = new Map<object | undefined, TrackedConnection>();
  readonly #callsByMetadata = new WeakMap<Metadata, TrackedCall>();
  readonly #wideWindows = new Set<TrackedConnection>();
  readonly #producers = new MemoryBudget(BUDGET_BYTES.producers);
  readonly #others = new MemoryBudget(BUDGET_BYTES.others);
  readonly #unauthenticated = new MemoryBudget(BUDGET_BYTES.unauthenticated);
  readonly #scheduleRecount = coalesced(systemClock, () => this.#recount());
  readonly #sweeper = setInterval(() => this.#sweep(), SWEEP_MS).unref();
  #calls = 0;
  #bytesOverAllowance = 0;
  #growthBytes = 0;

  constructor(log: ServerLog) {
    this.#throttledLog = new ThrottledLogger(log);
  }

  addConnection(session: ServerHttp2Session, connection: ServerConnection): void {
    const tracked: TrackedConnection = {
      session,
      connection,
      calls: new Set(),
      replies: new LargeReplyLimiter(),
      restricted: true,
      receivedBytes: 0,
    };
    this.#connections.set(session, tracked);
    session.once("close", () => {
      this.#connections.delete(session);
      this.#wideWindows.delete(tracked);
    });
    session.settings({ maxHeaderListSize: MAX_HEADER_BYTES });
    // The connection-level window bounds no memory: Node reopens it as bytes arrive, whether or not they are read.
    session.setLocalWindowSize(WINDOW.wideBytes);
  }

  addCall(next: ServerInterceptingCallInterface, stream: ServerHttp2Stream, policy: MethodPolicy): MeteredCall {
    const tracked = this.#connections.get(stream.session);
    const call: MeteredCall = new MeteredCall(next, stream, policy, {
      rejection: this.#admit(tracked, stream, policy),
      onMetadata: (metadata) =>
        tracked && this.#callsByMetadata.set(metadata, { call, connection: tracked.connection }),
      congestionBytes: () =>
        this.#bytesOverAllowance > CONGESTION_BYTES.tightAbove ? CONGESTION_BYTES.tight : CONGESTION_BYTES.normal,
      budget: () =>
        tracked?.connection.unauthenticated !== false
          ? this.#unauthenticated
          : policy.produces
            ? this.#producers
            : this.#others,
      // A call that has already ended would never release its reply's bytes from the limiter.
      admitReply: (bytes) => tracked?.calls.has(call) === true && tracked.replies.admit(call, bytes),
      onReceived: (bytes) => tracked && this.#onReceived(tracked, bytes),
      onGrowth: (bytes) => this.#onGrowth(bytes),
    });
    if (tracked === undefined) return call;
    this.#calls++;
    tracked.calls.add(call);
    stream.once("close", () => {
      this.#calls--;
      tracked.calls.delete(call);
      tracked.replies.onEnded(call);
      this.#liftCallLimit(tracked);
    });
    this.#onGrowth(this.#wideWindows.has(tracked) ? WINDOW.wideBytes : WINDOW.defaultBytes);
    return call;
  }

  /** Finds a call by the metadata object that its handler was given. */
  findCall(metadata: Metadata): TrackedCall | undefined {
    return this.#callsByMetadata.get(metadata);
  }

  close(): void {
    clearInterval(this.#sweeper);
  }

  /** Returns the reason to reject the call, or null. */
  #admit(
    tracked: TrackedConnection | undefined,
    stream: ServerHttp2Stream,
    { streaming }: MethodPolicy,
  ): OrdoError | null {
    if (tracked === undefined) return new OrdoError("UNAVAILABLE", "the connection has ended");
    if (tracked.calls.size >= MAX_CALLS.connection)
      return new OrdoError("LIMIT_EXCEEDED", `a connection may have at most ${MAX_CALLS.connection} calls open`);
    if (tracked.calls.size >= GUARANTEED_CALLS && this.#calls >= MAX_CALLS.server)
      return new OrdoError("LIMIT_EXCEEDED", `this port serves at most ${MAX_CALLS.server} calls at once`);
    try {
      stream.once("close", tracked.connection.beginCall(streaming));
      return null;
    } catch (error) {
      return toOrdoError(error);
    }
  }

  #onReceived(tracked: TrackedConnection, bytes: number): void {
    // By the next turn of the event loop, a handler has seen these bytes, and may have authenticated the connection.
    if (tracked.restricted) setImmediate(() => this.#liftCallLimit(tracked));
    if ((tracked.receivedBytes += bytes) < WINDOW.thresholdBytes || this.#wideWindows.size >= WINDOW.wideConnections)
      return;
    if (this.#wideWindows.has(tracked) || tracked.session.destroyed) return;
    this.#wideWindows.add(tracked);
    tracked.session.settings({ initialWindowSize: WINDOW.wideBytes });
  }

  #liftCallLimit(tracked: TrackedConnection): void {
    if (!tracked.restricted || tracked.connection.unauthenticated || tracked.session.destroyed) return;
    tracked.restricted = false;
    // HTTP/2's limit lies above ours, so that a caller reaches ours and gets an error.
    tracked.session.settings({ maxConcurrentStreams: 2 * MAX_CALLS.connection });
  }

  #onGrowth(bytes: number): void {
    if ((this.#growthBytes += bytes) >= RECOUNT_EVERY_BYTES) this.#scheduleRecount();
  }

  #sweep(): void {
    for (const tracked of this.#connections.values()) {
      tracked.receivedBytes = 0;
      tracked.replies.sweep();
      this.#liftCallLimit(tracked);
      for (const { frameLimiter } of tracked.calls) frameLimiter.tick(SWEEP_MS);
    }
    this.#recount();
  }

  /** Recounts what each connection buffers, and closes the largest ones until the total is within the limit. */
  #recount(): void {
    const overAllowance: { readonly tracked: TrackedConnection; readonly bytes: number }[] = [];
    this.#bytesOverAllowance = this.#growthBytes = 0;
    for (const tracked of this.#connections.values()) {
      let bytes = -BUFFERED_BYTES.allowance;
      for (const call of tracked.calls) bytes += call.bufferedBytes;
      if (bytes <= 0 || tracked.session.destroyed) continue;
      overAllowance.push({ tracked, bytes });
      this.#bytesOverAllowance += bytes;
    }
    for (const { tracked, bytes } of overAllowance.toSorted((a, b) => b.bytes - a.bytes)) {
      if (this.#bytesOverAllowance <= BUFFERED_BYTES.server) return;
      this.#bytesOverAllowance -= bytes;
      this.#throttledLog.warn(
        { client: tracked.connection.peer, bytes },
        "unread replies and unfinished requests use too much memory; closed the connection with the most",
      );
      tracked.session.destroy();
      tracked.connection.socket.destroy();
    }
  }
}
