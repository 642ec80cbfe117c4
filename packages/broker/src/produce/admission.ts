import type { Clock } from "@ordomq/runtime";
import type { Leadership } from "../leader/leadership.js";

const KIB = 1024;
/** The most that all producers together have in the log and not yet applied. A new send waits behind no more. */
const WINDOW = { bytes: 6 * KIB * KIB, edits: 4096 } as const;
/** A producer that stays within this may exceed the window, so that it does not wait behind those that fill it. */
const LIGHT = { bytes: 32 * KIB, edits: 128 } as const;
/** Light producers too must wait once they have filled the window this many times. */
const LIGHT_WINDOWS = 4;
/** Sends that cause index edits wait while this many are unwritten, so that the applier never has to wait. */
const MAX_UNWRITTEN_EDITS = { heavy: 12_288, light: 16_384 } as const;
const INDEX_POLL_MS = 5;

/** What sends cost the replicas: bytes in the log, and index edits for their keys and timers. */
export interface Cost {
  readonly bytes: number;
  readonly edits: number;
}

/**
 * Decides when the leader may propose a producer's sends. Entries are applied in log order, so whatever is admitted
 * delays every later send. A send that is not admitted waits in its own producer's queue, where it delays nobody else.
 */
export class Admission {
  readonly #leadership: Pick<Leadership, "unwrittenEdits">;
  readonly #clock: Clock;
  #waiters: (() => void)[] = [];
  #bytes = 0;
  #edits = 0;
  #polling = false;

  constructor(leadership: Pick<Leadership, "unwrittenEdits">, clock: Clock) {
    this.#leadership = leadership;
    this.#clock = clock;
  }

  /** Counts the send and returns true if it may be proposed. `own` is what its producer has admitted and unapplied. */
  tryAdmit(send: Cost, own: Cost): boolean {
    const light = own.bytes + send.bytes <= LIGHT.bytes && own.edits + send.edits <= LIGHT.edits;
    const windows = light ? LIGHT_WINDOWS : 1;
    if (this.#bytes >= windows * WINDOW.bytes) return false;
    if (send.edits > 0) {
      if (this.#edits >= windows * WINDOW.edits) return false;
      if (this.#leadership.unwrittenEdits >= MAX_UNWRITTEN_EDITS[light ? "light" : "heavy"]) return false;
    }
    this.#bytes += send.bytes;
    this.#edits += send.edits;
    return true;
  }

  /** Call it once admitted sends are applied, or will not be proposed after all. */
  release({ bytes, edits }: Cost): void {
    this.#bytes -= bytes;
    this.#edits -= edits;
    this.#wakeAll();
  }

  /** Calls `retry` once there may be room. Producers are called in the order in which they began to wait. */
  wait(retry: () => void): void {
    this.#waiters.push(retry);
    // The index store drains without any send being applied.
    if (this.#polling || this.#leadership.unwrittenEdits < MAX_UNWRITTEN_EDITS.heavy) return;
    this.#polling = true;
    this.#clock.after(INDEX_POLL_MS, () => {
      this.#polling = false;
      this.#wakeAll();
    });
  }

  #wakeAll(): void {
    const waiters = this.#waiters;
    if (waiters.length > 0) this.#waiters = [];
    for (const retry of waiters) retry();
  }
}
