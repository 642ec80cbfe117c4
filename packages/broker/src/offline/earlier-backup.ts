/** Inspects what a directory already holds, and decides whether a new backup may build on it. It changes nothing. */
import { join } from "node:path";
import {
  BackupSegments,
  type BackupState,
  hasCode,
  readBackupState,
  readIdentities,
  StoreError,
  type StoreIdentity,
  type StoreLocation,
} from "@ordomq/commitlog";
import type { LogPage } from "@ordomq/protocol";
import type { BackupFetcher } from "./backup-fetcher.js";
import { isFinishedBackup, isUnfinishedCopy } from "./copy-ids.js";

/** How many entries are searched for the last command. */
const MAX_COMPARED_ENTRIES = 100;
/** A new backup would take these files for its own, or replace them. RocketMQ's segments have no suffix. */
const STORE_FILE = /^(\d{20}(\.log)?|ordo\.(start|vote|checkpoint|backup))$/;

export interface EarlierBackup extends BackupState {
  readonly location: StoreLocation;
  readonly identity: StoreIdentity;
  readonly segments: BackupSegments;
}

/**
 * Throws unless the directory holds no store, or a backup of this broker group, which may be unfinished. It needs no
 * lock, so it can refuse the store of a running node.
 */
export async function checkBackupDirectory(location: StoreLocation, brokerName: string): Promise<StoreIdentity | null> {
  const { disk, rootDirectory, logDirectory } = location;
  const has = async (directory: string, pattern: RegExp): Promise<boolean> => {
    const names = await disk
      .list(directory)
      .catch((error: unknown) => (hasCode(error, "ENOENT") ? [] : Promise.reject(error)));
    return names.some((name) => pattern.test(name));
  };
  const { identity } = await readIdentities(location);
  if (identity === null) {
    const isUsed =
      (await has(rootDirectory, STORE_FILE)) ||
      (await has(logDirectory, STORE_FILE)) ||
      (await has(join(logDirectory, "archive"), /./));
    if (!isUsed) return null;
    throw refusal(location, "a log, or a part of one, that is not known to be a backup");
  }
  if (!isFinishedBackup(identity) && !isUnfinishedCopy(identity))
    throw refusal(location, `the store of node ${identity.nodeId} of broker group ${identity.groupName}`);
  if (identity.groupName !== brokerName)
    throw refusal(location, `a backup of broker group ${identity.groupName}, not of ${brokerName}`);
  return identity;
}

export async function inspectBackup(location: StoreLocation, identity: StoreIdentity): Promise<EarlierBackup> {
  const state = await readBackupState(location);
  const segments = await BackupSegments.inspect(location, identity.storeId, state.end.lastIndex);
  return { ...state, location, identity, segments };
}

/**
 * Throws unless the backup is an earlier part of the log that the leader has. Equal ids are not enough for that, since
 * an old copy of a single node's store may have been put back.
 */
export async function requireSameHistory(earlier: EarlierBackup, plan: LogPage, fetcher: BackupFetcher): Promise<void> {
  const { location, identity, groupId, end, segments } = earlier;
  const otherHistory = (cause: string): StoreError =>
    refusal(location, `a backup of another history of broker group ${identity.groupName}: ${cause}`);
  const hasIds = groupId !== "" && plan.groupId !== "";
  if (hasIds && groupId !== plan.groupId)
    throw otherHistory("the broker group has been restored, recovered or created anew since");
  const lastIndex = Math.max(end.lastIndex, segments.lastIndex);
  if (lastIndex > plan.throughIndex)
    throw otherHistory(`the backup ends at entry ${lastIndex}, and the leader's log at entry ${plan.throughIndex}`);
  for await (const own of segments.backwardsFrom(segments.lastIndex)) {
    const theirs = own.index > segments.lastIndex - MAX_COMPARED_ENTRIES ? await fetcher.entry(own.index) : null;
    if (theirs === null) break;
    if (theirs.term !== own.term || theirs.kind !== own.kind || Buffer.compare(theirs.data, own.data) !== 0)
      throw otherHistory(`entry ${own.index} differs from the leader's`);
    // A command has a timestamp. Other entries can be equal in unrelated logs.
    if (own.kind === "command") return;
  }
  if (hasIds || (isUnfinishedCopy(identity) && segments.lastIndex <= (plan.snapshot?.index ?? 0))) return;
  throw refusal(
    location,
    "a backup that cannot be shown to match, since it has no entry in common with the leader's log",
  );
}

function refusal({ rootDirectory }: StoreLocation, content: string): StoreError {
  return new StoreError("STORE_FOREIGN", `${rootDirectory} holds ${content}; name another directory`);
}
