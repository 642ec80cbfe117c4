import { type Clock, coalesced } from "@ordomq/runtime";

const SLICE_MS = 5;

/**
 * Shares the event loop among all of a client's message handlers, in time slices. Handlers that never wait, on many
 * queues, would otherwise run back to back, and keep acks and heartbeats from going out until the consumer lost its
 * queues.
 */
export class TimeSlicer {
  readonly #clock: Clock;
  readonly #schedule: () => void;
  readonly #waiting: (() => void)[] = [];
  #endsAtMs = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#schedule = coalesced(clock, () => {
      this.#endsAtMs = clock.now() + SLICE_MS;
      for (const resume of this.#waiting.splice(0)) resume();
    });
  }

  /** True when the slice is used up. No handler may start until the next slice begins. */
  get exhausted(): boolean {
    return this.#clock.now() >= this.#endsAtMs;
  }

  nextSlice(): Promise<void> {
    this.#schedule();
    return new Promise((resolve) => this.#waiting.push(resolve));
  }
}
