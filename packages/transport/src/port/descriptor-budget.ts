/**
 * This module divides a process's file descriptors among its files, the other nodes, and the clients of all its ports.
 *
 * A connection is pinned while it belongs to a node, or to a client with an open stream. Clients may pin only a limited
 * number, which leaves headroom for new connections to authenticate and for unary calls. An unpinned connection is
 * closed when a new connection needs its descriptor, and its caller reconnects for the next call.
 */
import { OrdoError } from "@ordomq/protocol";

/** Descriptors for Node itself, the listeners, DNS, and reading accounts and certificates. */
const RUNTIME_DESCRIPTORS = 32;
const HEADROOM = { min: 48, share: 0.05 } as const;
/** A server is useless with fewer descriptors than this for nodes and client streams. */
const MIN_PINNED = 40;
/** A new connection is not evicted for this long. Under a flood, no handshake or login would finish otherwise. */
const GRACE_MS = 1000;
/** If descriptors run out despite the budget, this many more are kept free for a while. */
const SHORTAGE = { descriptors: 16, ms: 10_000, minNewConnections: 8 } as const;

export const RAISE_THE_LIMIT = "raise it with `ulimit -n`, or LimitNOFILE under systemd";

/** The descriptor of one accepted connection. */
export interface Descriptor {
  /** Throws if the caller is a client with an open stream, and no more connections can be pinned. */
  markAuthenticated(as: "client" | "node"): void;
  /**
   * Returns a function to call when the call ends. Throws for a client's stream if no more connections can be pinned.
   */
  beginCall(streaming: boolean): () => void;
  release(): void;
}

interface AcceptedSocket {
  readonly port: object;
  readonly close: () => void;
  readonly sinceMs: number;
  caller: "unknown" | "refused" | "client" | "node";
  calls: number;
  streams: number;
}

export class DescriptorBudget {
  readonly #readLimit: () => number;
  readonly #nodes = new Set<AcceptedSocket>();
  /** Oldest first. */
  readonly #pinnedClients = new Set<AcceptedSocket>();
  /** Least recently used first. */
  readonly #unpinned = new Set<AcceptedSocket>();
  #limit: number | null = null;
  #reserved = RUNTIME_DESCRIPTORS;
  #outbound = 0;
  #shortage = { capacity: Infinity, untilMs: 0 };

  constructor(readLimit: () => number) {
    this.#readLimit = readLimit;
  }

  get limit(): number {
    return (this.#limit ??= this.#readLimit());
  }

  /** How many connections can be pinned, including those of nodes. */
  get pinnable(): number {
    return this.#capacity - this.#headroom;
  }

  get #headroom(): number {
    return Number.isFinite(this.limit) ? Math.max(HEADROOM.min, Math.floor(this.limit * HEADROOM.share)) : 0;
  }

  /** The descriptors that are available for sockets. */
  get #capacity(): number {
    const { capacity, untilMs } = this.#shortage;
    const min = this.#nodes.size + this.#outbound + SHORTAGE.minNewConnections;
    return Math.min(this.limit - this.#reserved, performance.now() < untilMs ? Math.max(capacity, min) : Infinity);
  }

  get #pinned(): number {
    return this.#nodes.size + this.#outbound + this.#pinnedClients.size;
  }

  get #sockets(): number {
    return this.#pinned + this.#unpinned.size;
  }

  /** Reserves descriptors for files until the returned function is called. Throws if too few would be left. */
  reserve(descriptors: number): () => void {
    const needed = this.#reserved + descriptors + this.#headroom + MIN_PINNED;
    if (this.limit < needed) {
      const problem = `the limit on open files is ${this.limit}, and this server needs at least ${needed}`;
      throw new OrdoError("LIMIT_EXCEEDED", `${problem}; ${RAISE_THE_LIMIT}`);
    }
    this.#reserved += descriptors;
    return (): void => void (this.#reserved -= descriptors);
  }

  /** Counts an outbound connection until the returned function is called. Outbound connections are never refused. */
  trackOutbound(): () => void {
    this.#outbound++;
    this.#closeExcess();
    return (): void => void (this.#outbound -= 1);
  }

  /** Returns null if no descriptor can be freed. `close` must close the connection synchronously. */
  accept(port: object, close: () => void): Descriptor | null {
    while (this.#sockets >= this.#capacity) {
      const victim = this.#victimFor(port);
      if (victim === undefined) return null;
      this.#evict(victim);
    }
    const accepted: AcceptedSocket = {
      port,
      close,
      sinceMs: performance.now(),
      caller: "unknown",
      calls: 0,
      streams: 0,
    };
    this.#unpinned.add(accepted);
    return {
      markAuthenticated: (as): void => this.#markAuthenticated(accepted, as),
      beginCall: (streaming): (() => void) => this.#beginCall(accepted, streaming),
      release: (): void => void this.#forget(accepted),
    };
  }

  /** Call this when opening a file failed for lack of descriptors. It closes client connections to free some. */
  noteShortage(): void {
    const capacity = Math.min(this.#capacity, this.#sockets) - SHORTAGE.descriptors;
    this.#shortage = { capacity, untilMs: performance.now() + SHORTAGE.ms };
    this.#closeExcess();
  }

  #markAuthenticated(accepted: AcceptedSocket, as: "client" | "node"): void {
    if (as === "client" && accepted.streams > 0) this.#checkCapacity(accepted);
    accepted.caller = as;
    this.#classify(accepted);
    if (as === "node") this.#closeExcess();
  }

  #beginCall(accepted: AcceptedSocket, streaming: boolean): () => void {
    if (streaming && accepted.caller === "client" && accepted.streams === 0) this.#checkCapacity(accepted);
    const count = (change: number): void => {
      accepted.calls += change;
      if (streaming) accepted.streams += change;
      this.#classify(accepted);
    };
    count(1);
    return (): void => count(-1);
  }

  #checkCapacity(accepted: AcceptedSocket): void {
    if (this.#pinned < this.pinnable) return;
    if (accepted.caller === "unknown") accepted.caller = "refused";
    throw new OrdoError(
      "LIMIT_EXCEEDED",
      `this server has no room for another client's connection within its limit of ${this.limit} open files (ulimit -n)`,
    );
  }

  #classify(accepted: AcceptedSocket): void {
    const { caller, streams } = accepted;
    const pinned = caller === "node" ? this.#nodes : caller === "client" && streams > 0 ? this.#pinnedClients : null;
    if (pinned?.has(accepted) !== true && this.#forget(accepted)) (pinned ?? this.#unpinned).add(accepted);
  }

  /** Returns false if the socket had already been removed. */
  #forget(accepted: AcceptedSocket): boolean {
    return this.#unpinned.delete(accepted) || this.#pinnedClients.delete(accepted) || this.#nodes.delete(accepted);
  }

  #evict(accepted: AcceptedSocket): void {
    this.#forget(accepted);
    accepted.close();
  }

  /**
   * Picks a connection to evict: an idle one, or else one past its grace period, or else the newest one of another port
   * that has more new connections than `port` would have.
   */
  #victimFor(port: object): AcceptedSocket | undefined {
    const graceFromMs = performance.now() - GRACE_MS;
    const youngByPort = new Map<object, AcceptedSocket[]>();
    let busy: AcceptedSocket | undefined;
    for (const accepted of this.#unpinned) {
      const old = accepted.sinceMs <= graceFromMs;
      if (accepted.calls === 0 && (old || accepted.caller !== "unknown")) return accepted;
      if (old) busy ??= accepted;
      else if (youngByPort.get(accepted.port)?.push(accepted) === undefined) youngByPort.set(accepted.port, [accepted]);
    }
    const share = (youngByPort.get(port)?.length ?? 0) + 1;
    return busy ?? [...youngByPort.values()].find(({ length }) => length > share)?.at(-1);
  }

  /** Nodes take priority over clients, even over clients that connected earlier. */
  #closeExcess(): void {
    if (this.#pinnedClients.size + this.#unpinned.size === 0) return;
    const capacity = this.#capacity;
    const excess = this.#pinned - (capacity - this.#headroom / 2);
    if (excess > 0) for (const newest of [...this.#pinnedClients].slice(-Math.ceil(excess))) this.#evict(newest);
    for (const leastRecentlyUsed of this.#unpinned) {
      if (this.#sockets <= capacity) return;
      this.#evict(leastRecentlyUsed);
    }
  }
}
