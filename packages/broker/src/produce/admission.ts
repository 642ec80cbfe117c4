import type { Clock } from "@ordomq/runtime";
import type { Leadership } from "../leader/leadership.js";

const KIB = 1024;
/** Sends wait while this much is in the log and not yet applied. Light and heavy producers each have such a window. */
const WINDOW = { bytes: 6 * KIB * KIB, edits: 4096 } as const;
/** A producer is light while it has no more than this under way. */
const LIGHT = { bytes: 32 * KIB, edits: 128 } as const;
/** Sends that cause index edits wait while this many are unwritten, so that the applier need not wait. */
const MAX_UNWRITTEN_EDITS = { heavy: 12_288, light: 20_480 } as const;
const INDEX_POLL_MS = 5;

/** What sends cost the replicas: bytes in the log, and index edits for their keys and timers. */
export interface Cost {
  readonly bytes: number;
  readonly edits: number;
}

/** Call it once the admitted sends are applied, or will not be proposed after all. */
export type Release = () => void;

interface Request extends Cost {
  readonly onAdmitted: (release: Release) => void;
}

interface Window {
  readonly maxUnwrittenEdits: number;
  bytes: number;
  edits: number;
  /** In order of arrival. A producer has at most one request. */
  waiting: Request[];
}

/**
 * Decides when the leader may propose a producer's sends. Entries are applied in log order, so whatever is admitted
 * delays every later send. Sends that are not admitted wait outside the log, where they delay only their like: a light
 * producer passes the heavy ones, and a send without keys passes those that wait for the index.
 */
export class Admission {
  readonly #leadership: Pick<Leadership, "unwrittenEdits" | "ended">;
  readonly #clock: Clock;
  readonly #light: Window = { maxUnwrittenEdits: MAX_UNWRITTEN_EDITS.light, bytes: 0, edits: 0, waiting: [] };
  readonly #heavy: Window = { maxUnwrittenEdits: MAX_UNWRITTEN_EDITS.heavy, bytes: 0, edits: 0, waiting: [] };
  #polling = false;

  constructor(leadership: Pick<Leadership, "unwrittenEdits" | "ended">, clock: Clock) {
    this.#leadership = leadership;
    this.#clock = clock;
  }

  /**
   * Admits the sends now if it can. Otherwise it returns null, and calls `onAdmitted` later, possibly in the middle of
   * applying an entry. `own` is what their producer has under way already.
   */
  request(sends: Cost, own: Cost, onAdmitted: (release: Release) => void): Release | null {
    const light = own.bytes + sends.bytes <= LIGHT.bytes && own.edits + sends.edits <= LIGHT.edits;
    const window = light ? this.#light : this.#heavy;
    this.#admitWaiting(window);
    if (this.#hasRoom(window, sends)) return this.#admit(window, sends);
    window.waiting.push({ bytes: sends.bytes, edits: sends.edits, onAdmitted });
    this.#pollIndex();
    return null;
  }

  #hasRoom({ bytes, edits, maxUnwrittenEdits }: Window, sends: Cost): boolean {
    if (bytes >= WINDOW.bytes) return false;
    return sends.edits === 0 || (edits < WINDOW.edits && this.#leadership.unwrittenEdits < maxUnwrittenEdits);
  }

  #admit(window: Window, { bytes, edits }: Cost): Release {
    window.bytes += bytes;
    window.edits += edits;
    return (): void => {
      window.bytes -= bytes;
      window.edits -= edits;
      this.#admitWaiting(window);
    };
  }

  #admitWaiting(window: Window): void {
    if (window.waiting.length === 0) return;
    const admitted: [Request, Release][] = [];
    window.waiting = window.waiting.filter((request) => {
      if (!this.#hasRoom(window, request)) return true;
      admitted.push([request, this.#admit(window, request)]);
      return false;
    });
    for (const [{ onAdmitted }, release] of admitted) onAdmitted(release);
  }

  /** The index store catches up without any send being applied, so nothing else would admit those that wait for it. */
  #pollIndex(): void {
    const waits = [this.#light, this.#heavy].some(({ waiting }) => waiting.some(({ edits }) => edits > 0));
    if (this.#polling || !waits || this.#leadership.ended) return;
    this.#polling = true;
    this.#clock.after(INDEX_POLL_MS, () => {
      this.#polling = false;
      this.#admitWaiting(this.#light);
      this.#admitWaiting(this.#heavy);
      this.#pollIndex();
    });
  }
}
