import { type StatusObject, status } from "@grpc/grpc-js";
import { OrdoError } from "../errors.js";
import type { Method, Network, Stream, StreamListener } from "../network.js";
import { Connection } from "./connection.js";
import { CallStream, deserializer, fromStatus, pathOf, serializer } from "./wire.js";

export class GrpcNetwork implements Network {
  readonly #connections = new Map<string, Connection>();
  readonly #cancels = new Set<() => void>();
  #closed = false;

  call<Request, Reply>(
    address: string,
    method: Method<Request, Reply>,
    request: Request,
    timeoutMs: number,
  ): Promise<Reply> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw new OrdoError("CLOSED", "the client is closed");
      const connection = this.#connections.get(address) ?? new Connection(address);
      this.#connections.set(address, connection);
      const cancel = (): void => call.cancel();
      const call = connection.client.makeUnaryRequest(
        pathOf(method),
        serializer(method.requestType),
        deserializer(method.responseType),
        request,
        { deadline: Date.now() + Math.ceil(timeoutMs) },
        (failure, reply) => {
          this.#cancels.delete(cancel);
          if (reply !== undefined) return resolve(reply);
          const error = failure ? fromStatus(address, failure) : new OrdoError("INTERNAL", "an empty reply");
          // A channel that has failed would refuse calls through its own backoff, or sit on a dead socket.
          if (error.code === "UNAVAILABLE" && this.#connections.get(address) === connection) {
            this.#connections.delete(address);
            connection.close();
          }
          reject(error);
        },
      );
      this.#cancels.add(cancel);
    });
  }

  open<Request, Reply>(
    address: string,
    method: Method<Request, Reply>,
    listener: StreamListener<Reply>,
  ): Stream<Request> {
    const connection = new Connection(address);
    const call = connection.client.makeBidiStreamRequest(
      pathOf(method),
      serializer(method.requestType),
      deserializer(method.responseType),
    );
    const cancel = (): void => stream.close();
    const stream = new CallStream<Request, Reply>(call, () => {
      this.#cancels.delete(cancel);
      call.cancel();
      connection.close();
    });
    this.#cancels.add(cancel);
    stream.listen(listener, (action) => action());
    // Every failure also arrives as a status.
    call.on("error", () => {});
    call.on("status", (result: StatusObject) => {
      // The last messages are still on their way through the stream's buffer.
      setImmediate(() => stream.end(result.code === status.OK ? null : fromStatus(address, result)));
    });
    if (this.#closed) stream.close();
    return stream;
  }

  close(): void {
    this.#closed = true;
    for (const cancel of this.#cancels) cancel();
    for (const connection of this.#connections.values()) connection.close();
    this.#connections.clear();
  }
}
