/**
 * Turns the store of a stopped node into a new broker group with that node as its only member, like etcd's
 * `--force-new-cluster`. `ordo store recover` and `ordo store restore` use it.
 */
import { join } from "node:path";
import {
  CommitLog,
  type CommitLogOptions,
  type LogView,
  readIdentities,
  StoreError,
  type StoreIdentity,
  type StoreLocation,
  viewLog,
} from "@ordomq/commitlog";
import { encodeMembers, type LogIndex } from "@ordomq/raft";
import type { Change } from "../state/command.js";
import { decodeEntry, encodeSingle } from "../state/entry-data.js";
import { isFinishedBackup, UNFINISHED_RECOVERY_ID } from "./copy-ids.js";
import { archivesOfLog } from "./log-archives.js";
import { type ArchivesReport, checkArchives, isUploaded } from "./stored-archives.js";

/** How many entries are searched for the last one with a timestamp. */
const MAX_LOOK_BACK_ENTRIES = 1000;

/** What the store holds, and so what the new broker group would start from. */
export interface StoreSummary {
  readonly lastIndex: LogIndex;
  readonly lastTerm: number;
  /** Null if nothing has been written. */
  readonly lastWrittenAtMs: number | null;
  /** How many entries the node once had and has lost to corruption. */
  readonly lostEntries: number;
  /** The node was being repaired or was joining, so it may hold only a prefix of the log. */
  readonly incomplete: boolean;
  readonly archives: ArchivesReport;
}

export interface ForceNewClusterOptions {
  /** The node's id in the new broker group. `peerAddress` is where its peers will reach it. */
  readonly nodeId: string;
  readonly peerAddress: string;
  readonly groupId: string;
  readonly nowMs: number;
  /** The newest log format that the node may use. */
  readonly maxLogFormat: number;
}

async function identityOf(location: StoreLocation): Promise<StoreIdentity> {
  const { identity } = await readIdentities(location);
  // A node appends to its last segment, which a backup may share with others by a hard link.
  if (isFinishedBackup(identity))
    throw new StoreError(
      "STORE_FOREIGN",
      `${location.rootDirectory} holds a backup; use \`ordo store restore\`, with a conf that names another directory`,
    );
  if (identity?.clusterIdentity) return identity;
  throw new StoreError(
    "STORE_FOREIGN",
    `${location.rootDirectory} holds neither the store of a broker group nor a finished backup`,
  );
}

/** Reads the store without changing it. Throws if no broker group can be started from the store. */
export async function summarizeStore(location: StoreLocation): Promise<StoreSummary> {
  return viewLog(location, await identityOf(location), async (log) => {
    const { hardState, durableWatermark, snapshot, last } = log;
    if (last.index < (snapshot?.decidedAt ?? 0)) {
      throw new StoreError(
        "STORE_DAMAGED",
        "the store has a snapshot without the log that must follow it; use another store, or a backup",
      );
    }
    return {
      ...(await describeEnd(log, last.index)),
      lostEntries: Math.max(0, durableWatermark - last.index),
      incomplete: hardState?.recovering === true,
      archives: await checkArchives(location, await archivesOfLog(log), isUploaded),
    };
  });
}

export async function describeEnd(
  { snapshot, read }: LogView,
  lastIndex: LogIndex,
): Promise<Pick<StoreSummary, "lastIndex" | "lastTerm" | "lastWrittenAtMs">> {
  const start = snapshot ?? { index: 0, term: 0 };
  const lastTerm = (lastIndex > start.index ? await read(lastIndex) : start)?.term ?? 0;
  for (let index = lastIndex; index > Math.max(start.index, lastIndex - MAX_LOOK_BACK_ENTRIES); index--) {
    const entry = await read(index);
    const lastWrittenAtMs = entry?.kind === "command" ? decodeEntry(entry.data).timeMs : null;
    if (lastWrittenAtMs !== null) return { lastIndex, lastTerm, lastWrittenAtMs };
  }
  return { lastIndex, lastTerm, lastWrittenAtMs: null };
}

/** Opens the store under whichever node id it has, and discards whatever follows corruption in its log. */
export async function openForRecovery(options: CommitLogOptions): Promise<CommitLog> {
  const { disk, logDirectory } = options;
  const { nodeId } = await identityOf(options);
  // Opening does not check the frames that a segment's index file covers, so those files are deleted first.
  for (const name of await disk.list(logDirectory))
    if (name.endsWith(".map")) await disk.remove(join(logDirectory, name));
  return CommitLog.open({ ...options, nodeId, salvage: true });
}

/** Every entry in the log counts as committed afterwards. Calling this again completes an interrupted attempt. */
export async function forceNewCluster(
  store: CommitLog,
  { nodeId, peerAddress, groupId, nowMs, maxLogFormat }: ForceNewClusterOptions,
): Promise<void> {
  const lastTerm = store.termStarts.at(-1)?.term ?? 0;
  const { storeId, clusterIdentity } = store.identity;
  const clusterEpoch = Math.max(nowMs, (clusterIdentity?.clusterEpoch ?? 0) + 1);
  const newIdentity = { groupId, clusterEpoch, initialMembers: [{ nodeId, storeId }] };
  // The identity changes first, so that the old broker group and this store refuse each other from then on. The node's
  // id comes last, since a node that started without the entries below would reuse the positions of lost messages.
  await store.reassign({ nodeId: UNFINISHED_RECOVERY_ID, clusterIdentity: newIdentity });
  const term = Math.max(store.hardState.term, lastTerm) + 1;
  // The only member would raise the format at its start anyway. Raising it first lets the recovery begin a generation.
  const changes: Change[] = [
    { $case: "raiseFormat", value: maxLogFormat },
    { $case: "recover", value: { epoch: clusterEpoch } },
  ];
  const entries = [
    ...changes.map((change) => ({ kind: "command", data: encodeSingle({}, change) }) as const),
    { kind: "members", data: encodeMembers([{ id: nodeId, address: peerAddress, role: "voter" }]) } as const,
  ];
  await store.write({
    hardState: { term, vote: nodeId, recovering: false, repairTarget: null },
    truncateFrom: null,
    entries: entries.map((entry, i) => ({ ...entry, index: store.lastIndex + 1 + i, term })),
  });
  await store.reassign({ nodeId, clusterIdentity: newIdentity });
}
