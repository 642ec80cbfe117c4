import type { Entry, LogPoint, Snapshot, Write } from "@ordomq/raft";
import type { SegmentedLog } from "./segmented-log.js";
import type { VoteFile } from "./vote-file.js";

interface Waiter {
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

interface QueuedWrite extends Waiter {
  readonly write: Write;
  readonly awaitsWatermark: boolean;
}

/** Saves the parts of a write that go to files other than the segments and the vote file. */
export interface MetadataFiles {
  saveSnapshot(snapshot: Snapshot): Promise<void>;
  /** Called once the log begins after that snapshot. */
  onSnapshotApplied(snapshot: Snapshot): void;
  /** Records the newest membership in the identity file. It is called before the entries are written. */
  saveMembership(change: Entry | Snapshot): Promise<void>;
}

/**
 * Makes writes durable in order, and shares each fsync among all writes that were queued during the previous fsync.
 *
 * A write passes two stages: its entries are synced, and then the durable watermark that covers them. In that order no
 * power cut can leave a log short of its watermark, so a short log always means corruption. The stages overlap: the
 * watermark of one batch of writes syncs while the entries of the next do. An `append` passes only the first stage.
 */
export class GroupCommit {
  readonly #log: SegmentedLog;
  readonly #votes: VoteFile;
  readonly #metadata: MetadataFiles;
  #queued: QueuedWrite[] = [];
  #awaitingWatermark: Waiter[] = [];
  /** The last entry that is synced, and that no truncation is about to remove. */
  #synced: LogPoint;
  #logStage: Promise<void> | null = null;
  #watermarkStage: Promise<void> | null = null;
  #failure: { readonly cause: unknown } | null = null;

  constructor(log: SegmentedLog, votes: VoteFile, metadata: MetadataFiles) {
    this.#metadata = metadata;
    this.#log = log;
    this.#votes = votes;
    this.#synced = votes.durableWatermark;
  }

  get failure(): { readonly cause: unknown } | null {
    return this.#failure;
  }

  /** After one write has failed, so does every later one: a failed fsync cannot be retried. */
  write(write: Write): Promise<void> {
    return this.#enqueue(write, true);
  }

  /** Resolves once the entries are synced, and leaves the watermark where it is. */
  append(entries: readonly Entry[]): Promise<void> {
    return this.#enqueue({ hardState: null, truncateFrom: null, entries }, false);
  }

  /** Resolves once the watermark covers every entry that is synced by now. */
  raiseWatermark(): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#failure !== null) throw this.#failure.cause;
      this.#awaitingWatermark.push({ resolve, reject });
      this.#watermarkStage ??= this.#writeWatermarks();
    });
  }

  /**
   * Does the work of `raiseWatermark` at once, even after a write has met corruption in the log. Call it only while no
   * other watermark is being written.
   */
  async saveWatermark(): Promise<void> {
    if (this.#synced.index > this.#votes.durableWatermark.index) await this.#votes.saveWatermark(this.#synced);
  }

  async idle(): Promise<void> {
    while (this.#logStage !== null || this.#watermarkStage !== null) await (this.#logStage ?? this.#watermarkStage);
  }

  #enqueue(write: Write, awaitsWatermark: boolean): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#failure !== null) throw this.#failure.cause;
      this.#queued.push({ write, awaitsWatermark, resolve, reject });
      this.#logStage ??= this.#writeLog();
    });
  }

  async #writeLog(): Promise<void> {
    for (let batch = this.#takeBatch(); batch.length > 0; batch = this.#takeBatch()) {
      try {
        const first = batch[0]?.write;
        // An append reaches the thread pool with no await on the way, or other work of this turn would go ahead of it.
        if (first !== undefined && !onlyAppends(first)) await this.#prepare(first);
        const entries: Entry[] = [];
        for (const { write } of batch) for (const entry of write.entries) entries.push(entry);
        const change = entries.findLast(({ kind }) => kind === "members");
        if (change !== undefined) await this.#metadata.saveMembership(change);
        await this.#log.append(entries);
        if (this.#failure !== null) throw this.#failure.cause;
      } catch (cause) {
        this.#fail(cause, batch);
        break;
      }
      this.#synced = this.#log.pointAt(this.#log.lastIndex);
      for (const queued of batch) {
        if (queued.awaitsWatermark) this.#awaitingWatermark.push(queued);
        else queued.resolve();
      }
      if (this.#awaitingWatermark.length > 0) this.#watermarkStage ??= this.#writeWatermarks();
    }
    this.#logStage = null;
  }

  /** Takes the next write, and the writes after it that only append. */
  #takeBatch(): QueuedWrite[] {
    const end = this.#queued.findIndex(({ write }, i) => i > 0 && !onlyAppends(write));
    return this.#queued.splice(0, end < 0 ? this.#queued.length : end);
  }

  async #prepare(write: Write): Promise<void> {
    // Once the watermark has caught up, its stage has nothing to write, so this stage has the vote file to itself.
    await this.raiseWatermark();
    if (write.hardState !== null) await this.#votes.saveHardState(write.hardState);
    if (write.truncateFrom !== null && write.truncateFrom <= this.#log.lastIndex)
      await this.#truncate(write.truncateFrom);
    const { snapshot } = write;
    if (snapshot === undefined) return;
    if (!this.#log.holds(snapshot)) {
      // Truncate first. Otherwise, after a power cut, old entries beyond the snapshot would seem to follow it.
      await this.#truncate(Math.min(snapshot.index, this.#log.lastIndex + 1));
      await this.#metadata.saveMembership(snapshot);
    }
    await this.#metadata.saveSnapshot(snapshot);
    this.#log.compactTo(snapshot);
    this.#metadata.onSnapshotApplied(snapshot);
  }

  async #truncate(from: number): Promise<void> {
    // The watermark is lowered first, or a power cut during the truncation would look like corruption.
    this.#synced = this.#log.pointAt(from - 1);
    await this.#votes.saveWatermark(this.#synced);
    await this.#log.truncateFrom(from);
  }

  async #writeWatermarks(): Promise<void> {
    while (this.#awaitingWatermark.length > 0) {
      const waiters = this.#awaitingWatermark.splice(0);
      try {
        await this.saveWatermark();
        for (const { resolve } of waiters) resolve();
      } catch (cause) {
        this.#fail(cause, waiters);
      }
    }
    this.#watermarkStage = null;
  }

  #fail(cause: unknown, waiters: Waiter[]): void {
    this.#failure ??= { cause };
    const queued = this.#queued.splice(0);
    for (const { reject } of [...waiters, ...this.#awaitingWatermark.splice(0), ...queued]) reject(this.#failure.cause);
  }
}

function onlyAppends(write: Write): boolean {
  return write.hardState === null && write.truncateFrom === null && write.snapshot === undefined;
}
