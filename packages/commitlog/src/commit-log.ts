/** Opens a replica's store, recovers it from corruption, and serves Raft's reads and writes. */
import {
  type ClusterIdentity,
  comparePoints,
  decodeMembers,
  type Entry,
  type HardState,
  type LogIndex,
  type LogPoint,
  type Snapshot,
  votersOf,
  type Write,
} from "@ordomq/raft";
import { type Checkpoint, readCheckpoint, writeCheckpoint } from "./checkpoint.js";
import { GroupCommit } from "./group-commit.js";
import { lastKnownMembers, type StoreIdentity, writeIdentity } from "./identity.js";
import { SegmentedLog } from "./segmented-log.js";
import { readSnapshot, writeSnapshot } from "./snapshot-file.js";
import { RereadFailed, StoreCorrupted, unreadable } from "./store-error.js";
import { pathOf, snapshotPath } from "./store-files.js";
import { type StoreOwner, verifyOrInitStore } from "./store-owner.js";
import { lostVote, VoteFile } from "./vote-file.js";

const MAX_SCAN_ATTEMPTS = 3;

export interface CommitLogOptions extends StoreOwner {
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
  /**
   * Each resolves when a read has ended, and has no value. The tables that a busy `Set` discards keep their members
   * until V8's next full collection, so the reads themselves would keep every buffer that they had read.
   */
  readonly #reads = new Set<Promise<void>>();
  #log: SegmentedLog;
  #writer: GroupCommit;
  #identity: StoreIdentity;
  #snapshot: Snapshot | null;
  /** Segments are removed concurrently with writes, since a large file is slow to unlink. */
  #removing: Promise<void> = Promise.resolve();
  #removalFailure: { readonly cause: unknown } | null = null;
  #corruption: readonly StoreCorrupted[] = [];
  #hasEntriesPastCorruption = false;
  #joining = false;

  private constructor(
    options: CommitLogOptions,
    identity: StoreIdentity,
    votes: VoteFile,
    log: SegmentedLog,
    snapshot: Snapshot | null,
  ) {
    this.#options = options;
    this.#identity = identity;
    this.#votes = votes;
    this.#log = log;
    this.#snapshot = snapshot;
    this.#writer = this.#newWriter();
  }

  /**
   * Opens or creates a store. Everything that the store then reports is durable, and its hard state records what was
   * lost to corruption. This throws, and changes nothing, if the store is another node's, has a newer format, or is
   * corrupt and cannot be repaired.
   */
  static open(options: CommitLogOptions): Promise<CommitLog> {
    return retryOnRereadFailure(() => CommitLog.#open(options));
  }

  static async #open(options: CommitLogOptions): Promise<CommitLog> {
    const { disk, rootDirectory, logDirectory } = options;
    await disk.makeDirectory(rootDirectory);
    await disk.makeDirectory(logDirectory);
    const { identity, corruption } = await verifyOrInitStore(options);
    const votePath = pathOf(options, "vote");
    const vote = await VoteFile.read(disk, votePath);
    if (vote === "unreadable") throw unreadable(votePath);
    const found = await readSnapshot(options);
    const snapshot = typeof found === "string" ? null : found;
    const log = await inspectLog(options, identity, snapshot);
    let votes: VoteFile | undefined;
    try {
      const loss = typeof vote === "string" ? lostVote(votePath) : log.checkReaches(vote.durableWatermark);
      const repairTarget = typeof vote === "string" ? null : vote.hardState.repairTarget;
      const unrepaired = loss ?? (repairTarget && log.checkReaches(repairTarget));
      if (unrepaired !== null && !isRepairable(options, identity)) throw unrepaired;
      await writeIdentity(options, identity);
      if (typeof vote === "string") {
        const { term } = log.pointAt(log.lastIndex);
        await VoteFile.create(disk, votePath, {
          term,
          vote: null,
          recovering: identity.clusterIdentity !== null,
          repairTarget: null,
        });
      }
      await disk.syncDirectory(rootDirectory);
      votes = await VoteFile.open(disk, votePath);
      const store = new CommitLog(options, identity, votes, log, snapshot);
      await store.#activate(log);
      if (found === "corrupt") await disk.remove(snapshotPath(options));
      store.#corruption = loss === null ? corruption : [...corruption, loss];
      return store;
    } catch (error) {
      await log.release();
      await votes?.close();
      throw error;
    }
  }

  get identity(): StoreIdentity {
    return this.#identity;
  }

  /** The corruption that was found on opening. */
  get corruption(): readonly StoreCorrupted[] {
    return this.#corruption;
  }

  /**
   * Whether entries up to the repair target survive on the disk beyond the corruption, or one of the lost entries was a
   * membership change.
   */
  get hasEntriesPastCorruption(): boolean {
    return this.#hasEntriesPastCorruption;
  }

  /** Whether there is another voter, which can lead while this replica is repaired. */
  get repairable(): boolean {
    return isRepairable(this.#options, this.#identity);
  }

  /** The snapshot after which the log begins, or null while the log has every entry from the first. */
  get snapshot(): Snapshot | null {
    return this.#snapshot;
  }

  /** The membership entries after the snapshot. */
  get membershipChanges(): readonly Entry[] {
    return this.#log.membershipChanges;
  }

  /** The first index of each segment. The first segment may begin before the snapshot index. */
  get segmentFirstIndexes(): LogIndex[] {
    return this.#log.segmentFirstIndexes;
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
  async join(clusterIdentity: ClusterIdentity, recovering: boolean): Promise<void> {
    this.#joining = true;
    // The hard state is written before the identity. Otherwise a power cut between the two would leave a replacement
    // store that believes it may vote.
    await this.write({
      hardState: { term: 0, vote: null, recovering, repairTarget: null },
      truncateFrom: null,
      entries: [],
    });
    const identity = { ...this.#identity, clusterIdentity };
    await writeIdentity(this.#options, identity);
    this.#identity = identity;
    this.#joining = false;
  }

  /** Gives the store to another node id, or to another broker group. The node must not be running. */
  async reassign(identity: Pick<StoreIdentity, "nodeId" | "clusterIdentity">): Promise<void> {
    this.#identity = { ...this.#identity, ...identity };
    await writeIdentity(this.#options, this.#identity);
  }

  /**
   * Resolves, in call order, once the write would survive a power cut and the durable watermark covers it. After one
   * failure, every write fails.
   */
  write(write: Write): Promise<void> {
    return this.#removalFailure === null ? this.#writer.write(write) : Promise.reject(this.#removalFailure.cause);
  }

  /**
   * Like a `write` of these entries, but it resolves one sync sooner, because it does not raise the durable watermark.
   * Until something else does, corruption of the entries looks like a torn write at the next start.
   */
  append(entries: readonly Entry[]): Promise<void> {
    return this.#removalFailure === null ? this.#writer.append(entries) : Promise.reject(this.#removalFailure.cause);
  }

  /** Resolves once the durable watermark covers every `append` that has resolved by now. */
  raiseWatermark(): Promise<void> {
    return this.#writer.raiseWatermark();
  }

  /**
   * Reads durable entries from `index` on, each checked against its checksum: at least one, and up to about `maxBytes`.
   * The result is empty if the entry has been deleted. Entries after `through` are not examined, so they may be
   * truncated during the read.
   */
  read(index: LogIndex, maxBytes: number, through: LogIndex = Infinity): Promise<Entry[]> {
    return this.#tracked(this.#log.read(index, maxBytes, through));
  }

  /**
   * Reads `length` bytes from `start` of a durable entry's data, without reading a large entry whole. The bytes are not
   * verified, so the caller needs a checksum of its own. The result is null if they cannot be read for any reason. After
   * that, or after a mismatch, the caller calls `read`, which reports the cause.
   */
  readRange(index: LogIndex, start: number, length: number): Promise<Buffer | null> {
    return this.#tracked(this.#log.readRange(index, start, length));
  }

  /** Like `read`, but it also notices a segment file that was deleted or has lost its header. */
  scrub(index: LogIndex, maxBytes: number, through: LogIndex): Promise<Entry[]> {
    return this.#tracked(this.#log.checkSegmentAt(index).then(() => this.#log.read(index, maxBytes, through)));
  }

  /**
   * Ends the log before the corruption that a read or a write has found, as reopening the store would. No read or write
   * may begin until this resolves.
   */
  async recoverFromCorruption({ path }: StoreCorrupted): Promise<void> {
    await this.#drain();
    const { failure } = this.#writer;
    if (failure !== null && !(failure.cause instanceof StoreCorrupted)) throw failure.cause;
    // The node may have applied all that it has synced, so the repair target must reach that far.
    await this.#writer.saveWatermark();
    await retryOnRereadFailure(async () => {
      await this.#log.release();
      await this.#log.discardIndexOf(path);
      await this.#activate(await inspectLog(this.#options, this.#identity, this.#snapshot));
    });
  }

  /** Calls must not overlap. */
  saveCheckpoint(checkpoint: Checkpoint): Promise<void> {
    return writeCheckpoint(this.#options, checkpoint);
  }

  /** Returns null when there is no valid checkpoint of this log. The caller can always replay the log instead. */
  async loadCheckpoint(): Promise<Checkpoint | null> {
    const checkpoint = await readCheckpoint(this.#options);
    return typeof checkpoint !== "string" && this.holds(checkpoint.point) ? checkpoint : null;
  }

  async close(): Promise<void> {
    await this.#drain();
    try {
      if (this.#writer.failure !== null) return;
      await this.#writer.saveWatermark();
      await this.#log.saveIndex();
    } finally {
      await this.#log.release();
      await this.#votes.close();
    }
  }

  /**
   * Makes an inspected log durable and starts using it. If the log ends before the durable watermark, the repair target
   * is saved before the durable watermark is lowered.
   */
  async #activate(log: SegmentedLog): Promise<void> {
    this.#log = log;
    const votes = this.#votes;
    const { durableWatermark } = votes;
    await log.makeDurableFrom(durableWatermark.index + 1);
    if (
      !log.reaches(durableWatermark) &&
      comparePoints(durableWatermark, votes.hardState.repairTarget ?? { index: 0, term: 0 }) > 0
    ) {
      await votes.saveHardState({ ...votes.hardState, repairTarget: durableWatermark });
    }
    // Raft will acknowledge these entries without another write, so the watermark must cover them.
    await votes.saveWatermark(log.pointAt(log.lastIndex));
    const { repairTarget } = votes.hardState;
    // A node that does not know who the members are cannot tell whether a vote is unanimous.
    const lostMembership = (this.#identity.lastMembership?.index ?? 0) > log.lastIndex;
    this.#hasEntriesPastCorruption =
      repairTarget !== null && (lostMembership || (await log.hasEntriesPastEnd(repairTarget.index)));
    this.#writer = this.#newWriter();
    this.#removeExpired();
  }

  #newWriter(): GroupCommit {
    return new GroupCommit(this.#log, this.#votes, {
      saveSnapshot: (snapshot): Promise<void> => writeSnapshot(this.#options, snapshot),
      onSnapshotApplied: (snapshot): void => {
        this.#snapshot = snapshot;
        this.#removeExpired();
      },
      saveMembership: async (change): Promise<void> => {
        // A log that is being repaired receives older membership entries again. They must not replace the newest one.
        const { recovering, repairTarget } = this.hardState;
        if ((recovering || repairTarget !== null) && change.index < (this.#identity.lastMembership?.index ?? 0)) return;
        const members = "members" in change ? change.members : decodeMembers(change.data);
        this.#identity = { ...this.#identity, lastMembership: { index: change.index, members } };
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

  async #drain(): Promise<void> {
    await Promise.allSettled([this.#writer.idle(), ...this.#reads]);
    await this.#removing;
  }

  #tracked<T>(read: Promise<T>): Promise<T> {
    const forget = (): void => void this.#reads.delete(ended);
    const ended: Promise<void> = read.then(forget, forget);
    this.#reads.add(ended);
    return read;
  }
}

function isRepairable({ repairable, salvage }: CommitLogOptions, identity: StoreIdentity): boolean {
  const others = votersOf(lastKnownMembers(identity)).filter((id) => id !== identity.nodeId);
  // A broker group can have grown since its conf files were written.
  const mayHaveOthers = repairable || identity.lastMembership !== undefined;
  return salvage === true || (mayHaveOthers && (identity.clusterIdentity === null || others.length > 0));
}

/**
 * A sector can go bad between the scan and the rewriting of the log's tail. This retries, and the new scan ends the log
 * at that sector.
 */
async function retryOnRereadFailure<T>(scanAndSync: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await scanAndSync();
    } catch (error) {
      if (!(error instanceof RereadFailed) || tries === MAX_SCAN_ATTEMPTS) throw error;
    }
  }
}

function inspectLog(
  { disk, logDirectory, segmentBytes }: CommitLogOptions,
  { storeId }: StoreIdentity,
  snapshot: Snapshot | null,
): Promise<SegmentedLog> {
  return SegmentedLog.inspect(
    { disk, directory: logDirectory, storeId, trustIndexFiles: true },
    segmentBytes,
    snapshot,
  );
}
