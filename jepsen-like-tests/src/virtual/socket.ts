import { type Codec, encode, OrdoError, type Stream, type StreamListener } from "@ordomq/protocol";
import type { Host, Pipe, Wires } from "./wires.js";

export function unreachable(name: string): OrdoError {
  return new OrdoError("UNAVAILABLE", `cannot reach ${name}`);
}

/** Simulates one end of a connection. Messages cross it as bytes, so the two ends share no objects. */
export class Socket {
  readonly #wires: Wires;
  readonly #out: Pipe;
  // oxlint-disable-next-line no-unused-private-class-members -- The rule misses uses like `this.#other.#out`.
  #other: Socket = this;
  #listener: StreamListener<Uint8Array> | null = null;
  #closed = false;
  #wasCongested = false;

  private constructor(wires: Wires, own: Host, other: Host) {
    this.#wires = wires;
    this.#out = wires.openPipe(own, other, () => this.#other.#end(unreachable(own.name)));
  }

  /** `onAccept` runs at the server once the connection has reached it. Returns the client's end. */
  static connect(wires: Wires, client: Host, server: Host, onAccept: (socket: Socket) => void): Socket {
    const near = new Socket(wires, client, server);
    const far = new Socket(wires, server, client);
    near.#other = far;
    far.#other = near;
    wires.signal(near.#out, () => onAccept(far));
    return near;
  }

  hear<Incoming>(codec: Codec<Incoming>, listener: StreamListener<Incoming>): void {
    this.#listener = {
      onMessage: (bytes): void => listener.onMessage(codec.decode(bytes)),
      onDrain: (): void => listener.onDrain?.(),
      onClose: (error): void => listener.onClose(error),
    };
  }

  stream<Outgoing>(codec: Codec<Outgoing>): Stream<Outgoing> {
    const congested = (): boolean => (this.#wasCongested ||= this.#wires.congested(this.#out));
    return {
      get congested(): boolean {
        return congested();
      },
      send: (message): void => {
        const bytes = encode(codec, message);
        if (!this.#closed) this.#wires.carry(this.#out, codec, message, () => this.#arrive(bytes));
      },
      pause: (): void => this.#wires.pausePipe(this.#other.#out, !this.#closed),
      resume: (): void => this.#wires.pausePipe(this.#other.#out, false),
      close: (error): void => this.#close(error ?? null),
    };
  }

  #arrive(bytes: Uint8Array): void {
    if (!this.#other.#closed) this.#other.#listener?.onMessage(bytes);
    if (!this.#wasCongested || this.#wires.congested(this.#out)) return;
    this.#wasCongested = false;
    this.#out.from.later(0, () => this.#closed || this.#listener?.onDrain?.());
  }

  #close(error: OrdoError | null): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#wires.signal(this.#out, () => {
      this.#other.#end(error);
      this.#wires.closePipe(this.#out);
      this.#wires.closePipe(this.#other.#out);
    });
  }

  #end(error: OrdoError | null): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#listener?.onClose(error);
  }
}
