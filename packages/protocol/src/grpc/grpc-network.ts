/** This module implements the client side of `Network` on gRPC. */
import { OrdoError } from "../errors.js";
import { BrokerDefinition } from "../generated/ordomq/v1/broker.js";
import type { Method, Network, Stream, StreamListener } from "../network.js";
import type { Dialling } from "./connection.js";
import { ConnectionPool } from "./connection-pool.js";
import { DeferredStream } from "./deferred-stream.js";
import { SilenceCheck } from "./silence-check.js";
import { NoAnswerInTime } from "./wire.js";

/**
 * A leader answers each consumer twice a second. A connection that is silent for this long may be dead, so a new stream
 * must not join it.
 */
const SHARED_SILENCE_MS = 1500;

/**
 * For each address, unary calls share one connection and consumers share another, so that a short call never waits
 * behind deliveries. HTTP/2 gives each stream its own flow-control window, so an unread stream blocks no other.
 */
export class GrpcNetwork implements Network {
  readonly #forCalls: ConnectionPool;
  readonly #forConsumers: ConnectionPool;
  readonly #forOtherStreams: ConnectionPool;
  readonly #streams = new Set<{ close(): void }>();
  #closed = false;

  constructor(dialling: Dialling = { tls: null, login: null }) {
    this.#forCalls = new ConnectionPool(dialling, { keepsIdle: true });
    this.#forConsumers = new ConnectionPool(dialling, { keepsIdle: false });
    this.#forOtherStreams = new ConnectionPool(dialling, { keepsIdle: false });
  }

  async call<Request, Reply>(
    address: string,
    method: Method<Request, Reply>,
    request: Request,
    timeoutMs: number,
  ): Promise<Reply> {
    if (this.#closed) throw new OrdoError("CLOSED", "the client is closed");
    const deadline = Date.now() + Math.ceil(timeoutMs);
    const { connection, release } = this.#forCalls.acquire(address);
    const { loggingIn } = connection;
    const silence = new SilenceCheck(connection, timeoutMs);
    try {
      const refusal = loggingIn === null ? null : await within(timeoutMs, address, loggingIn);
      if (refusal !== null) throw refusal;
      return await connection.call(method, request, deadline);
    } catch (error) {
      // A slow login must not close the connection: on a slow link, the first call on every new connection would time
      // out in the same way.
      const slowLogin = loggingIn !== null && connection.connected;
      if (error instanceof NoAnswerInTime && !slowLogin) await silence.onDeadline();
      throw error;
    } finally {
      silence.cancel();
      release();
    }
  }

  open<Request, Reply>(
    address: string,
    method: Method<Request, Reply>,
    listener: StreamListener<Reply>,
  ): Stream<Request> {
    const { connection, release } = Object.is(method, BrokerDefinition.methods.consume)
      ? this.#forConsumers.acquire(address, SHARED_SILENCE_MS)
      : this.#forOtherStreams.acquire(address, 0);
    const onEnded = (): void => {
      this.#streams.delete(stream);
      release();
    };
    const stream = new DeferredStream<Request>(onEnded);
    const proceed = (refusal: OrdoError | null): void => {
      if (stream.closed) return;
      if (refusal === null) return stream.become(connection.open(method, listener, onEnded));
      stream.close();
      listener.onClose(refusal);
    };
    this.#streams.add(stream);
    if (this.#closed) stream.close();
    else if (connection.loggingIn === null) proceed(null);
    else void connection.loggingIn.then(proceed);
    return stream;
  }

  close(): void {
    this.#closed = true;
    for (const stream of this.#streams) stream.close();
    this.#forCalls.close();
  }
}

function within(timeoutMs: number, address: string, login: Promise<OrdoError | null>): Promise<OrdoError | null> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve(new NoAnswerInTime(address)), Math.ceil(timeoutMs));
    void login.then(resolve).finally(() => clearTimeout(timer));
  });
}
