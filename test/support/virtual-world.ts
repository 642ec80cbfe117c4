import { encode, OrdoError, toOrdoError } from "../../packages/protocol/src/index.js";
import { seededRandom } from "./basics.js";

const EPOCH_MS = Date.UTC(2030, 0, 1);
const unreachable = (address) => new OrdoError("UNAVAILABLE", `cannot reach ${address}`);
const viaWire = (codec, message) => codec.decode(encode(codec, message));

/** Processes on a virtual clock and network. Time moves only inside `run`, `until` and `pass`. */
export class World {
  nowMs = 0;
  #events = [];
  #listeners = new Map();
  #blocked = new Set();
  #pipes = new Set();
  #mutes = new Map();
  #failure = null;

  constructor(seed = 1) {
    this.random = seededRandom(seed);
  }

  spawn(name) {
    return new Process(this, name);
  }

  schedule(delayMs, action) {
    const event = { atMs: this.nowMs + delayMs, action };
    this.#events.splice(this.#events.findIndex((other) => other.atMs <= event.atMs) >>> 0, 0, event);
    return { cancel: () => (event.action = null) };
  }

  /** Makes the current `run`, `until` or `pass` throw. */
  fail(error) {
    this.#failure ??= error;
  }

  async until(what, condition, limitMs = 120_000) {
    let expired = false;
    const limit = this.schedule(limitMs, () => (expired = true));
    for (;;) {
      await new Promise(setImmediate);
      if (this.#failure) throw this.#failure;
      const result = condition();
      if (result) limit.cancel();
      if (result) return result;
      if (expired) throw new Error(`gave up waiting until ${what}`);
      const event = this.#events.pop();
      this.nowMs = event.atMs;
      event.action?.();
    }
  }

  async run(promise, limitMs?) {
    let settled = false;
    const done = () => (settled = true);
    promise.then(done, done);
    await this.until("a promise settles", () => settled, limitMs);
    return promise;
  }

  pass(ms) {
    return this.run(new Promise((resolve) => this.schedule(ms, resolve)), ms + 1);
  }

  /** What `from` sends to `to` waits, as on a TCP connection whose packets are dropped. */
  block(from, to) {
    this.#blocked.add(`${from}>${to}`);
  }

  partition(a, b) {
    this.block(a, b);
    this.block(b, a);
  }

  heal() {
    this.#blocked.clear();
    for (const pipe of this.#pipes) this.#flow(pipe);
  }

  /** Breaks the connections of a process, or those with one other. What was on its way is lost. */
  reset(name, other?) {
    this.#break(({ from, to }) => [name, other ?? name].every((end) => from.name === end || to.name === end));
  }

  /** Like `reset`, but only `name` notices, as when a NAT drops a connection. */
  resetAt(name, other) {
    this.#break(({ from, to }) => to.name === name && from.name === other);
  }

  /** The next connection that carries a matching message goes dead from then on, and neither end is told. */
  mute(from, to, matches) {
    this.#mutes.set(`${from}>${to}`, matches);
  }

  #break(chosen) {
    for (const pipe of [...this.#pipes].filter(chosen)) {
      pipe.queue.length = 0;
      this.#pipes.delete(pipe);
      pipe.to.later(1, pipe.onBroken);
    }
  }

  listen(address, owner) {
    const handlers = new Map();
    this.#listeners.set(address, { owner, handlers });
    const register = (method, handler) => void handlers.set(method, handler);
    return { unary: register, stream: register };
  }

  listenerAt(address) {
    const listener = this.#listeners.get(address);
    return listener?.owner.alive ? listener : null;
  }

  /** One direction of a connection. */
  pipe(from, to, onBroken) {
    const pipe = { from, to, onBroken, queue: [], paused: false, moving: false };
    this.#pipes.add(pipe);
    return {
      push: (deliver, message?) => {
        const link = `${from.name}>${to.name}`;
        if (message && this.#mutes.get(link)?.(message) && this.#mutes.delete(link)) this.#pipes.delete(pipe);
        if (!this.#pipes.has(pipe)) return;
        pipe.queue.push(deliver);
        this.#flow(pipe);
      },
      pause: (paused) => {
        pipe.paused = paused;
        this.#flow(pipe);
      },
      end: () => this.#pipes.delete(pipe),
      congested: () => pipe.queue.length >= 16,
    };
  }

  #flow(pipe) {
    const open = () => pipe.queue.length > 0 && !pipe.paused && !this.#blocked.has(`${pipe.from.name}>${pipe.to.name}`);
    if (pipe.moving || !open()) return;
    pipe.moving = true;
    pipe.to.later(0.2 + this.random(), () => {
      for (let count = pipe.queue.length; count > 0 && open(); count--) pipe.queue.shift()();
      pipe.moving = false;
      this.#flow(pipe);
    });
  }
}

/** One process: the `Environment` that the product's code is handed, and the faults that can befall it. */
class Process {
  alive = true;
  wallSkewMs = 0;
  #world;
  #held = null;
  #busyUntilMs = 0;

  constructor(world, name) {
    this.#world = world;
    this.name = name;
    const hex = () =>
      Math.floor(world.random() * 2 ** 32)
        .toString(16)
        .padStart(8, "0");
    this.environment = {
      clock: {
        now: () => Math.max(world.nowMs, this.#busyUntilMs),
        wallNow: () => Math.floor(EPOCH_MS + world.nowMs + this.wallSkewMs),
        after: (ms, action) => this.later(Math.max(1, ms), action),
        defer: (action) => void this.later(0, action),
      },
      random: { fraction: world.random, id: () => hex() + hex() },
      network: {
        call: (address, method, request, timeoutMs) => this.#call(address, method, request, timeoutMs),
        open: (address, method, listener) => this.#open(address, method, listener),
        close: () => {},
      },
    };
  }

  later(ms, action) {
    let cancelled = false;
    const run = () => {
      if (this.#held) this.#held.push(run);
      else if (this.#world.nowMs < this.#busyUntilMs) this.#world.schedule(this.#busyUntilMs - this.#world.nowMs, run);
      else if (this.alive && !cancelled) action();
    };
    this.#world.schedule(ms, run);
    return { cancel: () => (cancelled = true) };
  }

  kill() {
    this.alive = false;
    this.#world.reset(this.name);
  }

  /** The code that is running now takes this long, and nothing else of the process runs meanwhile. */
  busyFor(ms) {
    this.#busyUntilMs = this.environment.clock.now() + ms;
  }

  freeze() {
    this.#held ??= [];
  }

  thaw() {
    for (const run of this.#held?.splice(0) ?? []) this.#world.schedule(0, run);
    this.#held = null;
  }

  #call(address, method, request, timeoutMs) {
    return new Promise((resolve, reject) => {
      const timer = this.later(timeoutMs, () => {
        stream.close();
        reject(unreachable(address));
      });
      const serve = (handle) => (server) => ({
        onMessage: (received) => {
          const answer = async () => server.send(await handle(received));
          answer().then(
            () => server.close(),
            (error) => server.close(this.#expected(error)),
          );
        },
        onClose: () => {},
      });
      const onClose = (error) => {
        timer.cancel();
        reject(error);
      };
      const stream = this.#open(address, method, { onMessage: resolve, onClose }, serve);
      stream.send(request);
    });
  }

  #open(address, method, listener, serve = (accept) => accept) {
    const target = this.#world.listenerAt(address);
    const client = { listener, closed: false };
    const server = { listener: null, closed: false };
    const ended = (end, error) => {
      if (end.closed) return;
      end.closed = true;
      end.listener?.onClose(error);
    };
    if (target === null) {
      this.later(1, () => ended(client, unreachable(address)));
      return { congested: false, send() {}, pause() {}, resume() {}, close: () => (client.closed = true) };
    }
    const up = this.#world.pipe(this, target.owner, () => ended(server, unreachable(this.name)));
    const down = this.#world.pipe(target.owner, this, () => ended(client, unreachable(address)));
    const streamOf = (own, other, out, inward, codec, guard) => {
      let wasCongested = false;
      return {
        get congested() {
          return (wasCongested ||= out.congested());
        },
        send: (message) => {
          const received = viaWire(codec, message);
          if (own.closed) return;
          out.push(() => {
            if (!other.closed) guard(() => other.listener.onMessage(received));
            if (!wasCongested || out.congested()) return;
            wasCongested = false;
            (own === client ? this : target.owner).later(0, () => own.closed || own.listener.onDrain?.());
          }, received);
        },
        pause: () => own.closed || inward.pause(true),
        resume: () => inward.pause(false),
        close: (error) => {
          if (own.closed) return;
          own.closed = true;
          out.push(() => {
            ended(other, error ?? null);
            up.end();
            down.end();
          });
        },
      };
    };
    const serverStream = streamOf(server, client, down, up, method.responseType, (action) => action());
    const guard = (action) => {
      try {
        action();
      } catch (error) {
        serverStream.close(this.#expected(error));
        server.listener?.onClose(error);
      }
    };
    up.push(() => guard(() => (server.listener = serve(target.handlers.get(method))(serverStream))));
    return streamOf(client, server, up, down, method.requestType, guard);
  }

  #expected(error) {
    if (!(error instanceof OrdoError)) this.#world.fail(error);
    return toOrdoError(error);
  }
}
