/** A backup is a store of its own. No node can have the ids in its identity, so none starts on a copy by mistake. */
import type { StoreIdentity } from "@ordomq/commitlog";

export const UNFINISHED_COPY_ID = "an-unfinished-copy";
/** The store has all its data, and `ordo store recover` completes it. */
export const UNFINISHED_RECOVERY_ID = "an-unfinished-recovery";
const BACKUP_ID = "a-backup";

/** Whether a first backup or a restore into this store was interrupted. */
export function isUnfinishedCopy(identity: StoreIdentity | null): boolean {
  return identity?.nodeId === UNFINISHED_COPY_ID;
}

export function isUnfinishedRecovery(identity: StoreIdentity | null): boolean {
  return identity?.nodeId === UNFINISHED_RECOVERY_ID;
}

export function isFinishedBackup(identity: StoreIdentity | null): boolean {
  return identity?.nodeId === BACKUP_ID;
}

/** The part of the identity that marks the copy with this store id as finished. */
export function finishedCopy(storeId: string): Pick<StoreIdentity, "nodeId" | "clusterIdentity"> {
  return { nodeId: BACKUP_ID, clusterIdentity: { groupId: storeId, clusterEpoch: 1, initialMembers: [] } };
}
