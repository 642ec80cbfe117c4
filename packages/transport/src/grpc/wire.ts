/** How methods, errors and streams map onto gRPC. */
import { Metadata, type StatusObject, status } from "@grpc/grpc-js";
import {
  BrokerDefinition,
  type Codec,
  encode,
  GateDefinition,
  LIMITS,
  NameServerDefinition,
  OperatorDefinition,
  OrdoError,
  PeerDefinition,
  toErrorCode,
} from "@ordomq/protocol";
import type { Stream, StreamListener } from "../network.js";

const CODE_TRAILER = "ordo-code";

/** grpc-js passes on only the text of a failed handshake. */
const TLS_PROBLEMS = [
  [/before secure TLS connection|wrong version number/, "it hung up during the TLS handshake, and may not serve TLS"],
  [/altnames|is not cert's CN/, "its TLS certificate is for another host"],
  [/certificate has expired|certificate is not yet valid/, "its TLS certificate is out of date"],
  [/self.signed|unable to (verify|get)|certificate signature/, "its TLS certificate is not from a trusted authority"],
] as const;

export const COMMON_OPTIONS = {
  "grpc.max_receive_message_length": LIMITS.frameBytes,
  "grpc.enable_channelz": 0,
} as const;

export const SERVICES = [BrokerDefinition, GateDefinition, NameServerDefinition, OperatorDefinition, PeerDefinition];

const PATHS = new Map<object, string>(
  SERVICES.flatMap(({ fullName, methods }) =>
    Object.values<{ name: string }>(methods).map((method) => [method, `/${fullName}/${method.name}`] as const),
  ),
);

export function pathOf(method: { readonly name: string }): string {
  const path = PATHS.get(method);
  if (path === undefined) throw new Error(`${method.name} belongs to no service`);
  return path;
}

export function serializer<T>(codec: Codec<T>): (message: T) => Buffer {
  return (message: T): Buffer => encode(codec, message);
}

export function deserializer<T>(codec: Codec<T>): (bytes: Buffer) => T {
  return (bytes: Buffer): T => codec.decode(bytes);
}

export function toStatus({ code, message }: OrdoError): StatusObject {
  const metadata = new Metadata();
  metadata.set(CODE_TRAILER, code);
  // Trailers that are too large are never sent, and half of a surrogate pair cannot be encoded.
  const details = Buffer.from(message.slice(0, 4000)).toString();
  return { code: status.FAILED_PRECONDITION, details, metadata };
}

/** A call has run out of time. */
export class CallTimeoutError extends OrdoError {
  constructor(address: string) {
    super("UNAVAILABLE", `cannot reach ${address} (no answer in time)`);
  }
}

/** Whether a server of ours has sent this status, which grpc-js or a proxy makes up otherwise. */
export function isServerStatus({ metadata }: StatusObject): boolean {
  return metadata.get(CODE_TRAILER).length > 0;
}

export function fromStatus(address: string, { code, details, metadata }: StatusObject): OrdoError {
  const [ordoCode] = metadata.get(CODE_TRAILER);
  if (typeof ordoCode === "string") return new OrdoError(toErrorCode(ordoCode), details);
  if (code === status.DEADLINE_EXCEEDED) return new CallTimeoutError(address);
  // grpc-js gives this code to a congested connection too, which another attempt can get past.
  if (code === status.RESOURCE_EXHAUSTED && /larger than/.test(details))
    return new OrdoError("LIMIT_EXCEEDED", `a message to or from ${address} is too large (${details})`);
  const reason =
    code === status.UNIMPLEMENTED
      ? "another kind of server listens there"
      : (TLS_PROBLEMS.find(([pattern]) => pattern.test(details))?.[1] ??
        /\bE[A-Z_]{4,}\b/.exec(details)?.[0] ??
        details);
  return new OrdoError("UNAVAILABLE", `cannot reach ${address} (${reason})`);
}

interface Call<Outgoing, Incoming> {
  readonly writableNeedDrain: boolean;
  write(message: Outgoing): boolean;
  pause(): unknown;
  resume(): unknown;
  on(event: "data" | "drain", listener: (message: Incoming) => void): unknown;
}

/** Either end of a gRPC stream. */
export class CallStream<Outgoing, Incoming> implements Stream<Outgoing> {
  readonly #call: Call<Outgoing, Incoming>;
  readonly #finish: (error: OrdoError | undefined) => void;
  readonly #sendQueue: { readonly congested: boolean } | null;
  #listener: StreamListener<Incoming> | null = null;
  #closed = false;

  /** `sendQueue` is where messages wait, if not in the call. */
  constructor(
    call: Call<Outgoing, Incoming>,
    finish: (error: OrdoError | undefined) => void,
    sendQueue: { readonly congested: boolean } | null = null,
  ) {
    this.#sendQueue = sendQueue;
    this.#call = call;
    this.#finish = finish;
  }

  get congested(): boolean {
    return this.#call.writableNeedDrain || this.#sendQueue?.congested === true;
  }

  /** `guard` wraps each call of the listener. */
  listen(listener: StreamListener<Incoming>, guard: (action: () => void) => void): void {
    if (!this.#closed) this.#listener = listener;
    this.#call.on("data", (message: Incoming) => guard(() => this.#listener?.onMessage(message)));
    this.#call.on("drain", () => guard(() => this.#listener?.onDrain?.()));
  }

  send(message: Outgoing): void {
    if (!this.#closed) this.#call.write(message);
  }

  pause(): void {
    if (!this.#closed) this.#call.pause();
  }

  resume(): void {
    this.#call.resume();
  }

  close(error?: OrdoError): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#listener = null;
    this.#call.resume();
    this.#finish(error);
  }

  /** Closes the stream and tells the listener. */
  end(error: OrdoError | null): void {
    const listener = this.#listener;
    this.close(error ?? undefined);
    listener?.onClose(error);
  }
}
