import { type OrdoError, type RequestHeader, toOrdoError } from "@ordomq/protocol";
import { type Clock, coalesced } from "@ordomq/runtime";
import type { Stream, StreamListener } from "@ordomq/transport";
import { checkHeader } from "./request-header.js";

interface StreamRequest {
  readonly hello: { readonly header: RequestHeader | undefined } | undefined;
}

/**
 * The server's end of a producer's or consumer's stream. The stream opens with a hello. Replies are gathered into one
 * frame for each turn of the event loop, and reading pauses while the client does not read its replies.
 */
export abstract class ClientStream<Request extends StreamRequest, Reply> implements StreamListener<Request> {
  readonly #stream: Stream<Reply>;
  readonly #brokerName: string;
  readonly #scheduleFlush: () => void;
  #reply: Reply | null = null;
  #sawHello = false;
  #paused = false;
  #closed = false;

  constructor(stream: Stream<Reply>, brokerName: string, clock: Clock) {
    this.#stream = stream;
    this.#brokerName = brokerName;
    this.#scheduleFlush = coalesced(clock, () => this.flush());
  }

  protected abstract emptyReply(): Reply;
  /** Handles the first hello, whose header is valid. Throwing or rejecting closes the stream. */
  protected abstract onHello(hello: NonNullable<Request["hello"]>): Promise<void> | void;
  /** Handles every other request. */
  protected abstract onRequest(request: Request): void;
  /** Called once, whichever side has closed the stream. */
  protected abstract onEnded(): void;

  /** True while the client is not reading its replies. */
  get congested(): boolean {
    return this.#stream.congested;
  }

  protected get closed(): boolean {
    return this.#closed;
  }

  /** Whether to stop reading requests. Call `updateFlowControl` when that may have changed. */
  protected get mustWait(): boolean {
    return this.congested;
  }

  onMessage(request: Request): void {
    const { hello } = request;
    if (hello && !this.#sawHello) {
      this.#sawHello = true;
      checkHeader(hello.header, this.#brokerName);
      this.onHello(hello)?.catch((error: unknown) => this.close(toOrdoError(error)));
    } else {
      this.onRequest(request);
    }
    this.updateFlowControl();
  }

  onDrain(): void {
    this.updateFlowControl();
  }

  onClose(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.onEnded();
  }

  protected close(error: OrdoError | null): void {
    this.flush();
    this.#stream.close(error ?? undefined);
    this.onClose();
  }

  /** Returns the frame that goes out at the end of this turn, even if nothing is added to it. */
  protected nextReply(): Reply {
    this.#scheduleFlush();
    return (this.#reply ??= this.emptyReply());
  }

  protected flush(): void {
    if (this.#reply !== null && !this.#closed) this.#stream.send(this.#reply);
    this.#reply = null;
  }

  protected updateFlowControl(): void {
    if (this.#paused === this.mustWait) return;
    this.#paused = !this.#paused;
    if (this.#paused) this.#stream.pause();
    else this.#stream.resume();
  }
}
