import { type Clock, coalesced } from "@ordomq/runtime";

const SLICE_MS = 5;
/** The most waiters that one turn of the event loop resumes. */
const WAITERS_PER_TURN = 64;

/**
 * Shares the event loop among all of a client's message handlers, in time slices. Handlers that never wait, on many
 * queues, would otherwise run back to back, and keep acks and heartbeats from going out until the consumer lost its
 * queues.
 *
 * The waiters are resumed in order, each in a callback of its own, so that one runs until it waits before the next
 * starts. If they ran side by side, each of a thousand consumers would handle a few messages in a slice, and send an ack
 * for those few.
 */
export class TimeSlicer {
  readonly #clock: Clock;
  readonly #scheduleSlice: () => void;
  readonly #waiting: (() => void)[] = [];
  #scheduledResumes = 0;
  #endsAtMs = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#scheduleSlice = coalesced(clock, () => (this.#endsAtMs = clock.now() + SLICE_MS));
  }

  /** True when the slice is used up. No handler may start until the next slice begins. */
  get exhausted(): boolean {
    return this.#clock.now() >= this.#endsAtMs;
  }

  nextSlice(): Promise<void> {
    return new Promise((resolve) => {
      this.#waiting.push(resolve);
      this.#schedule();
    });
  }

  #schedule(): void {
    this.#scheduleSlice();
    for (; this.#scheduledResumes < Math.min(WAITERS_PER_TURN, this.#waiting.length); this.#scheduledResumes++)
      this.#clock.defer(() => this.#resumeNext());
  }

  #resumeNext(): void {
    this.#scheduledResumes--;
    if (!this.exhausted) this.#waiting.shift()?.();
    if (this.#waiting.length > this.#scheduledResumes) this.#schedule();
  }
}
