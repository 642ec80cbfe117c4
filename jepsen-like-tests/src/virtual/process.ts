import type { Environment, Network, Timer } from "@ordomq/protocol";
import type { Host, Wires } from "./wires.js";

const EPOCH_MS = Date.UTC(2030, 0, 1);

/** Simulates one process. It provides the `Environment` for the product's code, and can be killed, paused or skewed. */
export class Process implements Host {
  readonly name: string;
  readonly environment: Environment;
  wallSkewMs = 0;
  readonly #wires: Wires;
  #alive = true;
  #held: (() => void)[] | null = null;
  #busyUntilMs = 0;

  constructor(wires: Wires, name: string, networkOf: (host: Host) => Network) {
    this.#wires = wires;
    this.name = name;
    const hex = (): string =>
      Math.floor(wires.random() * 2 ** 32)
        .toString(16)
        .padStart(8, "0");
    this.environment = {
      clock: {
        now: (): number => Math.max(wires.nowMs, this.#busyUntilMs),
        wallNow: (): number => Math.floor(EPOCH_MS + wires.nowMs + this.wallSkewMs),
        after: (ms, action): Timer => this.later(Math.max(1, ms), action),
        defer: (action): void => void this.later(0, action),
      },
      random: { fraction: wires.random, id: (): string => hex() + hex() },
      network: networkOf(this),
    };
  }

  get alive(): boolean {
    return this.#alive;
  }

  later(ms: number, action: () => void): Timer {
    const wires = this.#wires;
    let cancelled = false;
    const run = (): void => {
      if (this.#held) this.#held.push(run);
      else if (wires.nowMs < this.#busyUntilMs) wires.schedule(this.#busyUntilMs - wires.nowMs, run);
      else if (this.#alive && !cancelled) action();
    };
    wires.schedule(ms, run);
    return { cancel: (): void => void (cancelled = true) };
  }

  kill(): void {
    this.#alive = false;
    this.#wires.reset(this.name);
  }

  /** Makes the code that is running take this long. Nothing else of the process runs meanwhile. */
  busyFor(ms: number): void {
    this.#busyUntilMs = this.environment.clock.now() + ms;
  }

  freeze(): void {
    this.#held ??= [];
  }

  thaw(): void {
    for (const run of this.#held ?? []) this.#wires.schedule(0, run);
    this.#held = null;
  }
}
