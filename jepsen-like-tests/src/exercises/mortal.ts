import { Client } from "@ordomq/client";
import type { Environment, Stream, Timer } from "@ordomq/protocol";
import { FOREVER_MS } from "./exercises.js";

/** Runs an SDK client inside the runner's process, and lets it crash or pause as a separate process would. */
export class Mortal {
  readonly environment: Environment;
  readonly client: Promise<Client>;
  readonly #timers = new Set<Timer>();
  readonly #streams = new Set<Pick<Stream<unknown>, "close">>();
  #held: (() => void)[] | null = null;
  #alive = true;

  constructor({ clock, random, network }: Environment, nameServers: readonly string[]) {
    const gated = (action: () => void): void => {
      if (this.#held !== null) this.#held.push(() => gated(action));
      else if (this.#alive) action();
    };
    const after = (ms: number, action: () => void): Timer => {
      if (!this.#alive) return { cancel: (): void => {} };
      let cancelled = false;
      const timer = clock.after(ms, () => gated(() => this.#timers.delete(timer) && !cancelled && action()));
      this.#timers.add(timer);
      return {
        cancel: (): void => {
          cancelled = true;
          timer.cancel();
          this.#timers.delete(timer);
        },
      };
    };
    this.environment = {
      random,
      clock: {
        now: () => clock.now(),
        wallNow: () => clock.wallNow(),
        after,
        defer: (action) => clock.defer(() => gated(action)),
      },
      network: {
        close: (): void => this.kill(),
        call: (address, method, request, timeoutMs) =>
          new Promise((resolve, reject) => {
            if (!this.#alive) return;
            network.call(address, method, request, timeoutMs).then(
              (reply) => gated(() => resolve(reply)),
              (error: unknown) => gated(() => reject(error)),
            );
          }),
        open: (address, method, listener) => {
          let closed = false;
          const stream = network.open(address, method, {
            onMessage: (reply): void => gated(() => closed || listener.onMessage(reply)),
            onClose: (error): void => gated(() => this.#streams.delete(stream) && !closed && listener.onClose(error)),
          });
          this.#streams.add(stream);
          if (!this.#alive) stream.close();
          const close = (): void => {
            closed = true;
            this.#streams.delete(stream);
            stream.close();
          };
          return {
            congested: false,
            send: (request) => stream.send(request),
            pause: () => {},
            resume: () => {},
            close,
          };
        },
      },
    };
    this.client = Client.open({ nameServers, connectTimeoutMs: FOREVER_MS }, this.environment);
  }

  get alive(): boolean {
    return this.#alive;
  }

  kill(): void {
    this.#alive = false;
    this.#held = null;
    for (const timer of this.#timers) timer.cancel();
    for (const stream of this.#streams) stream.close();
  }

  freeze(): void {
    if (this.#alive) this.#held ??= [];
  }

  thaw(): void {
    const held = this.#held ?? [];
    this.#held = null;
    for (const action of held) action();
  }
}
