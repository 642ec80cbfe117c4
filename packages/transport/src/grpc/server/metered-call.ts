/** This module is the server interceptor that counts, in bytes, the memory that one gRPC call uses. */
import { constants, type ServerHttp2Stream } from "node:http2";
import type { Readable } from "node:stream";
import { type Metadata, ServerInterceptingCall, type ServerInterceptingCallInterface, status } from "@grpc/grpc-js";
import { encodeChunks, OrdoError } from "@ordomq/protocol";
import { acceptsFrames, unsentReplyBytes } from "../grpc-js-internals.js";
import { toStatus } from "../status.js";
import { CountingReader } from "./counting-reader.js";
import { InboundFrameLimiter } from "./inbound-frame-limiter.js";
import type { MemoryBudget } from "./memory-budget.js";
import type { MethodPolicy } from "./method-policy.js";
import { frameOf } from "../frame.js";

/** Estimates of the memory that a decoded value and a queued write use. */
const VALUE_BYTES = 64;
const WRITE_OVERHEAD_BYTES = 512;
/**
 * This many of a peer's frames may be unsent before the next one waits in the handler's stream. A write takes a turn of
 * the event loop to complete, so frames that each waited for the one before would go out one in each turn.
 */
const MAX_PEER_WRITES = 8;

type Listener = Parameters<ServerInterceptingCallInterface["start"]>[0];

/** What a call needs from the server's `MemoryLimiter`. */
export interface CallHost {
  /** Called with the metadata object that the call's handler will get. */
  onMetadata(metadata: Metadata): void;
  /** The error to reject the call with, or null if it may be served. */
  readonly rejection: OrdoError | null;
  /** The number of unsent bytes at which the call counts as congested. */
  congestionBytes(): number;
  budget(): MemoryBudget;
  /** Whether an idempotent method's reply of this size may be sent. If not, `requestRetry` is called later. */
  admitReply(bytes: number): boolean;
  onReceived(bytes: number): void;
  /** Called when the call's memory use may have grown by `bytes`. */
  onGrowth(bytes: number): void;
}

/**
 * A handler's stream queues up to 16 messages in each direction, whatever their size. This interceptor keeps both
 * queues empty, so that everything that the call buffers can be counted.
 */
export class MeteredCall extends ServerInterceptingCall {
  readonly frameLimiter: InboundFrameLimiter;
  readonly #stream: ServerHttp2Stream;
  readonly #policy: MethodPolicy;
  readonly #host: CallHost;
  #listener: Listener | null = null;
  #handlerStream: Readable | null = null;
  #readDeferred = false;
  #decodedBytes = 0;
  /** The number of replies that have not yet been written to the socket. */
  #writes = 0;
  #finishedWrites = 0;
  /** Each callback of `whenSent`, with the value of `#finishedWrites` that it waits for. */
  readonly #sentWaiters: { readonly writes: number; readonly done: () => void }[] = [];
  #congested = false;

  constructor(next: ServerInterceptingCallInterface, stream: ServerHttp2Stream, policy: MethodPolicy, host: CallHost) {
    super(next);
    this.#stream = stream;
    this.#policy = policy;
    this.#host = host;
    this.frameLimiter = new InboundFrameLimiter(stream, policy, {
      budget: () => host.budget(),
      onBytes: (bytes) => host.onReceived(bytes),
      onStillReceiving: () => this.#sendKeepalive(),
      reject: (error) => this.#reject(error),
    });
  }

  /** Once a call is congested, it stays so until all its replies have been sent. */
  get congested(): boolean {
    return this.#congested;
  }

  /** The memory that the call uses outside any budget. */
  get bufferedBytes(): number {
    return this.frameLimiter.bufferedBytes + this.#decodedBytes + this.#unsentBytes;
  }

  get #unsentBytes(): number {
    return this.#policy.peer ? 0 : unsentReplyBytes(this.#stream) + this.#writes * WRITE_OVERHEAD_BYTES;
  }

  /**
   * From here on, the call reads nothing while the handler's stream is paused, and emits `drain` on it after
   * congestion.
   */
  attach(handlerStream: Readable): void {
    this.#handlerStream = handlerStream;
    handlerStream.on("resume", () => this.#readDeferred && this.startRead());
  }

  /** Calls `done` once every reply so far has been written to the socket. */
  whenSent(done: () => void): void {
    if (this.#writes === 0) done();
    else this.#sentWaiters.push({ writes: this.#finishedWrites + this.#writes, done });
  }

  requestRetry(): void {
    this.#reject(new OrdoError("UNAVAILABLE", "too many large replies were in flight on this connection; try again"));
  }

  override start(listener: Listener): void {
    if (this.#host.rejection !== null) return this.#reject(this.#host.rejection);
    this.#listener = listener;
    super.start({
      onReceiveMetadata: (metadata) => {
        this.#host.onMetadata(metadata);
        listener.onReceiveMetadata(metadata);
      },
      onReceiveMessage: (frame: Buffer) => this.#deliver(frame),
      onReceiveHalfClose: () => this.#listener?.onReceiveHalfClose(),
      onCancel: () => this.#cancel(),
    });
  }

  override startRead(): void {
    this.#readDeferred = this.#handlerStream?.isPaused() === true;
    if (this.#readDeferred) return;
    if (this.#policy.streaming) this.#decodedBytes = 0;
    super.startRead();
  }

  override sendMessage(message: unknown, callback: () => void): void {
    if (this.#policy.peer) {
      if (this.#writes >= MAX_PEER_WRITES) return this.#write(message, callback);
      this.#write(message, () => {});
      return callback();
    }
    if (this.#policy.idempotent && !this.#host.admitReply(payloadBytes(message))) return;
    this.frameLimiter.noteProgress();
    const bytesBefore = this.#unsentBytes;
    this.#write(message, () => {
      if (this.#writes > 0 || !this.#congested) return;
      this.#congested = false;
      this.#handlerStream?.emit("drain");
    });
    this.#congested ||= this.#unsentBytes >= this.#host.congestionBytes();
    this.#host.onGrowth(this.#unsentBytes - bytesBefore);
    callback();
  }

  /** grpc-js would copy the whole reply into a new buffer, so a stream's replies are framed here. */
  #write(message: unknown, onWritten: () => void): void {
    const stream = this.#stream;
    const finish = (error?: Error | null): void => {
      // A write fails only when the stream has been destroyed, which cancels the call.
      if (error) return;
      this.#writes--;
      this.#finishedWrites++;
      while (this.#sentWaiters[0]?.writes === this.#finishedWrites) this.#sentWaiters.shift()?.done();
      onWritten();
    };
    this.#writes++;
    const buffers = acceptsFrames(stream) ? this.#frame(message) : null;
    if (buffers === null) return super.sendMessage(message, finish);
    // The stream starts one write at a time, so the replies of one tick are gathered into one.
    if (stream.writableCorked === 0) {
      stream.cork();
      process.nextTick(() => stream.uncork());
    }
    for (const [i, buffer] of buffers.entries()) stream.write(buffer, i === buffers.length - 1 ? finish : undefined);
  }

  /** Returns null for a reply that grpc-js must frame. If the reply cannot be encoded, grpc-js then ends the call. */
  #frame(message: unknown): Uint8Array[] | null {
    const { replyType } = this.#policy;
    try {
      return replyType && frameOf(encodeChunks(replyType, message));
    } catch {
      return null;
    }
  }

  #deliver(frame: Buffer): void {
    if (this.#listener === null) return;
    const reader = new CountingReader(frame, this.#policy.values);
    let request: unknown;
    try {
      request = this.#policy.decode(reader);
    } catch (error) {
      return this.#reject(
        error instanceof OrdoError ? error : new OrdoError("INVALID_ARGUMENT", "the request is malformed"),
      );
    }
    this.frameLimiter.onFrameDelivered();
    this.#decodedBytes = reader.values * VALUE_BYTES;
    this.#host.onGrowth(this.#decodedBytes);
    this.#listener.onReceiveMessage(request);
  }

  #sendKeepalive(): void {
    const { keepaliveReply } = this.#policy;
    if (keepaliveReply !== null && this.#writes === 0 && this.#stream.writable)
      this.sendMessage(keepaliveReply, () => {});
  }

  #cancel(): void {
    const listener = this.#listener;
    this.#listener = null;
    this.frameLimiter.stop();
    listener?.onCancel();
  }

  #reject(error: OrdoError): void {
    const headersSent = this.#stream.headersSent;
    this.sendStatus({ ...toStatus(error), code: REJECTION_CODES[error.code] ?? status.INVALID_ARGUMENT });
    // A caller that reads nothing would never get the status, and its unsent replies would stay in memory.
    if (headersSent && this.#writes > 0) this.#stream.destroy();
    else if (!headersSent) this.#stream.close(constants.NGHTTP2_NO_ERROR);
    this.#cancel();
  }
}

/**
 * Estimates a reply's size from its byte fields. Encoding it would cost the time and memory that the limit is meant to
 * save.
 */
function payloadBytes(value: unknown): number {
  if (value instanceof Uint8Array) return value.length;
  if (typeof value !== "object" || value === null) return 0;
  return Object.values(value).reduce((sum: number, field: unknown) => sum + payloadBytes(field), 0);
}

/** The gRPC status codes for callers that do not know the `ordo-code` trailer. */
const REJECTION_CODES: Readonly<Record<string, status>> = {
  LIMIT_EXCEEDED: status.RESOURCE_EXHAUSTED,
  UNAVAILABLE: status.UNAVAILABLE,
};
