/**
 * This module holds all that OrdoMQ uses of @grpc/grpc-js beyond its public API: private fields, the experimental
 * resolver API, the ways in which grpc-js frames a message and drives an HTTP/2 stream, and the texts of its errors.
 *
 * Any release may change these, so package.json pins the exact version. test/grpc-js-internals.test.ts has a test for
 * each of them. Run it first when you upgrade grpc-js.
 */
import type { ClientHttp2Stream, IncomingHttpHeaders, ServerHttp2Session, ServerHttp2Stream } from "node:http2";
import { Server as NetServer, type Socket } from "node:net";
import { Duplex } from "node:stream";
import {
  type ChannelCredentials,
  type ChannelOptions,
  Client,
  type ClientDuplexStream,
  type ConnectionInjector,
  experimental,
  type Server,
  ServerCredentials,
  status,
  type StatusObject,
} from "@grpc/grpc-js";
import { parseAddress } from "../address.js";

/**
 * Feeds connections to a grpc-js server, and exposes their HTTP/2 sessions and streams.
 *
 * The server's memory limits need both. The public API shows a request only after grpc-js has buffered all of it, and
 * cannot change the HTTP/2 settings of a single connection.
 */
export class Http2Injector {
  readonly #injector: ConnectionInjector;
  readonly #http2: NetServer;
  #openingStream: ServerHttp2Stream | null = null;

  /** `server` must have no other injector and no bound port. */
  constructor(server: Server) {
    this.#injector = server.createConnectionInjector(ServerCredentials.createInsecure());
    this.#http2 = http2ServerOf(server);
    this.#http2.prependListener("stream", (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
      removeHarmfulHeaders(headers);
      this.#openingStream = stream;
    });
    this.#http2.on("stream", () => (this.#openingStream = null));
  }

  /** Calls `onSession` before it returns, since grpc-js creates the session synchronously. */
  inject(socket: Socket, onSession: (session: ServerHttp2Session) => void): void {
    this.#http2.on("session", onSession);
    this.#injector.injectConnection(socket);
    this.#http2.off("session", onSession);
  }

  /** The stream of the call that is being intercepted. grpc-js runs its interceptors within the `stream` event. */
  interceptedStream(): ServerHttp2Stream {
    if (this.#openingStream !== null) return this.#openingStream;
    throw new Error("this release of @grpc/grpc-js runs interceptors outside the HTTP/2 stream event");
  }
}

function http2ServerOf(server: Server): NetServer {
  const servers: unknown = Reflect.get(server, "http2Servers");
  const http2: unknown = servers instanceof Map ? servers.keys().next().value : null;
  if (http2 instanceof NetServer) return http2;
  throw new Error("this release of @grpc/grpc-js has no http2Servers field, so the memory limits cannot be enforced");
}

/** The units of `grpc-timeout` in which its eight digits can exceed 2^31 ms. */
const TIMEOUT_UNITS_MS: Readonly<Partial<Record<string, number>>> = { H: 3_600_000, M: 60_000, S: 1000 };

/** grpc-js acts on these headers before any interceptor runs, and reads them from this same object. */
function removeHarmfulHeaders(headers: IncomingHttpHeaders): void {
  // The server rejects a compressed frame, but grpc-js would still begin to inflate it.
  delete headers["grpc-encoding"];
  // grpc-js truncates a timeout to 32 bits, which turns the 60-year timeout of RocketMQ's Java client into a past
  // deadline.
  const [, count, unit = ""] = /^(\d{1,8})([HMS])$/.exec(String(headers["grpc-timeout"])) ?? [];
  if (Number(count) * (TIMEOUT_UNITS_MS[unit] ?? 0) >= 2 ** 31) delete headers["grpc-timeout"];
}

export interface RequestObserver {
  /** Called with each chunk of the request stream, just before grpc-js buffers it. */
  onChunk(chunk: Buffer): void;
  /** Called before any more chunks flow. The observer may pause the stream again. */
  onResume(): void;
}

/**
 * Observes the bytes of a call's requests. grpc-js reads them with a `data` listener, and pauses the stream after each
 * complete frame. It resumes the stream when the handler asks for a message and none is queued.
 */
export function observeRequests(stream: ServerHttp2Stream, observer: RequestObserver): void {
  stream.prependListener("data", (chunk: Buffer) => observer.onChunk(chunk));
  stream.on("resume", () => observer.onResume());
}

/** Drops all further bytes of a call's requests, by removing the `data` listeners of grpc-js and of any observer. */
export function discardRequests(stream: ServerHttp2Stream): void {
  stream.removeAllListeners("data").resume();
}

/**
 * The size of a call's unsent replies. grpc-js's `sendMessage` writes to the stream at once, with no queue of its own.
 */
export function unsentReplyBytes(stream: ServerHttp2Stream): number {
  return stream.writableLength;
}

/**
 * Whether a reply's frame may be written straight to the call's stream. grpc-js sends the headers with a call's first
 * reply. After that it keeps no state about replies, and ends the stream to send the status.
 */
export function acceptsFrames(stream: ServerHttp2Stream): boolean {
  return stream.headersSent && stream.writable && !stream.closed && !stream.destroyed;
}

/**
 * Presents the chunks of a message as the result of a serializer. grpc-js only reads that result's length, and has it
 * copy itself into a frame. So the chunks are copied once, and not first joined.
 */
export function asSerialized(chunks: readonly Uint8Array[]): Buffer {
  const [first] = chunks;
  if (chunks.length === 1 && Buffer.isBuffer(first)) return first;
  const length = chunks.reduce((bytes, chunk) => bytes + chunk.length, 0);
  const copy = (frame: Uint8Array, from: number = 0): number => {
    let at = from;
    for (const chunk of chunks) {
      frame.set(chunk, at);
      at += chunk.length;
    }
    return length;
  };
  const serialized: Pick<Buffer, "length" | "byteLength" | "copy"> = { length, byteLength: length, copy };
  // oxlint-disable-next-line typescript/no-unsafe-type-assertion -- grpc-js uses no other member, as a test checks.
  return serialized as Buffer;
}

type ClientCall = Pick<ClientDuplexStream<unknown, unknown>, "call">;

/** The private fields that lead from a client's call, with no interceptor and no retry, to its HTTP/2 stream. */
const PATH_TO_STREAM = ["call", "call", "child", "underlyingCalls", 0, "call", "child", "http2Stream"] as const;

/**
 * Stops grpc-js from reading a call's replies, and returns the call's HTTP/2 stream. Call this in the `metadata` event.
 * The result is null if grpc-js has already read from the stream, since it may then hold a part of a frame.
 *
 * The caller may also write to the stream, once the call has no write pending and if its channel has no retry buffer.
 */
export function takeOverFrames(call: ClientCall): ClientHttp2Stream | null {
  const stream = PATH_TO_STREAM.reduce((owner: unknown, key): unknown => Reflect.get(Object(owner), key), call);
  if (!isHttp2Stream(stream)) throw new Error("this release of @grpc/grpc-js keeps a call's HTTP/2 stream elsewhere");
  return stream.readableDidRead ? null : stream.removeAllListeners("data");
}

/** Node does not export the class. */
function isHttp2Stream(value: unknown): value is ClientHttp2Stream {
  return value instanceof Duplex && "rstCode" in value;
}

/** Ends a client's call with this status. The public API can end it only as cancelled. */
export function failCall({ call }: ClientCall, code: status, details: string): void {
  call?.cancelWithStatus(code, details);
}

const SCHEME = "ordomq";
const SIGNAL_OPTION = "ordomq.signal";

/**
 * Creates a client whose socket is destroyed when `signal` aborts.
 *
 * `Client.close` is graceful, and so waits for the other side. Every connection to a frozen or unreachable server would
 * leak a socket, and one that is still connecting would keep the process alive. grpc-js passes a resolver's address
 * object to `net.connect` unchanged, so our resolver adds the signal to it.
 */
export function createAbortableClient(
  address: string,
  credentials: ChannelCredentials,
  options: ChannelOptions,
  signal: AbortSignal,
): Client {
  return new Client(`${SCHEME}:${address}`, credentials, { ...options, [SIGNAL_OPTION]: signal });
}

class AbortableResolver implements experimental.Resolver {
  readonly #report: () => void;
  #state: "idle" | "pending" | "resolved" = "idle";

  constructor(target: experimental.GrpcUri, listener: experimental.ResolverListener, options: ChannelOptions) {
    const signal: unknown = options[SIGNAL_OPTION];
    const address = {
      ...parseAddress(target.path),
      // A channel that is closed after a failed attempt still tries once more, and `net.connect` ignores a signal that
      // has already aborted. Throwing here fails that attempt before it has a socket.
      get signal(): unknown {
        if (signal instanceof AbortSignal) signal.throwIfAborted();
        return signal;
      },
    };
    this.#report = (): void => void listener(experimental.statusOrFromValue([{ addresses: [address] }]), {}, null, "");
  }

  static getDefaultAuthority(target: experimental.GrpcUri): string {
    return target.path;
  }

  /** Reports the address only once. After a failed attempt, grpc-js would ask again after every report, without end. */
  updateResolution(): void {
    if (this.#state !== "idle") return;
    this.#state = "pending";
    process.nextTick(() => {
      if (this.#state !== "pending") return;
      this.#state = "resolved";
      this.#report();
    });
  }

  /** grpc-js also calls this when the channel goes idle, and then reuses the resolver for the next call. */
  destroy(): void {
    this.#state = "idle";
  }
}

experimental.registerResolver(SCHEME, AbortableResolver);

const TLS_PROBLEMS = [
  [
    /before secure TLS connection|wrong version number/,
    "it closed the connection during the TLS handshake, and may not serve TLS",
  ],
  [/altnames|is not cert's CN/, "its TLS certificate is for another host"],
  [/certificate has expired|certificate is not yet valid/, "its TLS certificate has expired or is not yet valid"],
  [/self.signed|unable to (verify|get)|certificate signature/, "its TLS certificate is not from a trusted authority"],
] as const;

/** Says why a connection failed. grpc-js passes on only the text of a socket or TLS error, in a status's details. */
export function connectFailureReason({ details }: StatusObject): string {
  return (
    TLS_PROBLEMS.find(([pattern]) => pattern.test(details))?.[1] ?? /\bE[A-Z_]{4,}\b/.exec(details)?.[0] ?? details
  );
}

/**
 * Only the text identifies this failure. grpc-js gives the same code to a congested connection, where a retry helps.
 */
export function isMessageTooLarge({ code, details }: StatusObject): boolean {
  return code === status.RESOURCE_EXHAUSTED && /larger than/.test(details);
}
