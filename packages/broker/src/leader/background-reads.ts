import { messageOf } from "@ordomq/protocol";
import type { Clock, Timer } from "@ordomq/runtime";
import type { MessageSlice } from "../storage/batch-reader.js";
import { nullIfDeleted } from "../storage/message-reader.js";

/** The reads that run or wait to be collected, and the further ones that repeat a failed read. */
const MAX_READS = { first: 32, repeated: 4 } as const;
const MAX_FAILURES = 10_000;
/** A result that nobody collects is dropped after this time. */
const KEEP_RESULT_MS = 2000;
/** A failed read is not repeated before the first time, and is forgotten after the second unless it has failed again. */
const FAILURE_MS = { backoff: 500, remembered: 60_000 } as const;

interface Read {
  readonly kind: keyof typeof MAX_READS;
  slices: MessageSlice[] | null;
  expiry: Timer | null;
}

/** Without `slices`, the caller should ask again later. */
export interface ReadOutcome {
  /** It is empty if the messages have expired. */
  readonly slices?: MessageSlice[] | undefined;
  /** Why the last attempt has failed. */
  readonly problem?: string | undefined;
  /** Set if this call has begun the first attempt. It resolves when that ends. */
  readonly started?: Promise<void> | undefined;
}

/**
 * Reads archives for callers that must not wait, because they serve other queues or keys in the same turn. A read goes on
 * after its caller has left, and a later call with the same name collects the result.
 */
export class BackgroundReads {
  readonly #clock: Clock;
  readonly #onChange: () => void;
  readonly #reads = new Map<string, Read>();
  readonly #counts = { first: 0, repeated: 0 };
  /** Oldest first. */
  readonly #failures = new Map<string, { readonly problem: string; readonly atMs: number }>();

  /** `onChange` is called when a read has ended, or has made room for another. */
  constructor(clock: Clock, onChange: () => void = (): void => {}) {
    this.#clock = clock;
    this.#onChange = onChange;
  }

  /** Starts `read` unless it is under way, or there is no room. Call `release` once the slices have been used. */
  poll(name: string, read: () => Promise<MessageSlice[]>): ReadOutcome {
    const [present, failure] = [this.#reads.get(name), this.#failures.get(name)];
    if (present?.slices) return { slices: present.slices };
    const sinceMs = this.#clock.now() - (failure?.atMs ?? -Infinity);
    const problem = sinceMs < FAILURE_MS.remembered ? failure?.problem : undefined;
    const kind = problem === undefined ? "first" : "repeated";
    if (present !== undefined || sinceMs < FAILURE_MS.backoff || this.#counts[kind] >= MAX_READS[kind])
      return { problem };
    const settled = read()
      .catch(nullIfDeleted)
      .then(
        (slices) => this.#onRead(name, slices ?? []),
        (error: unknown) => this.#onFailed(name, messageOf(error)),
      );
    this.#counts[kind]++;
    this.#reads.set(name, { kind, slices: null, expiry: null });
    return { problem, started: kind === "first" ? settled : undefined };
  }

  release(name: string): void {
    if (this.#reads.get(name)?.slices) this.#remove(name);
  }

  #onRead(name: string, slices: MessageSlice[]): void {
    const read = this.#reads.get(name);
    if (read === undefined) return;
    read.slices = slices;
    read.expiry = this.#clock.after(KEEP_RESULT_MS, () => this.#remove(name));
    this.#failures.delete(name);
    this.#onChange();
  }

  #onFailed(name: string, problem: string): void {
    this.#failures.delete(name);
    this.#failures.set(name, { problem, atMs: this.#clock.now() });
    const [oldest = ""] = this.#failures.keys();
    if (this.#failures.size > MAX_FAILURES) this.#failures.delete(oldest);
    this.#remove(name);
  }

  #remove(name: string): void {
    const read = this.#reads.get(name);
    if (read === undefined) return;
    read.expiry?.cancel();
    this.#reads.delete(name);
    this.#counts[read.kind]--;
    this.#onChange();
  }
}
