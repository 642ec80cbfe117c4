/**
 * This module tracks the request frames of one call as their bytes arrive, before grpc-js buffers them. grpc-js by
 * itself buffers whatever it receives.
 *
 * A large frame is read only once a budget grants it a reservation, which it keeps until the call asks for its next
 * frame or ends. A handler that pauses therefore holds back other senders too, and HTTP/2 flow control leaves their
 * bytes on the senders' side.
 */
import type { ServerHttp2Stream } from "node:http2";
import { OrdoError } from "../errors.js";
import type { Budget, Claim } from "./budget.js";
import type { RequestRule } from "./request-rules.js";

/** A gRPC frame starts with a compression flag (u8) and its length (u32). */
const PREFIX_BYTES = 5;
/** Frames up to this size need no reservation, so that acks, pings and small sends never wait behind a flood. */
const SMALL_FRAME_BYTES = 64 * 1024;
/** While other requests wait for the budget, a frame must grow by `bytes`, or be completed, in each period of `ms`. */
const LEAST_PACE = { bytes: 1024 * 1024, ms: 10_000 } as const;
/** The memory that grpc-js uses for each chunk of a frame, and for each frame that it queues. */
const PIECE_OVERHEAD_BYTES = 128;
/** This must be shorter than the 400 ms of silence after which the SDK looks for another leader. */
const UNDER_WAY_EVERY_MS = 250;
/** A busy leader replies to its paused producers more often than this, and a stuck leader does not. */
const STANDSTILL_MS = 750;

export interface IntakeOwner {
  budget(): Budget;
  onBytes(bytes: number): void;
  /** Called periodically while a large frame is still arriving, or is waiting behind others that make progress. */
  onUnderWay(): void;
  refuse(error: OrdoError): void;
}

export class Intake {
  readonly #stream: ServerHttp2Stream;
  readonly #rule: RequestRule;
  readonly #owner: IntakeOwner;
  readonly #prefix = Buffer.alloc(PREFIX_BYTES);
  #prefixBytes = 0;
  #frameBytes = 0;
  #missingBytes = 0;
  #pieces = 0;
  #framesBegun = 0;
  #framesTaken = 0;
  /** The call's reservation. `frame` is the value that `#framesStarted` had for the frame that it covers. */
  #room: { readonly budget: Budget; readonly claim: Claim; readonly frame: number } | null = null;
  #pace = { bytes: 0, ms: 0 };
  #watch: NodeJS.Timeout | undefined;
  #stopped = false;

  constructor(stream: ServerHttp2Stream, rule: RequestRule, owner: IntakeOwner) {
    this.#stream = stream;
    this.#rule = rule;
    this.#owner = owner;
    stream.prependListener("data", (chunk: Buffer) => this.#scan(chunk));
    // grpc-js resumes the stream when the handler wants a frame and none is queued. No byte flows before this is heard.
    stream.on("resume", () => this.#regulate());
    stream.once("close", () => this.#release());
  }

  /** The memory that the call's requests use outside any budget. */
  get heldBytes(): number {
    const handedOn = this.#rule.streaming && this.#framesTaken === this.#framesBegun;
    const gathered = handedOn || this.#room?.frame === this.#framesBegun ? 0 : this.#frameBytes - this.#missingBytes;
    const pieces = this.#pieces + this.#framesBegun - this.#framesTaken;
    return this.#stream.readableLength + gathered + pieces * PIECE_OVERHEAD_BYTES;
  }

  /** Call this when the handler has been given a frame. */
  onTaken(): void {
    this.#framesTaken++;
  }

  /** Records that the call has sent a reply or received bytes. */
  stir(): void {
    this.#room?.budget.stir(this.#room.claim);
  }

  passTime(ms: number): void {
    if (this.#room?.budget.has(this.#room.claim) !== true || (this.#pace.ms += ms) < LEAST_PACE.ms) return;
    const stalled = this.#pace.bytes < LEAST_PACE.bytes && this.#room.budget.contended;
    this.#pace = { bytes: 0, ms: 0 };
    if (stalled) this.#owner.refuse(new OrdoError("UNAVAILABLE", "a large request has stalled while others wait"));
  }

  /** Releases the reservation, and discards all further input. */
  stop(): void {
    this.#stopped = true;
    this.#release();
    this.#stream.removeAllListeners("data").resume();
  }

  #scan(chunk: Buffer): void {
    this.#owner.onBytes(chunk.length);
    this.stir();
    this.#pace.bytes += chunk.length;
    this.#pieces++;
    for (let position = 0; position < chunk.length;) {
      if (this.#missingBytes > 0) {
        const bytes = Math.min(this.#missingBytes, chunk.length - position);
        position += bytes;
        if ((this.#missingBytes -= bytes) > 0) break;
        this.#pieces = 0;
        this.#pace.bytes = Infinity;
        continue;
      }
      this.#prefix[this.#prefixBytes++] = chunk.readUInt8(position++);
      if (this.#prefixBytes < PREFIX_BYTES) continue;
      const objection = this.#begin();
      if (objection !== null) return this.#owner.refuse(objection);
    }
    // If this chunk completed a frame, grpc-js is about to pause the stream, and the next frame waits until the handler
    // asks for it.
    if (this.#framesTaken === this.#framesBegun - 1 && this.#missingBytes > 0) this.#regulate();
  }

  #begin(): OrdoError | null {
    const { frameBytes, streaming } = this.#rule;
    const bytes = this.#prefix.readUInt32BE(1);
    if (this.#prefix[0] !== 0) return new OrdoError("INVALID_ARGUMENT", "compressed gRPC requests are not accepted");
    if (bytes > frameBytes)
      return new OrdoError("LIMIT_EXCEEDED", `the request has ${bytes} bytes, over this call's limit of ${frameBytes}`);
    if (this.#framesBegun > 0 && !streaming) return new OrdoError("INVALID_ARGUMENT", "this call takes one request");
    this.#framesBegun++;
    this.#frameBytes = this.#missingBytes = bytes;
    this.#prefixBytes = this.#pieces = 0;
    return null;
  }

  #regulate(): void {
    if (this.#stopped || this.#stream.destroyed || this.#stream.isPaused()) return;
    if (this.#rule.streaming && this.#room !== null && this.#room.frame <= this.#framesTaken) this.#release();
    if (this.#room === null && this.#missingBytes > 0 && this.#frameBytes > SMALL_FRAME_BYTES) {
      const claim = { bytes: this.#frameBytes, onGranted: (): void => void this.#stream.resume() };
      this.#room = { budget: this.#owner.budget(), claim, frame: this.#framesBegun };
      this.#pace = { bytes: 0, ms: 0 };
      this.#room.budget.ask(claim);
      this.#watchFrame();
    }
    if (this.#room?.budget.has(this.#room.claim) === false) this.#stream.pause();
  }

  #watchFrame(): void {
    let missingBefore = this.#missingBytes;
    let stirsBefore = this.#room?.budget.stirs;
    let stillMs = 0;
    this.#watch = setInterval(() => {
      const room = this.#room;
      if (room === null || room.frame <= this.#framesTaken) return clearInterval(this.#watch);
      stillMs = room.budget.stirs === stirsBefore ? stillMs + UNDER_WAY_EVERY_MS : 0;
      const underWay = room.budget.has(room.claim) ? this.#missingBytes < missingBefore : stillMs < STANDSTILL_MS;
      if (underWay) this.#owner.onUnderWay();
      stirsBefore = room.budget.stirs;
      missingBefore = this.#missingBytes;
    }, UNDER_WAY_EVERY_MS);
  }

  #release(): void {
    clearInterval(this.#watch);
    const room = this.#room;
    this.#room = null;
    room?.budget.release(room.claim);
  }
}
