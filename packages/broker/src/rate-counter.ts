import type { Clock } from "@ordomq/runtime";

const RATE_WINDOW_SECONDS = 15;

/**
 * Measures events per second, by name, over a sliding window of complete seconds. Reading has no side effect, and a
 * name is dropped once it has been idle for the whole window.
 */
export class RateCounter {
  readonly #clock: Clock;
  #seconds: { readonly second: number; readonly counts: Map<string, number> }[] = [];

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  add(name: string, count: number): void {
    const second = this.#second;
    let last = this.#seconds.at(-1);
    if (last?.second !== second) {
      last = { second, counts: new Map() };
      this.#seconds = [...this.#seconds.slice(-RATE_WINDOW_SECONDS), last];
    }
    last.counts.set(name, (last.counts.get(name) ?? 0) + count);
  }

  /** Returns the rate of one name, or the total rate if no name is given. */
  perSecond(name?: string): number {
    const now = this.#second;
    let sum = 0;
    for (const { second, counts } of this.#seconds) {
      if (second === now || second < now - RATE_WINDOW_SECONDS) continue;
      if (name !== undefined) sum += counts.get(name) ?? 0;
      else for (const count of counts.values()) sum += count;
    }
    return sum / RATE_WINDOW_SECONDS;
  }

  get #second(): number {
    return Math.floor(this.#clock.now() / 1000);
  }
}
