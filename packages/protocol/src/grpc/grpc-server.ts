import { EventEmitter, once } from "node:events";
import type { ServerHttp2Session } from "node:http2";
import { createServer, type Server as TcpServer, type Socket } from "node:net";
import {
  type sendUnaryData,
  Server,
  ServerCredentials,
  type ServerDuplexStream,
  type ServerUnaryCall,
  type ServiceDefinition,
  type UntypedServiceImplementation,
} from "@grpc/grpc-js";
import type { Endpoint } from "../address.js";
import { listen } from "../listen.js";
import { OrdoError, toOrdoError } from "../errors.js";
import type { Method, Router, Stream, StreamListener } from "../network.js";
import { sniff, type Speech } from "./first-bytes.js";
import { CallStream, COMMON_OPTIONS, deserializer, pathOf, serializer, toStatus } from "./wire.js";

const RECEIVE_WINDOW_BYTES = 1024 * 1024;
/** Such clients try again without end. */
const COMPLAIN_EVERY_MS = 60_000;
const COMPLAINTS = {
  remoting:
    "a client speaks the remoting protocol of RocketMQ 4, which is not supported; use a RocketMQ 5 gRPC client or the OrdoMQ SDK",
  tls: "a client speaks TLS, and this port does not; RocketMQ's Java and Go clients do unless it is switched off",
} as const;

export interface ServerLog {
  warn(details: object, message: string): void;
  error(details: object, message: string): void;
}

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
  /** By the address and port of the other end. */
  readonly #sockets = new Map<string, Socket>();
  readonly #log: ServerLog;
  readonly #complainedAtMs = new Map<Speech, number>();
  #admits: (socket: Socket) => boolean = () => true;
  #tcp: TcpServer | null = null;

  /** `log` hears of anything but an `OrdoError` that a handler throws, and of clients that speak another protocol. */
  constructor(log: ServerLog) {
    this.#log = log;
  }

  /** For a protocol that is not ours. */
  addService(definition: ServiceDefinition, handlers: UntypedServiceImplementation): void {
    this.#grpc.addService(definition, handlers);
  }

  /** A new connection is closed unless `admits` says yes. */
  screen(admits: (socket: Socket) => boolean): void {
    this.#admits = admits;
  }

  /** `peer` is what a call's `getPeer` gives. */
  socketOf(peer: string): Socket | undefined {
    return this.#sockets.get(peer);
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
      const peer = `${socket.remoteAddress}:${socket.remotePort}`;
      if (socket.remoteAddress === undefined || !this.#admits(socket)) return void socket.destroy();
      this.#sockets.set(peer, socket);
      socket.on("error", () => {});
      socket.once("close", () => this.#sockets.get(peer) === socket && this.#sockets.delete(peer));
      sniff(socket, (speech) => {
        if (speech === "other") return injector.injectConnection(socket);
        this.#complain(speech, peer);
        socket.destroy();
      });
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
    for (const socket of this.#sockets.values()) socket.destroy();
    await closed;
  }

  #complain(speech: keyof typeof COMPLAINTS, client: string): void {
    if (performance.now() < (this.#complainedAtMs.get(speech) ?? -Infinity) + COMPLAIN_EVERY_MS) return;
    this.#complainedAtMs.set(speech, performance.now());
    this.#log.warn({ client }, COMPLAINTS[speech]);
  }

  #expected(error: unknown): OrdoError {
    if (!(error instanceof OrdoError)) this.#log.error({ err: error }, "a request failed");
    return toOrdoError(error);
  }
}
