/**
 * Reads and writes `ordo.backup`, which says whose backup a store is, and where that backup ends.
 *
 * An update adds files first, so the log may go on beyond the end. The update takes effect with one rename: that of the
 * record, or that of the snapshot if the update has a newer one.
 */
import type { LogIndex, LogPoint, Snapshot } from "@ordomq/raft";
import { z } from "zod";
import { describeReadFailure, parseVerified, readWrapped, replaceFile, wrap } from "./envelope.js";
import { readSnapshot, writeSnapshot } from "./snapshot-file.js";
import { pathOf, type StoreLocation } from "./store-files.js";
import type { Finding } from "./verify.js";
import { VoteFile } from "./vote-file.js";

const endSchema = z.object({ snapshotIndex: z.number(), lastIndex: z.number(), withoutBucketData: z.boolean() });
const recordSchema = z.object({ groupId: z.string(), ends: z.array(endSchema) });

/** Where the backup ends while it has the snapshot with this index. */
type BackupEnd = z.infer<typeof endSchema>;
/** `groupId` is that of the broker group which was backed up, or empty if its leader did not say. */
type BackupRecord = z.infer<typeof recordSchema>;

export interface BackupState {
  /** This is empty in a backup of release 0.1.0, which has no record. */
  readonly groupId: string;
  readonly snapshot: Snapshot | null;
  readonly end: BackupEnd;
  /** What is wrong with the record. */
  readonly findings: Finding[];
}

export function writeBackupRecord(location: StoreLocation, record: BackupRecord): Promise<void> {
  return replaceFile(location.disk, pathOf(location, "backup"), wrap("OMQK", Buffer.from(JSON.stringify(record))));
}

/** Without a record, the backup ends at its durable watermark. */
export async function readBackupState(location: StoreLocation): Promise<BackupState> {
  const path = pathOf(location, "backup");
  const payload = await readWrapped(location.disk, path, "OMQK");
  const { groupId, ends }: BackupRecord =
    typeof payload === "string"
      ? { groupId: "", ends: [] }
      : parseVerified(path, () => recordSchema.parse(JSON.parse(payload.toString())));
  const found = await readSnapshot(location);
  const snapshot = typeof found === "string" ? null : found;
  const snapshotIndex = snapshot?.index ?? 0;
  const vote = await VoteFile.read(location.disk, pathOf(location, "vote"));
  const recorded = ends.find((end) => end.snapshotIndex === snapshotIndex);
  const lastIndex = Math.max(recorded?.lastIndex ?? 0, typeof vote === "string" ? 0 : vote.durableWatermark.index);
  const isDamaged = payload === "corrupt" || payload === "unreadable";
  return {
    groupId,
    snapshot,
    end: { snapshotIndex, lastIndex, withoutBucketData: recorded?.withoutBucketData ?? false },
    findings: isDamaged ? [{ path, problem: describeReadFailure(payload), local: true }] : [],
  };
}

/** Makes an update take effect. Every file that the new backup needs must be durable. */
export async function commitBackup(
  location: StoreLocation,
  earlier: BackupEnd,
  update: { groupId: string; snapshot: Snapshot | null; last: LogPoint; withoutBucketData: boolean },
): Promise<void> {
  const { groupId, snapshot, last, withoutBucketData } = update;
  const snapshotIndex: LogIndex = snapshot?.index ?? 0;
  const end = { snapshotIndex, lastIndex: last.index, withoutBucketData };
  await writeBackupRecord(location, { groupId, ends: [end, earlier] });
  if (snapshot !== null) await writeSnapshot(location, snapshot);
  const hardState = { term: last.term, vote: null, recovering: false, repairTarget: null };
  await VoteFile.create(location.disk, pathOf(location, "vote"), hardState, last);
}
