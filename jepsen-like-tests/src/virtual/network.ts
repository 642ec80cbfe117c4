/** Simulates a network in virtual time, whose links can be blocked, delayed, reset and tampered with. */
import type { Timer } from "@ordomq/runtime";
import { Scheduler } from "./scheduler.js";

const CONGESTED_AT = 16;

/** What the network needs of a process. */
export interface Host {
  readonly name: string;
  later(ms: number, action: () => void): Timer;
}

/** A message in transit. `isMessage` tells its type. */
export interface Packet {
  readonly from: string;
  readonly to: string;
  readonly codec: unknown;
  readonly message: unknown;
}

/**
 * Returns a delay for each copy of a packet, during which other packets overtake it. An empty list drops the packet,
 * and null leaves it alone.
 */
export type Tamperer = (packet: Packet) => readonly number[] | null;

export type Undo = () => void;

/** One direction of a connection. */
export interface Pipe {
  readonly from: Host;
  readonly to: Host;
  readonly link: Link;
  readonly onBroken: () => void;
  readonly queue: (() => void)[];
  paused: boolean;
  moving: boolean;
}

/** The faults that apply to everything that one host sends to another. */
interface Link {
  readonly blocks: Set<object>;
  delayMs: number;
  mute: ((message: unknown) => boolean) | null;
}

/** Simulates the network between processes. Without faults, a pipe is as reliable and ordered as TCP. */
export class VirtualNetwork extends Scheduler {
  readonly #links = new Map<string, Link>();
  readonly #pipes = new Set<Pipe>();
  readonly #tamperers = new Set<Tamperer>();
  readonly #watchers: ((packet: Packet) => void)[] = [];

  /**
   * Delays what `from` sends to `to` until the returned function is called, as on a TCP connection whose packets are
   * dropped.
   */
  block(from: string, to: string): Undo {
    const { blocks } = this.#link(from, to);
    const token = {};
    blocks.add(token);
    return (): void => {
      blocks.delete(token);
      for (const pipe of this.#pipes) this.#scheduleDelivery(pipe);
    };
  }

  partition(a: string, b: string): void {
    this.block(a, b);
    this.block(b, a);
  }

  heal(): void {
    for (const { blocks } of this.#links.values()) blocks.clear();
    for (const pipe of this.#pipes) this.#scheduleDelivery(pipe);
  }

  delay(from: string, to: string, ms: number): Undo {
    const link = this.#link(from, to);
    link.delayMs += ms;
    return (): void => void (link.delayMs -= ms);
  }

  tamper(tamperer: Tamperer): Undo {
    this.#tamperers.add(tamperer);
    return (): void => void this.#tamperers.delete(tamperer);
  }

  /** `watcher` sees each packet just before its receiver does. */
  watch(watcher: (packet: Packet) => void): void {
    this.#watchers.push(watcher);
  }

  /** Resets the connections of a process, or only those between it and `other`. Messages in transit are lost. */
  reset(name: string, other: string = name): void {
    this.#break(({ from, to }) => [name, other].every((end) => from.name === end || to.name === end));
  }

  /** Like `reset`, but only `name` notices, as when a NAT drops a connection. */
  resetAt(name: string, other: string): void {
    this.#break(({ from, to }) => to.name === name && from.name === other);
  }

  /** The next pipe that carries a matching message drops that message and all later ones, and neither end is told. */
  mute(from: string, to: string, matches: (message: unknown) => boolean): void {
    this.#link(from, to).mute = matches;
  }

  openPipe(from: Host, to: Host, onBroken: () => void): Pipe {
    const pipe = { from, to, link: this.#link(from.name, to.name), onBroken, queue: [], paused: false, moving: false };
    this.#pipes.add(pipe);
    return pipe;
  }

  closePipe(pipe: Pipe): void {
    this.#pipes.delete(pipe);
  }

  pausePipe(pipe: Pipe, paused: boolean): void {
    pipe.paused = paused;
    this.#scheduleDelivery(pipe);
  }

  congested(pipe: Pipe): boolean {
    return pipe.queue.length >= CONGESTED_AT;
  }

  /**
   * Runs `arrive` at the far end, after everything that was sent before has arrived. Connections open and close this
   * way.
   */
  signal(pipe: Pipe, arrive: () => void): void {
    if (!this.#pipes.has(pipe)) return;
    pipe.queue.push(arrive);
    this.#scheduleDelivery(pipe);
  }

  /** Like `signal`, for a message, which can be watched and tampered with. */
  carry(pipe: Pipe, codec: unknown, message: unknown, arrive: () => void): void {
    if (pipe.link.mute?.(message)) {
      pipe.link.mute = null;
      this.closePipe(pipe);
    }
    const packet = { from: pipe.from.name, to: pipe.to.name, codec, message };
    const watched = (): void => {
      for (const watcher of this.#watchers) watcher(packet);
      arrive();
    };
    for (const tamperer of this.#tamperers) {
      const delays = tamperer(packet);
      if (delays === null) continue;
      for (const ms of delays) {
        if (ms === 0) this.signal(pipe, watched);
        else this.schedule(ms, () => this.signal(pipe, watched));
      }
      return;
    }
    this.signal(pipe, watched);
  }

  #link(from: string, to: string): Link {
    const link = this.#links.get(`${from}>${to}`) ?? { blocks: new Set(), delayMs: 0, mute: null };
    this.#links.set(`${from}>${to}`, link);
    return link;
  }

  #break(chosen: (pipe: Pipe) => boolean): void {
    for (const pipe of [...this.#pipes].filter(chosen)) {
      pipe.queue.length = 0;
      this.closePipe(pipe);
      pipe.to.later(1, pipe.onBroken);
    }
  }

  #scheduleDelivery(pipe: Pipe): void {
    if (pipe.moving || !canDeliver(pipe)) return;
    pipe.moving = true;
    pipe.to.later(0.2 + this.random() + pipe.link.delayMs, () => {
      for (let count = pipe.queue.length; count > 0 && canDeliver(pipe); count--) pipe.queue.shift()?.();
      pipe.moving = false;
      this.#scheduleDelivery(pipe);
    });
  }
}

function canDeliver({ queue, paused, link }: Pipe): boolean {
  return queue.length > 0 && !paused && link.blocks.size === 0;
}
