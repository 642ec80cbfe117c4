import { Client } from "@ordomq/client";
import type { Timer } from "@ordomq/runtime";
import type { Environment, Stream } from "@ordomq/transport";
import { LONG_TIMEOUT_MS } from "./features.js";

/** Runs an SDK client inside the runner's process, and lets it crash or pause as a separate process would. */
export class CrashableClient {
  readonly environment: Environment;
  readonly client: Promise<Client>;
  readonly #timers = new Set<Timer>();
  readonly #streams = new Set<Pick<Stream<unknown>, "close">>();
  #deferred: (() => void)[] | null = null;
  #alive = true;

  constructor({ clock, random, network }: Environment, nameServers: readonly string[]) {
    const whenRunning = (action: () => void): void => {
      if (this.#deferred !== null) this.#deferred.push(() => whenRunning(action));
      else if (this.#alive) action();
    };
    const after = (ms: number, action: () => void): Timer => {
      if (!this.#alive) return { cancel: (): void => {} };
      let cancelled = false;
      const timer = clock.after(ms, () => whenRunning(() => this.#timers.delete(timer) && !cancelled && action()));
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
        defer: (action) => clock.defer(() => whenRunning(action)),
      },
      network: {
        close: (): void => this.kill(),
        call: (address, method, request, timeoutMs) =>
          new Promise((resolve, reject) => {
            if (!this.#alive) return;
            network.call(address, method, request, timeoutMs).then(
              (reply) => whenRunning(() => resolve(reply)),
              (error: unknown) => whenRunning(() => reject(error)),
            );
          }),
        open: (address, method, listener) => {
          let closed = false;
          const stream = network.open(address, method, {
            onMessage: (reply): void => whenRunning(() => closed || listener.onMessage(reply)),
            onClose: (error): void =>
              whenRunning(() => this.#streams.delete(stream) && !closed && listener.onClose(error)),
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
    this.client = Client.open({ nameServers, connectTimeoutMs: LONG_TIMEOUT_MS }, this.environment);
  }

  get alive(): boolean {
    return this.#alive;
  }

  kill(): void {
    this.#alive = false;
    this.#deferred = null;
    for (const timer of this.#timers) timer.cancel();
    for (const stream of this.#streams) stream.close();
  }

  freeze(): void {
    if (this.#alive) this.#deferred ??= [];
  }

  thaw(): void {
    const deferred = this.#deferred ?? [];
    this.#deferred = null;
    for (const action of deferred) action();
  }
}
