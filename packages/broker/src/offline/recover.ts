/** Has a stopped node's store go on as a group of its own. */
import { join } from "node:path";
import {
  CommitLog,
  type CommitLogOptions,
  type Identity,
  readIdentities,
  StoreError,
  type StoreLocation,
  viewLog,
} from "@ordomq/commitlog";
import { encodeMembers, type LogIndex } from "@ordomq/raft";
import { decodeCommand, encodeCommand } from "../state/command.js";

/** The entries that are looked through for the last that has a time. */
const LOOK_BACK = 1000;

/** What the store would go on from. */
export interface Remains {
  readonly lastIndex: LogIndex;
  readonly lastTerm: number;
  /** Null if nothing has been written. */
  readonly lastWrittenAtMs: number | null;
  /** Entries that the node once had, and has lost to damage. */
  readonly lostEntries: number;
  /** It was being filled, and may hold only a beginning of the log. */
  readonly incomplete: boolean;
}

export interface Rebirth {
  /** The id that the node has from now on, and where its peers will reach it. */
  readonly nodeId: string;
  readonly peerAddress: string;
  readonly groupId: string;
  readonly nowMs: number;
}

async function identityOf(location: StoreLocation): Promise<Identity> {
  const { identity } = await readIdentities(location);
  if (identity?.founding) return identity;
  throw new StoreError("STORE_FOREIGN", `${location.rootDirectory} holds no store of a group, nor a whole backup`);
}

/** Changes nothing. Throws if the store cannot go on at all. */
export async function describeRemains(location: StoreLocation): Promise<Remains> {
  return viewLog(location, await identityOf(location), async ({ hardState, mark, start, last, read }) => {
    if (last.index < (start?.decidedAt ?? 0)) {
      throw new StoreError(
        "STORE_DAMAGED",
        "the store has a checkpoint without the log that must follow it; use another, or a backup",
      );
    }
    let lastWrittenAtMs: number | null = null;
    for (
      let index = last.index;
      index > Math.max(start?.index ?? 0, last.index - LOOK_BACK) && lastWrittenAtMs === null;
      index--
    ) {
      const entry = await read(index);
      if (entry?.kind === "command") lastWrittenAtMs = decodeCommand(entry.data).timeMs;
    }
    return {
      lastIndex: last.index,
      lastTerm: last.term,
      lastWrittenAtMs,
      lostEntries: Math.max(0, mark - last.index),
      incomplete: hardState?.recovering === true,
    };
  });
}

/** Opens the store under whichever node id it has, and gives up whatever follows damage in its log. */
export async function openAsItIs(options: CommitLogOptions): Promise<CommitLog> {
  const { disk, logDirectory } = options;
  const { nodeId } = await identityOf(options);
  // What a map covers is not checked on opening.
  for (const name of await disk.list(logDirectory))
    if (name.endsWith(".map")) await disk.remove(join(logDirectory, name));
  return CommitLog.open({ ...options, nodeId, salvage: true });
}

/** All that the log holds counts as committed from here on. Doing this again completes an attempt that was cut short. */
export async function recover(store: CommitLog, { nodeId, peerAddress, groupId, nowMs }: Rebirth): Promise<void> {
  const lastTerm = store.termStarts.at(-1)?.term ?? 0;
  const { storeId, founding } = store.identity;
  const incarnation = Math.max(nowMs, (founding?.incarnation ?? 0) + 1);
  // First of all, the old group and this store must stop knowing each other.
  await store.rename({ nodeId, founding: { groupId, incarnation, founders: [{ nodeId, storeId }] } });
  const term = Math.max(store.hardState.term, lastTerm) + 1;
  const index = store.lastIndex + 1;
  await store.write({
    hardState: { term, vote: nodeId, recovering: false, owed: null },
    truncateFrom: null,
    entries: [
      { index, term, kind: "command", data: encodeCommand(0, { $case: "recover", value: { epoch: incarnation } }) },
      {
        index: index + 1,
        term,
        kind: "members",
        data: encodeMembers([{ id: nodeId, address: peerAddress, seat: "voter" }]),
      },
    ],
  });
}
