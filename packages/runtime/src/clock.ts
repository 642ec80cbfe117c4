import { randomBytes } from "node:crypto";

export interface Timer {
  cancel(): void;
}

/** Every component receives its clock as an argument, so that a test can run the same code in virtual time. */
export interface Clock {
  /** Monotonic time in milliseconds. Timeouts and leases use it. */
  now(): number;
  /** Wall-clock time in milliseconds since 1970. It may jump in either direction. */
  wallNow(): number;
  after(ms: number, action: () => void): Timer;
  /** Runs `action` after pending I/O has been handled, so that work accumulates into batches. */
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

/** Resolves after pending I/O has been handled. A long loop awaits it so as not to block the event loop. */
export function yieldToLoop(clock: Clock): Promise<void> {
  return new Promise((resolve) => clock.defer(resolve));
}

/**
 * Runs `action` every `ms` milliseconds. Runs that were missed while this process was paused are skipped, so code that
 * counts runs to time out a peer does not blame the peer for the local pause.
 */
export function every(clock: Clock, ms: number, action: () => void): Timer {
  const run = (): void => {
    timer = clock.after(ms, run);
    action();
  };
  let timer = clock.after(ms, run);
  return { cancel: (): void => timer.cancel() };
}

/** Returns a function that schedules `action`. All calls before `action` runs result in a single run. */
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

/** A condition variable. Callers wait for a predicate, and the owner calls `notifyAll` when its state changes. */
export class Condition {
  readonly #clock: Clock;
  readonly #waiters = new Set<() => void>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  notifyAll(): void {
    for (const check of this.#waiters) check();
  }

  /** Resolves with true once `predicate` holds, or with false if `timeoutMs` passes first. */
  until(predicate: () => boolean, timeoutMs: number = Infinity): Promise<boolean> {
    if (predicate()) return Promise.resolve(true);
    return new Promise((resolve) => {
      const finish = (met: boolean): void => {
        timer?.cancel();
        this.#waiters.delete(check);
        resolve(met);
      };
      const check = (): void => {
        if (predicate()) finish(true);
      };
      const timer = timeoutMs === Infinity ? null : this.#clock.after(Math.max(0, timeoutMs), () => finish(false));
      this.#waiters.add(check);
    });
  }
}
