import { type Disk, type DiskFile, overriding, withFile } from "./disk.js";
import { isOutOfDescriptors, isOutOfSpace, isShortage } from "./shortage.js";
import { ballastPath } from "./store-files.js";

/** A write fails after this many retries, which take about a day. */
const MAX_RETRIES = 24 * 3600;
/** One in this many calls of `refill` checks that the ballast files still have their full size. */
const REFILLS_PER_CHECK = 60;

export interface BallastOptions {
  readonly disk: Disk;
  readonly directory: string;
  /** Set if the log is on another file system, which then has its own ballast file. */
  readonly logDirectory?: string | undefined;
  readonly bytes: number;
  /** Resolves, about a second later, when a write that found no space should try again. It rejects to give up. */
  readonly waitToRetry: () => Promise<void>;
  /** Called to free some file descriptors when an open has failed for lack of one. */
  readonly freeDescriptors?: () => void;
}

/**
 * A ballast file, `ordo.reserve`, keeps disk space for acks, votes and checkpoints when something else fills the disk.
 * The manual and `diskReserveBytes` call it the reserve.
 *
 * A write that finds no space deletes the file and tries again, and after that it waits for space. An operation that
 * finds no file descriptor waits too. A failed write or open is safe to retry, unlike a failed fsync. The caller must
 * hold the store's lock.
 */
export class Ballast {
  /** The same disk, with writes that wait for space, and opens that wait for a file descriptor. */
  readonly disk: Disk;
  readonly #options: BallastOptions;
  readonly #paths: string[];
  #refillsUntilCheck = 0;
  #waitingWrites = 0;

  constructor(options: BallastOptions) {
    const { disk, directory, logDirectory } = options;
    const retrying = (file: DiskFile): DiskFile =>
      overriding(file, { write: (position, chunks) => this.retryOnShortage(() => file.write(position, chunks)) });
    this.#options = options;
    this.#paths = [directory, ...(logDirectory === undefined ? [] : [logDirectory])].map(ballastPath);
    this.disk = {
      makeDirectory: (path) => this.retryOnShortage(() => disk.makeDirectory(path)),
      syncDirectory: (path) => this.retryOnNoDescriptors(() => disk.syncDirectory(path)),
      list: (path) => this.retryOnNoDescriptors(() => disk.list(path)),
      open: (path) => this.retryOnNoDescriptors(() => disk.open(path)).then((file) => file && retrying(file)),
      create: (path) => this.retryOnShortage(() => disk.create(path)).then(retrying),
      rename: (from, to) => this.retryOnShortage(() => disk.rename(from, to)),
      remove: (path) => disk.remove(path),
      space: (path) => disk.space(path),
    };
  }

  /** Retries the write while there is no disk space or no file descriptor. */
  retryOnShortage<T>(write: () => Promise<T>): Promise<T> {
    return this.#retry(write, isShortage);
  }

  /** Retries the action while there is no file descriptor. */
  retryOnNoDescriptors<T>(action: () => Promise<T>): Promise<T> {
    return this.#retry(action, isOutOfDescriptors);
  }

  /** Writes the ballast files again if they were deleted. Call this only while the disk has plenty of space. */
  async refill(): Promise<void> {
    const { disk, bytes } = this.#options;
    // A refill would take back the space that was freed for a waiting write, before each of its retries.
    if (bytes === 0 || this.#waitingWrites > 0 || this.#refillsUntilCheck-- > 0) return;
    this.#refillsUntilCheck = REFILLS_PER_CHECK;
    try {
      for (const path of this.#paths) {
        if ((await withFile(disk, path, (file) => file.size())) === bytes) continue;
        const file = await disk.create(path);
        await file.write(0, [Buffer.alloc(bytes, 1)]).finally(() => file.close());
      }
    } catch (error) {
      if (!isShortage(error)) throw error;
      this.#refillsUntilCheck = 0;
    }
  }

  async #retry<T>(action: () => Promise<T>, isTransient: (error: unknown) => boolean): Promise<T> {
    for (let retries = 0; ; retries++) {
      try {
        return await action();
      } catch (error) {
        if (!isTransient(error) || retries >= MAX_RETRIES) throw error;
        if (isOutOfSpace(error)) await this.#release();
        else this.#options.freeDescriptors?.();
        if (retries > 0) await this.#waitToRetry().catch(() => Promise.reject(error));
      }
    }
  }

  async #waitToRetry(): Promise<void> {
    this.#waitingWrites++;
    try {
      await this.#options.waitToRetry();
    } finally {
      this.#waitingWrites--;
    }
  }

  async #release(): Promise<void> {
    for (const path of this.#paths) await this.#options.disk.remove(path);
    this.#refillsUntilCheck = 0;
  }
}
