import { type OrdoError, toOrdoError } from "@ordomq/protocol";
import { type Clock, coalesced } from "@ordomq/runtime";
import type { Stream, StreamListener } from "@ordomq/transport";
import { type Leadership, type LeadershipListener, notLeader } from "./leadership.js";

/**
 * The leader's end of a client's stream. Replies gather into one frame a turn, reading stops while the client does
 * not take its replies, and the stream ends with the tenure.
 */
export abstract class ClientStream<Request extends { readonly hello?: unknown }, Reply>
  implements StreamListener<Request>, LeadershipListener
{
  protected readonly leadership: Leadership;
  readonly #stream: Stream<Reply>;
  readonly #scheduleFlush: () => void;
  #reply: Reply | null = null;
  #greeted = false;
  #paused = false;
  #closed = false;

  constructor(leadership: Leadership, stream: Stream<Reply>, clock: Clock) {
    this.leadership = leadership;
    this.#stream = stream;
    this.#scheduleFlush = coalesced(clock, () => this.flush());
    leadership.addListener(this);
  }

  protected abstract emptyReply(): Reply;
  /** Gets the first hello. A rejection closes the stream. */
  protected abstract welcome(hello: NonNullable<Request["hello"]>): Promise<void>;
  /** Gets every other request. */
  protected abstract handle(request: Request): void;
  protected abstract onEnded(): void;

  protected get closed(): boolean {
    return this.#closed;
  }

  protected get congested(): boolean {
    return this.#stream.congested;
  }

  /** Whether to stop reading requests. */
  protected get mustWait(): boolean {
    return this.congested;
  }

  /** The frame that goes out at the end of this turn. */
  protected get reply(): Reply {
    return this.speakUp();
  }

  onMessage(request: Request): void {
    const { hello } = request;
    if (hello && !this.#greeted) {
      this.#greeted = true;
      this.welcome(hello).catch((error: unknown) => this.close(toOrdoError(error)));
    } else {
      this.handle(request);
    }
    this.#regulate();
  }

  onDrain(): void {
    this.#regulate();
  }

  onCapacity(): void {
    this.#regulate();
  }

  onClose(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.leadership.removeListener(this);
    this.onEnded();
  }

  onLeadershipEnd(): void {
    this.close(notLeader());
  }

  close(error?: OrdoError): void {
    this.flush();
    this.#stream.close(error);
    this.onClose();
  }

  /** A frame goes out at the end of this turn, even if there is nothing to say. */
  protected speakUp(): Reply {
    this.#scheduleFlush();
    return (this.#reply ??= this.emptyReply());
  }

  protected flush(): void {
    if (this.#reply !== null && !this.#closed) this.#stream.send(this.#reply);
    this.#reply = null;
  }

  #regulate(): void {
    if (this.#paused === this.mustWait) return;
    this.#paused = !this.#paused;
    if (this.#paused) this.#stream.pause();
    else this.#stream.resume();
  }
}
