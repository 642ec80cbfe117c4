import { writevSync } from "node:fs";
import { type FileHandle, mkdir, open, readdir, rename, rm, statfs } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import type { Disk, DiskFile, DiskSpace } from "./disk.js";

/**
 * A small write over bytes that the file has already only copies into the page cache, which takes less than a trip to
 * the thread pool. It is made on the spot, unless the last sync shows a disk that could hold the event loop up.
 */
const ON_THE_SPOT = { bytes: 256 * 1024, lastSyncMs: 10 } as const;

class NodeFile implements DiskFile {
  readonly #handle: FileHandle;
  /** The file is at least this long. */
  #written = 0;
  #lastSyncMs = Infinity;

  constructor(handle: FileHandle) {
    this.#handle = handle;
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
    const quick =
      total <= ON_THE_SPOT.bytes && position + total <= this.#written && this.#lastSyncMs <= ON_THE_SPOT.lastSyncMs;
    const bytesWritten = quick
      ? writevSync(this.#handle.fd, chunks, position)
      : (await this.#handle.writev(chunks, position)).bytesWritten;
    this.#written = Math.max(this.#written, position + bytesWritten);
    if (bytesWritten === total) return;
    // A disk that fills midway reports a short write and no error. Writing the rest brings the error out.
    if (bytesWritten === 0) throw new Error(`the disk took none of ${total} bytes`);
    await this.write(position + bytesWritten, [Buffer.concat(chunks).subarray(bytesWritten)]);
  }

  truncate(length: number): Promise<void> {
    this.#written = Math.min(this.#written, length);
    return this.#handle.truncate(length);
  }

  async sync(): Promise<void> {
    const startedAtMs = performance.now();
    await this.#handle.datasync();
    this.#lastSyncMs = performance.now() - startedAtMs;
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

/** The machine's real file system. */
export const nodeDisk: Disk = {
  async makeDirectory(path: string): Promise<void> {
    const target = resolve(path);
    const firstMade = await mkdir(target, { recursive: true });
    if (firstMade === undefined) return;
    for (let made = target; made.length >= firstMade.length; made = dirname(made)) await syncDirectory(dirname(made));
  },
  syncDirectory,
  list: (directory: string): Promise<string[]> => readdir(directory),
  async open(path: string): Promise<DiskFile | null> {
    try {
      return new NodeFile(await open(path, "r+"));
    } catch (error) {
      if (error instanceof Error && "code" in error && error.code === "ENOENT") return null;
      throw error;
    }
  },
  create: async (path: string): Promise<DiskFile> => new NodeFile(await open(path, "w+")),
  rename,
  remove: (path: string): Promise<void> => rm(path, { force: true }),
  async space(directory: string): Promise<DiskSpace> {
    const { bsize, blocks, bfree, bavail } = await statfs(directory);
    return { usedBytes: (blocks - bfree) * bsize, freeBytes: bavail * bsize };
  },
};
