import type { Clock, Timer } from "@ordomq/runtime";

/**
 * Ticks at a steady rate, but sleeps through ticks that can wait and delivers them together, because waking up is most
 * of what an idle node costs. Ticks that fall beyond the end of a sleep are skipped, so a process that was paused does
 * not blame its peers for the silence.
 */
export class Ticker {
  readonly #clock: Clock;
  readonly #tickMs: number;
  readonly #onTicks: (count: number) => void;
  #lastTickAtMs: number;
  /** The sleep ends this many ticks after the last one that was delivered. */
  #sleepTicks = 0;
  #timer: Timer | null = null;
  #stopped = false;

  constructor(clock: Clock, tickMs: number, onTicks: (count: number) => void) {
    this.#clock = clock;
    this.#tickMs = tickMs;
    this.#onTicks = onTicks;
    this.#lastTickAtMs = clock.now();
    this.sleep(1);
  }

  /** Delivers the ticks that have gone by during the sleep, except the one that ends it. */
  catchUp(): void {
    const nowMs = this.#clock.now();
    const elapsed = Math.floor((nowMs - this.#lastTickAtMs) / this.#tickMs);
    const count = Math.min(elapsed, this.#sleepTicks - 1);
    this.#lastTickAtMs = count < elapsed ? nowMs : this.#lastTickAtMs + count * this.#tickMs;
    this.#sleepTicks -= count;
    if (count > 0) this.#onTicks(count);
  }

  /** Makes the sleep end `ticks` after the last tick. Call `catchUp` first. The sleep after it lasts one tick. */
  sleep(ticks: number): void {
    if (ticks === this.#sleepTicks || this.#stopped) return;
    this.#sleepTicks = ticks;
    this.#timer?.cancel();
    const leftMs = ticks * this.#tickMs - (this.#clock.now() - this.#lastTickAtMs);
    this.#timer = this.#clock.after(Math.max(0, leftMs), () => this.#wake());
  }

  stop(): void {
    this.#stopped = true;
    this.#timer?.cancel();
  }

  #wake(): void {
    const count = this.#sleepTicks;
    this.#lastTickAtMs = this.#clock.now();
    this.#sleepTicks = 0;
    this.sleep(1);
    this.#onTicks(count);
  }
}
