import { randomBytes } from "node:crypto";

export interface Timer {
  cancel(): void;
}

/** Time is handed to every component, so that a test can run the same code on a virtual clock. */
export interface Clock {
  /** Milliseconds that never jump. Timeouts and leases use this. */
  now(): number;
  /** Milliseconds since 1970, which may jump either way. */
  wallNow(): number;
  after(ms: number, action: () => void): Timer;
  /** Runs `action` once the input that is already waiting has been handled, so that work gathers into batches. */
  defer(action: () => void): void;
}

export interface Randomness {
  /** A number in [0, 1). */
  fraction(): number;
  /** 16 hexadecimal digits. */
  id(): string;
}

export const systemClock: Clock = {
  now: (): number => performance.now(),
  wallNow: (): number => Date.now(),
  after(ms: number, action: () => void): Timer {
    const timeout = setTimeout(action, Math.ceil(ms));
    return { cancel: (): void => clearTimeout(timeout) };
  },
  defer: (action: () => void): void => void setImmediate(action),
};

export const systemRandomness: Randomness = {
  fraction: (): number => Math.random(),
  id: (): string => randomBytes(8).toString("hex"),
};

export function sleep(clock: Clock, ms: number): Promise<void> {
  return new Promise((resolve) => clock.after(ms, resolve));
}

/** For a long loop: resolves once the input that is already waiting has been handled. */
export function giveWay(clock: Clock): Promise<void> {
  return new Promise((resolve) => clock.defer(resolve));
}

/** Runs `action` again and again. After a pause it does not catch up, so counting runs never blames a peer for ours. */
export function every(clock: Clock, ms: number, action: () => void): Timer {
  const run = (): void => {
    timer = clock.after(ms, run);
    action();
  };
  let timer = clock.after(ms, run);
  return { cancel: (): void => timer.cancel() };
}

/** Returns a function that defers `action`, once however often it is called meanwhile. */
export function coalesced(clock: Clock, action: () => void): () => void {
  let scheduled = false;
  const run = (): void => {
    scheduled = false;
    action();
  };
  return (): void => {
    if (!scheduled) clock.defer(run);
    scheduled = true;
  };
}

/** Lets callers wait for a condition that its owner announces changes to. */
export class Changes {
  readonly #clock: Clock;
  readonly #checks = new Set<() => void>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  announce(): void {
    for (const check of this.#checks) check();
  }

  /** Resolves true once `condition` holds, or false when `timeoutMs` passes first. */
  until(condition: () => boolean, timeoutMs: number = Infinity): Promise<boolean> {
    if (condition()) return Promise.resolve(true);
    return new Promise((resolve) => {
      const finish = (met: boolean): void => {
        timer?.cancel();
        this.#checks.delete(check);
        resolve(met);
      };
      const check = (): void => {
        if (condition()) finish(true);
      };
      const timer = timeoutMs === Infinity ? null : this.#clock.after(Math.max(0, timeoutMs), () => finish(false));
      this.#checks.add(check);
    });
  }
}
