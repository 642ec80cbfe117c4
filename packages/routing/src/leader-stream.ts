/**
 * Keeps a stream open to the leader of a broker group. It watches for silence, looks for a newer leader, and
 * reconnects. The producer and consumer protocols each supply a handler for what goes over the stream.
 */
import { OrdoError } from "@ordomq/protocol";
import type { Timer } from "@ordomq/runtime";
import type { Environment, Method, Stream } from "@ordomq/transport";
import type { BrokerGroup, Leader } from "./broker-group.js";
import { retryDelayMs } from "./retry.js";

const TICK_MS = 100;
/** After this much silence, the other members are asked whether there is a newer leader. */
const SUSPECT_AFTER_MS = 400;
/**
 * After this much silence, the connection is replaced. The time doubles with each such reconnect, since a slow link can
 * also be silent for a long time.
 */
const RECONNECT_AFTER_MS = { first: 10_000, most: 160_000 } as const;

export interface LeaderStreamHandler<Request, Reply> {
  /** Whether a connection is needed. */
  readonly needsConnection: boolean;
  /** Whether a request is waiting for the leader's reply. */
  readonly awaitingReply: boolean;
  /** Returns the first request of a new connection. */
  hello(): Request;
  onReply(reply: Reply): void;
  /** Called when no leader has answered for `waitedMs`, although a connection or a reply was needed. */
  onSilence?(waitedMs: number): void;
  /**
   * Called when the connection has ended or was denied. What was sent on it may or may not have arrived. `error` is
   * null after a clean end.
   */
  onLost(error: OrdoError | null): void;
}

/** One stream to whichever node leads the broker group. */
export class LeaderStream<Request, Reply> {
  readonly #environment: Environment;
  readonly #group: BrokerGroup;
  readonly #method: Method<Request, Reply>;
  readonly #handler: LeaderStreamHandler<Request, Reply>;
  readonly #removeListener: () => void;
  #connection: { readonly leader: Leader; readonly stream: Stream<Request>; silentMs: number } | null = null;
  #timer: Timer | null = null;
  /**
   * The time since the last reply, as a sum of timer delays, so that a pause of this process is not blamed on the
   * leader.
   */
  #waitedMs = 0;
  #reconnectAfterMs: number = RECONNECT_AFTER_MS.first;
  #closed = false;

  constructor(
    environment: Environment,
    group: BrokerGroup,
    method: Method<Request, Reply>,
    handler: LeaderStreamHandler<Request, Reply>,
  ) {
    this.#environment = environment;
    this.#group = group;
    this.#method = method;
    this.#handler = handler;
    this.#removeListener = group.onLeaderFound(() => this.#followLeader());
  }

  /** Call this when the handler's `needsConnection` has become true. */
  connectIfNeeded(): void {
    if (this.#timer === null) this.#tick(0);
  }

  send(request: Request): void {
    this.#connection?.stream.send(request);
    this.#scheduleTick();
  }

  /** Closes the connection, and opens another if the handler needs one. */
  reconnect(error: OrdoError | null): void {
    if (this.#connection === null) return;
    this.#group.forgetLeader(this.#connection.leader);
    this.#disconnect();
    this.#handler.onLost(error);
    this.#scheduleTick();
  }

  close(): void {
    this.#closed = true;
    this.#removeListener();
    this.#disconnect();
  }

  #followLeader(): void {
    const leader = this.#group.leader;
    if (leader === null || this.#closed) return;
    if (this.#connection !== null && this.#group.isReplaced(this.#connection.leader))
      this.reconnect(new OrdoError("NOT_LEADER", "there is a newer leader"));
    if (this.#connection !== null || !this.#handler.needsConnection) return;
    const stream = this.#environment.network.open(leader.address, this.#method, {
      onMessage: (reply): void => {
        this.#waitedMs = connection.silentMs = 0;
        this.#handler.onReply(reply);
        if (!this.#handler.awaitingReply) this.#reconnectAfterMs = RECONNECT_AFTER_MS.first;
      },
      onClose: (error): void => this.reconnect(error),
    });
    const connection = { leader, stream, silentMs: 0 };
    this.#connection = connection;
    this.send(this.#handler.hello());
  }

  #tick(elapsedMs: number): void {
    this.#timer = null;
    const connection = this.#connection;
    if (this.#closed || !(connection === null ? this.#handler.needsConnection : this.#handler.awaitingReply)) return;
    this.#waitedMs += elapsedMs;
    this.#handler.onSilence?.(this.#waitedMs);
    if (connection === null) {
      const denial = this.#group.denialSince(this.#environment.clock.now() - elapsedMs);
      if (denial !== undefined) this.#handler.onLost(denial);
      if (this.#group.leader === null) this.#group.searchForLeader();
      else this.#followLeader();
    } else if ((connection.silentMs += elapsedMs) >= this.#reconnectAfterMs) {
      this.#reconnectAfterMs = Math.min(RECONNECT_AFTER_MS.most, this.#reconnectAfterMs * 2);
      this.reconnect(new OrdoError("UNAVAILABLE", this.#group.problem));
    } else if (connection.silentMs >= SUSPECT_AFTER_MS) {
      this.#group.searchForLeader();
    }
    this.#scheduleTick();
  }

  #scheduleTick(): void {
    if (this.#timer !== null || this.#closed) return;
    const delayMs = Math.max(retryDelayMs(this.#waitedMs), this.#connection === null ? 0 : TICK_MS);
    this.#timer = this.#environment.clock.after(delayMs, () => this.#tick(delayMs));
  }

  #disconnect(): void {
    this.#timer?.cancel();
    this.#timer = null;
    this.#connection?.stream.close();
    this.#connection = null;
  }
}
