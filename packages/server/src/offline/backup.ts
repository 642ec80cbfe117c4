/** This module writes a running broker group's log, which arrives in pages, to a new backup directory. */
import { join, resolve } from "node:path";
import { copyLog } from "@ordomq/broker";
import { nodeDisk } from "@ordomq/commitlog";
import { systemRandomness } from "@ordomq/runtime";
import { withLockedStore } from "./locked-store.js";

const BACKUP_SEGMENT_BYTES = 256 * 1024 * 1024;

export interface Backup {
  readonly brokerName: string;
  readonly directory: string;
  readonly lastIndex: number;
  readonly bytes: number;
}

export function writeBackup(
  directory: string,
  brokerName: string,
  pages: Parameters<typeof copyLog>[1],
): Promise<Backup> {
  const rootDirectory = resolve(directory);
  const options = {
    disk: nodeDisk,
    rootDirectory,
    logDirectory: join(rootDirectory, "commitlog"),
    segmentBytes: BACKUP_SEGMENT_BYTES,
    groupName: brokerName,
    newStoreId: systemRandomness.id(),
    repairable: false,
  };
  return withLockedStore(
    options,
    (locked) => copyLog(locked, pages),
    ({ lastIndex, logBytes }) => Promise.resolve({ brokerName, directory: rootDirectory, lastIndex, bytes: logBytes }),
  );
}
