export type { Checkpoint } from "./checkpoint.js";
export { CommitLog, type CommitLogOptions } from "./commit-log.js";
export { BLOCK_BYTES, type Disk, type DiskFile } from "./disk.js";
export type { Identity } from "./identity.js";
export { nodeDisk } from "./node-disk.js";
export { StoreDamaged, StoreError } from "./store-error.js";
export type { StoreLocation } from "./store-files.js";
export { lockDirectory, type StoreLock } from "./store-lock.js";
export { type Finding, type StoreReport, verifyStore } from "./verify.js";
