/** This module builds sleeps, periodic timers and deferred work on top of a `Clock`. */
import type { Clock, Timer } from "./clock.js";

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

/** Settles as `work` does, or resolves with undefined if that takes over `ms`. The work itself is not cancelled. */
export function withTimeout<T>(clock: Clock, ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = clock.after(ms, () => resolve(undefined));
    void work.then(resolve, reject).finally(() => timer.cancel());
  });
}
