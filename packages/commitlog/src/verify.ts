/** Checks and reads the store of a stopped node without changing it. */
import { type Entry, type HardState, invariant, type LogIndex, type LogPoint, type Snapshot } from "@ordomq/raft";
import { type Checkpoint, readCheckpoint } from "./checkpoint.js";
import { describeReadFailure, type ReadFailure } from "./envelope.js";
import { readIdentities, type StoreIdentity } from "./identity.js";
import { SegmentedLog } from "./segmented-log.js";
import { readSnapshot } from "./snapshot-file.js";
import { pathOf, snapshotPath, type StoreLocation } from "./store-files.js";
import { lostVote, VoteFile } from "./vote-file.js";

const PAGE_BYTES = 4 * 1024 * 1024;

export interface Finding {
  readonly path: string;
  readonly problem: string;
  /** Whether the node can repair this from its own files. Anything else needs another replica. */
  readonly local: boolean;
}

export interface StoreReport {
  readonly identity: StoreIdentity | null;
  readonly hardState: HardState | null;
  /** Every entry through this one has passed its checksum. */
  readonly validThrough: LogIndex;
  readonly findings: Finding[];
}

/** The valid part of a log. */
export interface LogView {
  readonly identity: StoreIdentity;
  /** Null if the vote file is lost. */
  readonly hardState: HardState | null;
  /** The highest index that the log is known to have held durably. */
  readonly durableWatermark: LogIndex;
  readonly snapshot: Snapshot | null;
  readonly last: LogPoint;
  readonly read: (index: LogIndex) => Promise<Entry | undefined>;
  /** The entries of a range, which the log must hold, a few megabytes at a time. */
  readonly pages: (from: LogIndex, through: LogIndex) => AsyncIterable<Entry[]>;
  /** Resolves with null unless there is a valid checkpoint of this log. */
  readonly loadCheckpoint: () => Promise<Checkpoint | null>;
}

/** Checks every entry, and lets `use` read the valid ones. It changes nothing. */
export async function viewLog<T>(
  location: StoreLocation,
  identity: StoreIdentity,
  use: (view: LogView) => Promise<T>,
): Promise<T> {
  const { log, snapshot } = await inspectAll(location, identity);
  try {
    const vote = await VoteFile.read(location.disk, pathOf(location, "vote"));
    const { hardState = null, durableWatermark } = typeof vote === "string" ? {} : vote;
    return await use({
      identity,
      hardState,
      durableWatermark: Math.max(durableWatermark?.index ?? 0, hardState?.repairTarget?.index ?? 0),
      snapshot: typeof snapshot === "string" ? null : snapshot,
      last: log.pointAt(log.lastIndex),
      read: async (index) => (await log.read(index, 0, index))[0],
      async *pages(from, through): AsyncIterable<Entry[]> {
        for (let index = from; index <= through;) {
          const entries = await log.read(index, PAGE_BYTES, through);
          invariant(entries.length > 0, "reading before the log", { index });
          yield entries;
          index += entries.length;
        }
      },
      loadCheckpoint: async () => {
        const checkpoint = await readCheckpoint(location);
        return typeof checkpoint !== "string" && log.holds(checkpoint.point) ? checkpoint : null;
      },
    });
  } finally {
    await log.release();
  }
}

async function inspectAll(
  location: StoreLocation,
  { storeId }: StoreIdentity,
): Promise<{ log: SegmentedLog; snapshot: Snapshot | ReadFailure }> {
  const snapshot = await readSnapshot(location);
  const options = { disk: location.disk, directory: location.logDirectory, storeId, trustIndexFiles: false };
  return {
    snapshot,
    log: await SegmentedLog.inspect(options, Infinity, typeof snapshot === "string" ? null : snapshot),
  };
}

/** Checks every entry and every file that a node relies on, and changes nothing. */
export async function verifyStore(location: StoreLocation): Promise<StoreReport> {
  const { disk } = location;
  const { identity, lost } = await readIdentities(location);
  const findings: Finding[] = lost.map(({ path, reason }) => ({
    path,
    problem: describeReadFailure(reason),
    local: identity !== null,
  }));
  const vote = await VoteFile.read(disk, pathOf(location, "vote"));
  const checkpoint = await readCheckpoint(location);
  if (checkpoint === "corrupt" || checkpoint === "unreadable") {
    findings.push({ path: pathOf(location, "checkpoint"), problem: describeReadFailure(checkpoint), local: true });
  }
  const hardState = typeof vote === "string" ? null : vote.hardState;
  if (identity === null) return { identity, hardState, validThrough: 0, findings };

  const { log, snapshot } = await inspectAll(location, identity);
  await log.release();
  if (snapshot === "corrupt" || snapshot === "unreadable") {
    findings.push({ path: snapshotPath(location), problem: describeReadFailure(snapshot), local: log.lastIndex > 0 });
  }
  const loss = typeof vote === "string" ? lostVote(pathOf(location, "vote")) : log.checkReaches(vote.durableWatermark);
  if (loss !== null) findings.push({ path: loss.path, problem: loss.problem, local: false });
  return { identity, hardState, validThrough: log.lastIndex, findings };
}
