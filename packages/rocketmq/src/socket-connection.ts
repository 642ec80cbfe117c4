/** Runs a `Connection` over a socket, and bounds the memory that the other end can take. */
import type { Socket } from "node:net";
import { messageOf } from "@ordomq/protocol";
import type { Clock, Timer } from "@ordomq/runtime";
import { type Channel, Connection, type RequestHandler } from "./connection.js";
import { decodeFrame, FRAME_LIMITS, FrameReader } from "./frame.js";

const MIB = 1024 * 1024;
/** What a request takes in memory beside its frame. */
const REQUEST_OVERHEAD_BYTES = 1024;
/** A connection may always hold this much. So heartbeats and pulls go on while others have used up the budget. */
const OWN_BYTES = 128 * 1024;
/** A frame that has been granted memory must arrive at this rate, after a first grace. */
const ARRIVAL = { graceMs: 10_000, bytesPerMs: 256 } as const;
/** With this much unsent, no further request is read. With the second, the connection is closed. */
const UNSENT_BYTES = { congested: 4 * MIB, most: 64 * MIB } as const;
/** After this many frames, the process's other work gets its turn. */
const FRAMES_PER_TURN = 256;

/** Bounds the bytes of the requests that a server's connections are receiving or answering. */
export class RequestBudget {
  readonly #bytes: number;
  readonly #waiting = new Set<() => void>();
  #usedBytes = 0;

  constructor(bytes: number = 64 * MIB) {
    this.#bytes = bytes;
  }

  /** Without room, it calls `retry` once there is some. A connection that holds a quarter of the budget gets no more. */
  acquire(bytes: number, heldBytes: number, retry: () => void): boolean {
    const hasRoom = heldBytes + bytes <= OWN_BYTES || (this.#usedBytes < this.#bytes && 4 * heldBytes < this.#bytes);
    if (hasRoom) this.#usedBytes += bytes;
    else if (this.#usedBytes >= this.#bytes) this.#waiting.add(retry);
    return hasRoom;
  }

  release(bytes: number): void {
    this.#usedBytes -= bytes;
    if (this.#waiting.size === 0 || this.#usedBytes >= this.#bytes) return;
    for (const retry of this.#waiting) retry();
    this.#waiting.clear();
  }
}

export interface SocketOptions {
  readonly clock: Clock;
  /** A function is asked for each frame. */
  readonly budget: RequestBudget | (() => RequestBudget);
  readonly onRequest: RequestHandler;
  /** The other end has broken the protocol or a limit, so the connection is closed. */
  readonly onViolation: (problem: string) => void;
  /** The TCP socket beneath a TLS socket. */
  readonly tcp?: Socket;
  readonly maxFrameBytes?: number;
}

interface Grant {
  readonly budget: RequestBudget;
  readonly bytes: number;
}

export function connectOverSocket(socket: Socket, options: SocketOptions): Connection {
  return new SocketChannel(socket, options).connection;
}

class SocketChannel implements Channel {
  readonly peer: string;
  readonly connection: Connection;
  readonly #socket: Socket;
  readonly #options: SocketOptions;
  readonly #frames: FrameReader;
  #unsent: Buffer[] = [];
  #unsentBytes = 0;
  #heldBytes = 0;
  /** What has been granted for the next frame. */
  #grant: Grant | null = null;
  #arrival: Timer | null = null;
  #state: "reading" | "waiting" | "scheduled" = "reading";
  /** The other end has sent all that it will. Its one-way requests are still to be read. */
  #ended = false;

  constructor(socket: Socket, options: SocketOptions) {
    this.peer = `${socket.remoteAddress}:${socket.remotePort}`;
    this.connection = new Connection(options.clock, this, options.onRequest);
    this.#socket = socket;
    this.#options = options;
    this.#frames = new FrameReader(options.maxFrameBytes ?? FRAME_LIMITS.bytes);
    socket.on("data", (chunk: Buffer) => {
      this.#frames.add(chunk);
      if (this.#state === "reading") this.#read();
    });
    socket.on("error", () => {});
    socket.on("close", () => {
      this.#ended = true;
      this.#state = this.#state === "scheduled" ? "scheduled" : "waiting";
      this.#schedule();
    });
    socket.resume();
  }

  get congested(): boolean {
    return !this.#ended && this.#unsentBytes + this.#socket.writableLength >= UNSENT_BYTES.congested;
  }

  /** The frames of one turn go out in one system call. */
  write(frame: readonly Buffer[]): void {
    if (this.#unsent.length === 0) this.#options.clock.defer(() => this.#flush());
    for (const chunk of frame) {
      this.#unsent.push(chunk);
      this.#unsentBytes += chunk.length;
    }
    if (this.#unsentBytes + this.#socket.writableLength > UNSENT_BYTES.most) this.#fail("it does not read its replies");
  }

  /** After an orderly close, Java 4.9 leaves its calls waiting for their timeouts. After a reset it tries again at once. */
  close(): void {
    const tcp = this.#options.tcp ?? this.#socket;
    this.#flush();
    // Node crashes if a reset comes during a shutdown, of which under TLS only the upper socket knows, or if that socket
    // is destroyed before the reset has ended. It destroys itself then.
    if (tcp.destroyed || tcp.writableEnded || this.#socket.writableEnded) tcp.destroy();
    else tcp.resetAndDestroy();
    this.#release(this.#takeGrant());
  }

  #flush(): void {
    const chunks = this.#unsent;
    [this.#unsent, this.#unsentBytes] = [[], 0];
    if (chunks.length > 0 && this.#socket.writable) this.#socket.write(Buffer.concat(chunks), this.#schedule);
  }

  #read(): void {
    try {
      for (let count = 0; count < FRAMES_PER_TURN; count++) {
        const outcome = this.connection.closed ? "waits" : this.#readFrame();
        if (outcome === "read") continue;
        if (outcome === "waits") return this.#pause();
        if (this.#ended) return this.connection.close();
        this.#state = "reading";
        return void this.#socket.resume();
      }
      this.#pause();
      this.#schedule();
    } catch (error) {
      this.#fail(messageOf(error));
    }
  }

  #readFrame(): "read" | "incomplete" | "waits" {
    const { budget: source, clock } = this.#options;
    const bytes = this.#frames.nextBytes;
    if (bytes === null) return "incomplete";
    if (this.#grant === null) {
      const grant = { budget: typeof source === "function" ? source() : source, bytes: bytes + REQUEST_OVERHEAD_BYTES };
      if (this.congested || !grant.budget.acquire(grant.bytes, this.#heldBytes, this.#schedule)) return "waits";
      this.#grant = grant;
      this.#heldBytes += grant.bytes;
    }
    const frame = this.#frames.take();
    if (frame === null) {
      const timeoutMs = ARRIVAL.graceMs + bytes / ARRIVAL.bytesPerMs;
      this.#arrival ??= clock.after(timeoutMs, () => this.#fail("a frame has taken too long to arrive"));
      return "incomplete";
    }
    const command = decodeFrame(frame);
    const granted = this.#takeGrant();
    void this.connection.receive(command).then(() => this.#release(granted));
    return "read";
  }

  #takeGrant(): Grant | null {
    const grant = this.#grant;
    this.#arrival?.cancel();
    this.#arrival = this.#grant = null;
    return grant;
  }

  #release(grant: Grant | null): void {
    if (grant === null) return;
    this.#heldBytes -= grant.bytes;
    grant.budget.release(grant.bytes);
    this.#schedule();
  }

  #pause(): void {
    this.#state = "waiting";
    this.#socket.pause();
  }

  readonly #schedule = (): void => {
    if (this.#state !== "waiting" || this.connection.closed) return;
    this.#state = "scheduled";
    this.#options.clock.defer(() => this.#read());
  };

  #fail(problem: string): void {
    if (this.connection.closed) return;
    this.#options.onViolation(problem);
    this.connection.close();
  }
}
