import type { Clock, Timer } from "@ordomq/runtime";

const GATHER_MS = 10;
/**
 * Without a backlog, acks wait only until this share of one queue's `prefetch` has been handled since the last were sent,
 * or this many bytes have been delivered.
 */
const MAX_HELD = { prefetchShare: 1 / 8, bytes: 256 * 1024 } as const;

/**
 * Decides when a push consumer's session sends its acks. Each frame of acks costs the client and all nodes a log entry's
 * round trip, however few it holds, and only the consumer's window waits for them. So an ack goes out at once after a
 * pause, or if the window may need its room, and otherwise gathers with others for a few milliseconds.
 */
export class AckPacer {
  readonly #clock: Pick<Clock, "now" | "after">;
  readonly #maxHeldMessages: number;
  readonly #onDue: () => void;
  #handledMessages = 0;
  #deliveredBytes = 0;
  #sentAtMs = -Infinity;
  #timer: Timer | null = null;

  /** `onDue` is called when acks that `mayWait` has held back must go out. */
  constructor(clock: Pick<Clock, "now" | "after">, prefetch: number, onDue: () => void) {
    this.#clock = clock;
    this.#maxHeldMessages = prefetch * MAX_HELD.prefetchShare;
    this.#onDue = onDue;
  }

  onDelivered(bytes: number): void {
    this.#deliveredBytes += bytes;
  }

  onHandled(): void {
    this.#handledMessages++;
  }

  /**
   * If this returns true, `onDue` is called later, unless `reset` comes first. `backlogged` says that the queues have
   * enough messages left to need no room in their windows yet.
   */
  mayWait(backlogged: boolean = false): boolean {
    const holdsMuch = this.#handledMessages >= this.#maxHeldMessages || this.#deliveredBytes >= MAX_HELD.bytes;
    if (holdsMuch && !backlogged) return false;
    if (this.#timer !== null) return true;
    const leftMs = this.#sentAtMs + GATHER_MS - this.#clock.now();
    if (leftMs <= 0) return false;
    this.#timer = this.#clock.after(leftMs, () => {
      this.#timer = null;
      this.#sentAtMs = -Infinity;
      this.#onDue();
    });
    return true;
  }

  /** Call this when the acks so far have been sent. */
  reset(): void {
    this.#timer?.cancel();
    this.#timer = null;
    this.#handledMessages = this.#deliveredBytes = 0;
    this.#sentAtMs = this.#clock.now();
  }
}
