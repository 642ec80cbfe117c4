/** This module implements the client side of `Network` on gRPC. */
import { BrokerDefinition, OrdoError } from "@ordomq/protocol";
import { systemClock, withTimeout } from "@ordomq/runtime";
import type { Method, Network, Stream, StreamListener } from "../../network.js";
import { CallTimeoutError } from "../status.js";
import type { DialOptions } from "./client-connection.js";
import { ConnectionPool } from "./connection-pool.js";
import { DeferredStream } from "./deferred-stream.js";
import { LivenessCheck } from "./liveness-check.js";

/**
 * A leader answers each consumer twice a second. A connection that is silent for this long may be dead, so a new stream
 * must not use it.
 */
const MAX_SHARED_SILENCE_MS = 1500;

/**
 * For each address, unary calls share one connection and consumers share another, so that a short call never waits
 * behind deliveries. HTTP/2 gives each stream its own flow-control window, so an unread stream blocks no other.
 */
export class GrpcNetwork implements Network {
  readonly #unaryPool: ConnectionPool;
  readonly #consumerPool: ConnectionPool;
  readonly #dedicatedPool: ConnectionPool;
  readonly #streams = new Set<{ close(): void }>();
  #closed = false;

  constructor(dialOptions: DialOptions = { tls: null, login: null }) {
    this.#unaryPool = new ConnectionPool(dialOptions, { keepsIdle: true });
    this.#consumerPool = new ConnectionPool(dialOptions, { keepsIdle: false });
    this.#dedicatedPool = new ConnectionPool(dialOptions, { keepsIdle: false });
  }

  async call<Request, Reply>(
    address: string,
    method: Method<Request, Reply>,
    request: Request,
    timeoutMs: number,
  ): Promise<Reply> {
    if (this.#closed) throw new OrdoError("CLOSED", "the client is closed");
    const deadline = Date.now() + Math.ceil(timeoutMs);
    const { connection, release } = this.#unaryPool.acquire(address);
    const { pendingLogin } = connection;
    const liveness = new LivenessCheck(connection, timeoutMs);
    try {
      const loginError = pendingLogin === null ? null : await awaitLogin(timeoutMs, address, pendingLogin);
      if (loginError !== null) throw loginError;
      return await connection.call(method, request, deadline);
    } catch (error) {
      // A slow login must not close the connection: on a slow link, the first call on every new connection would time
      // out in the same way.
      const slowLogin = pendingLogin !== null && connection.connected;
      if (error instanceof CallTimeoutError && !slowLogin) await liveness.onDeadline();
      throw error;
    } finally {
      liveness.cancel();
      release();
    }
  }

  open<Request, Reply>(
    address: string,
    method: Method<Request, Reply>,
    listener: StreamListener<Reply>,
  ): Stream<Request> {
    const { connection, release } = Object.is(method, BrokerDefinition.methods.consume)
      ? this.#consumerPool.acquire(address, MAX_SHARED_SILENCE_MS)
      : this.#dedicatedPool.acquire(address, 0);
    const onEnded = (): void => {
      this.#streams.delete(stream);
      release();
    };
    const stream = new DeferredStream<Request>(onEnded);
    const proceed = (loginError: OrdoError | null): void => {
      if (stream.closed) return;
      if (loginError === null) return stream.attach(connection.open(method, listener, onEnded));
      stream.close();
      listener.onClose(loginError);
    };
    this.#streams.add(stream);
    if (this.#closed) stream.close();
    else if (connection.pendingLogin === null) proceed(null);
    else void connection.pendingLogin.then(proceed);
    return stream;
  }

  close(): void {
    this.#closed = true;
    for (const stream of this.#streams) stream.close();
    this.#unaryPool.close();
  }
}

async function awaitLogin(
  timeoutMs: number,
  address: string,
  login: Promise<OrdoError | null>,
): Promise<OrdoError | null> {
  const result = await withTimeout(systemClock, timeoutMs, login);
  return result === undefined ? new CallTimeoutError(address) : result;
}
