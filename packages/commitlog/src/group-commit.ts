import type { Entry, LogPoint, LogStart, Write } from "@ordomq/raft";
import type { SegmentedLog } from "./segmented-log.js";
import type { VoteFile } from "./vote-file.js";

interface Waiter {
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

/** Saves the parts of a write that go to files other than the segments and the vote file. */
export interface Sidecars {
  saveStart(start: LogStart): Promise<void>;
  /** Called once the log begins after that snapshot. */
  onStarted(start: LogStart): void;
  /** Records the newest membership in the identity file. It is called before the entries are written. */
  noteChange(change: Entry | LogStart): Promise<void>;
}

/**
 * Makes writes durable in order, and shares each fsync among all writes that queued during the one before.
 *
 * A write passes two stages: its entries are synced, and then the durable watermark that covers them. In that order no
 * power cut can leave a log short of its watermark, so a short log always means corruption. The stages overlap: the
 * watermark of one batch of writes syncs while the entries of the next do.
 */
export class GroupCommit {
  readonly #log: SegmentedLog;
  readonly #votes: VoteFile;
  readonly #sidecars: Sidecars;
  #queued: { readonly write: Write; readonly waiter: Waiter }[] = [];
  #unmarked: Waiter[] = [];
  #markDue: LogPoint;
  #logStage: Promise<void> | null = null;
  #markStage: Promise<void> | null = null;
  #failure: { readonly cause: unknown } | null = null;

  constructor(log: SegmentedLog, votes: VoteFile, sidecars: Sidecars) {
    this.#sidecars = sidecars;
    this.#log = log;
    this.#votes = votes;
    this.#markDue = votes.mark;
  }

  get failure(): { readonly cause: unknown } | null {
    return this.#failure;
  }

  /** After one write has failed, so does every later one: a failed fsync cannot be retried. */
  write(write: Write): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#failure !== null) throw this.#failure.cause;
      this.#queued.push({ write, waiter: { resolve, reject } });
      this.#logStage ??= this.#writeLog();
    });
  }

  async idle(): Promise<void> {
    while (this.#logStage !== null || this.#markStage !== null) await (this.#logStage ?? this.#markStage);
  }

  async #writeLog(): Promise<void> {
    for (let group = this.#takeGroup(); group.length > 0; group = this.#takeGroup()) {
      const waiters = group.map(({ waiter }) => waiter);
      try {
        await this.#prepare(group[0]?.write);
        const entries = group.flatMap(({ write }) => write.entries);
        const change = entries.findLast(({ kind }) => kind === "members");
        if (change !== undefined) await this.#sidecars.noteChange(change);
        await this.#log.append(entries);
        if (this.#failure !== null) throw this.#failure.cause;
      } catch (cause) {
        this.#fail(cause, waiters);
        break;
      }
      this.#markDue = this.#log.pointAt(this.#log.lastIndex);
      this.#unmarked = this.#unmarked.concat(waiters);
      this.#markStage ??= this.#writeMarks();
    }
    this.#logStage = null;
  }

  /** Takes the next write, and the writes after it that only append. */
  #takeGroup(): { readonly write: Write; readonly waiter: Waiter }[] {
    const end = this.#queued.findIndex(({ write }, i) => i > 0 && !onlyAppends(write));
    return this.#queued.splice(0, end < 0 ? this.#queued.length : end);
  }

  async #prepare(write: Write | undefined): Promise<void> {
    if (write === undefined || onlyAppends(write)) return;
    await this.#markStage;
    if (this.#failure !== null) throw this.#failure.cause;
    if (write.hardState !== null) await this.#votes.saveHardState(write.hardState);
    if (write.truncateFrom !== null && write.truncateFrom <= this.#log.lastIndex)
      await this.#truncate(write.truncateFrom);
    const { start } = write;
    if (start === undefined) return;
    if (!this.#log.holds(start)) {
      // After a power cut, old entries beyond the snapshot index would seem to follow the snapshot.
      await this.#truncate(Math.min(start.index, this.#log.lastIndex + 1));
      await this.#sidecars.noteChange(start);
    }
    await this.#sidecars.saveStart(start);
    this.#log.startAt(start);
    this.#sidecars.onStarted(start);
  }

  async #truncate(from: number): Promise<void> {
    // The watermark is lowered first, or a power cut during the truncation would look like corruption.
    await this.#votes.saveMark(this.#log.pointAt(from - 1));
    await this.#log.truncateFrom(from);
  }

  async #writeMarks(): Promise<void> {
    while (this.#unmarked.length > 0) {
      const waiters = this.#unmarked.splice(0);
      try {
        await (this.#markDue.index === this.#votes.mark.index
          ? Promise.resolve()
          : this.#votes.saveMark(this.#markDue));
        for (const { resolve } of waiters) resolve();
      } catch (cause) {
        this.#fail(cause, waiters);
      }
    }
    this.#markStage = null;
  }

  #fail(cause: unknown, waiters: Waiter[]): void {
    this.#failure ??= { cause };
    const queued = this.#queued.splice(0).map(({ waiter }) => waiter);
    for (const { reject } of [...waiters, ...this.#unmarked.splice(0), ...queued]) reject(this.#failure.cause);
  }
}

function onlyAppends(write: Write): boolean {
  return write.hardState === null && write.truncateFrom === null && write.start === undefined;
}
