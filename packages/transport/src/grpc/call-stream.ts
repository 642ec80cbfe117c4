/** This module adapts a bidirectional grpc-js call to the `Stream` interface, on the client and on the server. */
import type { OrdoError } from "@ordomq/protocol";
import type { Stream, StreamListener } from "../network.js";

interface Call<Outgoing, Incoming> {
  readonly writableNeedDrain: boolean;
  write(message: Outgoing): unknown;
  pause(): unknown;
  resume(): unknown;
  on(event: "data" | "drain", listener: (message: Incoming) => void): unknown;
}

/** Where a server's unsent messages wait, outside the call. */
interface SendQueue {
  readonly congested: boolean;
  whenSent(done: () => void): void;
}

export class CallStream<Outgoing, Incoming> implements Stream<Outgoing> {
  readonly connection: object | undefined;
  readonly #call: Call<Outgoing, Incoming>;
  readonly #finish: (error: OrdoError | undefined) => void;
  readonly #sendQueue: SendQueue | null;
  #listener: StreamListener<Incoming> | null = null;
  #closed = false;

  /** `finish` ends the underlying call. Only a server has a `sendQueue` and a `connection`. */
  constructor(
    call: Call<Outgoing, Incoming>,
    finish: (error: OrdoError | undefined) => void,
    sendQueue: SendQueue | null = null,
    connection?: object,
  ) {
    this.connection = connection;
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

  whenSent(done: () => void): void {
    if (this.#sendQueue === null) done();
    else this.#sendQueue.whenSent(done);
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

  /** Closes the stream and, unlike `close`, notifies the listener. */
  end(error: OrdoError | null): void {
    const listener = this.#listener;
    this.close(error ?? undefined);
    listener?.onClose(error);
  }
}
