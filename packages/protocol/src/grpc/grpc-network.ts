import { isIP } from "node:net";
import { Client, credentials, type StatusObject, status } from "@grpc/grpc-js";
import { parseAddress } from "../address.js";
import { OrdoError } from "../errors.js";
import type { Method, Network, Stream, StreamListener } from "../network.js";
import { CallStream, COMMON_OPTIONS, deserializer, fromStatus, pathOf, serializer } from "./wire.js";

const CHANNEL_OPTIONS = {
  ...COMMON_OPTIONS,
  "grpc-node.flow_control_window": 8 * 1024 * 1024,
  // Callers decide when to redial and what is safe to repeat.
  "grpc.use_local_subchannel_pool": 1,
  "grpc.enable_retries": 0,
  "grpc.enable_http_proxy": 0,
  "grpc.service_config_disable_resolution": 1,
} as const;

function dial(address: string): Client {
  const family = isIP(parseAddress(address).host);
  return new Client(
    `${family === 0 ? "dns" : `ipv${family}`}:${address}`,
    credentials.createInsecure(),
    CHANNEL_OPTIONS,
  );
}

export class GrpcNetwork implements Network {
  readonly #clients = new Map<string, Client>();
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
      const client = this.#clients.get(address) ?? dial(address);
      this.#clients.set(address, client);
      const cancel = (): void => call.cancel();
      const call = client.makeUnaryRequest(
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
          if (error.code === "UNAVAILABLE" && this.#clients.get(address) === client) {
            this.#clients.delete(address);
            client.close();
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
    const client = dial(address);
    const call = client.makeBidiStreamRequest(
      pathOf(method),
      serializer(method.requestType),
      deserializer(method.responseType),
    );
    const cancel = (): void => stream.close();
    const stream = new CallStream<Request, Reply>(call, () => {
      this.#cancels.delete(cancel);
      call.cancel();
      client.close();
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
    for (const client of this.#clients.values()) client.close();
    this.#clients.clear();
  }
}
