import { EventEmitter } from "node:events";
import type { ClientHttp2Stream } from "node:http2";
import { type ClientDuplexStream, status } from "@grpc/grpc-js";
import { decode, encodeChunks, LIMITS, messageOf } from "@ordomq/protocol";
import type { Method } from "../../network.js";
import { failCall, takeOverFrames } from "../grpc-js-internals.js";
import { frameOf } from "../frame.js";
import { FrameError, FrameReader } from "./frame-reader.js";

/**
 * A client's bidirectional call, whose messages go straight to and from the HTTP/2 stream once the server has answered.
 * grpc-js still connects, sends the first requests, and reports the status.
 *
 * grpc-js passes each message through several layers of calls, a chain of promises and a stream of its own, and pauses the
 * HTTP/2 stream after each. A send, its appends and the replies to them would all pay for that.
 */
export class DirectCall<Request, Reply> extends EventEmitter {
  readonly #call: ClientDuplexStream<Request, Reply>;
  readonly #method: Method<Request, Reply>;
  readonly #reader = new FrameReader(LIMITS.frameBytes);
  #stream: ClientHttp2Stream | null = null;
  #paused = false;
  #failed = false;

  constructor(call: ClientDuplexStream<Request, Reply>, method: Method<Request, Reply>) {
    super();
    this.#call = call;
    this.#method = method;
    call.on("data", (reply: Reply) => this.emit("data", reply));
    call.on("drain", () => this.emit("drain"));
    call.once("metadata", () => {
      const stream = (this.#stream = takeOverFrames(call));
      stream?.on("data", (chunk: Buffer) => this.#onChunk(stream, chunk)).on("drain", () => this.emit("drain"));
    });
  }

  get writableNeedDrain(): boolean {
    return this.#call.writableNeedDrain || this.#stream?.writableNeedDrain === true;
  }

  write(request: Request): void {
    const stream = this.#stream;
    // A request must not overtake those that grpc-js still holds.
    if (stream === null || this.#call.writableLength > 0) return void this.#call.write(request);
    if (!stream.writable || this.#failed) return;
    try {
      const buffers = frameOf(encodeChunks(this.#method.requestType, request));
      stream.cork();
      for (const buffer of buffers) stream.write(buffer);
      stream.uncork();
    } catch (error) {
      this.#fail(status.INTERNAL, `a request cannot be encoded: ${messageOf(error)}`);
    }
  }

  pause(): void {
    this.#paused = true;
    this.#call.pause();
  }

  resume(): void {
    this.#paused = false;
    this.#call.resume();
    this.#stream?.resume();
  }

  #onChunk(stream: ClientHttp2Stream, chunk: Buffer): void {
    for (let at = 0; at < chunk.length && !this.#failed;) {
      if (this.#paused) return stream.pause().unshift(chunk.subarray(at));
      let reply: Reply;
      try {
        at = this.#reader.read(chunk, at);
        const payload = this.#reader.take();
        if (payload === null) return;
        reply = decode(this.#method.responseType, payload);
      } catch (error) {
        if (error instanceof FrameError) return this.#fail(error.code, error.message);
        return this.#fail(status.INTERNAL, `a reply is malformed: ${messageOf(error)}`);
      }
      this.emit("data", reply);
    }
  }

  #fail(code: status, details: string): void {
    this.#failed = true;
    failCall(this.#call, code, details);
  }
}
