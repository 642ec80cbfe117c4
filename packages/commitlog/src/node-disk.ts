/** Implements `Disk` on the machine's real file system. */
import { constants } from "node:fs";
import { type FileHandle, mkdir, open, readdir, rename, rm, statfs } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { type Disk, type DiskFile, type DiskSpace, hasCode } from "./disk.js";

/**
 * The files that a store opens for writing are its segments and its vote file, and it syncs every write to them. With
 * O_DSYNC, a write and its sync take one trip to the thread pool instead of two. Only on Linux is that as durable as
 * fdatasync: on macOS it leaves the data in the drive's cache.
 */
const SYNCED_WRITES = process.platform === "linux";
/** libuv writes more chunks than this in several system calls, and with O_DSYNC each of them would sync. */
const MAX_CHUNKS = 1024;

class NodeFile implements DiskFile {
  readonly #handle: FileHandle;
  readonly #syncedWrites: boolean;
  /** O_DSYNC covers neither a truncation, nor a write that failed, nor what was written before the file was opened. */
  #needsSync = true;

  constructor(handle: FileHandle, syncedWrites: boolean) {
    this.#handle = handle;
    this.#syncedWrites = syncedWrites;
  }

  async size(): Promise<number> {
    return (await this.#handle.stat()).size;
  }

  async read(position: number, length: number): Promise<Buffer> {
    const buffer = Buffer.allocUnsafe(length);
    let filled = 0;
    while (filled < length) {
      const { bytesRead } = await this.#handle.read(buffer, filled, length - filled, position + filled);
      if (bytesRead === 0) break;
      filled += bytesRead;
    }
    return buffer.subarray(0, filled);
  }

  async write(position: number, chunks: readonly Uint8Array[]): Promise<void> {
    const total = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
    let bytesWritten = 0;
    try {
      ({ bytesWritten } = await this.#handle.writev(
        chunks.length > MAX_CHUNKS ? [Buffer.concat(chunks)] : chunks,
        position,
      ));
    } finally {
      if (bytesWritten < total) this.#needsSync = true;
    }
    if (bytesWritten === total) return;
    // A disk that fills midway reports a short write and no error. Writing the rest raises the error.
    if (bytesWritten === 0) throw new Error(`the disk wrote none of ${total} bytes`);
    await this.write(position + bytesWritten, [Buffer.concat(chunks).subarray(bytesWritten)]);
  }

  truncate(length: number): Promise<void> {
    this.#needsSync = true;
    return this.#handle.truncate(length);
  }

  async sync(): Promise<void> {
    if (!this.#needsSync) return;
    await this.#handle.datasync();
    this.#needsSync = !this.#syncedWrites;
  }

  close(): Promise<void> {
    return this.#handle.close();
  }
}

async function syncDirectory(path: string): Promise<void> {
  const handle = await open(path, "r");
  try {
    await handle.sync();
  } finally {
    await handle.close();
  }
}

/** Files and directories that this disk creates are accessible to their owner alone. */
export const nodeDisk: Disk = {
  async makeDirectory(path: string): Promise<void> {
    const target = resolve(path);
    const firstMade = await mkdir(target, { recursive: true, mode: 0o700 });
    if (firstMade === undefined) return;
    for (let made = target; made.length >= firstMade.length; made = dirname(made)) await syncDirectory(dirname(made));
  },
  syncDirectory,
  list: (directory: string): Promise<string[]> => readdir(directory),
  async open(path: string): Promise<DiskFile | null> {
    try {
      return new NodeFile(await open(path, constants.O_RDWR | (SYNCED_WRITES ? constants.O_DSYNC : 0)), SYNCED_WRITES);
    } catch (error) {
      if (hasCode(error, "ENOENT")) return null;
      throw error;
    }
  },
  create: async (path: string): Promise<DiskFile> => new NodeFile(await open(path, "w+", 0o600), false),
  rename,
  remove: (path: string): Promise<void> => rm(path, { force: true }),
  async space(directory: string): Promise<DiskSpace> {
    const { bsize, blocks, bfree, bavail } = await statfs(directory);
    return { usedBytes: (blocks - bfree) * bsize, freeBytes: bavail * bsize };
  },
};
