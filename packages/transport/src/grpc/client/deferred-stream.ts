import type { OrdoError } from "@ordomq/protocol";
import type { Stream } from "../../network.js";

/**
 * This stream can be used while its connection is still logging in, and queues messages until then. The queue stays
 * short because every caller waits for the reply to its first request.
 */
export class DeferredStream<Outgoing> implements Stream<Outgoing> {
  readonly #onAbort: () => void;
  #queued: Outgoing[] = [];
  #stream: Stream<Outgoing> | null = null;
  #paused = false;
  #closed = false;

  /** `onAbort` is called if the stream is closed before `attach`. */
  constructor(onAbort: () => void) {
    this.#onAbort = onAbort;
  }

  get closed(): boolean {
    return this.#closed;
  }

  get congested(): boolean {
    return this.#stream?.congested ?? false;
  }

  attach(stream: Stream<Outgoing>): void {
    this.#stream = stream;
    if (this.#paused) stream.pause();
    for (const message of this.#queued.splice(0)) stream.send(message);
  }

  send(message: Outgoing): void {
    if (this.#stream !== null) this.#stream.send(message);
    else if (!this.#closed) this.#queued.push(message);
  }

  pause(): void {
    this.#paused = true;
    this.#stream?.pause();
  }

  resume(): void {
    this.#paused = false;
    this.#stream?.resume();
  }

  close(error?: OrdoError): void {
    this.#closed = true;
    this.#queued = [];
    if (this.#stream === null) this.#onAbort();
    else this.#stream.close(error);
  }
}
