import type { HardState, LogIndex } from "@ordomq/raft";
import { readCheckpoint } from "./checkpoint.js";
import { describeLoss } from "./envelope.js";
import { type Identity, readIdentities } from "./identity.js";
import { SegmentedLog } from "./segmented-log.js";
import { readStart } from "./start-file.js";
import { pathOf, startPath, type StoreLocation } from "./store-files.js";
import { lostVote, VoteFile } from "./vote-file.js";

export interface Finding {
  readonly path: string;
  readonly problem: string;
  /** The node makes this good from its own files. Anything else takes another replica. */
  readonly local: boolean;
}

export interface StoreReport {
  readonly identity: Identity | null;
  readonly hardState: HardState | null;
  /** Every entry through this one has passed its checksum. */
  readonly soundThrough: LogIndex;
  readonly findings: Finding[];
}

/** Checks every entry and every file that a node relies on, and changes nothing. */
export async function verifyStore(location: StoreLocation): Promise<StoreReport> {
  const { disk, logDirectory } = location;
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

  const home = { disk, directory: logDirectory, storeId: identity.storeId, trustMaps: false };
  const start = await readStart(location);
  const log = await SegmentedLog.inspect(home, Infinity, typeof start === "string" ? null : start);
  await log.release();
  if (start === "unsound" || start === "unreadable") {
    findings.push({ path: startPath(location), problem: describeLoss(start), local: log.lastIndex > 0 });
  }
  const loss = typeof vote === "string" ? lostVote(pathOf(location, "vote")) : log.shortfall(vote.mark);
  if (loss !== null) findings.push({ path: loss.path, problem: loss.problem, local: false });
  return { identity, hardState, soundThrough: log.lastIndex, findings };
}
