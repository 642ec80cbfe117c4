import { status } from "@grpc/grpc-js";
import { PREFIX_BYTES } from "../frame.js";

/** A frame that must end its call. */
export class FrameError extends Error {
  readonly code: status;

  constructor(code: status, message: string) {
    super(message);
    this.code = code;
  }
}

/** Cuts the bytes of an HTTP/2 stream into the payloads of gRPC frames, and copies each byte at most once. */
export class FrameReader {
  readonly #maxBytes: number;
  readonly #prefix = Buffer.alloc(PREFIX_BYTES);
  /** Null while the next frame's prefix is incomplete. */
  #payload: Buffer | null = null;
  /** How many bytes of the prefix, or of the payload, have arrived. */
  #filled = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** Reads from position `from` to the end of the chunk or of the frame, and returns the position after that. */
  read(chunk: Buffer, from: number): number {
    let at = from;
    if (this.#payload === null) {
      while (this.#filled < PREFIX_BYTES && at < chunk.length) this.#prefix[this.#filled++] = chunk[at++] ?? 0;
      if (this.#filled < PREFIX_BYTES) return at;
      const bytes = this.#payloadBytes();
      if (at + bytes <= chunk.length) {
        this.#payload = chunk.subarray(at, at + bytes);
        return at + (this.#filled = bytes);
      }
      this.#payload = Buffer.allocUnsafe(bytes);
      this.#filled = 0;
    }
    const copied = chunk.copy(this.#payload, this.#filled, at);
    this.#filled += copied;
    return at + copied;
  }

  /** Returns the frame's payload once it is complete. Call this after each `read`. */
  take(): Buffer | null {
    const payload = this.#payload;
    if (payload === null || this.#filled < payload.length) return null;
    this.#payload = null;
    this.#filled = 0;
    return payload;
  }

  #payloadBytes(): number {
    const bytes = this.#prefix.readUInt32BE(1);
    if (this.#prefix[0] !== 0) throw new FrameError(status.INTERNAL, "a reply is compressed");
    if (bytes > this.#maxBytes)
      throw new FrameError(status.RESOURCE_EXHAUSTED, `a reply has ${bytes} bytes, larger than ${this.#maxBytes}`);
    return bytes;
  }
}
