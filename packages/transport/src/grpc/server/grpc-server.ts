import type { IncomingHttpHeaders, ServerHttp2Session, ServerHttp2Stream } from "node:http2";
import { Server as NetServer } from "node:net";
import { Readable } from "node:stream";
import {
  type sendUnaryData,
  Server,
  ServerCredentials,
  type ServerDuplexStream,
  type ServerInterceptingCallInterface,
  type ServerUnaryCall,
  type ServiceDefinition,
  type UntypedHandleCall,
  type UntypedServiceImplementation,
} from "@grpc/grpc-js";
import { OrdoError, toOrdoError } from "@ordomq/protocol";
import type { Endpoint } from "../../address.js";
import type { Method, Router, Stream, StreamListener } from "../../network.js";
import { PLAIN_PORT, Port, type PortPolicy } from "../../port/port.js";
import type { ServerConnection } from "../../port/server-connection.js";
import type { ServerLog } from "../../port/throttled-logger.js";
import { CallStream } from "../call-stream.js";
import { COMMON_OPTIONS, deserializer, pathOf, serializer } from "../services.js";
import { toStatus } from "../status.js";
import { MAX_UNAUTHENTICATED_CALLS, MemoryLimiter } from "./memory-limiter.js";
import type { MeteredCall } from "./metered-call.js";
import { type MethodPolicy, methodPolicyOf } from "./method-policy.js";

/** Frames are decoded by their `MeteredCall`. */
const undecoded = (frame: Buffer): Buffer => frame;

/** grpc-js has no public way to its connections and their streams. That is one reason why its minor version is pinned. */
function http2ServerOf(grpc: Server): NetServer {
  const servers: unknown = Reflect.get(grpc, "http2Servers");
  const server: unknown = servers instanceof Map ? servers.keys().next().value : null;
  if (server instanceof NetServer) return server;
  throw new Error("this release of @grpc/grpc-js hides its HTTP/2 server, so no limit could be kept");
}

/** The units in which eight digits can pass 2^31 ms. */
const TIMEOUT_UNITS_MS: Readonly<Partial<Record<string, number>>> = { H: 3_600_000, M: 60_000, S: 1000 };

/** grpc-js cuts a timeout to 32 bits, which turns the 60 years of RocketMQ's Java client into a deadline that has passed. */
function overflows(timeout: string | string[] | undefined): boolean {
  const [, count, unit = ""] = /^(\d{1,8})([HMS])$/.exec(String(timeout)) ?? [];
  return Number(count) * (TIMEOUT_UNITS_MS[unit] ?? 0) >= 2 ** 31;
}

export class GrpcServer implements Router {
  readonly #grpc = new Server({
    ...COMMON_OPTIONS,
    // Keepalives end the calls of a caller that vanished without closing its connection.
    "grpc.keepalive_time_ms": 30_000,
    "grpc.keepalive_timeout_ms": 30_000,
    "grpc.max_concurrent_streams": MAX_UNAUTHENTICATED_CALLS,
    interceptors: [({ path }, next): MeteredCall => this.#intercept(path, next)],
  });
  readonly #policies = new Map<string, MethodPolicy>();
  readonly #limiter: MemoryLimiter;
  /** grpc-js goes from a new stream to our interceptor, and on to a streaming handler, without a pause. */
  #opening: { readonly stream: ServerHttp2Stream; call: MeteredCall | null } | null = null;
  readonly port: Port;
  readonly #log: ServerLog;
  readonly #authenticates: boolean;

  /**
   * `log` hears of anything but an `OrdoError` that a handler throws, and of callers that the port turns away.
   * With a `policy`, a visitor stays a stranger until a handler settles it.
   */
  constructor(log: ServerLog, policy?: PortPolicy) {
    this.#log = log;
    this.#authenticates = policy !== undefined;
    const injector = this.#grpc.createConnectionInjector(ServerCredentials.createInsecure());
    this.#limiter = new MemoryLimiter(log);
    const http2 = http2ServerOf(this.#grpc);
    http2.prependListener("stream", (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
      // A compressed frame is refused, but grpc-js would begin to inflate it.
      delete headers["grpc-encoding"];
      if (overflows(headers["grpc-timeout"])) delete headers["grpc-timeout"];
      this.#opening = { stream, call: null };
    });
    http2.on("stream", () => (this.#opening = null));
    this.port = new Port(policy ?? PLAIN_PORT, "h2", log, (socket, connection) => {
      const add = (session: ServerHttp2Session): void => this.#limiter.addConnection(session, connection);
      http2.on("session", add);
      injector.injectConnection(socket);
      http2.off("session", add);
    });
  }

  /** For a protocol that is not ours. Its code must come from ts-proto, whose decoders also take a reader. */
  addService(definition: ServiceDefinition, handlers: UntypedServiceImplementation): void {
    for (const [name, method] of Object.entries(definition)) {
      const { path, requestStream, requestDeserialize } = method;
      const handle = handlers[name];
      if (handle === undefined) continue;
      this.#policies.set(path, methodPolicyOf(path, requestStream, requestDeserialize));
      const handler = (...args: unknown[]): void => {
        if (requestStream && args[0] instanceof Readable) this.#opening?.call?.attach(args[0]);
        Reflect.apply(handle, handlers, args);
      };
      this.#grpc.addService({ [name]: { ...method, requestDeserialize: undecoded } }, { [name]: handler });
    }
  }

  unary<Request, Reply>(
    method: Method<Request, Reply>,
    handle: (request: Request, connection: ServerConnection) => Promise<Reply> | Reply,
  ): void {
    const answer = async (call: ServerUnaryCall<Request, Reply>, reply: sendUnaryData<Reply>): Promise<void> => {
      try {
        reply(null, await handle(call.request, this.#connectionOf(call)));
      } catch (error) {
        reply(toStatus(this.#toClientError(error)));
      }
    };
    const handler = (call: ServerUnaryCall<Request, Reply>, reply: sendUnaryData<Reply>): void =>
      void answer(call, reply);
    this.#register(method, handler, "unary");
  }

  stream<Request, Reply>(
    method: Method<Request, Reply>,
    accept: (stream: Stream<Reply>, connection: ServerConnection) => StreamListener<Request>,
  ): void {
    const handler = (call: ServerDuplexStream<Request, Reply>): void => {
      const served = this.#opening?.call;
      served?.attach(call);
      const finish = (error: OrdoError | undefined): void => {
        if (call.cancelled) return;
        if (error === undefined) call.end();
        else call.emit("error", toStatus(error));
      };
      const stream = new CallStream<Reply, Request>(call, finish, served);
      const guard = (action: () => void): void => {
        try {
          action();
        } catch (error) {
          stream.end(this.#toClientError(error));
        }
      };
      call.on("end", () => stream.end(null));
      call.on("cancelled", () => stream.end(new OrdoError("UNAVAILABLE", "the caller went away")));
      guard(() => stream.listen(accept(stream, this.#connectionOf(call)), guard));
    };
    this.#register(method, handler, "bidi");
  }

  listen(endpoint: Endpoint, setting: string): Promise<number> {
    return this.port.listen(endpoint, setting);
  }

  close(): Promise<void> {
    this.#limiter.close();
    this.#grpc.forceShutdown();
    return this.port.close();
  }

  #register<Request, Reply>(method: Method<Request, Reply>, handler: UntypedHandleCall, kind: "unary" | "bidi"): void {
    const path = pathOf(method);
    this.#policies.set(path, methodPolicyOf(path, kind === "bidi", deserializer(method.requestType)));
    this.#grpc.register(path, handler, serializer(method.responseType), undecoded, kind);
  }

  #intercept(path: string, next: ServerInterceptingCallInterface): MeteredCall {
    const policy = this.#policies.get(path);
    if (policy === undefined || this.#opening === null) throw new Error(`a call of ${path} came by an unknown way`);
    return (this.#opening.call = this.#limiter.addCall(next, this.#opening.stream, policy));
  }

  #connectionOf(call: { getPeer(): string }): ServerConnection {
    const connection = this.port.connectionOf(call.getPeer());
    if (!this.#authenticates) connection.markAuthenticated("client");
    return connection;
  }

  #toClientError(error: unknown): OrdoError {
    if (!(error instanceof OrdoError)) this.#log.error({ err: error }, "a request failed");
    return toOrdoError(error);
  }
}
