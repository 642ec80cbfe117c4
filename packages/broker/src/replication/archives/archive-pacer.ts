import { type Clock, sleep, yieldToLoop } from "@ordomq/runtime";

/** A rest lasts this long for each byte that the log has gained during the step, so a light load costs little. */
const REST_MS_PER_BYTE = 100 / (1024 * 1024);
/** Archiving keeps a third of its speed under any load. */
const MAX_REST_PER_WORK = 2;
/** The first step after a pause seems to have taken all of that pause. */
const MAX_REST_MS = 100;

/**
 * Has archiving give way to sends, with which it competes for the processor and the disk on every member. The leader's
 * scheduler cannot do that, since most of the work is the kernel's or the followers'.
 */
export class ArchivePacer {
  readonly #clock: Clock;
  readonly #logBytes: () => number;
  #stepBegan = { atMs: 0, logBytes: Infinity };

  constructor(clock: Clock, logBytes: () => number) {
    this.#clock = clock;
    this.#logBytes = logBytes;
  }

  /** Call this after each step of about a megabyte. While a disk is filling up, it only lets other work run. */
  async rest(isUrgent: boolean): Promise<void> {
    const workMs = this.#clock.now() - this.#stepBegan.atMs;
    const gainedBytes = this.#logBytes() - this.#stepBegan.logBytes;
    const restMs = Math.min(MAX_REST_MS, MAX_REST_PER_WORK * workMs, REST_MS_PER_BYTE * gainedBytes);
    await (isUrgent || restMs < 1 ? yieldToLoop(this.#clock) : sleep(this.#clock, restMs));
    this.#stepBegan = { atMs: this.#clock.now(), logBytes: this.#logBytes() };
  }
}
