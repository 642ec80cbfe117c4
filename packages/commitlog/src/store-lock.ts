/**
 * Keeps a second process out of a store, with a lock that the kernel releases however its process ends.
 *
 * Node has no file locks, so the lock is the `fcntl` lock of an empty LevelDB in `ordo.lock/`. A replacement would have
 * to conflict with that lock, which brokers of every release hold, and to install without a compiler wherever
 * classic-level does. No library does both. A pid file or proper-lockfile takes no kernel lock, and goes stale after a
 * kill. os-lock is compiled at install. fs-native-extensions takes a lock that conflicts, but has no binary for musl
 * (Alpine), and its version 1.6.0 crashes Node 20 on import.
 */
import { readdir, readFile, rm, stat, truncate, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { ClassicLevel } from "classic-level";
import { hasCode } from "./disk.js";
import { nodeDisk } from "./node-disk.js";
import { setOwnerOnlyUmask } from "./owner-only.js";
import { LOG_DESCRIPTORS } from "./segmented-log.js";
import { explainFullDisk, isOutOfSpace } from "./shortage.js";
import { StoreError } from "./store-error.js";
import { ballastPath, type StoreLocation } from "./store-files.js";

/** The most files that a store has open: its log's, four for each lock, the vote, the checkpoint and the ballast. */
export const STORE_DESCRIPTORS = LOG_DESCRIPTORS + 2 * 4 + 4;
/** How much of the ballast is freed to take a lock on a full disk. The amount doubles on each retry. */
const FIRST_SHRINK_BYTES = 128 * 1024;

export interface StoreLock {
  release(): Promise<void>;
}

export interface LockedStore extends StoreLock {
  /** The directories that need a ballast file. */
  readonly ballast: { readonly directory: string; readonly logDirectory: string | undefined };
}

/**
 * The log's directory has its own lock, since two conf files can name different root directories and the same log
 * directory.
 */
export async function lockStore({ rootDirectory, logDirectory }: Omit<StoreLocation, "disk">): Promise<LockedStore> {
  const locks = [await lockDirectory(rootDirectory)];
  const release = async (): Promise<void> => {
    await Promise.all(locks.map((lock) => lock.release()));
  };
  try {
    const [root, log] = await Promise.all([stat(rootDirectory), stat(logDirectory).catch(() => null)]);
    if (relative(rootDirectory, logDirectory) !== "")
      locks.push(
        await lockDirectory(logDirectory, log === null || log.dev === root.dev ? rootDirectory : logDirectory),
      );
    const onSeparateDevice = (await stat(logDirectory)).dev !== root.dev;
    return {
      release,
      ballast: { directory: rootDirectory, logDirectory: onSeparateDevice ? logDirectory : undefined },
    };
  } catch (error) {
    await release();
    throw error;
  }
}

/**
 * Locks one directory. LevelDB takes its lock before its first write. So if opening fails for lack of space, no process
 * was running on the store, and the space may come from the ballast in `ballastDirectory`.
 */
export async function lockDirectory(directory: string, ballastDirectory = directory): Promise<StoreLock> {
  const restoreUmask = setOwnerOnlyUmask();
  try {
    for (let shrinkBytes = FIRST_SHRINK_BYTES; ; shrinkBytes *= 2) {
      try {
        const database = await openLock(directory);
        return { release: () => database.close().finally(restoreUmask) };
      } catch (error) {
        if (!isOutOfSpace(error) || !(await shrinkBallast(ballastDirectory, shrinkBytes))) throw error;
      }
    }
  } catch (error) {
    restoreUmask();
    throw explainFullDisk(error, directory);
  }
}

async function openLock(directory: string): Promise<ClassicLevel> {
  await nodeDisk.makeDirectory(directory);
  const location = join(directory, "ordo.lock");
  const holderPath = join(location, "holder");
  const database = new ClassicLevel(location);
  try {
    await database.open().catch(async (error: unknown) => {
      if (isLocked(error)) throw error;
      // A power cut can tear LevelDB's own files, and on a full disk their space is needed. LOCK must stay: if another
      // process has just locked it, a new file of that name would let both processes hold a lock.
      for (const name of await readdir(location).catch(() => []))
        if (name !== "LOCK") await rm(join(location, name), { force: true });
      await database.open();
    });
  } catch (error) {
    if (!isLocked(error)) throw error instanceof Error && error.cause instanceof Error ? error.cause : error;
    const holder = await readFile(holderPath, "utf8").catch(() => "");
    const who = /^\d+$/.test(holder) ? `process ${holder}` : "another process";
    throw new StoreError("STORE_LOCKED", `the store ${directory} is locked by ${who}; each broker needs its own store`);
  }
  // The holder file only supplies the process id for the STORE_LOCKED message. The old one is removed first, since it
  // may belong to another user.
  await rm(holderPath, { force: true })
    .then(() => writeFile(holderPath, String(process.pid)))
    .catch(() => {});
  return database;
}

/**
 * Shrinks the ballast file, and returns false if there is none. The rest of the file stays, since a command that only
 * reads the store should not delete all of its ballast.
 */
async function shrinkBallast(directory: string, bytes: number): Promise<boolean> {
  const path = ballastPath(directory);
  const found = await stat(path).catch(() => null);
  if (found === null) return false;
  if (found.size <= bytes) await rm(path, { force: true });
  // A copy-on-write file system needs space even to shorten a file.
  else await truncate(path, found.size - bytes).catch(() => rm(path, { force: true }));
  return true;
}

function isLocked(error: unknown): boolean {
  return error instanceof Error && hasCode(error.cause, "LEVEL_LOCKED");
}
