/**
 * This module implements the server side of the network on gRPC. A `Port` accepts the connections, and an interceptor
 * puts each call under the `MemoryLimiter` before its handler sees it.
 */
import { Readable } from "node:stream";
import {
  type Metadata,
  type MethodDefinition,
  type sendUnaryData,
  Server,
  type ServerDuplexStream,
  type ServerInterceptingCallInterface,
  type ServerUnaryCall,
  type ServiceDefinition,
  type UntypedHandleCall,
  type UntypedServiceImplementation,
} from "@grpc/grpc-js";
import { type Codec, OrdoError, toOrdoError } from "@ordomq/protocol";
import type { Endpoint } from "../../address.js";
import type { Method, Router, Stream, StreamListener } from "../../network.js";
import { PLAIN_PORT, Port, type PortPolicy } from "../../port/port.js";
import type { ServerConnection } from "../../port/server-connection.js";
import type { ServerLog } from "../../port/throttled-logger.js";
import { CallStream } from "../call-stream.js";
import { Http2Injector } from "../grpc-js-internals.js";
import { COMMON_OPTIONS, definitionOf } from "../services.js";
import { toStatus } from "../status.js";
import { MAX_UNAUTHENTICATED_CALLS, MemoryLimiter } from "./memory-limiter.js";
import type { MeteredCall } from "./metered-call.js";
import { type MethodPolicy, methodPolicyOf } from "./method-policy.js";

/** `MeteredCall` decodes the frames itself, so that it can count their values. */
const undecoded = (frame: Buffer): Buffer => frame;

/** Any kind of call, as grpc-js passes it to a handler. */
interface GrpcCall {
  readonly metadata: Metadata;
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
  readonly #injector = new Http2Injector(this.#grpc);
  readonly port: Port;
  readonly #log: ServerLog;
  readonly #authenticates: boolean;

  /**
   * `log` records the callers that the port rejects, and any error from a handler that is not an `OrdoError`. With a
   * `policy`, a connection stays unauthenticated until a handler calls its `markAuthenticated`.
   */
  constructor(log: ServerLog, policy?: PortPolicy) {
    this.#log = log;
    this.#authenticates = policy !== undefined;
    this.#limiter = new MemoryLimiter(log);
    this.port = new Port(policy ?? PLAIN_PORT, "h2", log, (socket, connection) =>
      this.#injector.inject(socket, (session) => this.#limiter.addConnection(session, connection)),
    );
  }

  /** Serves a third-party gRPC service. Its code must come from ts-proto, whose decoders also accept a reader. */
  addService(definition: ServiceDefinition, handlers: UntypedServiceImplementation): void {
    for (const [name, method] of Object.entries(definition)) {
      const handle = handlers[name];
      if (handle === undefined) continue;
      this.#addMethod(method, (call: GrpcCall, ...rest: unknown[]) => {
        if (method.requestStream && call instanceof Readable) this.#limiter.findCall(call.metadata)?.call.attach(call);
        Reflect.apply(handle, handlers, [call, ...rest]);
      });
    }
  }

  /** The connection that a handler's call came on. Throws if that connection has closed or has been rejected. */
  connectionOf({ metadata }: GrpcCall): ServerConnection {
    const connection = this.#limiter.findCall(metadata)?.connection;
    if (connection === undefined || connection.socket.destroyed)
      throw new OrdoError("UNAVAILABLE", "the connection has ended");
    if (connection.rejection !== null) throw connection.rejection;
    if (!this.#authenticates) connection.markAuthenticated("client");
    return connection;
  }

  unary<Request, Reply>(
    method: Method<Request, Reply>,
    handle: (request: Request, connection: ServerConnection) => Promise<Reply> | Reply,
  ): void {
    const answer = async (call: ServerUnaryCall<Request, Reply>, reply: sendUnaryData<Reply>): Promise<void> => {
      try {
        reply(null, await handle(call.request, this.connectionOf(call)));
      } catch (error) {
        reply(toStatus(this.#toClientError(error)));
      }
    };
    const handler = (call: ServerUnaryCall<Request, Reply>, reply: sendUnaryData<Reply>): void =>
      void answer(call, reply);
    this.#addMethod(definitionOf(method, "unary"), handler);
  }

  stream<Request, Reply>(
    method: Method<Request, Reply>,
    accept: (stream: Stream<Reply>, connection: ServerConnection) => StreamListener<Request>,
  ): void {
    const handler = (call: ServerDuplexStream<Request, Reply>): void => {
      const tracked = this.#limiter.findCall(call.metadata);
      const metered = tracked?.call;
      metered?.attach(call);
      const finish = (error: OrdoError | undefined): void => {
        if (call.cancelled) return;
        if (error === undefined) call.end();
        else call.emit("error", toStatus(error));
      };
      const stream = new CallStream<Reply, Request>(call, finish, metered, tracked?.connection);
      const guard = (action: () => void): void => {
        try {
          action();
        } catch (error) {
          stream.end(this.#toClientError(error));
        }
      };
      call.on("end", () => stream.end(null));
      call.on("cancelled", () =>
        stream.end(new OrdoError("UNAVAILABLE", "the caller cancelled the call or disconnected")),
      );
      guard(() => stream.listen(accept(stream, this.connectionOf(call)), guard));
    };
    this.#addMethod(definitionOf(method, "bidi"), handler, method.responseType);
  }

  listen(endpoint: Endpoint, setting: string): Promise<number> {
    return this.port.listen(endpoint, setting);
  }

  close(): Promise<void> {
    this.#limiter.close();
    this.#grpc.forceShutdown();
    return this.port.close();
  }

  #addMethod<Request, Reply>(
    method: MethodDefinition<Request, Reply>,
    handler: UntypedHandleCall,
    replyType: Codec<Reply> | null = null,
  ): void {
    const { path, requestStream, requestDeserialize } = method;
    this.#policies.set(path, methodPolicyOf(path, requestStream, requestDeserialize, replyType));
    this.#grpc.addService({ method: { ...method, requestDeserialize: undecoded } }, { method: handler });
  }

  #intercept(path: string, next: ServerInterceptingCallInterface): MeteredCall {
    const policy = this.#policies.get(path);
    if (policy === undefined) throw new Error(`${path} has no method policy`);
    return this.#limiter.addCall(next, this.#injector.interceptedStream(), policy);
  }

  #toClientError(error: unknown): OrdoError {
    if (!(error instanceof OrdoError)) this.#log.error({ err: error }, "a request failed");
    return toOrdoError(error);
  }
}
