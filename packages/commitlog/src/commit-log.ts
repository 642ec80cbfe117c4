import { join } from "node:path";
import type { Entry, Founding, HardState, LogIndex, LogPoint, NodeId, Write } from "@ordomq/raft";
import type { Disk } from "./disk.js";
import { readWrapped, replaceFile, wrap } from "./envelope.js";
import { GroupCommit } from "./group-commit.js";
import { type Identity, readIdentity, writeIdentity } from "./identity.js";
import { listSegments } from "./segment.js";
import { SegmentedLog } from "./segmented-log.js";
import { damaged, StoreError } from "./store-error.js";
import { VoteFile } from "./vote-file.js";

export interface CommitLogOptions {
  readonly disk: Disk;
  readonly rootDirectory: string;
  readonly logDirectory: string;
  /** A segment is closed once it has reached this size. */
  readonly segmentBytes: number;
  readonly groupName: string;
  readonly nodeId: NodeId;
  /** Up to 32 random ASCII characters, used if the store turns out to be new. */
  readonly newStoreId: string;
}

/** The state machine as it stood once the entry at `point` was applied. */
export interface Checkpoint {
  readonly point: LogPoint;
  readonly state: Uint8Array;
}

/** Everything that one replica keeps durably. The caller holds the store's lock. */
export class CommitLog {
  readonly #options: CommitLogOptions;
  readonly #votes: VoteFile;
  readonly #log: SegmentedLog;
  readonly #writer: GroupCommit;
  #identity: Identity;
  #joining = false;

  private constructor(options: CommitLogOptions, identity: Identity, votes: VoteFile, log: SegmentedLog) {
    this.#options = options;
    this.#identity = identity;
    this.#votes = votes;
    this.#log = log;
    this.#writer = new GroupCommit(log, votes);
  }

  /**
   * Opens or creates a store. All that it then reports is durable.
   * A store that is damaged, another node's or of a newer format is refused with a `StoreError`, untouched.
   */
  static async open(options: CommitLogOptions): Promise<CommitLog> {
    const { disk, rootDirectory, logDirectory, segmentBytes } = options;
    await disk.makeDirectory(rootDirectory);
    await disk.makeDirectory(logDirectory);
    const identity = (await readIdentity(disk, pathOf(options, "identity"))) ?? (await createStore(options));
    if (identity.groupName !== options.groupName || identity.nodeId !== options.nodeId) {
      const owner = `node ${identity.nodeId} of group ${identity.groupName}`;
      const claimant = `node ${options.nodeId} of group ${options.groupName}`;
      throw new StoreError("STORE_FOREIGN", `the store ${rootDirectory} belongs to ${owner}, not to ${claimant}`);
    }
    const votes = await VoteFile.open(disk, pathOf(options, "vote"));
    if (votes === null) throw damaged(pathOf(options, "vote"), "is missing");
    let log: SegmentedLog | undefined;
    try {
      log = await SegmentedLog.open(
        { disk, directory: logDirectory, storeId: identity.storeId },
        segmentBytes,
        votes.mark,
      );
      await disk.syncDirectory(rootDirectory);
      await votes.confirm();
      // Raft will vouch for these entries without another write.
      await votes.saveMark(log.pointAt(log.lastIndex));
      return new CommitLog(options, identity, votes, log);
    } catch (error) {
      await log?.release();
      await votes.close();
      throw error;
    }
  }

  get identity(): Identity {
    return this.#identity;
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

  holds({ index, term }: LogPoint): boolean {
    return index <= this.lastIndex && this.#log.pointAt(index).term === term;
  }

  /** Records the group that this store is part of. */
  async join(founding: Founding, recovering: boolean): Promise<void> {
    this.#joining = true;
    // In the other order, a power cut in between would leave a replacement store that believes it may vote.
    await this.write({ hardState: { term: 0, vote: null, recovering }, truncateFrom: null, entries: [] });
    const identity = { ...this.#identity, founding };
    await writeIdentity(this.#options.disk, pathOf(this.#options, "identity"), identity);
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
    return this.#log.read(index, maxBytes, through);
  }

  /** Calls must not overlap. */
  saveCheckpoint({ point, state }: Checkpoint): Promise<void> {
    const header = Buffer.allocUnsafe(12);
    header.writeUIntLE(point.index, 0, 6);
    header.writeUIntLE(point.term, 6, 6);
    const content = wrap("OMQC", Buffer.concat([header, state]));
    return replaceFile(this.#options.disk, pathOf(this.#options, "checkpoint"), content);
  }

  /** Null when there is no sound checkpoint of this log. The log can always stand in for it. */
  async loadCheckpoint(): Promise<Checkpoint | null> {
    const payload = await readWrapped(this.#options.disk, pathOf(this.#options, "checkpoint"), "OMQC");
    if (typeof payload === "string") return null;
    const point = { index: payload.readUIntLE(0, 6), term: payload.readUIntLE(6, 6) };
    return this.holds(point) ? { point, state: payload.subarray(12) } : null;
  }

  async close(): Promise<void> {
    await this.#writer.idle();
    try {
      if (!this.#writer.failed) await this.#log.saveMap();
    } finally {
      await this.#log.release();
      await this.#votes.close();
    }
  }
}

function pathOf({ rootDirectory }: CommitLogOptions, file: "identity" | "vote" | "checkpoint"): string {
  // RocketMQ keeps a file named "checkpoint" in the same default directory.
  return join(rootDirectory, `ordo.${file}`);
}

/** The identity file is written last, so a store without one never took part in anything, or else is damaged. */
async function createStore(options: CommitLogOptions): Promise<Identity> {
  const { disk, logDirectory, groupName, nodeId, newStoreId: storeId } = options;
  if ((await disk.list(logDirectory)).some((name) => /^\d{20}$/.test(name))) {
    const problem = `${logDirectory} holds RocketMQ's files, which OrdoMQ cannot read`;
    throw new StoreError("STORE_FOREIGN", `${problem}; give OrdoMQ a directory of its own`);
  }
  const votes = await VoteFile.open(disk, pathOf(options, "vote"));
  await votes?.close();
  if ((votes?.hardState.term ?? 0) > 0 || (await listSegments(disk, logDirectory)).length > 0) {
    throw damaged(pathOf(options, "identity"), `is missing, though the store or ${logDirectory} has been used`);
  }
  const identity = { storeId, groupName, nodeId, founding: null };
  await disk.remove(pathOf(options, "checkpoint"));
  await VoteFile.create(disk, pathOf(options, "vote"));
  await writeIdentity(disk, pathOf(options, "identity"), identity);
  return identity;
}
