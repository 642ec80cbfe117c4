/** This module makes a stopped node the only member of a new broker group, from its own store or from a backup. */
import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import {
  type BrokerConfig,
  copyLog,
  forceNewCluster,
  openBackup,
  openForRecovery,
  pagesOf,
  storeOptionsOf,
  type StoreSummary,
  summarizeStore,
} from "@ordomq/broker";
import { type CommitLog, type CommitLogOptions, nodeDisk } from "@ordomq/commitlog";
import { systemRandomness } from "@ordomq/runtime";
import { CliError } from "@ordomq/terminal";
import { withLockedStore } from "./locked-store.js";

/** `confirm` is told what the store holds before anything changes. If it throws, the store stays as it was. */
export async function recoverStore(config: BrokerConfig, confirm: (summary: StoreSummary) => void): Promise<void> {
  const options = requireStore(storeOf(config));
  const open = async (locked: CommitLogOptions): Promise<CommitLog> => {
    confirm(await summarizeStore(options));
    return openForRecovery(locked);
  };
  await withLockedStore(options, open, (store) => makeOnlyMember(store, config));
}

/** Copies the backup into the node's empty store, and returns what the backup holds. */
export async function restoreBackup(backupDirectory: string, config: BrokerConfig): Promise<StoreSummary> {
  const target = storeOf(config);
  const rootDirectory = resolve(backupDirectory);
  const source = requireStore({ ...target, rootDirectory, logDirectory: join(rootDirectory, "commitlog") });
  return withLockedStore(source, openBackup, (backup) =>
    withLockedStore(
      target,
      (locked) => copyLog(locked, pagesOf(backup)),
      async (store) => {
        const summary = await summarizeStore(source);
        await makeOnlyMember(store, config);
        return summary;
      },
    ),
  );
}

function storeOf(config: BrokerConfig): CommitLogOptions {
  return { ...storeOptionsOf(config), disk: nodeDisk, newStoreId: systemRandomness.id() };
}

function requireStore(options: CommitLogOptions): CommitLogOptions {
  if (existsSync(options.logDirectory)) return options;
  throw new CliError(`${options.rootDirectory} holds no store: there is no directory ${options.logDirectory}`);
}

function makeOnlyMember(store: CommitLog, { nodeId, peerAddress, maxLogFormat }: BrokerConfig): Promise<void> {
  return forceNewCluster(store, {
    nodeId,
    peerAddress,
    maxLogFormat,
    groupId: systemRandomness.id(),
    nowMs: Date.now(),
  });
}
