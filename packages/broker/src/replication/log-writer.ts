import type { CommitLog } from "@ordomq/commitlog";
import type { Effect } from "@ordomq/raft";
import type { Clock, Timer } from "@ordomq/runtime";

/**
 * Trailing watermarks begin at least this far apart. A commit that a slow voter leaves to the watermarks waits up to
 * this long for one to begin, and then for its sync.
 */
const WATERMARK_INTERVAL_MS = 10;

/** The ids are those of the `persist` effects, and each stands for all earlier ones too. */
export interface WriteListener {
  onSynced(id: number): void;
  onPersisted(id: number): void;
  onFailed(error: unknown): void;
}

/** Carries out the writes of one Raft core, and limits how often a trailing durable watermark is raised. */
export class LogWriter {
  readonly #store: CommitLog;
  readonly #clock: Clock;
  readonly #listener: WriteListener;
  /** The newest write that is synced, if no watermark has been begun for it. */
  #syncedId: number | null = null;
  /** Runs while the last watermark is too recent for another. */
  #interval: Timer | null = null;
  #stopped = false;

  constructor(store: CommitLog, clock: Clock, listener: WriteListener) {
    this.#store = store;
    this.#clock = clock;
    this.#listener = listener;
  }

  persist({ id, write, watermarkMayTrail }: Extract<Effect, { kind: "persist" }>): void {
    if (watermarkMayTrail) this.#when(this.#store.append(write.entries), () => this.#onSynced(id));
    else this.#when(this.#store.write(write), () => this.#listener.onPersisted(id));
  }

  /** After this, the writer begins nothing in the store and reports no completion. */
  stop(): void {
    this.#stopped = true;
    this.#interval?.cancel();
  }

  #onSynced(id: number): void {
    this.#syncedId = id;
    if (this.#interval === null) this.#raiseWatermark();
    this.#listener.onSynced(id);
  }

  #raiseWatermark(): void {
    const id = this.#syncedId;
    this.#syncedId = this.#interval = null;
    if (id === null) return;
    this.#interval = this.#clock.after(WATERMARK_INTERVAL_MS, () => this.#raiseWatermark());
    this.#when(this.#store.raiseWatermark(), () => this.#listener.onPersisted(id));
  }

  #when(done: Promise<void>, action: () => void): void {
    done.then(
      () => this.#stopped || action(),
      (error: unknown) => this.#listener.onFailed(error),
    );
  }
}
