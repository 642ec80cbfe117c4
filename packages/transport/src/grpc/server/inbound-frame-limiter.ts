/**
 * This module tracks the request frames of one call as their bytes arrive, before grpc-js buffers them. grpc-js by
 * itself buffers whatever it receives.
 *
 * A large frame is read only once a budget grants it a reservation, which it keeps until the call asks for its next
 * frame or ends. A handler that pauses therefore holds back other senders too, and HTTP/2 flow control leaves their
 * bytes on the senders' side.
 */
import type { ServerHttp2Stream } from "node:http2";
import { OrdoError } from "@ordomq/protocol";
import { discardRequests, observeRequests } from "../grpc-js-internals.js";
import type { MemoryBudget, Reservation } from "./memory-budget.js";
import type { MethodPolicy } from "./method-policy.js";
import { PREFIX_BYTES } from "../frame.js";

/** Frames up to this size need no reservation, so that acks, pings and small sends never wait behind a flood. */
const SMALL_FRAME_BYTES = 64 * 1024;
/** While other requests wait for the budget, a frame must grow by `bytes`, or be completed, in each period of `ms`. */
const MIN_THROUGHPUT = { bytes: 1024 * 1024, ms: 10_000 } as const;
/** The memory that grpc-js uses for each chunk of a frame, and for each frame that it queues. */
const CHUNK_OVERHEAD_BYTES = 128;
/** This must be shorter than the 400 ms of silence after which the SDK looks for another leader. */
const KEEPALIVE_INTERVAL_MS = 250;
/** A busy leader replies to its paused producers more often than this, and a stuck leader does not. */
const STALL_MS = 750;

export interface FrameLimiterHost {
  budget(): MemoryBudget;
  onBytes(bytes: number): void;
  /** Called periodically while a large frame is still arriving, or is waiting behind others that make progress. */
  onStillReceiving(): void;
  reject(error: OrdoError): void;
}

export class InboundFrameLimiter {
  readonly #stream: ServerHttp2Stream;
  readonly #policy: MethodPolicy;
  readonly #host: FrameLimiterHost;
  readonly #prefix = Buffer.alloc(PREFIX_BYTES);
  #prefixBytes = 0;
  #frameBytes = 0;
  #missingBytes = 0;
  #chunks = 0;
  #framesStarted = 0;
  #framesDelivered = 0;
  /** The call's reservation. `frame` is the value that `#framesStarted` had for the frame that it covers. */
  #reserved: { readonly budget: MemoryBudget; readonly reservation: Reservation; readonly frame: number } | null = null;
  #throughput = { bytes: 0, ms: 0 };
  #keepaliveTimer: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(stream: ServerHttp2Stream, policy: MethodPolicy, host: FrameLimiterHost) {
    this.#stream = stream;
    this.#policy = policy;
    this.#host = host;
    observeRequests(stream, { onChunk: (chunk) => this.#scan(chunk), onResume: () => this.#applyBackpressure() });
    stream.once("close", () => this.#release());
  }

  /** The memory that the call's requests use outside any budget. */
  get bufferedBytes(): number {
    const delivered = this.#policy.streaming && this.#framesDelivered === this.#framesStarted;
    const assembledBytes =
      delivered || this.#reserved?.frame === this.#framesStarted ? 0 : this.#frameBytes - this.#missingBytes;
    const chunks = this.#chunks + this.#framesStarted - this.#framesDelivered;
    return this.#stream.readableLength + assembledBytes + chunks * CHUNK_OVERHEAD_BYTES;
  }

  /** Call this when the handler has been given a frame. */
  onFrameDelivered(): void {
    this.#framesDelivered++;
  }

  /** Records that the call has sent a reply or received bytes. */
  noteProgress(): void {
    this.#reserved?.budget.noteProgress(this.#reserved.reservation);
  }

  tick(ms: number): void {
    if (
      this.#reserved?.budget.isGranted(this.#reserved.reservation) !== true ||
      (this.#throughput.ms += ms) < MIN_THROUGHPUT.ms
    )
      return;
    const stalled = this.#throughput.bytes < MIN_THROUGHPUT.bytes && this.#reserved.budget.contended;
    this.#throughput = { bytes: 0, ms: 0 };
    if (stalled) this.#host.reject(new OrdoError("UNAVAILABLE", "a large request has stalled while others wait"));
  }

  /** Releases the reservation, and discards all further input. */
  stop(): void {
    this.#stopped = true;
    this.#release();
    discardRequests(this.#stream);
  }

  #scan(chunk: Buffer): void {
    this.#host.onBytes(chunk.length);
    this.noteProgress();
    this.#throughput.bytes += chunk.length;
    this.#chunks++;
    for (let position = 0; position < chunk.length;) {
      if (this.#missingBytes > 0) {
        const bytes = Math.min(this.#missingBytes, chunk.length - position);
        position += bytes;
        if ((this.#missingBytes -= bytes) > 0) break;
        this.#chunks = 0;
        this.#throughput.bytes = Infinity;
        continue;
      }
      this.#prefix[this.#prefixBytes++] = chunk.readUInt8(position++);
      if (this.#prefixBytes < PREFIX_BYTES) continue;
      const error = this.#startFrame();
      if (error !== null) return this.#host.reject(error);
    }
    // If this chunk completed a frame, grpc-js is about to pause the stream, and the next frame waits until the handler
    // asks for it.
    if (this.#framesDelivered === this.#framesStarted - 1 && this.#missingBytes > 0) this.#applyBackpressure();
  }

  #startFrame(): OrdoError | null {
    const { frameBytes, streaming } = this.#policy;
    const bytes = this.#prefix.readUInt32BE(1);
    if (this.#prefix[0] !== 0) return new OrdoError("INVALID_ARGUMENT", "compressed gRPC requests are not accepted");
    if (bytes > frameBytes)
      return new OrdoError("LIMIT_EXCEEDED", `the request has ${bytes} bytes, over this call's limit of ${frameBytes}`);
    if (this.#framesStarted > 0 && !streaming) return new OrdoError("INVALID_ARGUMENT", "this call takes one request");
    this.#framesStarted++;
    this.#frameBytes = this.#missingBytes = bytes;
    this.#prefixBytes = this.#chunks = 0;
    return null;
  }

  #applyBackpressure(): void {
    if (this.#stopped || this.#stream.destroyed || this.#stream.isPaused()) return;
    if (this.#policy.streaming && this.#reserved !== null && this.#reserved.frame <= this.#framesDelivered)
      this.#release();
    if (this.#reserved === null && this.#missingBytes > 0 && this.#frameBytes > SMALL_FRAME_BYTES) {
      const reservation = { bytes: this.#frameBytes, onGranted: (): void => void this.#stream.resume() };
      this.#reserved = { budget: this.#host.budget(), reservation, frame: this.#framesStarted };
      this.#throughput = { bytes: 0, ms: 0 };
      this.#reserved.budget.request(reservation);
      this.#startKeepalives();
    }
    if (this.#reserved?.budget.isGranted(this.#reserved.reservation) === false) this.#stream.pause();
  }

  #startKeepalives(): void {
    let missingBefore = this.#missingBytes;
    let progressBefore = this.#reserved?.budget.progressCount;
    let stalledMs = 0;
    this.#keepaliveTimer = setInterval(() => {
      const reserved = this.#reserved;
      if (reserved === null || reserved.frame <= this.#framesDelivered) return clearInterval(this.#keepaliveTimer);
      stalledMs = reserved.budget.progressCount === progressBefore ? stalledMs + KEEPALIVE_INTERVAL_MS : 0;
      const progressing = reserved.budget.isGranted(reserved.reservation)
        ? this.#missingBytes < missingBefore
        : stalledMs < STALL_MS;
      if (progressing) this.#host.onStillReceiving();
      progressBefore = reserved.budget.progressCount;
      missingBefore = this.#missingBytes;
    }, KEEPALIVE_INTERVAL_MS);
  }

  #release(): void {
    clearInterval(this.#keepaliveTimer);
    const reserved = this.#reserved;
    this.#reserved = null;
    reserved?.budget.release(reserved.reservation);
  }
}
