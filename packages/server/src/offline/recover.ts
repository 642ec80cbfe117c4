/** This module makes a stopped node the only member of a new broker group, from its own store or from a backup. */
import { existsSync } from "node:fs";
import {
  type BrokerConfig,
  copyBackup,
  forceNewCluster,
  openForRecovery,
  requireWholeBackup,
  storeOptionsOf,
  type StoreSummary,
  summarizeStore,
} from "@ordomq/broker";
import {
  type CommitLog,
  type CommitLogOptions,
  nodeDisk,
  restrictToOwner,
  type StoreLocation,
} from "@ordomq/commitlog";
import { systemRandomness } from "@ordomq/runtime";
import { CliError } from "@ordomq/terminal";
import { backupAt } from "./backup.js";
import { requireDirectories, withStoreLock } from "./locked-store.js";

/** `confirm` is told what the store holds before anything changes. If it throws, the store stays as it was. */
export async function recoverStore(config: BrokerConfig, confirm: (summary: StoreSummary) => void): Promise<void> {
  const options = requireStore(storeOf(config));
  await withStoreLock(options, async (locked) => {
    confirm(await summarizeStore(options));
    await makeOnlyMember(await openForRecovery(locked), locked, config);
  });
}

/** Copies the backup into the node's empty store, and returns what the backup holds. */
export async function restoreBackup(backupDirectory: string, config: BrokerConfig): Promise<StoreSummary> {
  return withStoreLock(requireStore(backupAt(backupDirectory)), async (source) => {
    const backup = await requireWholeBackup(source, config.brokerName);
    const [absent] = backup.archives.onlyInBucket;
    if (absent !== undefined && !config.archiveBucket)
      throw new CliError(
        `the backup leaves out data files that are in ${absent.uploadedTo}; set archiveBucket in the conf`,
      );
    return withStoreLock(storeOf(config), async (locked) => {
      const { store, summary } = await copyBackup(backup, locked);
      await makeOnlyMember(store, locked, config);
      return summary;
    });
  });
}

function storeOf(config: BrokerConfig): CommitLogOptions {
  return { ...storeOptionsOf(config), disk: nodeDisk, newStoreId: systemRandomness.id() };
}

function requireStore<Options extends StoreLocation>(options: Options): Options {
  requireDirectories(options);
  if (existsSync(options.logDirectory)) return options;
  throw new CliError(`${options.rootDirectory} holds no store: there is no directory ${options.logDirectory}`);
}

/** Closes the store afterwards. */
async function makeOnlyMember(store: CommitLog, location: StoreLocation, config: BrokerConfig): Promise<void> {
  const { nodeId, peerAddress, maxLogFormat } = config;
  try {
    await restrictToOwner(location);
    await forceNewCluster(store, {
      nodeId,
      peerAddress,
      maxLogFormat,
      groupId: systemRandomness.id(),
      nowMs: Date.now(),
    });
  } finally {
    await store.close();
  }
}
