import {
  comparePoints,
  type Entry,
  type Founding,
  type HardState,
  type LogIndex,
  type LogPoint,
  type Write,
} from "@ordomq/raft";
import { type Checkpoint, readCheckpoint, writeCheckpoint } from "./checkpoint.js";
import { type Claimant, claimStore } from "./claim.js";
import { GroupCommit } from "./group-commit.js";
import { type Identity, writeIdentity } from "./identity.js";
import { SegmentedLog } from "./segmented-log.js";
import { StoreDamaged, Unconfirmed, unreadable } from "./store-error.js";
import { pathOf } from "./store-files.js";
import { lostVote, VoteFile } from "./vote-file.js";

const MAX_INSPECTIONS = 3;

export interface CommitLogOptions extends Claimant {
  /** A segment is closed once it has reached this size. */
  readonly segmentBytes: number;
}

/** Everything that one replica keeps durably. The caller holds the store's lock. */
export class CommitLog {
  readonly #options: CommitLogOptions;
  readonly #votes: VoteFile;
  readonly #reads = new Set<Promise<unknown>>();
  #log: SegmentedLog;
  #writer: GroupCommit;
  #identity: Identity;
  #damage: readonly StoreDamaged[] = [];
  #stranded = false;
  #joining = false;

  private constructor(options: CommitLogOptions, identity: Identity, votes: VoteFile, log: SegmentedLog) {
    this.#options = options;
    this.#identity = identity;
    this.#votes = votes;
    this.#log = log;
    this.#writer = new GroupCommit(log, votes);
  }

  /**
   * Opens or creates a store. All that it then reports is durable, and its hard state says what damage has cost it.
   * A store that is another node's, of a newer format, or damaged and not refillable is refused untouched.
   */
  static open(options: CommitLogOptions): Promise<CommitLog> {
    return untilConfirmed(() => CommitLog.#open(options));
  }

  static async #open(options: CommitLogOptions): Promise<CommitLog> {
    const { disk, rootDirectory, logDirectory } = options;
    await disk.makeDirectory(rootDirectory);
    await disk.makeDirectory(logDirectory);
    const { identity, damage } = await claimStore(options);
    const votePath = pathOf(options, "vote");
    const vote = await VoteFile.read(disk, votePath);
    if (vote === "unreadable") throw unreadable(votePath);
    const log = await inspectLog(options, identity);
    let votes: VoteFile | undefined;
    try {
      const loss = typeof vote === "string" ? lostVote(votePath) : log.shortfall(vote.mark);
      if (loss !== null && !options.refillable) throw loss;
      await writeIdentity(options, identity);
      if (typeof vote === "string") {
        const { term } = log.pointAt(log.lastIndex);
        await VoteFile.create(disk, votePath, { term, vote: null, recovering: identity.founding !== null, owed: null });
      }
      await disk.syncDirectory(rootDirectory);
      votes = await VoteFile.open(disk, votePath);
      const store = new CommitLog(options, identity, votes, log);
      await store.#adopt(log);
      store.#damage = loss === null ? damage : [...damage, loss];
      return store;
    } catch (error) {
      await log.release();
      await votes?.close();
      throw error;
    }
  }

  get identity(): Identity {
    return this.#identity;
  }

  /** What was found damaged on opening. */
  get damage(): readonly StoreDamaged[] {
    return this.#damage;
  }

  /** Entries that the log owes survive on the disk, beyond the damage. */
  get stranded(): boolean {
    return this.#stranded;
  }

  /** True while `join` is under way. */
  get joining(): boolean {
    return this.#joining;
  }

  get hardState(): HardState {
    return this.#votes.hardState;
  }

  get lastIndex(): LogIndex {
    return this.#log.lastIndex;
  }

  get termStarts(): readonly LogPoint[] {
    return this.#log.termStarts;
  }

  holds(point: LogPoint): boolean {
    return this.#log.holds(point);
  }

  /** Records the group that this store is part of. */
  async join(founding: Founding, recovering: boolean): Promise<void> {
    this.#joining = true;
    // In the other order, a power cut in between would leave a replacement store that believes it may vote.
    await this.write({ hardState: { term: 0, vote: null, recovering, owed: null }, truncateFrom: null, entries: [] });
    const identity = { ...this.#identity, founding };
    await writeIdentity(this.#options, identity);
    this.#identity = identity;
    this.#joining = false;
  }

  /** Resolves, in call order, once the write would survive a power cut. After one failure, every write fails. */
  write(write: Write): Promise<void> {
    return this.#writer.write(write);
  }

  /**
   * Durable entries from `index` on, each checked against its checksum: at least one, and up to about `maxBytes`.
   * Entries after `through` are not looked at, so they may be truncated meanwhile.
   */
  read(index: LogIndex, maxBytes: number, through: LogIndex = Infinity): Promise<Entry[]> {
    return this.#tracked(this.#log.read(index, maxBytes, through));
  }

  /** Like `read`, but a walk through the log also finds a file that has lost its name or its header. */
  scrub(index: LogIndex, maxBytes: number, through: LogIndex): Promise<Entry[]> {
    return this.#tracked(this.#log.checkSegmentAt(index).then(() => this.#log.read(index, maxBytes, through)));
  }

  /**
   * Ends the log before the damage that a read or a write has met, as opening the store again would.
   * No read or write may begin until this resolves.
   */
  async shedDamage({ path }: StoreDamaged): Promise<void> {
    await Promise.allSettled([this.#writer.idle(), ...this.#reads]);
    const { failure } = this.#writer;
    if (failure !== null && !(failure.cause instanceof StoreDamaged)) throw failure.cause;
    await untilConfirmed(async () => {
      await this.#log.release();
      await this.#log.distrust(path);
      await this.#adopt(await inspectLog(this.#options, this.#identity));
    });
  }

  /** Calls must not overlap. */
  saveCheckpoint(checkpoint: Checkpoint): Promise<void> {
    return writeCheckpoint(this.#options, checkpoint);
  }

  /** Null when there is no sound checkpoint of this log. The log can always stand in for it. */
  async loadCheckpoint(): Promise<Checkpoint | null> {
    const checkpoint = await readCheckpoint(this.#options);
    return typeof checkpoint !== "string" && this.holds(checkpoint.point) ? checkpoint : null;
  }

  async close(): Promise<void> {
    await Promise.allSettled([this.#writer.idle(), ...this.#reads]);
    try {
      if (this.#writer.failure === null) await this.#log.saveMap();
    } finally {
      await this.#log.release();
      await this.#votes.close();
    }
  }

  /** Makes an inspected log durable, and records what it owes before the mark goes back. */
  async #adopt(log: SegmentedLog): Promise<void> {
    this.#log = log;
    const votes = this.#votes;
    const { mark } = votes;
    await log.confirmFrom(mark.index + 1);
    if (!log.holds(mark) && comparePoints(mark, votes.hardState.owed ?? { index: 0, term: 0 }) > 0) {
      await votes.saveHardState({ ...votes.hardState, owed: mark });
    }
    // Raft will vouch for these entries without another write.
    await votes.saveMark(log.pointAt(log.lastIndex));
    const { owed } = votes.hardState;
    this.#stranded = owed !== null && (await log.strands(owed.index));
    this.#writer = new GroupCommit(log, votes);
  }

  #tracked<T>(read: Promise<T>): Promise<T> {
    const forget = (): void => void this.#reads.delete(read);
    this.#reads.add(read);
    read.then(forget, forget);
    return read;
  }
}

/** A sector can go bad between an inspection and the confirming of its tail. The next inspection ends the log there. */
async function untilConfirmed<T>(inspectAndConfirm: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await inspectAndConfirm();
    } catch (error) {
      if (!(error instanceof Unconfirmed) || tries === MAX_INSPECTIONS) throw error;
    }
  }
}

function inspectLog(
  { disk, logDirectory, segmentBytes }: CommitLogOptions,
  { storeId }: Identity,
): Promise<SegmentedLog> {
  return SegmentedLog.inspect({ disk, directory: logDirectory, storeId, trustMaps: true }, segmentBytes);
}
