/** Copies a backup into a node's empty store. It only reads the backup, whose files others may share. */
import {
  CommitLog,
  type CommitLogOptions,
  readIdentities,
  StoreError,
  type StoreIdentity,
  type StoreLocation,
  viewLog,
} from "@ordomq/commitlog";
import { verifiedChunks } from "../storage/archive/archive-files.js";
import { ArchiveFolder } from "../storage/archive/archive-folder.js";
import { type CheckedStore, checkStore } from "./check-store.js";
import { isFinishedBackup, isUnfinishedCopy, UNFINISHED_COPY_ID } from "./copy-ids.js";
import { describeEnd, type StoreSummary } from "./force-new-cluster.js";

export interface WholeBackup extends CheckedStore {
  readonly location: StoreLocation;
  readonly identity: StoreIdentity;
}

/** Throws unless this is a finished backup of that broker group, and free of corruption. */
export async function requireWholeBackup(location: StoreLocation, brokerName: string): Promise<WholeBackup> {
  const checked = await checkStore(location);
  const { identity, findings, archives } = checked;
  const corruption = [...findings, ...archives.findings].find(({ local }) => !local);
  if (corruption !== undefined && !isUnfinishedCopy(identity))
    throw new StoreError("STORE_DAMAGED", `the backup is corrupt: ${corruption.path} ${corruption.problem}`);
  if (identity === null || !isFinishedBackup(identity))
    throw new StoreError("STORE_FOREIGN", `${location.rootDirectory} holds no finished backup`);
  if (identity.groupName !== brokerName) {
    const problem = `the backup ${location.rootDirectory} belongs to broker group ${identity.groupName}`;
    throw new StoreError("STORE_FOREIGN", `${problem}, not to ${brokerName}`);
  }
  return { ...checked, location, identity };
}

/** Returns the new store open, and what it holds. It counts as unfinished until `forceNewCluster` gives it to a node. */
export async function copyBackup(
  { location, identity, validThrough, archives }: WholeBackup,
  options: Omit<CommitLogOptions, "nodeId">,
): Promise<{ store: CommitLog; summary: StoreSummary }> {
  const { disk, rootDirectory, logDirectory } = options;
  await disk.makeDirectory(logDirectory);
  const used = (await disk.list(logDirectory)).some((name) => name.endsWith(".log"));
  if (used || (await readIdentities(options)).identity !== null) {
    throw new StoreError(
      "STORE_FOREIGN",
      `${rootDirectory} holds a store already; move it away, or name another directory`,
    );
  }
  const store = await CommitLog.open({ ...options, nodeId: UNFINISHED_COPY_ID });
  try {
    const end = await viewLog(location, identity, async (log) => {
      let snapshot = log.snapshot ?? undefined;
      for await (const entries of log.pages((snapshot?.index ?? 0) + 1, validThrough)) {
        const term = entries.at(-1)?.term ?? 0;
        const hardState =
          term > store.hardState.term ? { term, vote: null, recovering: false, repairTarget: null } : null;
        await store.write({ hardState, truncateFrom: null, snapshot, entries });
        snapshot = undefined;
      }
      return describeEnd(log, validThrough);
    });
    const from = await ArchiveFolder.open(location.disk, location.logDirectory);
    const to = await ArchiveFolder.open(disk, logDirectory);
    for (const file of archives.intactFiles)
      await to.write(
        file.name,
        verifiedChunks(file, (position, length) => from.read(file.name, position, length)),
      );
    return { store, summary: { ...end, lostEntries: 0, incomplete: false, archives } };
  } catch (error) {
    await store.close().catch(() => {});
    throw error;
  }
}
