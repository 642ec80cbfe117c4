import type { Clock, Timer } from "@ordomq/runtime";

/**
 * How many queues are read at once from the log, from archives, and from archives that have just failed. An archive can
 * take seconds to answer, so each kind of read has slots of its own.
 */
const SLOTS = { log: 3, archive: 3, retry: 1 } as const;
const BACKOFF_MS = { first: 100, most: 5000 } as const;
const REPORT_EVERY_MS = 30_000;

export type ReadKind = keyof typeof SLOTS;

interface Failing {
  cause: string;
  delayMs: number;
  reportedAtMs: number;
  /** Set while the queue waits for its next attempt. */
  timer: Timer | null;
}

/** Decides when each queue of one dispatcher may be read from the disk or a bucket. */
export class ReadSlots {
  readonly #clock: Clock;
  readonly #onReady: (queueId: number) => void;
  readonly #reading = new Map<number, ReadKind>();
  readonly #used = { log: 0, archive: 0, retry: 0 };
  readonly #waiting = { log: new Set<number>(), archive: new Set<number>(), retry: new Set<number>() };
  readonly #failing = new Map<number, Failing>();

  /** `onReady` is called when a queue that was denied a slot may ask again. */
  constructor(clock: Clock, onReady: (queueId: number) => void) {
    this.#clock = clock;
    this.#onReady = onReady;
  }

  /** Whether a read is under way that is likely to succeed. */
  get busy(): boolean {
    return this.#used.log + this.#used.archive > 0;
  }

  /** While this is true, a slot will soon be free, and it is not worth looking at any queue. */
  get logIsFull(): boolean {
    return this.#used.log >= SLOTS.log;
  }

  /** Why some queue cannot be read, if there is one. */
  get failure(): string | undefined {
    return this.#failing.values().next().value?.cause;
  }

  isReading(queueId: number): boolean {
    return this.#reading.has(queueId);
  }

  /** Returns null if the queue must wait. */
  acquire(queueId: number, archived: boolean): ReadKind | null {
    const failing = archived ? this.#failing.get(queueId) : undefined;
    if (failing?.timer) return null;
    const kind = failing !== undefined ? "retry" : archived ? "archive" : "log";
    if (this.#used[kind] >= SLOTS[kind]) {
      this.#waiting[kind].add(queueId);
      return null;
    }
    this.#used[kind]++;
    this.#reading.set(queueId, kind);
    return kind;
  }

  /** The queues that have waited for the slot become ready, in their order, before the one that had it. */
  release(queueId: number): void {
    const kind = this.#reading.get(queueId);
    if (kind === undefined) return;
    this.#reading.delete(queueId);
    this.#used[kind]--;
    const waiting = [...this.#waiting[kind]];
    this.#waiting[kind].clear();
    for (const each of waiting) this.#onReady(each);
  }

  /** Makes the queue wait, for longer with each failure in a row. Returns whether it is time to tell its owner. */
  onFailed(queueId: number, cause: string): boolean {
    const first = { cause, delayMs: BACKOFF_MS.first, reportedAtMs: -Infinity, timer: null };
    const failing = this.#failing.get(queueId) ?? first;
    failing.cause = cause;
    this.#failing.set(queueId, failing);
    failing.timer?.cancel();
    failing.timer = this.#clock.after(failing.delayMs, () => {
      failing.timer = null;
      this.#onReady(queueId);
    });
    failing.delayMs = Math.min(BACKOFF_MS.most, 2 * failing.delayMs);
    if (this.#clock.now() < failing.reportedAtMs + REPORT_EVERY_MS) return false;
    failing.reportedAtMs = this.#clock.now();
    return true;
  }

  /** The queue has been read, or its assignment has ended. */
  forgetFailures(queueId: number): void {
    this.#failing.get(queueId)?.timer?.cancel();
    this.#failing.delete(queueId);
  }
}
