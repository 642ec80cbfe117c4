import type { Timer } from "@ordomq/runtime";
import type { Environment, Network } from "@ordomq/transport";
import type { Host, VirtualNetwork } from "./network.js";

const EPOCH_MS = Date.UTC(2030, 0, 1);

/** Simulates one process. It provides the `Environment` for the product's code, and can be killed, paused or skewed. */
export class Process implements Host {
  readonly name: string;
  readonly environment: Environment;
  wallSkewMs = 0;
  readonly #network: VirtualNetwork;
  #alive = true;
  #deferred: (() => void)[] | null = null;
  #busyUntilMs = 0;

  constructor(network: VirtualNetwork, name: string, networkOf: (host: Host) => Network) {
    this.#network = network;
    this.name = name;
    const hex = (): string =>
      Math.floor(network.random() * 2 ** 32)
        .toString(16)
        .padStart(8, "0");
    this.environment = {
      clock: {
        now: (): number => Math.max(network.nowMs, this.#busyUntilMs),
        wallNow: (): number => Math.floor(EPOCH_MS + network.nowMs + this.wallSkewMs),
        after: (ms, action): Timer => this.later(Math.max(1, ms), action),
        defer: (action): void => void this.later(0, action),
      },
      random: { fraction: network.random, id: (): string => hex() + hex() },
      network: networkOf(this),
    };
  }

  get alive(): boolean {
    return this.#alive;
  }

  later(ms: number, action: () => void): Timer {
    const network = this.#network;
    let cancelled = false;
    const run = (): void => {
      if (this.#deferred) this.#deferred.push(run);
      else if (network.nowMs < this.#busyUntilMs) network.schedule(this.#busyUntilMs - network.nowMs, run);
      else if (this.#alive && !cancelled) action();
    };
    network.schedule(ms, run);
    return { cancel: (): void => void (cancelled = true) };
  }

  kill(): void {
    this.#alive = false;
    this.#network.reset(this.name);
  }

  /** Simulates `ms` of synchronous work. Nothing else in the process runs meanwhile. */
  busyFor(ms: number): void {
    this.#busyUntilMs = this.environment.clock.now() + ms;
  }

  freeze(): void {
    this.#deferred ??= [];
  }

  thaw(): void {
    for (const run of this.#deferred ?? []) this.#network.schedule(0, run);
    this.#deferred = null;
  }
}
