/**
 * Copies a log into a new store, for backup and restore. A backup is a store of its own: it is made from a running
 * leader's log, and restored by copying it once more.
 */
import {
  CommitLog,
  type CommitLogOptions,
  readIdentities,
  StoreError,
  type StoreIdentity,
  verifyStore,
} from "@ordomq/commitlog";
import type { Entry, Snapshot } from "@ordomq/raft";

const PAGE_BYTES = 4 * 1024 * 1024;
/** No node can have these ids, so none starts on a copy by mistake. */
const IDS = { inProgress: "an-unfinished-copy", done: "a-backup" } as const;

export interface LogPage {
  /** Only the first page can have a snapshot. */
  readonly snapshot?: Snapshot | undefined;
  readonly entries: readonly Entry[];
}

/** Writes the pages to a new store, and returns it open. */
export async function copyLog(
  options: Omit<CommitLogOptions, "nodeId">,
  pages: AsyncIterable<LogPage>,
): Promise<CommitLog> {
  const { disk, rootDirectory, logDirectory } = options;
  await disk.makeDirectory(logDirectory);
  const used = (await disk.list(logDirectory)).some((name) => name.endsWith(".log"));
  if (used || (await readIdentities(options)).identity !== null) {
    throw new StoreError(
      "STORE_FOREIGN",
      `${rootDirectory} holds a store already; move it away, or name another directory`,
    );
  }
  const store = await CommitLog.open({ ...options, nodeId: IDS.inProgress });
  try {
    for await (const { snapshot, entries } of pages) {
      const hardState = { term: entries.at(-1)?.term ?? 0, vote: null, recovering: false, repairTarget: null };
      await store.write({
        hardState: hardState.term > store.hardState.term ? hardState : null,
        truncateFrom: null,
        snapshot,
        entries,
      });
    }
    await store.reassign({
      nodeId: IDS.done,
      clusterIdentity: { groupId: options.newStoreId, clusterEpoch: 1, initialMembers: [] },
    });
    return store;
  } catch (error) {
    await store.close().catch(() => {});
    throw error;
  }
}

/** Whether a backup or a restore into this store was interrupted. The store then holds a valid prefix of the log. */
export function isUnfinishedCopy(identity: StoreIdentity | null): boolean {
  return identity?.nodeId === IDS.inProgress;
}

/** Throws unless the backup is finished and free of corruption. */
export async function openBackup(options: CommitLogOptions): Promise<CommitLog> {
  const { identity, findings } = await verifyStore(options);
  const corruption = findings.find(({ local }) => !local);
  if (corruption !== undefined)
    throw new StoreError("STORE_DAMAGED", `the backup is corrupt: ${corruption.path} ${corruption.problem}`);
  if (identity?.nodeId !== IDS.done)
    throw new StoreError("STORE_FOREIGN", `${options.rootDirectory} holds no finished backup`);
  return CommitLog.open({ ...options, nodeId: IDS.done, repairable: false });
}

/** Reads a store's log in pages. Every entry is checked against its checksum. */
export async function* pagesOf(store: CommitLog): AsyncIterable<LogPage> {
  let snapshot = store.snapshot ?? undefined;
  for (let index = (snapshot?.index ?? 0) + 1; index <= store.lastIndex; snapshot = undefined) {
    const entries = await store.read(index, PAGE_BYTES);
    yield { snapshot, entries };
    index += entries.length;
  }
}
