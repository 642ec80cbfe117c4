/** Implements `Disk` on the machine's real file system. */
import { type FileHandle, mkdir, open, readdir, rename, rm, statfs } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { type Disk, type DiskFile, type DiskSpace, hasCode } from "./disk.js";

class NodeFile implements DiskFile {
  readonly #handle: FileHandle;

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
    const { bytesWritten } = await this.#handle.writev(chunks, position);
    if (bytesWritten === total) return;
    // A disk that fills midway reports a short write and no error. Writing the rest raises the error.
    if (bytesWritten === 0) throw new Error(`the disk wrote none of ${total} bytes`);
    await this.write(position + bytesWritten, [Buffer.concat(chunks).subarray(bytesWritten)]);
  }

  truncate(length: number): Promise<void> {
    return this.#handle.truncate(length);
  }

  sync(): Promise<void> {
    return this.#handle.datasync();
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
      return new NodeFile(await open(path, "r+"));
    } catch (error) {
      if (hasCode(error, "ENOENT")) return null;
      throw error;
    }
  },
  create: async (path: string): Promise<DiskFile> => new NodeFile(await open(path, "w+", 0o600)),
  rename,
  remove: (path: string): Promise<void> => rm(path, { force: true }),
  async space(directory: string): Promise<DiskSpace> {
    const { bsize, blocks, bfree, bavail } = await statfs(directory);
    return { usedBytes: (blocks - bfree) * bsize, freeBytes: bavail * bsize };
  },
};
