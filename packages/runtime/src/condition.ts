import type { Clock } from "./clock.js";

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
