import { EventEmitter, once } from "node:events";
import type { ServerHttp2Session } from "node:http2";
import { createServer, type Server as TcpServer, type Socket } from "node:net";
import {
  type sendUnaryData,
  Server,
  ServerCredentials,
  type ServerDuplexStream,
  type ServerUnaryCall,
} from "@grpc/grpc-js";
import type { Endpoint } from "../address.js";
import { listen } from "../listen.js";
import { OrdoError, toOrdoError } from "../errors.js";
import type { Method, Router, Stream, StreamListener } from "../network.js";
import { CallStream, COMMON_OPTIONS, deserializer, pathOf, serializer, toStatus } from "./wire.js";

const RECEIVE_WINDOW_BYTES = 1024 * 1024;

/**
 * A grpc-js server has no option for this, and its 64 KiB window makes a producer stop and wait many times a frame.
 * If a release moves the private field, this does nothing and a test says so.
 */
function widenReceiveWindows(grpc: Server): void {
  const servers: unknown = Reflect.get(grpc, "http2Servers");
  for (const server of servers instanceof Map ? servers.keys() : []) {
    if (!(server instanceof EventEmitter)) continue;
    server.on("session", (session: ServerHttp2Session) => {
      if (session.destroyed) return;
      session.settings({ initialWindowSize: RECEIVE_WINDOW_BYTES });
      session.setLocalWindowSize(RECEIVE_WINDOW_BYTES);
    });
  }
}

export class GrpcServer implements Router {
  // Keepalives end the calls of a caller that vanished without closing its connection.
  readonly #grpc = new Server({
    ...COMMON_OPTIONS,
    "grpc.keepalive_time_ms": 30_000,
    "grpc.keepalive_timeout_ms": 30_000,
  });
  readonly #sockets = new Set<Socket>();
  readonly #onBug: (error: unknown) => void;
  #tcp: TcpServer | null = null;

  /** `onBug` hears of anything but an `OrdoError` that a handler throws. */
  constructor(onBug: (error: unknown) => void) {
    this.#onBug = onBug;
  }

  unary<Request, Reply>(method: Method<Request, Reply>, handle: (request: Request) => Promise<Reply> | Reply): void {
    const answer = async (request: Request, reply: sendUnaryData<Reply>): Promise<void> => {
      try {
        reply(null, await handle(request));
      } catch (error) {
        reply(toStatus(this.#expected(error)));
      }
    };
    const handler = (call: ServerUnaryCall<Request, Reply>, reply: sendUnaryData<Reply>): void =>
      void answer(call.request, reply);
    this.#grpc.register(
      pathOf(method),
      handler,
      serializer(method.responseType),
      deserializer(method.requestType),
      "unary",
    );
  }

  stream<Request, Reply>(
    method: Method<Request, Reply>,
    accept: (stream: Stream<Reply>) => StreamListener<Request>,
  ): void {
    const handler = (call: ServerDuplexStream<Request, Reply>): void => {
      const stream = new CallStream<Reply, Request>(call, (error) => {
        if (call.cancelled) return;
        if (error === undefined) call.end();
        else call.emit("error", toStatus(error));
      });
      const guard = (action: () => void): void => {
        try {
          action();
        } catch (error) {
          stream.end(this.#expected(error));
        }
      };
      call.on("end", () => stream.end(null));
      call.on("cancelled", () => stream.end(new OrdoError("UNAVAILABLE", "the caller went away")));
      guard(() => stream.listen(accept(stream), guard));
    };
    this.#grpc.register(
      pathOf(method),
      handler,
      serializer(method.responseType),
      deserializer(method.requestType),
      "bidi",
    );
  }

  /** `setting` names the conf key that chose the port. Resolves with the port, which matters when it was 0. */
  async listen(endpoint: Endpoint, setting: string): Promise<number> {
    const injector = this.#grpc.createConnectionInjector(ServerCredentials.createInsecure());
    widenReceiveWindows(this.#grpc);
    // Owning the listener gives us the system's own error codes, and the sockets to close at shutdown.
    const tcp = createServer({ noDelay: true }, (socket) => {
      this.#sockets.add(socket);
      socket.once("close", () => this.#sockets.delete(socket));
      injector.injectConnection(socket);
    });
    await listen(tcp, endpoint, setting);
    this.#tcp = tcp;
    const bound = tcp.address();
    return typeof bound === "object" && bound !== null ? bound.port : endpoint.port;
  }

  async close(): Promise<void> {
    const tcp = this.#tcp;
    this.#tcp = null;
    const closed = tcp === null ? null : once(tcp.close(), "close");
    this.#grpc.forceShutdown();
    for (const socket of this.#sockets) socket.destroy();
    await closed;
  }

  #expected(error: unknown): OrdoError {
    if (!(error instanceof OrdoError)) this.#onBug(error);
    return toOrdoError(error);
  }
}
