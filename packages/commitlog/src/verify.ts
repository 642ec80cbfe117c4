/** Checks and reads the store of a stopped node without changing it. */
import type { Entry, HardState, LogIndex, LogPoint, LogStart } from "@ordomq/raft";
import { readCheckpoint } from "./checkpoint.js";
import { describeLoss, type Lost } from "./envelope.js";
import { type Identity, readIdentities } from "./identity.js";
import { SegmentedLog } from "./segmented-log.js";
import { readStart } from "./start-file.js";
import { pathOf, startPath, type StoreLocation } from "./store-files.js";
import { lostVote, VoteFile } from "./vote-file.js";

export interface Finding {
  readonly path: string;
  readonly problem: string;
  /** Whether the node can repair this from its own files. Anything else needs another replica. */
  readonly local: boolean;
}

export interface StoreReport {
  readonly identity: Identity | null;
  readonly hardState: HardState | null;
  /** Every entry through this one has passed its checksum. */
  readonly soundThrough: LogIndex;
  readonly findings: Finding[];
}

/** The valid part of a log. */
export interface LogView {
  readonly identity: Identity;
  /** Null if the vote file is lost. */
  readonly hardState: HardState | null;
  /** The log once reached this far. */
  readonly mark: LogIndex;
  readonly start: LogStart | null;
  readonly last: LogPoint;
  readonly read: (index: LogIndex) => Promise<Entry | undefined>;
}

/** Checks every entry, and lets `use` read the valid ones. It changes nothing. */
export async function viewLog<T>(
  location: StoreLocation,
  identity: Identity,
  use: (view: LogView) => Promise<T>,
): Promise<T> {
  const { log, start } = await inspectAll(location, identity);
  try {
    const vote = await VoteFile.read(location.disk, pathOf(location, "vote"));
    const { hardState = null, mark } = typeof vote === "string" ? {} : vote;
    return await use({
      identity,
      hardState,
      mark: Math.max(mark?.index ?? 0, hardState?.owed?.index ?? 0),
      start: typeof start === "string" ? null : start,
      last: log.pointAt(log.lastIndex),
      read: async (index) => (await log.read(index, 0, index))[0],
    });
  } finally {
    await log.release();
  }
}

async function inspectAll(
  location: StoreLocation,
  { storeId }: Identity,
): Promise<{ log: SegmentedLog; start: LogStart | Lost }> {
  const start = await readStart(location);
  const home = { disk: location.disk, directory: location.logDirectory, storeId, trustMaps: false };
  return { start, log: await SegmentedLog.inspect(home, Infinity, typeof start === "string" ? null : start) };
}

/** Checks every entry and every file that a node relies on, and changes nothing. */
export async function verifyStore(location: StoreLocation): Promise<StoreReport> {
  const { disk } = location;
  const { identity, lost } = await readIdentities(location);
  const findings: Finding[] = lost.map(({ path, how }) => ({
    path,
    problem: describeLoss(how),
    local: identity !== null,
  }));
  const vote = await VoteFile.read(disk, pathOf(location, "vote"));
  const checkpoint = await readCheckpoint(location);
  if (checkpoint === "unsound" || checkpoint === "unreadable") {
    findings.push({ path: pathOf(location, "checkpoint"), problem: describeLoss(checkpoint), local: true });
  }
  const hardState = typeof vote === "string" ? null : vote.hardState;
  if (identity === null) return { identity, hardState, soundThrough: 0, findings };

  const { log, start } = await inspectAll(location, identity);
  await log.release();
  if (start === "unsound" || start === "unreadable") {
    findings.push({ path: startPath(location), problem: describeLoss(start), local: log.lastIndex > 0 });
  }
  const loss = typeof vote === "string" ? lostVote(pathOf(location, "vote")) : log.shortfall(vote.mark);
  if (loss !== null) findings.push({ path: loss.path, problem: loss.problem, local: false });
  return { identity, hardState, soundThrough: log.lastIndex, findings };
}
