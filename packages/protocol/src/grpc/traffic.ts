/**
 * This module bounds the memory that the connections of one gRPC server can use. A large request frame needs a
 * reservation in a budget. Everything else that a call buffers is counted against its connection, and when the
 * connections together buffer too much, the one with the most is closed.
 */
import type { ServerHttp2Session, ServerHttp2Stream } from "node:http2";
import type { ServerInterceptingCallInterface } from "@grpc/grpc-js";
import { coalesced, systemClock } from "../clock.js";
import { OrdoError, toOrdoError } from "../errors.js";
import { Complaints, type ServerLog } from "../port/complaints.js";
import type { Visitor } from "../port/visitor.js";
import { Budget } from "./budget.js";
import { LargeReplies } from "./large-replies.js";
import type { RequestRule } from "./request-rules.js";
import { ServedCall } from "./served-call.js";

const KIB = 1024;
const MIB = 1024 * KIB;
const SWEEP_MS = 1000;

/** A front end's single connection to a leader carries the long polls of all its clients. */
const MAX_CALLS = { connection: 12_000, server: 30_000 } as const;
/**
 * Each connection gets this many calls even when the server is full, so that a node can always log in and replicate.
 */
const ASSURED_CALLS = 4;
/**
 * This limit is announced as an HTTP/2 setting, so clients queue further calls. A burst of calls on a new connection
 * therefore waits and is not rejected.
 */
export const STRANGER_CALLS = 16;
const MAX_HEADER_BYTES = 16 * KIB;

/**
 * The budgets are separate because a RocketMQ send keeps its reservation until the front end has forwarded it as a
 * producer. One shared budget could deadlock.
 */
const BUDGET_BYTES = { producers: 32 * MIB, others: 64 * MIB, strangers: 32 * MIB } as const;
/** Each connection's allowance covers a paused producer. `server` bounds the sum of what they buffer beyond it. */
const HELD_BYTES = { allowance: 256 * KIB, server: 256 * MIB } as const;
const AUDIT_EVERY_BYTES = 16 * MIB;
/** Once the server buffers `tightAbove`, streams become congested sooner, so that many slow readers fit in memory. */
const CONGESTION_BYTES = { usual: 4 * MIB, tight: 64 * KIB, tightAbove: 32 * MIB } as const;

/**
 * HTTP/2's default window makes a busy producer stop and wait many times per frame, but a paused call fills whatever
 * window it has. So only the first connections that receive `thresholdBytes` between two sweeps get a wide window.
 */
const WINDOW = { usualBytes: 64 * KIB, wideBytes: MIB, earnedBytes: 128 * KIB, wideConnections: 64 } as const;

interface Link {
  readonly session: ServerHttp2Session;
  readonly visitor: Pick<Visitor, "peer" | "stranger" | "socket" | "beginCall">;
  readonly calls: Set<ServedCall>;
  readonly replies: LargeReplies;
  /** Whether the connection is still limited to `MAX_UNAUTHENTICATED_CALLS`. */
  restricted: boolean;
  /** Bytes received since the last sweep. */
  receivedBytes: number;
}

export class Traffic {
  readonly #complaints: Complaints;
  readonly #links = new Map<object | undefined, Link>();
  readonly #wide = new Set<Link>();
  readonly #producers = new Budget(BUDGET_BYTES.producers);
  readonly #others = new Budget(BUDGET_BYTES.others);
  readonly #strangers = new Budget(BUDGET_BYTES.strangers);
  readonly #scheduleAudit = coalesced(systemClock, () => this.#audit());
  readonly #sweeper = setInterval(() => this.#sweep(), SWEEP_MS).unref();
  #calls = 0;
  #auditedBytes = 0;
  #growthBytes = 0;

  constructor(log: ServerLog) {
    this.#complaints = new Complaints(log);
  }

  addConnection(session: ServerHttp2Session, visitor: Link["visitor"]): void {
    const link: Link = {
      session,
      visitor,
      calls: new Set(),
      replies: new LargeReplies(),
      restricted: true,
      receivedBytes: 0,
    };
    this.#links.set(session, link);
    session.once("close", () => {
      this.#links.delete(session);
      this.#wide.delete(link);
    });
    session.settings({ maxHeaderListSize: MAX_HEADER_BYTES });
    // The connection-level window bounds no memory: Node reopens it as bytes arrive, whether or not they are read.
    session.setLocalWindowSize(WINDOW.wideBytes);
  }

  addCall(next: ServerInterceptingCallInterface, stream: ServerHttp2Stream, rule: RequestRule): ServedCall {
    const link = this.#links.get(stream.session);
    const call: ServedCall = new ServedCall(next, stream, rule, {
      refusal: this.#admit(link, stream, rule),
      congestionBytes: () =>
        this.#auditedBytes > CONGESTION_BYTES.tightAbove ? CONGESTION_BYTES.tight : CONGESTION_BYTES.usual,
      budget: () =>
        link?.visitor.stranger !== false ? this.#strangers : rule.produces ? this.#producers : this.#others,
      // A call that has already ended would never release its share.
      admitReply: (bytes) => link?.calls.has(call) === true && link.replies.admit(call, bytes),
      onReceived: (bytes) => link && this.#onReceived(link, bytes),
      onGrowth: (bytes) => this.#onGrowth(bytes),
    });
    if (link === undefined) return call;
    this.#calls++;
    link.calls.add(call);
    stream.once("close", () => {
      this.#calls--;
      link.calls.delete(call);
      link.replies.onEnded(call);
      this.#recognize(link);
    });
    this.#onGrowth(this.#wide.has(link) ? WINDOW.wideBytes : WINDOW.usualBytes);
    return call;
  }

  close(): void {
    clearInterval(this.#sweeper);
  }

  /** Returns the reason to reject the call, or null. */
  #admit(link: Link | undefined, stream: ServerHttp2Stream, { streaming }: RequestRule): OrdoError | null {
    if (link === undefined) return new OrdoError("UNAVAILABLE", "the connection has ended");
    if (link.calls.size >= MAX_CALLS.connection)
      return new OrdoError("LIMIT_EXCEEDED", `a connection may have at most ${MAX_CALLS.connection} calls open`);
    if (link.calls.size >= ASSURED_CALLS && this.#calls >= MAX_CALLS.server)
      return new OrdoError("LIMIT_EXCEEDED", `this port serves at most ${MAX_CALLS.server} calls at once`);
    try {
      stream.once("close", link.visitor.beginCall(streaming));
      return null;
    } catch (error) {
      return toOrdoError(error);
    }
  }

  #onReceived(link: Link, bytes: number): void {
    // By the next turn a handler has seen these bytes, and may have authenticated the connection.
    if (link.restricted) setImmediate(() => this.#recognize(link));
    if ((link.receivedBytes += bytes) < WINDOW.earnedBytes || this.#wide.size >= WINDOW.wideConnections) return;
    if (this.#wide.has(link) || link.session.destroyed) return;
    this.#wide.add(link);
    link.session.settings({ initialWindowSize: WINDOW.wideBytes });
  }

  #recognize(link: Link): void {
    if (!link.restricted || link.visitor.stranger || link.session.destroyed) return;
    link.restricted = false;
    // HTTP/2's limit lies above ours, so that a caller reaches ours and gets an error.
    link.session.settings({ maxConcurrentStreams: 2 * MAX_CALLS.connection });
  }

  #onGrowth(bytes: number): void {
    if ((this.#growthBytes += bytes) >= AUDIT_EVERY_BYTES) this.#scheduleAudit();
  }

  #sweep(): void {
    for (const link of this.#links.values()) {
      link.receivedBytes = 0;
      link.replies.sweep();
      this.#recognize(link);
      for (const { intake } of link.calls) intake.passTime(SWEEP_MS);
    }
    this.#audit();
  }

  #audit(): void {
    const debtors: { readonly link: Link; readonly bytes: number }[] = [];
    this.#auditedBytes = this.#growthBytes = 0;
    for (const link of this.#links.values()) {
      let bytes = -HELD_BYTES.allowance;
      for (const call of link.calls) bytes += call.heldBytes;
      if (bytes <= 0 || link.session.destroyed) continue;
      debtors.push({ link, bytes });
      this.#auditedBytes += bytes;
    }
    for (const { link, bytes } of debtors.toSorted((a, b) => b.bytes - a.bytes)) {
      if (this.#auditedBytes <= HELD_BYTES.server) return;
      this.#auditedBytes -= bytes;
      this.#complaints.make(
        { client: link.visitor.peer, bytes },
        "clients leave too much unread or unfinished, and the connection with the most was closed",
      );
      link.session.destroy();
      link.visitor.socket.destroy();
    }
  }
}
