import { constants, type ServerHttp2Stream } from "node:http2";
import type { Readable } from "node:stream";
import { ServerInterceptingCall, type ServerInterceptingCallInterface, status } from "@grpc/grpc-js";
import { OrdoError } from "../errors.js";
import type { Budget } from "./budget.js";
import { CountingReader } from "./counting-reader.js";
import { Intake } from "./intake.js";
import type { RequestRule } from "./request-rules.js";
import { toStatus } from "./wire.js";

/** Estimates of what a decoded value and a queued write take. */
const VALUE_BYTES = 64;
const WRITE_OVERHEAD_BYTES = 512;

type Listener = Parameters<ServerInterceptingCallInterface["start"]>[0];

export interface CallOwner {
  /** Set if the call is not to be served. */
  readonly refusal: OrdoError | null;
  /** With this much unsent, a call is congested. */
  congestionBytes(): number;
  budget(): Budget;
  /** Whether a repeatable reply that carries this much may be sent. If not, `askAgain` is called later. */
  admitReply(bytes: number): boolean;
  onReceived(bytes: number): void;
  /** The call may hold this much more than it did. */
  onGrowth(bytes: number): void;
}

/**
 * One call, between HTTP/2 and its handler. grpc-js queues 16 messages each way whatever their size. This keeps both
 * of those queues empty, so that all that a call holds can be counted in bytes.
 */
export class ServedCall extends ServerInterceptingCall {
  readonly intake: Intake;
  readonly #stream: ServerHttp2Stream;
  readonly #rule: RequestRule;
  readonly #owner: CallOwner;
  #listener: Listener | null = null;
  #handlerEnd: Readable | null = null;
  #readDeferred = false;
  #decodedBytes = 0;
  #writes = 0;
  #congested = false;

  constructor(next: ServerInterceptingCallInterface, stream: ServerHttp2Stream, rule: RequestRule, owner: CallOwner) {
    super(next);
    this.#stream = stream;
    this.#rule = rule;
    this.#owner = owner;
    this.intake = new Intake(stream, rule, {
      budget: () => owner.budget(),
      onBytes: (bytes) => owner.onReceived(bytes),
      onUnderWay: () => this.#reassure(),
      refuse: (error) => this.#refuse(error),
    });
  }

  /** It stays so until all has been sent. */
  get congested(): boolean {
    return this.#congested;
  }

  /** The memory that it takes outside any budget. */
  get heldBytes(): number {
    return this.intake.heldBytes + this.#decodedBytes + this.#unsentBytes;
  }

  get #unsentBytes(): number {
    return this.#rule.peer ? 0 : this.#stream.writableLength + this.#writes * WRITE_OVERHEAD_BYTES;
  }

  /** Reads nothing while the handler's end of the call is paused, and has it emit `drain` when congestion ends. */
  attach(handlerEnd: Readable): void {
    this.#handlerEnd = handlerEnd;
    handlerEnd.on("resume", () => this.#readDeferred && this.startRead());
  }

  askAgain(): void {
    this.#refuse(new OrdoError("UNAVAILABLE", "the connection had no room for the reply"));
  }

  override start(listener: Listener): void {
    if (this.#owner.refusal !== null) return this.#refuse(this.#owner.refusal);
    this.#listener = listener;
    super.start({
      onReceiveMetadata: (metadata) => listener.onReceiveMetadata(metadata),
      onReceiveMessage: (frame: Buffer) => this.#take(frame),
      onReceiveHalfClose: () => this.#listener?.onReceiveHalfClose(),
      onCancel: () => this.#cancel(),
    });
  }

  override startRead(): void {
    this.#readDeferred = this.#handlerEnd?.isPaused() === true;
    if (this.#readDeferred) return;
    if (this.#rule.streaming) this.#decodedBytes = 0;
    super.startRead();
  }

  override sendMessage(message: unknown, callback: () => void): void {
    if (this.#rule.peer) return super.sendMessage(message, callback);
    if (this.#rule.repeatable && !this.#owner.admitReply(payloadBytes(message))) return;
    this.intake.stir();
    const bytesBefore = this.#unsentBytes;
    this.#writes++;
    super.sendMessage(message, () => {
      if (--this.#writes > 0 || !this.#congested) return;
      this.#congested = false;
      this.#handlerEnd?.emit("drain");
    });
    this.#congested ||= this.#unsentBytes >= this.#owner.congestionBytes();
    this.#owner.onGrowth(this.#unsentBytes - bytesBefore);
    callback();
  }

  #take(frame: Buffer): void {
    if (this.#listener === null) return;
    const reader = new CountingReader(frame, this.#rule.values);
    let request: unknown;
    try {
      request = this.#rule.decode(reader);
    } catch (error) {
      return this.#refuse(
        error instanceof OrdoError ? error : new OrdoError("INVALID_ARGUMENT", "a malformed request"),
      );
    }
    this.intake.onTaken();
    this.#decodedBytes = reader.values * VALUE_BYTES;
    this.#owner.onGrowth(this.#decodedBytes);
    this.#listener.onReceiveMessage(request);
  }

  #reassure(): void {
    const { reassurance } = this.#rule;
    if (reassurance !== null && this.#writes === 0 && this.#stream.writable) this.sendMessage(reassurance, () => {});
  }

  #cancel(): void {
    const listener = this.#listener;
    this.#listener = null;
    this.intake.stop();
    listener?.onCancel();
  }

  #refuse(error: OrdoError): void {
    const answering = this.#stream.headersSent;
    this.sendStatus({ ...toStatus(error), code: REFUSAL_CODES[error.code] ?? status.INVALID_ARGUMENT });
    // A caller that reads nothing would never get the status, and would keep what its room was lent for.
    if (answering && this.#writes > 0) this.#stream.destroy();
    else if (!answering) this.#stream.close(constants.NGHTTP2_NO_ERROR);
    this.#cancel();
  }
}

/** Encoding a large reply to learn its size would take the very time and memory that are to be saved. */
function payloadBytes(value: unknown): number {
  if (value instanceof Uint8Array) return value.length;
  if (typeof value !== "object" || value === null) return 0;
  return Object.values(value).reduce((sum: number, field: unknown) => sum + payloadBytes(field), 0);
}

/** For callers that do not know our trailer. */
const REFUSAL_CODES: Readonly<Record<string, status>> = {
  LIMIT_EXCEEDED: status.RESOURCE_EXHAUSTED,
  UNAVAILABLE: status.UNAVAILABLE,
};
