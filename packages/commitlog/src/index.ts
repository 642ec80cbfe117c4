/** The durable store of one replica: the Raft log in segment files, the vote, the snapshot and the identity. */

export { type BackupState, commitBackup, readBackupState, writeBackupRecord } from "./backup-record.js";
export { BackupSegments } from "./backup-segments.js";
export { Ballast } from "./ballast.js";
export type { Checkpoint } from "./checkpoint.js";
export { CommitLog, type CommitLogOptions } from "./commit-log.js";
export {
  BLOCK_BYTES,
  type Disk,
  type DiskFile,
  type DiskSpace,
  hasCode,
  overriding,
  readUpToBadBlock,
  withFile,
} from "./disk.js";
export { frameHeader } from "./frame.js";
export { lastKnownMembers, readIdentities, type StoreIdentity, toStoredIdentity, writeIdentity } from "./identity.js";
export { nodeDisk } from "./node-disk.js";
export { restrictToOwner } from "./owner-only.js";
export { explainFullDisk, isShortage } from "./shortage.js";
export { StoreCorrupted, StoreError } from "./store-error.js";
export type { StoreLocation } from "./store-files.js";
export { lockDirectory, lockStore, STORE_DESCRIPTORS, type StoreLock } from "./store-lock.js";
export { type Finding, type LogView, type StoreReport, verifyStore, viewLog } from "./verify.js";
