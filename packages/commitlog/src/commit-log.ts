import {
  comparePoints,
  decodeMembers,
  type Entry,
  type Founding,
  type HardState,
  type LogIndex,
  type LogPoint,
  type LogStart,
  votersOf,
  type Write,
} from "@ordomq/raft";
import { type Checkpoint, readCheckpoint, writeCheckpoint } from "./checkpoint.js";
import { type Claimant, claimStore } from "./claim.js";
import { GroupCommit } from "./group-commit.js";
import { type Identity, lastKnownMembers, writeIdentity } from "./identity.js";
import { SegmentedLog } from "./segmented-log.js";
import { readStart, writeStart } from "./start-file.js";
import { StoreDamaged, Unconfirmed, unreadable } from "./store-error.js";
import { pathOf, startPath } from "./store-files.js";
import { lostVote, VoteFile } from "./vote-file.js";

const MAX_INSPECTIONS = 3;

export interface CommitLogOptions extends Claimant {
  /** A segment is closed once it has reached this size. */
  readonly segmentBytes: number;
  /** Opens a corrupt store even though no other replica can repair it. */
  readonly salvage?: boolean;
}

/**
 * Everything that one replica keeps durably: its identity, hard state, snapshot, log and checkpoint. The caller must
 * hold the store's lock.
 */
export class CommitLog {
  readonly #options: CommitLogOptions;
  readonly #votes: VoteFile;
  readonly #reads = new Set<Promise<unknown>>();
  #log: SegmentedLog;
  #writer: GroupCommit;
  #identity: Identity;
  #start: LogStart | null;
  /** Segments are removed concurrently with writes, since a large file is slow to unlink. */
  #removing: Promise<void> = Promise.resolve();
  #removalFailure: { readonly cause: unknown } | null = null;
  #damage: readonly StoreDamaged[] = [];
  #stranded = false;
  #joining = false;

  private constructor(
    options: CommitLogOptions,
    identity: Identity,
    votes: VoteFile,
    log: SegmentedLog,
    start: LogStart | null,
  ) {
    this.#options = options;
    this.#identity = identity;
    this.#votes = votes;
    this.#log = log;
    this.#start = start;
    this.#writer = this.#newWriter();
  }

  /**
   * Opens or creates a store. All that the store then reports is durable, and its hard state records what was lost to
   * corruption. A store is refused untouched if it is another node's, has a newer format, or is corrupt and cannot be
   * repaired.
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
    const found = await readStart(options);
    const start = typeof found === "string" ? null : found;
    const log = await inspectLog(options, identity, start);
    let votes: VoteFile | undefined;
    try {
      const loss = typeof vote === "string" ? lostVote(votePath) : log.shortfall(vote.mark);
      const owed = typeof vote === "string" ? null : vote.hardState.owed;
      const debt = loss ?? (owed && log.shortfall(owed));
      if (debt !== null && !isRefillable(options, identity)) throw debt;
      await writeIdentity(options, identity);
      if (typeof vote === "string") {
        const { term } = log.pointAt(log.lastIndex);
        await VoteFile.create(disk, votePath, { term, vote: null, recovering: identity.founding !== null, owed: null });
      }
      await disk.syncDirectory(rootDirectory);
      votes = await VoteFile.open(disk, votePath);
      const store = new CommitLog(options, identity, votes, log, start);
      await store.#adopt(log);
      if (found === "unsound") await disk.remove(startPath(options));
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

  /** The corruption that was found on opening. */
  get damage(): readonly StoreDamaged[] {
    return this.#damage;
  }

  /** Entries up to the repair target survive on the disk beyond the corruption, or a lost entry changed the members. */
  get stranded(): boolean {
    return this.#stranded;
  }

  /** Whether there is another voter, which can lead while this replica is repaired. */
  get refillable(): boolean {
    return isRefillable(this.#options, this.#identity);
  }

  /** The snapshot after which the log begins, or null while the log has every entry from the first. */
  get start(): LogStart | null {
    return this.#start;
  }

  /** The membership entries after the snapshot. */
  get changes(): readonly Entry[] {
    return this.#log.changes;
  }

  /** The first index of each segment. The first segment may begin before the snapshot index. */
  get segmentStarts(): LogIndex[] {
    return this.#log.segmentStarts;
  }

  get logBytes(): number {
    return this.#log.bytes;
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

  /** Records the identity of the broker group that this store belongs to. */
  async join(founding: Founding, recovering: boolean): Promise<void> {
    this.#joining = true;
    // In the other order, a power cut in between would leave a replacement store that believes it may vote.
    await this.write({ hardState: { term: 0, vote: null, recovering, owed: null }, truncateFrom: null, entries: [] });
    const identity = { ...this.#identity, founding };
    await writeIdentity(this.#options, identity);
    this.#identity = identity;
    this.#joining = false;
  }

  /** Gives the store to another node id, or to another broker group. The node must not be running. */
  async rename(identity: Pick<Identity, "nodeId" | "founding">): Promise<void> {
    this.#identity = { ...this.#identity, ...identity };
    await writeIdentity(this.#options, this.#identity);
  }

  /** Resolves, in call order, once the write would survive a power cut. After one failure, every write fails. */
  write(write: Write): Promise<void> {
    return this.#removalFailure === null ? this.#writer.write(write) : Promise.reject(this.#removalFailure.cause);
  }

  /**
   * Reads durable entries from `index` on, each checked against its checksum: at least one, and up to about `maxBytes`.
   * The result is empty if the entry has been deleted. Entries after `through` are not examined, so they may be
   * truncated during the read.
   */
  read(index: LogIndex, maxBytes: number, through: LogIndex = Infinity): Promise<Entry[]> {
    return this.#tracked(this.#log.read(index, maxBytes, through));
  }

  /** Like `read`, but it also notices a segment file that was deleted or has lost its header. */
  scrub(index: LogIndex, maxBytes: number, through: LogIndex): Promise<Entry[]> {
    return this.#tracked(this.#log.checkSegmentAt(index).then(() => this.#log.read(index, maxBytes, through)));
  }

  /**
   * Ends the log before the corruption that a read or a write has met, as reopening the store would. No read or write
   * may begin until this resolves.
   */
  async shedDamage({ path }: StoreDamaged): Promise<void> {
    await this.#quiet();
    const { failure } = this.#writer;
    if (failure !== null && !(failure.cause instanceof StoreDamaged)) throw failure.cause;
    await untilConfirmed(async () => {
      await this.#log.release();
      await this.#log.distrust(path);
      await this.#adopt(await inspectLog(this.#options, this.#identity, this.#start));
    });
  }

  /** Calls must not overlap. */
  saveCheckpoint(checkpoint: Checkpoint): Promise<void> {
    return writeCheckpoint(this.#options, checkpoint);
  }

  /** Returns null when there is no valid checkpoint of this log. Replaying the log can always replace it. */
  async loadCheckpoint(): Promise<Checkpoint | null> {
    const checkpoint = await readCheckpoint(this.#options);
    return typeof checkpoint !== "string" && this.holds(checkpoint.point) ? checkpoint : null;
  }

  async close(): Promise<void> {
    await this.#quiet();
    try {
      if (this.#writer.failure === null) await this.#log.saveMap();
    } finally {
      await this.#log.release();
      await this.#votes.close();
    }
  }

  /**
   * Makes an inspected log durable and starts using it. If the log is short, the repair target is saved before the
   * durable watermark is lowered.
   */
  async #adopt(log: SegmentedLog): Promise<void> {
    this.#log = log;
    const votes = this.#votes;
    const { mark } = votes;
    await log.confirmFrom(mark.index + 1);
    if (!log.reaches(mark) && comparePoints(mark, votes.hardState.owed ?? { index: 0, term: 0 }) > 0) {
      await votes.saveHardState({ ...votes.hardState, owed: mark });
    }
    // Raft will acknowledge these entries without another write, so the watermark must cover them.
    await votes.saveMark(log.pointAt(log.lastIndex));
    const { owed } = votes.hardState;
    // A node that does not know who the members are cannot tell that all of them have answered.
    const lostChange = (this.#identity.lastChange?.index ?? 0) > log.lastIndex;
    this.#stranded = owed !== null && (lostChange || (await log.strands(owed.index)));
    this.#writer = this.#newWriter();
    this.#removeExpired();
  }

  #newWriter(): GroupCommit {
    return new GroupCommit(this.#log, this.#votes, {
      saveStart: (start): Promise<void> => writeStart(this.#options, start),
      onStarted: (start): void => {
        this.#start = start;
        this.#removeExpired();
      },
      noteChange: async (change): Promise<void> => {
        // A log that is being repaired receives the older membership entries again.
        const { recovering, owed } = this.hardState;
        if ((recovering || owed !== null) && change.index < (this.#identity.lastChange?.index ?? 0)) return;
        const members = "members" in change ? change.members : decodeMembers(change.data);
        this.#identity = { ...this.#identity, lastChange: { index: change.index, members } };
        await writeIdentity(this.#options, this.#identity);
      },
    });
  }

  #removeExpired(): void {
    const segments = this.#log.takeExpired();
    const remove = async (): Promise<void> => {
      for (const segment of segments) await segment.remove();
    };
    this.#removing = Promise.allSettled([this.#removing, ...this.#reads])
      .then(remove)
      .catch((cause: unknown) => void (this.#removalFailure ??= { cause }));
  }

  async #quiet(): Promise<void> {
    await Promise.allSettled([this.#writer.idle(), ...this.#reads]);
    await this.#removing;
  }

  #tracked<T>(read: Promise<T>): Promise<T> {
    const forget = (): void => void this.#reads.delete(read);
    this.#reads.add(read);
    read.then(forget, forget);
    return read;
  }
}

function isRefillable({ refillable, salvage }: CommitLogOptions, identity: Identity): boolean {
  const others = votersOf(lastKnownMembers(identity)).filter((id) => id !== identity.nodeId);
  // A broker group can have grown since its conf files were written.
  const mayHaveOthers = refillable || identity.lastChange !== undefined;
  return salvage === true || (mayHaveOthers && (identity.founding === null || others.length > 0));
}

/** A sector can go bad between the scan and the rewriting of the log's tail. The next scan ends the log there. */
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
  start: LogStart | null,
): Promise<SegmentedLog> {
  return SegmentedLog.inspect({ disk, directory: logDirectory, storeId, trustMaps: true }, segmentBytes, start);
}
