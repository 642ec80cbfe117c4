import { readFile, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { ClassicLevel } from "classic-level";
import { hasCode } from "./disk.js";
import { nodeDisk } from "./node-disk.js";
import { StoreError } from "./store-error.js";
import type { StoreLocation } from "./store-files.js";

export interface StoreLock {
  release(): Promise<void>;
}

/** The log's directory has its own lock, since two conf files can differ in their root and still share it. */
export async function lockStore({ rootDirectory, logDirectory }: Omit<StoreLocation, "disk">): Promise<StoreLock> {
  const root = await lockDirectory(rootDirectory);
  if (relative(rootDirectory, logDirectory) === "") return root;
  const log = await lockDirectory(logDirectory).catch((error: unknown) =>
    root.release().then(() => Promise.reject(error)),
  );
  return { release: () => log.release().finally(() => root.release()) };
}

/**
 * Keeps other processes out of a directory. Node has no file locks, and a pid file goes stale; an empty LevelDB
 * holds a kernel lock, which ends with its process however that dies.
 */
export async function lockDirectory(directory: string): Promise<StoreLock> {
  await nodeDisk.makeDirectory(directory);
  const location = join(directory, "ordo.lock");
  const holderPath = join(location, "holder");
  const database = new ClassicLevel(location);
  try {
    await database.open().catch(async (error: unknown) => {
      if (isLocked(error)) throw error;
      // A power cut can tear LevelDB's own files. Destroying them takes the lock too, so it is safe from rivals.
      await ClassicLevel.destroy(location);
      await database.open();
    });
  } catch (error) {
    if (!isLocked(error)) throw error instanceof Error && error.cause instanceof Error ? error.cause : error;
    const holder = await readFile(holderPath, "utf8").catch(() => "");
    const who = /^\d+$/.test(holder) ? `process ${holder}` : "another process";
    throw new StoreError("STORE_LOCKED", `the store ${directory} is locked by ${who}; each broker needs its own store`);
  }
  await writeFile(holderPath, String(process.pid));
  return { release: () => database.close() };
}

function isLocked(error: unknown): boolean {
  return error instanceof Error && hasCode(error.cause, "LEVEL_LOCKED");
}
