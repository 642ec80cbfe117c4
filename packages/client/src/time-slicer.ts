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
 * for those few. The owners of the waiters take turns, so a consumer with many busy workers delays no other for long.
 */
export class TimeSlicer {
  readonly #clock: Clock;
  readonly #scheduleSlice: () => void;
  /** The waiters of each owner. The first owner has the next turn. */
  readonly #waiting = new Map<object, (() => void)[]>();
  #waitingCount = 0;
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

  nextSlice(owner: object): Promise<void> {
    return new Promise((resolve) => {
      if (this.#waiting.get(owner)?.push(resolve) === undefined) this.#waiting.set(owner, [resolve]);
      this.#waitingCount++;
      this.#schedule();
    });
  }

  #schedule(): void {
    this.#scheduleSlice();
    for (; this.#scheduledResumes < Math.min(WAITERS_PER_TURN, this.#waitingCount); this.#scheduledResumes++)
      this.#clock.defer(() => this.#resumeNext());
  }

  #resumeNext(): void {
    this.#scheduledResumes--;
    const [next] = this.#waiting;
    if (next !== undefined && !this.exhausted) {
      const [owner, waiters] = next;
      waiters.shift()?.();
      this.#waitingCount--;
      this.#waiting.delete(owner);
      if (waiters.length > 0) this.#waiting.set(owner, waiters);
    }
    if (this.#waitingCount > this.#scheduledResumes) this.#schedule();
  }
}
