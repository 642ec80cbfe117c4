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

/** The most files that a store has open: its log's, four for each lock, the vote, the checkpoint and the reserve. */
export const STORE_DESCRIPTORS = LOG_DESCRIPTORS + 2 * 4 + 4;
/** A lock takes a few blocks. If this much is not enough, it takes twice as much, and so on. */
const FIRST_CUT_BYTES = 128 * 1024;

export interface StoreLock {
  release(): Promise<void>;
}

export interface LockedStore extends StoreLock {
  /** Where the store keeps its reserves. */
  readonly ballast: { readonly directory: string; readonly logDirectory: string | undefined };
}

/** The log's directory has its own lock, since two conf files can differ in their root and still share it. */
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
 * Keeps other processes out of a directory. Node has no file locks, and a pid file goes stale; an empty LevelDB
 * holds a kernel lock, which ends with its process however that dies.
 *
 * LevelDB takes that lock before its first write. So if it fails for want of room, no process was running on the store,
 * and the room may come from the reserve in `ballastDirectory`.
 */
export async function lockDirectory(directory: string, ballastDirectory = directory): Promise<StoreLock> {
  const restoreUmask = setOwnerOnlyUmask();
  try {
    for (let cutBytes = FIRST_CUT_BYTES; ; cutBytes *= 2) {
      try {
        const database = await openLock(directory);
        return { release: () => database.close().finally(restoreUmask) };
      } catch (error) {
        if (!isOutOfSpace(error) || !(await shrinkBallast(ballastDirectory, cutBytes))) throw error;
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
      // A power cut can tear LevelDB's own files, and on a full disk their room is of use. LOCK must stay: if a rival
      // has just locked it, a new file of that name would let both in.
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
  // It only names the process in that message. The last one may be another user's.
  await rm(holderPath, { force: true })
    .then(() => writeFile(holderPath, String(process.pid)))
    .catch(() => {});
  return database;
}

/** False if none was left. The rest stays, since a command that only reads the store should not cost it its reserve. */
async function shrinkBallast(directory: string, bytes: number): Promise<boolean> {
  const path = ballastPath(directory);
  const found = await stat(path).catch(() => null);
  if (found === null) return false;
  if (found.size <= bytes) await rm(path, { force: true });
  // A file system that copies on write needs room even to shorten a file.
  else await truncate(path, found.size - bytes).catch(() => rm(path, { force: true }));
  return true;
}

function isLocked(error: unknown): boolean {
  return error instanceof Error && hasCode(error.cause, "LEVEL_LOCKED");
}
