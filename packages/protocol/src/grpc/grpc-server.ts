import { EventEmitter } from "node:events";
import type { ServerHttp2Session } from "node:http2";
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
import { OrdoError, toOrdoError } from "../errors.js";
import type { Method, Router, Stream, StreamListener } from "../network.js";
import type { ServerLog } from "../port/complaints.js";
import { PLAIN_PORT, Port, type PortPolicy } from "../port/port.js";
import type { Visitor } from "../port/visitor.js";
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
  readonly port: Port;
  readonly #log: ServerLog;
  readonly #guarded: boolean;

  /**
   * `log` hears of anything but an `OrdoError` that a handler throws, and of callers that the port turns away.
   * With a `policy`, a visitor stays a stranger until a handler settles it.
   */
  constructor(log: ServerLog, policy?: PortPolicy) {
    this.#log = log;
    this.#guarded = policy !== undefined;
    const injector = this.#grpc.createConnectionInjector(ServerCredentials.createInsecure());
    widenReceiveWindows(this.#grpc);
    this.port = new Port(policy ?? PLAIN_PORT, "h2", log, (socket) => injector.injectConnection(socket));
  }

  /** For a protocol that is not ours. */
  addService(definition: ServiceDefinition, handlers: UntypedServiceImplementation): void {
    this.#grpc.addService(definition, handlers);
  }

  unary<Request, Reply>(
    method: Method<Request, Reply>,
    handle: (request: Request, visitor: Visitor) => Promise<Reply> | Reply,
  ): void {
    const answer = async (call: ServerUnaryCall<Request, Reply>, reply: sendUnaryData<Reply>): Promise<void> => {
      try {
        reply(null, await handle(call.request, this.#visitorOf(call)));
      } catch (error) {
        reply(toStatus(this.#expected(error)));
      }
    };
    const handler = (call: ServerUnaryCall<Request, Reply>, reply: sendUnaryData<Reply>): void =>
      void answer(call, reply);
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
    accept: (stream: Stream<Reply>, visitor: Visitor) => StreamListener<Request>,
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
      guard(() => stream.listen(accept(stream, this.#visitorOf(call)), guard));
    };
    this.#grpc.register(
      pathOf(method),
      handler,
      serializer(method.responseType),
      deserializer(method.requestType),
      "bidi",
    );
  }

  listen(endpoint: Endpoint, setting: string): Promise<number> {
    return this.port.listen(endpoint, setting);
  }

  close(): Promise<void> {
    this.#grpc.forceShutdown();
    return this.port.close();
  }

  #visitorOf(call: { getPeer(): string }): Visitor {
    const visitor = this.port.visitor(call.getPeer());
    if (!this.#guarded) visitor.settle("client");
    return visitor;
  }

  #expected(error: unknown): OrdoError {
    if (!(error instanceof OrdoError)) this.#log.error({ err: error }, "a request failed");
    return toOrdoError(error);
  }
}
