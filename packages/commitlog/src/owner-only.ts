/** Sets file permissions. A store holds every message unencrypted, so no other user of the machine may read it. */
import { chmod, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { hasCode } from "./disk.js";
import type { StoreLocation } from "./store-files.js";

const OTHERS = 0o077;
const STICKY = 0o1000;
const OWN_FILE = /^(ordo\.(identity|owner|vote|checkpoint|start|reserve|backup)|\d{20}\.(log|map))(\.tmp|\.unowned)?$/;
const OWN_FOLDERS = new Set(["index", "ordo.lock", "archive"]);

let holders = 0;
let umaskBefore = 0;

/**
 * LevelDB creates files on its own threads, so only the umask can set their mode. This sets the umask, and returns a
 * function that restores it.
 */
export function setOwnerOnlyUmask(): () => void {
  if (holders++ === 0) umaskBefore = process.umask(OTHERS);
  let held = true;
  return (): void => {
    if (held && --holders === 0) process.umask(umaskBefore);
    held = false;
  };
}

/**
 * Removes the Unix permissions for group and others from a store's files. Returns the paths that others can still read.
 *
 * A store's directory may belong to another user (a mount point), or hold other files too (a home directory). Such a
 * directory keeps its mode, so other users can list the file names but cannot read the files.
 */
export async function restrictToOwner({ rootDirectory, logDirectory }: Omit<StoreLocation, "disk">): Promise<string[]> {
  // Windows does not keep permissions in the mode.
  if (process.platform === "win32") return [];
  const exposed: string[] = [];
  for (const directory of new Set([rootDirectory, logDirectory])) {
    const names = await readdir(directory);
    const isShared = names.some(
      (name) => !isOwn(name) && name !== "lost+found" && join(directory, name) !== logDirectory,
    );
    const directoryRestricted = !isShared && (await restrict(directory));
    for (const name of names.filter(isOwn)) {
      const path = join(directory, name);
      if (!(await restrict(path)) && !directoryRestricted) exposed.push(path);
      if (OWN_FOLDERS.has(name))
        for (const file of await readdir(path).catch(() => [])) await restrict(join(path, file));
    }
  }
  return exposed;
}

function isOwn(name: string): boolean {
  return OWN_FILE.test(name) || OWN_FOLDERS.has(name);
}

/** Returns whether only the owner has access to the path afterwards. */
async function restrict(path: string): Promise<boolean> {
  try {
    const { mode, uid } = await stat(path);
    if ((mode & OTHERS) === 0) return true;
    // Root could change another user's file, which would lock out a service that has access through its Unix group.
    if (uid !== process.geteuid?.() || (mode & STICKY) !== 0) return false;
    await chmod(path, mode & 0o7777 & ~OTHERS);
    // Some network file systems accept a mode and ignore it.
    return ((await stat(path)).mode & OTHERS) === 0;
  } catch (error) {
    // Retention and LevelDB may remove files concurrently.
    return hasCode(error, "ENOENT");
  }
}
