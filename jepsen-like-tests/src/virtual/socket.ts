import { type Codec, encode, OrdoError } from "@ordomq/protocol";
import type { Stream, StreamListener } from "@ordomq/transport";
import type { Host, Pipe, VirtualNetwork } from "./network.js";

export function unreachable(name: string): OrdoError {
  return new OrdoError("UNAVAILABLE", `cannot reach ${name}`);
}

/** Simulates one end of a connection. Messages cross it as bytes, so the two ends share no objects. */
export class Socket {
  readonly #network: VirtualNetwork;
  readonly #out: Pipe;
  // oxlint-disable-next-line no-unused-private-class-members -- The rule misses uses like `this.#other.#out`.
  #other: Socket = this;
  #listener: StreamListener<Uint8Array> | null = null;
  #closed = false;
  #wasCongested = false;

  private constructor(network: VirtualNetwork, own: Host, other: Host) {
    this.#network = network;
    this.#out = network.openPipe(own, other, () => this.#other.#end(unreachable(own.name)));
  }

  /** `onAccept` runs at the server once the connection has reached it. Returns the client's end. */
  static connect(network: VirtualNetwork, client: Host, server: Host, onAccept: (socket: Socket) => void): Socket {
    const near = new Socket(network, client, server);
    const far = new Socket(network, server, client);
    near.#other = far;
    far.#other = near;
    network.signal(near.#out, () => onAccept(far));
    return near;
  }

  listen<Incoming>(codec: Codec<Incoming>, listener: StreamListener<Incoming>): void {
    this.#listener = {
      onMessage: (bytes): void => listener.onMessage(codec.decode(bytes)),
      onDrain: (): void => listener.onDrain?.(),
      onClose: (error): void => listener.onClose(error),
    };
  }

  stream<Outgoing>(codec: Codec<Outgoing>): Stream<Outgoing> {
    const congested = (): boolean => (this.#wasCongested ||= this.#network.congested(this.#out));
    return {
      get congested(): boolean {
        return congested();
      },
      // All of a real client's consumer streams share one connection.
      connection: this.#out.to,
      whenSent: (done): void => this.#network.signal(this.#out, () => this.#out.from.later(0, done)),
      send: (message): void => {
        const bytes = encode(codec, message);
        if (!this.#closed) this.#network.carry(this.#out, codec, message, () => this.#arrive(bytes));
      },
      pause: (): void => this.#network.pausePipe(this.#other.#out, !this.#closed),
      resume: (): void => this.#network.pausePipe(this.#other.#out, false),
      close: (error): void => this.#close(error ?? null),
    };
  }

  #arrive(bytes: Uint8Array): void {
    if (!this.#other.#closed) this.#other.#listener?.onMessage(bytes);
    if (!this.#wasCongested || this.#network.congested(this.#out)) return;
    this.#wasCongested = false;
    this.#out.from.later(0, () => this.#closed || this.#listener?.onDrain?.());
  }

  #close(error: OrdoError | null): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#network.signal(this.#out, () => {
      this.#other.#end(error);
      this.#network.closePipe(this.#out);
      this.#network.closePipe(this.#other.#out);
    });
  }

  #end(error: OrdoError | null): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#listener?.onClose(error);
  }
}
