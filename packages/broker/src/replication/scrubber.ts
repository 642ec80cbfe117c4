import { type Entry, entryCost, type LogIndex } from "@ordomq/raft";
import type { Timer } from "@ordomq/runtime";
import type { NodeContext } from "../node-context.js";

/** A step delays the node's other work. On an idle node there is none, and waking up costs as much as a small step. */
const MAX_STEP_BYTES = { busy: 1024 * 1024, idle: 4 * 1024 * 1024 } as const;
const PAUSE_MS = 5000;

export interface ScrubTarget {
  /** The first entry that the files hold. */
  first(): LogIndex;
  /** The last entry that may be read. */
  end(): LogIndex;
  /** Reads and verifies entries. Returns null when they are corrupt. */
  check(index: LogIndex, maxBytes: number, through: LogIndex): Promise<Entry[] | null>;
}

/**
 * Reads the whole log, slowly and repeatedly, so that corruption is found while the other replicas are still intact.
 */
export class Scrubber {
  readonly #context: NodeContext;
  readonly #log: ScrubTarget;
  #next: LogIndex;
  /** The end of the log when this pass began. Without a fixed end, a pass over a busy log would never finish. */
  #passEnd: LogIndex | null = null;
  #endAtLastStep: LogIndex | null = null;
  #timer: Timer | null = null;

  /** The first pass starts at a random index up to `last`, or a node that restarts often would never reach the end. */
  constructor(context: NodeContext, log: ScrubTarget, last: LogIndex) {
    this.#context = context;
    this.#log = log;
    this.#next = last - Math.floor(context.random.fraction() * Math.max(0, last + 1 - log.first()));
    if (context.config.scrubBytesPerSecond > 0) this.#stepAfter(PAUSE_MS);
  }

  stop(): void {
    this.#timer?.cancel();
    this.#timer = null;
  }

  #stepAfter(ms: number): void {
    this.#timer = this.#context.clock.after(ms, () => void this.#step().catch(this.#context.halt));
  }

  async #step(): Promise<void> {
    const { scrubBytesPerSecond } = this.#context.config;
    const end = Math.min(this.#log.end(), (this.#passEnd ??= this.#log.end()));
    const idle = this.#log.end() === this.#endAtLastStep;
    this.#endAtLastStep = this.#log.end();
    const stepBytes = Math.min(idle ? MAX_STEP_BYTES.idle : MAX_STEP_BYTES.busy, scrubBytesPerSecond);
    this.#next = Math.max(this.#next, this.#log.first());
    const entries = this.#next > end ? null : await this.#log.check(this.#next, stepBytes, end);
    if (this.#timer === null) return;
    if (entries === null || this.#next + entries.length > end) {
      this.#next = 1;
      this.#passEnd = null;
      return this.#stepAfter(PAUSE_MS);
    }
    this.#next += entries.length;
    const bytes = entries.reduce((sum, entry) => sum + entryCost(entry), 0);
    this.#stepAfter((1000 * bytes) / scrubBytesPerSecond);
  }
}
