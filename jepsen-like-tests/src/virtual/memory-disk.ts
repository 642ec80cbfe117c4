import { basename, dirname } from "node:path";
import type { Disk, DiskFile, DiskSpace } from "@ordomq/commitlog";
import type { Random } from "../util/random.js";
import { MemoryFile, readError } from "./memory-file.js";

/**
 * The disk awaits this hook before each operation. The hook decides how long operations take, and how they interleave.
 * For an operation on an open file, it gets the path by which that was opened.
 */
export type Pause = (operation: "sync" | "other", path?: string) => Promise<void>;

/**
 * Simulates a disk on which only synced data is durable. At a power cut each unsynced sector, file length and directory
 * change survives or not, independently.
 */
export class MemoryDisk implements Disk {
  names = new Map<string, MemoryFile>();
  /** The number of operations after which the disk stops answering. */
  dieAfter = Infinity;
  failSyncs = false;
  /** Decides for each read whether it fails though the file is valid. */
  failsRead: ((file: MemoryFile, position: number, length: number) => boolean) | null = null;
  /** How much files may still grow. A write that does not fit is cut short, and fails. */
  freeBytes = Infinity;
  /** The bytes that other programs keep on the disk. */
  foreignBytes = 0;
  syncs = 0;
  openFiles = 0;
  readonly #durableNames = new Map<string, MemoryFile>();
  readonly #pause: Pause;
  #boot = 0;
  #onDeath: (() => void) | null = null;

  constructor(pause: Pause = (): Promise<void> => Promise.resolve()) {
    this.#pause = pause;
  }

  /** Resolves when `dieAfter` runs out. */
  death(): Promise<void> {
    return new Promise((resolve) => (this.#onDeath = resolve));
  }

  /** Simulates the death of the process. The page cache survives. */
  kill(): void {
    this.#boot++;
    this.dieAfter = Infinity;
    this.openFiles = 0;
  }

  powerCut(random: Random): void {
    this.kill();
    for (const path of this.#allPaths()) if (random() < 0.5) this.#persistName(path);
    this.names = new Map(this.#durableNames);
    for (const file of new Set(this.names.values())) file.powerCut(random);
  }

  corrupt(path: string, change: (bytes: Buffer) => Uint8Array): void {
    const file = this.#fileAt(path);
    file.replace(change(Buffer.from(file.content)));
  }

  /** Unlinks a file durably. A process that has it open does not notice. */
  lose(path: string): void {
    this.names.delete(path);
    this.#durableNames.delete(path);
  }

  /** Empties the disk. */
  format(): void {
    this.kill();
    this.names.clear();
    this.#durableNames.clear();
  }

  contents(): Map<string, string> {
    return new Map([...this.names].map(([path, file]) => [path, file.content.toString("hex")]));
  }

  /** Returns the same files on a disk without delays or faults. Use it only for reading. */
  view(): MemoryDisk {
    const disk = new MemoryDisk();
    disk.names = new Map(this.names);
    return disk;
  }

  makeDirectory(): Promise<void> {
    return this.#operate(() => {});
  }

  syncDirectory(directory: string): Promise<void> {
    return this.#operate(() => {
      for (const path of this.#allPaths()) if (dirname(path) === directory) this.#persistName(path);
    }, "sync");
  }

  list(directory: string): Promise<string[]> {
    return this.#operate(() =>
      [...this.names.keys()].flatMap((path) => (dirname(path) === directory ? basename(path) : [])),
    );
  }

  open(path: string): Promise<DiskFile | null> {
    return this.#operate(() => (this.names.has(path) ? this.#handle(path) : null));
  }

  create(path: string): Promise<DiskFile> {
    return this.#operate(() => {
      this.names.set(path, new MemoryFile());
      return this.#handle(path);
    });
  }

  rename(from: string, to: string): Promise<void> {
    return this.#operate(() => {
      this.names.set(to, this.#fileAt(from));
      this.names.delete(from);
    });
  }

  remove(path: string): Promise<void> {
    return this.#operate(() => {
      this.freeBytes += this.names.get(path)?.content.length ?? 0;
      this.names.delete(path);
    });
  }

  space(): Promise<DiskSpace> {
    const usedBytes = [...this.names.values()].reduce((sum, { content }) => sum + content.length, this.foreignBytes);
    return Promise.resolve({ usedBytes, freeBytes: Math.min(this.freeBytes, 2 ** 40) });
  }

  #fileAt(path: string): MemoryFile {
    const file = this.names.get(path);
    if (file === undefined) throw new Error(`ENOENT: no such file, ${path}`);
    return file;
  }

  #allPaths(): Set<string> {
    return new Set([...this.names.keys(), ...this.#durableNames.keys()]);
  }

  #persistName(path: string): void {
    if (this.names.has(path)) this.#durableNames.set(path, this.#fileAt(path));
    else this.#durableNames.delete(path);
  }

  async #operate<T>(
    action: () => T,
    operation: "sync" | "other" = "other",
    boot: number = this.#boot,
    path?: string,
  ): Promise<T> {
    await this.#pause(operation, path);
    if (boot === this.#boot && this.dieAfter-- > 0) return action();
    if (boot === this.#boot) this.#onDeath?.();
    return new Promise(() => {});
  }

  #handle(path: string): DiskFile {
    const file = this.#fileAt(path);
    const boot = this.#boot;
    let closed = false;
    const operate = <T>(action: () => T, operation?: "sync"): Promise<T> =>
      closed ? Promise.reject(new Error("EBADF: bad file descriptor")) : this.#operate(action, operation, boot, path);
    this.openFiles++;
    return {
      size: () => operate(() => file.content.length),
      read: (position, length) =>
        operate(() => {
          if (this.failsRead?.(file, position, length)) throw readError();
          return file.read(position, length);
        }),
      write: (position, chunks) => operate(() => this.#write(file, position, Buffer.concat(chunks))),
      truncate: (length) => operate(() => file.truncate(length)),
      sync: () => operate(() => this.#sync(file), "sync"),
      close: () =>
        operate(() => {
          closed = true;
          this.openFiles--;
        }),
    };
  }

  #write(file: MemoryFile, position: number, bytes: Buffer): void {
    const growth = Math.max(0, position + bytes.length - file.content.length);
    const fitting = Math.max(0, bytes.length - Math.max(0, growth - this.freeBytes));
    if (fitting > 0) file.write(position, bytes.subarray(0, fitting));
    this.freeBytes = Math.max(0, this.freeBytes - growth);
    if (fitting < bytes.length) throw new Error("ENOSPC: no space left on device, write");
  }

  #sync(file: MemoryFile): void {
    this.syncs++;
    if (!this.failSyncs) return file.sync();
    file.forgetDirty();
    throw new Error("EIO: i/o error, fdatasync");
  }
}
