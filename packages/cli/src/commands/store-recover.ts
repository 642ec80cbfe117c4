/** The two ways to start a group anew from one log: that of a surviving node, or that of a backup. */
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
import {
  Ballast,
  type CommitLog,
  type CommitLogOptions,
  explainFullDisk,
  lockStore,
  nodeDisk,
  restrictToOwner,
  type StoreLocation,
} from "@ordomq/commitlog";
import { parseBrokerConf } from "@ordomq/conf";
import { systemRandomness } from "@ordomq/runtime";
import { checkStoreFormat } from "@ordomq/server";
import { CliError, pluralize, printLine } from "@ordomq/terminal";
import { readServerConf } from "./server.js";

export interface RecoverOptions {
  readonly configFile: string;
  readonly yes?: boolean;
}

export async function recoverStore({ configFile, yes }: RecoverOptions): Promise<void> {
  const { config, options } = await nodeOf(configFile);
  const ask = async (locked: CommitLogOptions): Promise<CommitLog> => {
    describe(await summarizeStore(options));
    printLine();
    printLine(
      "Whatever the group acknowledged after that is lost: messages, consumers' progress, and changes to topics.",
    );
    printLine(
      "Entries that were never acknowledged count as stored. Of several nodes, use the one with the highest term, then the most entries.",
    );
    printLine("Stop the group's other nodes for good first: one that still leads would go on taking sends.");
    if (!yes) throw new CliError("nothing was done; add --yes to go on from this store");
    return openForRecovery(locked);
  };
  await withStore(existing(options), ask, (store) => makeOnlyMember(store, config));
}

export async function restore(backup: string, { configFile }: RecoverOptions): Promise<void> {
  const { config, options } = await nodeOf(configFile);
  const rootDirectory = resolve(backup);
  const source = existing({ ...options, rootDirectory, logDirectory: join(rootDirectory, "commitlog") });
  await withStore(source, openBackup, (copy) =>
    withStore(
      options,
      (locked) => copyLog(locked, pagesOf(copy)),
      async (store) => {
        describe(await summarizeStore(source));
        await makeOnlyMember(store, config);
      },
    ),
  );
}

/** Holds the store's lock, so that no node runs on it meanwhile. `open` is given a disk that uses the reserve. */
export async function withStore<Options extends StoreLocation, T>(
  options: Options,
  open: (options: Options) => Promise<CommitLog>,
  use: (store: CommitLog) => Promise<T>,
): Promise<T> {
  await checkStoreFormat(options);
  const lock = await lockStore(options);
  try {
    const { disk } = new Ballast({ ...lock.ballast, disk: options.disk, bytes: 0, waitToRetry: giveUp });
    const store = await open({ ...options, disk });
    return await restrictToOwner(options)
      .then(() => use(store))
      .finally(() => store.close());
  } catch (error) {
    throw explainFullDisk(error, options.rootDirectory);
  } finally {
    await lock.release();
  }
}

/** A command does not wait for room. */
function giveUp(): Promise<void> {
  return Promise.reject(new Error("no room"));
}

async function nodeOf(configFile: string): Promise<{ config: BrokerConfig; options: CommitLogOptions }> {
  const { config } = parseBrokerConf(...(await readServerConf(configFile)), { environment: process.env });
  if (config.mode === "slave") {
    throw new CliError(
      `${configFile} is a slave's; to promote it, first set brokerId=0 and brokerRole=ASYNC_MASTER there`,
    );
  }
  return { config, options: { ...storeOptionsOf(config), disk: nodeDisk, newStoreId: systemRandomness.id() } };
}

function existing(options: CommitLogOptions): CommitLogOptions {
  if (existsSync(options.logDirectory)) return options;
  throw new CliError(`${options.rootDirectory} holds no store: there is no directory ${options.logDirectory}`);
}

function describe({ lastIndex, lastTerm, lastWrittenAtMs, lostEntries, incomplete }: StoreSummary): void {
  printLine(`Last entry    ${lastIndex}, of term ${lastTerm}`);
  printLine(`Last written  ${lastWrittenAtMs === null ? "never" : new Date(lastWrittenAtMs).toISOString()}`);
  if (lostEntries > 0) printLine(`Damaged       ${pluralize(lostEntries, "later entry is", "later entries are")} lost`);
  if (incomplete) printLine("Incomplete    the node was being refilled, so it may hold only a beginning of the log");
}

async function makeOnlyMember(
  store: CommitLog,
  { brokerName, nodeId, peerAddress, mode }: BrokerConfig,
): Promise<void> {
  await forceNewCluster(store, { nodeId, peerAddress, groupId: systemRandomness.id(), nowMs: Date.now() });
  printLine();
  printLine(`${nodeId} is now the only member of ${brokerName}. Start it.`);
  printLine(
    mode === "raft"
      ? "Then add each other node with `ordo admin addNode`, on an empty store."
      : "Its slaves must start on empty stores.",
  );
}
