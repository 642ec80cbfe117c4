/** What the SDK's unit tests share: a clock that moves only when a test says so, and a check of thrown errors. */
import { setImmediate } from "node:timers/promises";

export class ManualClock {
  #nowMs = 0;
  #timers = new Set();
  #deferred = [];

  now = () => this.#nowMs;
  wallNow = () => 1_700_000_000_000 + this.#nowMs;
  defer = (action) => void this.#deferred.push(action);

  after(ms, action) {
    const timer = { atMs: this.#nowMs + ms, action };
    this.#timers.add(timer);
    return { cancel: () => this.#timers.delete(timer) };
  }

  /** Fires the timers that fall due, soonest first. */
  advance(ms) {
    const untilMs = this.#nowMs + ms;
    for (;;) {
      const [next] = [...this.#timers].toSorted((a, b) => a.atMs - b.atMs);
      if (next === undefined || next.atMs > untilMs) break;
      this.#timers.delete(next);
      this.#nowMs = next.atMs;
      next.action();
    }
    this.#nowMs = untilMs;
  }

  /** Runs promise callbacks and deferred actions until none is left. No time passes. */
  async runPending() {
    for (await setImmediate(); this.#deferred.length > 0; await setImmediate())
      for (const action of this.#deferred.splice(0)) action();
  }
}

/** The error that `action` throws. */
export function thrownBy(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
  throw new Error("expected an error, and none was thrown");
}
