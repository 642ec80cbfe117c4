/** This module writes a running broker group's log and archives to a backup directory, or updates the backup there. */
import { existsSync } from "node:fs";
import { link } from "node:fs/promises";
import { join, resolve } from "node:path";
import { type BackupResult, checkBackupDirectory, updateBackup } from "@ordomq/broker";
import { hasCode, nodeDisk, restrictToOwner, type StoreLocation } from "@ordomq/commitlog";
import { type BackupSource, messageOf } from "@ordomq/protocol";
import { systemRandomness } from "@ordomq/runtime";
import { CliError } from "@ordomq/terminal";
import { requireDirectories, withStoreLock } from "./locked-store.js";

const BACKUP_SEGMENT_BYTES = 256 * 1024 * 1024;

export interface Backup extends BackupResult {
  readonly brokerName: string;
  readonly directory: string;
}

export interface WriteBackupOptions {
  readonly directory: string;
  /** The directory of an earlier backup, whose files the new one shares. */
  readonly base?: string | undefined;
  readonly withoutBucketData?: boolean | undefined;
}

export function backupAt(directory: string): StoreLocation {
  const rootDirectory = resolve(directory);
  return { disk: nodeDisk, rootDirectory, logDirectory: join(rootDirectory, "commitlog") };
}

export async function writeBackup(source: BackupSource, options: WriteBackupOptions): Promise<Backup> {
  const { brokerName } = source;
  const target = backupAt(options.directory);
  const named = backupAt(options.base ?? options.directory);
  const base = named.rootDirectory === target.rootDirectory ? undefined : { ...named, link: hardLink };
  for (const location of [target, named]) requireDirectories(location);
  // Taking a lock writes to a directory, so one that holds something else is refused first.
  await checkBackupDirectory(target, brokerName);
  if (base !== undefined && (!existsSync(base.logDirectory) || (await checkBackupDirectory(base, brokerName)) === null))
    throw new CliError(`${base.rootDirectory} holds no finished backup`);
  const update = (): Promise<BackupResult> =>
    withStoreLock(target, async (locked) => {
      const result = await updateBackup(source, {
        ...locked,
        base,
        segmentBytes: BACKUP_SEGMENT_BYTES,
        newStoreId: systemRandomness.id(),
        withoutBucketData: options.withoutBucketData === true,
      });
      await restrictToOwner(target);
      return result;
    });
  const result = await (base === undefined ? update() : withStoreLock(base, update));
  return { brokerName, directory: target.rootDirectory, ...result };
}

async function hardLink(from: string, to: string): Promise<void> {
  try {
    await link(from, to);
  } catch (error) {
    if (hasCode(error, "EEXIST")) return;
    const problem = "a backup and its base must be on one file system, which has hard links";
    throw ["EXDEV", "EPERM", "ENOTSUP"].some((code) => hasCode(error, code))
      ? new CliError(`${problem}: ${messageOf(error)}`)
      : error;
  }
}
