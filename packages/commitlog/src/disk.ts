/**
 * Defines the file system interface of a store, so that the simulator can replace it, and helpers for reading files.
 */

/** Nothing is durable until its file and its directory are synced. */
export interface Disk {
  /** Creates the directory and its parents, durably. */
  makeDirectory(path: string): Promise<void>;
  /** Makes the names in a directory durable: files created, renamed and removed. */
  syncDirectory(path: string): Promise<void>;
  list(directory: string): Promise<string[]>;
  /** Opens a file for reading and writing, or returns null when there is none. */
  open(path: string): Promise<DiskFile | null>;
  /** Creates an empty file, in place of any that has this name. */
  create(path: string): Promise<DiskFile>;
  rename(from: string, to: string): Promise<void>;
  /** Does nothing when there is no such file. */
  remove(path: string): Promise<void>;
  /** The space of the file system that holds the directory. Free bytes are those that this user may fill. */
  space(directory: string): Promise<DiskSpace>;
}

export interface DiskSpace {
  readonly usedBytes: number;
  readonly freeBytes: number;
}

export interface DiskFile {
  size(): Promise<number>;
  /** Returns fewer bytes only at the end of the file. */
  read(position: number, length: number): Promise<Buffer>;
  write(position: number, chunks: readonly Uint8Array[]): Promise<void>;
  truncate(length: number): Promise<void>;
  sync(): Promise<void>;
  close(): Promise<void>;
}

export const BLOCK_BYTES = 4096;

/** The same file, with some of its methods replaced. */
export function overriding(file: DiskFile, methods: Partial<DiskFile>): DiskFile {
  return {
    size: () => file.size(),
    read: (position, length) => file.read(position, length),
    write: (position, chunks) => file.write(position, chunks),
    truncate: (length) => file.truncate(length),
    sync: () => file.sync(),
    close: () => file.close(),
    ...methods,
  };
}

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof Error && "code" in error && error.code === code;
}

/**
 * Like `file.read`, but it also ends early at a block that the disk cannot read. To a caller that verifies what it
 * gets, a bad sector is then corruption like any other.
 */
export async function readUpToBadBlock(file: DiskFile, position: number, length: number): Promise<Buffer> {
  try {
    return await file.read(position, length);
  } catch (error) {
    if (!hasCode(error, "EIO")) throw error;
    const [firstBlock, endBlock] = [Math.floor(position / BLOCK_BYTES), Math.ceil((position + length) / BLOCK_BYTES)];
    if (endBlock - firstBlock <= 1) return Buffer.alloc(0);
    const middle = Math.floor((firstBlock + endBlock) / 2) * BLOCK_BYTES;
    const head = await readUpToBadBlock(file, position, middle - position);
    if (position + head.length < middle) return head;
    return Buffer.concat([head, await readUpToBadBlock(file, middle, position + length - middle)]);
  }
}

/** Runs `use` on the file and closes it. Returns null when there is no such file. */
export async function withFile<T>(disk: Disk, path: string, use: (file: DiskFile) => Promise<T>): Promise<T | null> {
  const file = await disk.open(path);
  if (file === null) return null;
  try {
    return await use(file);
  } finally {
    await file.close();
  }
}
