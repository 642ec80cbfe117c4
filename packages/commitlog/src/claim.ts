/** Verifies that a store belongs to this node, and initializes a new store where there is none. */
import type { NodeId } from "@ordomq/raft";
import { describeLoss } from "./envelope.js";
import { type Identity, readIdentities, writeIdentity } from "./identity.js";
import { listSegments, segmentPath } from "./segment.js";
import { StoreDamaged, StoreError, unreadable } from "./store-error.js";
import { pathOf, startPath, type StoreLocation } from "./store-files.js";
import { VoteFile } from "./vote-file.js";

export interface Claimant extends StoreLocation {
  readonly groupName: string;
  readonly nodeId: NodeId;
  /** Up to 32 random ASCII characters, used if the store turns out to be new. */
  readonly newStoreId: string;
  /** Whether other replicas can restore what this one loses. If not, a corrupt store is refused and left untouched. */
  readonly refillable: boolean;
}

export interface Claim {
  readonly identity: Identity;
  readonly damage: StoreDamaged[];
}

/** Throws if the store is another node's. It changes nothing in a store that has an identity. */
export async function claimStore(claimant: Claimant): Promise<Claim> {
  const { identity, lost } = await readIdentities(claimant);
  if (lost.filter(({ how }) => how === "unreadable").length === 2) throw unreadable(pathOf(claimant, "identity"));
  const damage = lost.map(({ path, how }) => new StoreDamaged(path, describeLoss(how)));
  if (identity === null)
    return createStore(
      claimant,
      damage[0],
      lost.some(({ how }) => how !== "missing"),
    );
  if (identity.groupName !== claimant.groupName || identity.nodeId !== claimant.nodeId) {
    const place = lost[0]?.path === pathOf(claimant, "identity") ? claimant.logDirectory : claimant.rootDirectory;
    const owner = `node ${identity.nodeId} of group ${identity.groupName}`;
    const other = `node ${claimant.nodeId} of group ${claimant.groupName}`;
    throw new StoreError("STORE_FOREIGN", `the store ${place} belongs to ${owner}, not to ${other}`);
  }
  // In a new store, a missing copy is no corruption: a power cut can come between writing the two copies.
  return { identity, damage: identity.founding === null ? [] : damage };
}

/** The identity is written last, so a store without one either was never used or is corrupt. */
async function createStore(claimant: Claimant, loss: StoreDamaged | undefined, unsound: boolean): Promise<Claim> {
  const { disk, logDirectory, groupName, nodeId, newStoreId: storeId } = claimant;
  if ((await disk.list(logDirectory)).some((name) => /^\d{20}$/.test(name))) {
    const problem = `${logDirectory} holds RocketMQ's files, which OrdoMQ cannot read`;
    throw new StoreError("STORE_FOREIGN", `${problem}; give OrdoMQ a directory of its own`);
  }
  const vote = await VoteFile.read(disk, pathOf(claimant, "vote"));
  const voted = typeof vote === "string" ? vote !== "missing" : vote.hardState.term > 0 || vote.hardState.recovering;
  const segments = await listSegments(disk, logDirectory);
  const used = unsound || voted || segments.length > 0;
  const damage = used && loss !== undefined ? [loss] : [];
  if (damage[0] !== undefined && !claimant.refillable) throw damage[0];

  // `recovering` keeps a store that was in use before from bootstrapping a new broker group.
  await VoteFile.create(disk, pathOf(claimant, "vote"), { term: 0, vote: null, recovering: used, owed: null });
  // Nothing says which broker group wrote this log, so it can be neither used nor deleted.
  for (const path of segments.map((firstIndex) => segmentPath(logDirectory, firstIndex))) {
    await disk.rename(path, `${path}.unowned`);
    damage.push(new StoreDamaged(path, "has no known owner; it is kept with the suffix .unowned, and may be deleted"));
  }
  await disk.remove(startPath(claimant));
  await disk.syncDirectory(logDirectory);
  await disk.remove(pathOf(claimant, "checkpoint"));
  const identity = { storeId, groupName, nodeId, founding: null };
  await writeIdentity(claimant, identity);
  return { identity, damage };
}
