export { type Checkpoint, CommitLog, type CommitLogOptions } from "./commit-log.js";
export type { Disk, DiskFile } from "./disk.js";
export type { Identity } from "./identity.js";
export { nodeDisk } from "./node-disk.js";
export { StoreError } from "./store-error.js";
export { lockDirectory, type StoreLock } from "./store-lock.js";
