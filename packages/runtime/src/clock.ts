/** This module defines the clock that components use for time and timers, and its real implementation. */
// The global `performance` is a getter, which would be called for every reading of the clock.
import { performance } from "node:perf_hooks";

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

export const systemClock: Clock = {
  now: (): number => performance.now(),
  wallNow: (): number => Date.now(),
  after(ms: number, action: () => void): Timer {
    const timeout = setTimeout(action, Math.ceil(ms));
    return { cancel: (): void => clearTimeout(timeout) };
  },
  defer: (action: () => void): void => void setImmediate(action),
};
