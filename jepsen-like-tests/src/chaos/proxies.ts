/** The loopback TCP proxies through which a chaos run injects network faults. */
import { once } from "node:events";
import { connect, createServer, type Server, type Socket } from "node:net";

const HOST = "127.0.0.1";
/** When a flow has buffered this much, it stops reading from its sender. */
const MAX_BUFFERED_BYTES = 4 * 1024 * 1024;
/** A shorter chunk may be all headers, and a change to those would not reach an object. */
const MIN_CORRUPTED_BYTES = 2048;

/** The faults that apply to the bytes that one party sends to another. */
interface Link {
  blocks: number;
  delayMs: number;
  refusals: number;
  corruptions: number;
  readonly flows: Set<Flow>;
}

/** One direction of a connection. Like TCP it loses nothing: it buffers bytes and the close during a partition. */
class Flow {
  readonly #link: Link;
  readonly #source: Socket;
  readonly #sink: Socket;
  /** A null chunk represents the close of the connection. */
  readonly #buffered: { readonly chunk: Buffer | null; readonly dueAtMs: number }[] = [];
  #bufferedBytes = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(link: Link, source: Socket, sink: Socket) {
    this.#link = link;
    this.#source = source;
    this.#sink = sink;
    link.flows.add(this);
    source.on("error", () => {});
    source.on("data", (chunk: Buffer) => this.#buffer(chunk));
    source.on("close", () => this.#buffer(null));
    sink.on("drain", () => this.pump());
    sink.on("close", () => this.pump());
  }

  pump(): void {
    clearTimeout(this.#timer);
    const sink = this.#sink;
    for (let next = this.#buffered[0]; next !== undefined; next = this.#buffered[0]) {
      if (!sink.destroyed) {
        if (this.#link.blocks > 0 || sink.writableNeedDrain) break;
        const waitMs = next.dueAtMs - performance.now();
        if (waitMs > 0) {
          this.#timer = setTimeout(() => this.pump(), waitMs);
          break;
        }
      }
      this.#buffered.shift();
      this.#bufferedBytes -= next.chunk?.length ?? 0;
      if (next.chunk === null) sink.destroySoon();
      else if (sink.writable) sink.write(next.chunk);
    }
    if (this.#bufferedBytes < MAX_BUFFERED_BYTES) this.#source.resume();
    else this.#source.pause();
    if (this.#source.destroyed && sink.destroyed) this.#link.flows.delete(this);
  }

  sever(): void {
    this.#source.destroy();
    this.#sink.destroy();
  }

  #buffer(chunk: Buffer | null): void {
    if (this.#link.corruptions > 0 && chunk !== null && chunk.length >= MIN_CORRUPTED_BYTES) {
      const at = chunk.length - MIN_CORRUPTED_BYTES / 8;
      chunk.writeUInt8(chunk.readUInt8(at) ^ 1, at);
    }
    this.#buffered.push({ chunk, dueAtMs: performance.now() + this.#link.delayMs });
    this.#bufferedBytes += chunk?.length ?? 0;
    this.pump();
  }
}

/** Runs a TCP proxy on loopback for every link between named parties, so that a partition needs no privileges. */
export class Proxies {
  readonly #servers: Server[] = [];
  readonly #links = new Map<string, Link>();

  /**
   * Starts a proxy in front of `port`, on which `to` listens. Returns the proxy's port, which `from` must connect to.
   */
  async add(from: string, to: string, port: number): Promise<number> {
    const server = createServer({ noDelay: true }, (caller) => {
      if (this.#link(from, to).refusals > 0) return void caller.resetAndDestroy();
      const callee = connect({ host: HOST, port, noDelay: true });
      new Flow(this.#link(from, to), caller, callee).pump();
      new Flow(this.#link(to, from), callee, caller).pump();
    });
    this.#servers.push(server);
    await once(server.listen(0, HOST), "listening");
    const address = server.address();
    if (address === null || typeof address === "string") throw new Error("a proxy has no port");
    return address.port;
  }

  /** Buffers what `from` sends to `to`, whichever of them connected. Like `delay`, it returns the undo function. */
  block(from: string, to: string): () => void {
    const link = this.#link(from, to);
    link.blocks++;
    return (): void => {
      link.blocks--;
      for (const flow of link.flows) flow.pump();
    };
  }

  delay(from: string, to: string, ms: number): () => void {
    const link = this.#link(from, to);
    link.delayMs += ms;
    return (): void => void (link.delayMs -= ms);
  }

  /** Resets the connections between two parties, and each new one that `from` opens. */
  refuse(from: string, to: string): () => void {
    const link = this.#link(from, to);
    link.refusals++;
    this.sever(from, to);
    return (): void => void (link.refusals -= 1);
  }

  /** Flips a bit near the end of each long chunk that `from` sends to `to`. */
  corrupt(from: string, to: string): () => void {
    const link = this.#link(from, to);
    link.corruptions++;
    return (): void => void (link.corruptions -= 1);
  }

  /** Resets the connections between two parties. Buffered bytes are lost. */
  sever(a: string, b: string): void {
    for (const flow of this.#link(a, b).flows) flow.sever();
  }

  close(): void {
    for (const server of this.#servers) server.close();
    for (const { flows } of this.#links.values()) for (const flow of flows) flow.sever();
  }

  #link(from: string, to: string): Link {
    const link = this.#links.get(`${from}>${to}`) ?? {
      blocks: 0,
      delayMs: 0,
      refusals: 0,
      corruptions: 0,
      flows: new Set(),
    };
    this.#links.set(`${from}>${to}`, link);
    return link;
  }
}
