/** Verifies that a store belongs to this node, and initializes a new store where there is none. */
import type { NodeId } from "@ordomq/raft";
import { describeReadFailure } from "./envelope.js";
import { readIdentities, type StoreIdentity, writeIdentity } from "./identity.js";
import { listSegments, segmentPath } from "./segment.js";
import { StoreCorrupted, StoreError, unreadable } from "./store-error.js";
import { pathOf, snapshotPath, type StoreLocation } from "./store-files.js";
import { VoteFile } from "./vote-file.js";

export interface StoreOwner extends StoreLocation {
  /** The broker group's `brokerName`, and not its `dLegerGroup`. */
  readonly groupName: string;
  readonly nodeId: NodeId;
  /** Up to 32 random ASCII characters, used if the store turns out to be new. */
  readonly newStoreId: string;
  /** Whether other replicas can restore what this one loses. If not, a corrupt store is refused and left untouched. */
  readonly repairable: boolean;
}

export interface VerifiedStore {
  readonly identity: StoreIdentity;
  readonly corruption: StoreCorrupted[];
}

/** Throws if the store is another node's. It changes nothing in a store that has an identity. */
export async function verifyOrInitStore(storeOwner: StoreOwner): Promise<VerifiedStore> {
  const { identity, lost } = await readIdentities(storeOwner);
  if (lost.filter(({ reason }) => reason === "unreadable").length === 2)
    throw unreadable(pathOf(storeOwner, "identity"));
  const corruption = lost.map(({ path, reason }) => new StoreCorrupted(path, describeReadFailure(reason)));
  if (identity === null)
    return createStore(
      storeOwner,
      corruption[0],
      lost.some(({ reason }) => reason !== "missing"),
    );
  if (identity.groupName !== storeOwner.groupName || identity.nodeId !== storeOwner.nodeId) {
    const directory =
      lost[0]?.path === pathOf(storeOwner, "identity") ? storeOwner.logDirectory : storeOwner.rootDirectory;
    const owner = `node ${identity.nodeId} of broker group ${identity.groupName}`;
    const other = `node ${storeOwner.nodeId} of broker group ${storeOwner.groupName}`;
    throw new StoreError("STORE_FOREIGN", `the store ${directory} belongs to ${owner}, not to ${other}`);
  }
  // In a new store, a missing copy is not corruption: a power cut can come between writing the two copies.
  return { identity, corruption: identity.clusterIdentity === null ? [] : corruption };
}

/** The identity is written last, so a store without one either was never used or is corrupt. */
async function createStore(
  storeOwner: StoreOwner,
  loss: StoreCorrupted | undefined,
  corrupt: boolean,
): Promise<VerifiedStore> {
  const { disk, logDirectory, groupName, nodeId, newStoreId: storeId } = storeOwner;
  if ((await disk.list(logDirectory)).some((name) => /^\d{20}$/.test(name))) {
    const problem = `${logDirectory} holds RocketMQ's files, which OrdoMQ cannot read`;
    throw new StoreError("STORE_FOREIGN", `${problem}; give OrdoMQ a directory of its own`);
  }
  const vote = await VoteFile.read(disk, pathOf(storeOwner, "vote"));
  const voted = typeof vote === "string" ? vote !== "missing" : vote.hardState.term > 0 || vote.hardState.recovering;
  const segments = await listSegments(disk, logDirectory);
  const used = corrupt || voted || segments.length > 0;
  const corruption = used && loss !== undefined ? [loss] : [];
  if (corruption[0] !== undefined && !storeOwner.repairable) throw corruption[0];

  // `recovering` keeps a store that was in use before from bootstrapping a new broker group.
  await VoteFile.create(disk, pathOf(storeOwner, "vote"), {
    term: 0,
    vote: null,
    recovering: used,
    repairTarget: null,
  });
  // Nothing says which broker group wrote this log, so it can be neither used nor deleted.
  for (const path of segments.map((firstIndex) => segmentPath(logDirectory, firstIndex))) {
    await disk.rename(path, `${path}.unowned`);
    corruption.push(
      new StoreCorrupted(path, "has no known owner; it is kept with the suffix .unowned, and may be deleted"),
    );
  }
  await disk.remove(snapshotPath(storeOwner));
  await disk.syncDirectory(logDirectory);
  await disk.remove(pathOf(storeOwner, "checkpoint"));
  const identity = { storeId, groupName, nodeId, clusterIdentity: null };
  await writeIdentity(storeOwner, identity);
  return { identity, corruption };
}
