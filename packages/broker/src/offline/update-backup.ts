/**
 * Makes a backup of a running broker group, or brings one up to date.
 *
 * It first adds the files that the new backup needs, which the earlier one ignores. It then commits the new backup, and
 * only then deletes what the earlier one alone needed. So one of the two is whole at every moment.
 */
import {
  commitBackup,
  StoreError,
  type StoreIdentity,
  type StoreLocation,
  writeBackupRecord,
  writeIdentity,
} from "@ordomq/commitlog";
import { type BackupSource, type LogPage, OrdoError } from "@ordomq/protocol";
import type { LogIndex, Snapshot } from "@ordomq/raft";
import type { ArchiveFile } from "../storage/archive/archive-files.js";
import { ArchiveFolder } from "../storage/archive/archive-folder.js";
import { BackupFetcher } from "./backup-fetcher.js";
import { finishedCopy, isFinishedBackup, UNFINISHED_COPY_ID } from "./copy-ids.js";
import { checkBackupDirectory, type EarlierBackup, inspectBackup, requireSameHistory } from "./earlier-backup.js";
import { mayBackupLackData, neededFilesOf, problemOf } from "./stored-archives.js";

/** Each round fetches only what retention has written during the one before, so the rounds soon get short. */
const MAX_ROUNDS = 20;

export interface BackupOptions extends StoreLocation {
  readonly segmentBytes: number;
  /** Up to 32 random ASCII characters, used if the backup is new. */
  readonly newStoreId: string;
  readonly withoutBucketData: boolean;
  /** An earlier backup, which stays as it is. `link` makes a hard link, and does nothing if `to` exists. */
  readonly base?: (StoreLocation & { readonly link: (from: string, to: string) => Promise<void> }) | undefined;
}

export interface BackupResult {
  readonly lastIndex: LogIndex;
  readonly archives: number;
  /** The size of the log and of the archives' files. */
  readonly bytes: number;
  /** The size of the data files that were left out, because they are in a bucket. */
  readonly bucketBytes: number;
  /** What came from the broker group. */
  readonly copied: { readonly entries: number; readonly archiveFiles: number; readonly bytes: number };
}

/** The caller must hold the locks of the backup and of its base. */
export async function updateBackup(source: BackupSource, options: BackupOptions): Promise<BackupResult> {
  const fetcher = new BackupFetcher(source);
  const earlier = await prepareDirectory(source.brokerName, fetcher, options);
  const folder = await ArchiveFolder.open(options.disk, options.logDirectory);
  await folder.removeUnfinished();
  const intact = new Set<string>();
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const plan = await fetcher.plan();
    const snapshot = newerOf(plan.snapshot ?? null, earlier.snapshot);
    // The log goes first, because retention is about to delete its beginning.
    const firstIndex = (snapshot?.index ?? 0) + 1;
    if (!(await fetcher.copyLog(earlier.segments, firstIndex, plan.throughIndex, options.segmentBytes))) continue;
    const needed = filesOfPlan(plan, options.withoutBucketData);
    for (const { topic, ...file } of needed) {
      if (intact.has(file.name)) continue;
      if ((await problemOf(folder, file)) === null || (await fetcher.copyArchiveFile(folder, topic, file)))
        intact.add(file.name);
    }
    if (needed.some(({ name }) => !intact.has(name))) continue;

    await commit(earlier, plan, snapshot, options.withoutBucketData);
    await earlier.segments.removeAllButFrom(firstIndex);
    const kept = new Set(needed.map(({ name }) => name));
    for (const name of [...folder.names].filter((each) => !kept.has(each))) await folder.remove(name);
    return {
      lastIndex: plan.throughIndex,
      archives: plan.topics.reduce((sum, { archives }) => sum + archives.length, 0),
      bytes: earlier.segments.bytes + sizeOf(needed),
      bucketBytes: sizeOf(filesOfPlan(plan, false)) - sizeOf(needed),
      copied: fetcher.copied,
    };
  }
  const problem = `in each of ${MAX_ROUNDS} rounds, retention removed a part of ${source.brokerName} before it was copied`;
  throw new OrdoError("MESSAGES_EXPIRED", `${problem}; run the backup again, and it goes on from what it has copied`);
}

/** Makes every check before its first change. Afterwards the directory holds a backup, which may be unfinished. */
async function prepareDirectory(
  brokerName: string,
  fetcher: BackupFetcher,
  options: BackupOptions,
): Promise<EarlierBackup> {
  const { disk, rootDirectory, logDirectory, base } = options;
  const inspect = async (location: StoreLocation): Promise<EarlierBackup | null> => {
    const found = await checkBackupDirectory(location, brokerName);
    return found && inspectBackup(location, found);
  };
  const own = await inspect(options);
  const shared = base === undefined ? null : await inspect(base);
  if (base !== undefined && !isFinishedBackup(shared?.identity ?? null))
    throw new StoreError("STORE_FOREIGN", `${base.rootDirectory} holds no finished backup`);
  const plan = await fetcher.plan();
  for (const each of [own, shared]) if (each !== null) await requireSameHistory(each, plan, fetcher);

  await disk.makeDirectory(logDirectory);
  // A segment's header has the id of its store, so backups that share segments share that id.
  const storeId = shared?.identity.storeId ?? options.newStoreId;
  const identity: StoreIdentity = own?.identity ?? {
    storeId,
    groupName: brokerName,
    nodeId: UNFINISHED_COPY_ID,
    clusterIdentity: null,
  };
  if (own === null) await writeIdentity(options, identity);
  // What a killed backup has renamed must be durable before anything builds on it.
  await disk.syncDirectory(rootDirectory);
  await own?.segments.removeUnfinished();
  // The record comes before any new file, so that a later run knows which history the files are from.
  await writeBackupRecord(options, {
    groupId: plan.groupId || (own?.groupId ?? ""),
    ends: own === null ? [] : [own.end],
  });
  const earlier = own ?? (await inspectBackup(options, identity));
  if (base === undefined || shared === null) return earlier;

  const from = await ArchiveFolder.open(base.disk, base.logDirectory);
  const to = await ArchiveFolder.open(disk, logDirectory);
  if (from.names.size > 0) await disk.makeDirectory(to.path);
  for (const name of from.names) await base.link(from.pathOf(name), to.pathOf(name));
  // Segments of its own might overlap those of the base.
  if (identity.storeId === storeId && earlier.segments.lastIndex === 0)
    await earlier.segments.shareWith(shared.segments, base.link);
  return earlier;
}

async function commit(
  { location, identity, groupId, end, segments }: EarlierBackup,
  plan: LogPage,
  snapshot: Snapshot | null,
  withoutBucketData: boolean,
): Promise<void> {
  // A damaged segment would end the new log where it lies.
  await segments.removeAllButFrom(0);
  const last = { index: plan.throughIndex, term: await segments.termAt(plan.throughIndex) };
  await commitBackup(location, end, { groupId: plan.groupId || groupId, snapshot, last, withoutBucketData });
  await writeIdentity(location, { ...identity, ...finishedCopy(identity.storeId) });
}

/** A new leader may not have taken the last snapshot yet. */
function newerOf(leaders: Snapshot | null, own: Snapshot | null): Snapshot | null {
  return (own?.index ?? 0) > (leaders?.index ?? 0) ? own : leaders;
}

function filesOfPlan({ topics, groupId }: LogPage, withoutBucketData: boolean): (ArchiveFile & { topic: string })[] {
  const mayLackData = mayBackupLackData(groupId, withoutBucketData);
  return topics.flatMap(({ topic, archives }) =>
    archives.flatMap((archive) => neededFilesOf(archive, mayLackData).map((file) => ({ ...file, topic }))),
  );
}

function sizeOf(files: readonly ArchiveFile[]): number {
  return files.reduce((sum, { bytes }) => sum + bytes, 0);
}
