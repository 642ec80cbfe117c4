import { OrdoError } from "@ordomq/protocol";
import type { Clock, Timer } from "@ordomq/runtime";
import { RESPONSE } from "./codes.js";
import { type Command, FLAG, type Reply, type Request } from "./command.js";
import { encodeFrame } from "./frame.js";

const MAX_CALLS = 16_384;

/** Carries frames, over a socket or in the simulator. */
export interface Channel {
  /** The address and port of the other end. */
  readonly peer: string;
  /** True while the other end does not read what it is sent. */
  readonly congested: boolean;
  write(frame: readonly Buffer[]): void;
  /** Ends the connection so that the other end's calls fail at once. */
  close(): void;
}

/** It is called for each request in the order of arrival. It must not reject, and resolves with null for no reply. */
export type RequestHandler = (request: Command, connection: Connection) => Promise<Reply | null>;

interface PendingCall {
  readonly resolve: (reply: Command) => void;
  readonly reject: (error: OrdoError) => void;
  readonly timer: Timer;
}

/** One end of a connection of the remoting protocol. It pairs replies with requests, in both directions. */
export class Connection {
  readonly #clock: Clock;
  readonly #channel: Channel;
  readonly #onRequest: RequestHandler;
  readonly #calls = new Map<number, PendingCall>();
  readonly #closeListeners = new Set<() => void>();
  #opaque = 0;
  #closed = false;

  constructor(clock: Clock, channel: Channel, onRequest: RequestHandler) {
    this.#clock = clock;
    this.#channel = channel;
    this.#onRequest = onRequest;
  }

  get peer(): string {
    return this.#channel.peer;
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** While this is true, whatever is sent waits in memory. A handler should then give no large reply. */
  get congested(): boolean {
    return this.#channel.congested;
  }

  /** The channel calls this for each command that arrives. It resolves once a request has been answered. */
  async receive(command: Command): Promise<void> {
    if (this.#closed) return;
    if ((command.flag & FLAG.reply) !== 0) return this.#takeCall(command.opaque)?.resolve(command);
    const { flag, opaque } = command;
    const reply = await this.#onRequest(command, this);
    if (reply === null || (flag & FLAG.oneWay) !== 0 || this.#closed) return;
    this.#channel.write(encodeFrame({ code: RESPONSE.success, ...reply }, FLAG.reply, opaque));
  }

  /** Resolves with the reply, whatever its code. Rejects with UNAVAILABLE or DEADLINE_EXCEEDED if none comes. */
  call(request: Request, timeoutMs: number): Promise<Command> {
    return new Promise((resolve, reject) => {
      if (this.#closed) throw this.#ended();
      if (this.#calls.size >= MAX_CALLS)
        throw new OrdoError("UNAVAILABLE", `${this.peer} has yet to answer ${MAX_CALLS} calls`);
      const opaque = this.#nextOpaque();
      const timer = this.#clock.after(timeoutMs, () =>
        this.#takeCall(opaque)?.reject(
          new OrdoError("DEADLINE_EXCEEDED", `${this.peer} has not answered in ${timeoutMs} ms`),
        ),
      );
      this.#calls.set(opaque, { resolve, reject, timer });
      this.#channel.write(encodeFrame(request, 0, opaque));
    });
  }

  /** Sends a request that gets no reply. */
  notify(request: Request): void {
    if (!this.#closed) this.#channel.write(encodeFrame(request, FLAG.oneWay, this.#nextOpaque()));
  }

  /** Returns a function that removes the listener. If the connection has ended already, the listener is not called. */
  onClose(listener: () => void): () => void {
    this.#closeListeners.add(listener);
    return (): void => void this.#closeListeners.delete(listener);
  }

  /** The channel calls this too, when the other end has gone. */
  close(): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#channel.close();
    for (const opaque of this.#calls.keys()) this.#takeCall(opaque)?.reject(this.#ended());
    for (const listener of this.#closeListeners) listener();
  }

  #nextOpaque(): number {
    return (this.#opaque = (this.#opaque + 1) % 2 ** 31);
  }

  #takeCall(opaque: number): PendingCall | undefined {
    const call = this.#calls.get(opaque);
    this.#calls.delete(opaque);
    call?.timer.cancel();
    return call;
  }

  #ended(): OrdoError {
    return new OrdoError("UNAVAILABLE", `the connection to ${this.peer} has ended`);
  }
}
