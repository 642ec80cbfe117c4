import { type StatusObject, status } from "@grpc/grpc-js";
import { OrdoError, toOrdoError } from "../errors.js";
import type { Method, Network, Stream, StreamListener } from "../network.js";
import { Connection, type Dialling } from "./connection.js";
import { DeferredStream } from "./deferred-stream.js";
import { CallStream, deserializer, pathOf, serializer } from "./wire.js";

export class GrpcNetwork implements Network {
  readonly #dialling: Dialling;
  readonly #connections = new Map<string, Connection>();
  readonly #streams = new Set<{ close(): void }>();
  #closed = false;

  constructor(dialling: Dialling = { tls: null, login: null }) {
    this.#dialling = dialling;
  }

  async call<Request, Reply>(
    address: string,
    method: Method<Request, Reply>,
    request: Request,
    timeoutMs: number,
  ): Promise<Reply> {
    if (this.#closed) throw new OrdoError("CLOSED", "the client is closed");
    const deadline = Date.now() + Math.ceil(timeoutMs);
    const connection = this.#connectionTo(address);
    const { loggingIn } = connection;
    const refusal = loggingIn === null ? null : await within(timeoutMs, address, loggingIn);
    try {
      if (refusal !== null) throw refusal;
      return await connection.call(method, request, deadline);
    } catch (error) {
      // On a slow link, every new connection would use up its first call's time in the same way.
      if (loggingIn !== null && connection.connected) throw error;
      // A channel that has failed would refuse calls through its own backoff, or sit on a dead socket.
      if (refusal !== null || toOrdoError(error).code === "UNAVAILABLE") this.#discard(address, connection);
      throw error;
    }
  }

  open<Request, Reply>(
    address: string,
    method: Method<Request, Reply>,
    listener: StreamListener<Reply>,
  ): Stream<Request> {
    const connection = new Connection(address, this.#dialling);
    const release = (): void => {
      this.#streams.delete(stream);
      connection.close();
    };
    const stream = new DeferredStream<Request>(release);
    const proceed = (refusal: OrdoError | null): void => {
      if (stream.closed) return;
      if (refusal === null) return stream.become(converse(connection, method, listener, release));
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
    for (const [address, connection] of this.#connections) this.#discard(address, connection);
  }

  #connectionTo(address: string): Connection {
    const known = this.#connections.get(address);
    if (known?.stale === false) return known;
    known?.close();
    const connection = new Connection(address, this.#dialling);
    this.#connections.set(address, connection);
    return connection;
  }

  #discard(address: string, connection: Connection): void {
    if (this.#connections.get(address) !== connection) return;
    this.#connections.delete(address);
    connection.close();
  }
}

function converse<Request, Reply>(
  connection: Connection,
  method: Method<Request, Reply>,
  listener: StreamListener<Reply>,
  release: () => void,
): Stream<Request> {
  const call = connection.client.makeBidiStreamRequest(
    pathOf(method),
    serializer(method.requestType),
    deserializer(method.responseType),
  );
  const stream = new CallStream<Request, Reply>(call, () => {
    call.cancel();
    release();
  });
  stream.listen(listener, (action) => action());
  // Every failure also arrives as a status.
  call.on("error", () => {});
  call.on("status", (result: StatusObject) => {
    // The last messages are still on their way through the stream's buffer.
    setImmediate(() => stream.end(result.code === status.OK ? null : connection.errorOf(result)));
  });
  return stream;
}

function within(timeoutMs: number, address: string, login: Promise<OrdoError | null>): Promise<OrdoError | null> {
  return new Promise((resolve) => {
    const late = (): void => resolve(new OrdoError("UNAVAILABLE", `cannot reach ${address} (no answer in time)`));
    const timer = setTimeout(late, Math.ceil(timeoutMs));
    void login.then(resolve).finally(() => clearTimeout(timer));
  });
}
