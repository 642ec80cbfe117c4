import { join } from "node:path";
import { type Disk, type DiskFile, overriding, withFile } from "./disk.js";

/** A write gives up after so many rests. */
const MAX_RESTS = 24 * 3600;

export interface ReserveOptions {
  readonly disk: Disk;
  readonly directory: string;
  readonly bytes: number;
  /** Resolves when a write that found no room should try again, about a second later. It rejects to give up. */
  readonly rest: () => Promise<void>;
}

function isOutOfSpace(error: unknown): boolean {
  // LevelDB has no code for it.
  return (
    error instanceof Error && (/\bE(NOSPC|DQUOT)\b|no space left/i.test(error.message) || isOutOfSpace(error.cause))
  );
}

/**
 * A file that holds room for acks, votes and checkpoints against whatever else fills the disk. A write that finds no room
 * gives the file up, and after that it waits. A failed write can be made again, which a failed fsync cannot.
 */
export class Reserve {
  /** The same disk, with writes that wait for room. */
  readonly disk: Disk;
  readonly #options: ReserveOptions;
  readonly #path: string;
  /** Null until the file has been looked at. */
  #held: boolean | null = null;

  constructor(options: ReserveOptions) {
    const { disk } = options;
    const patient = (file: DiskFile): DiskFile =>
      overriding(file, { write: (position, chunks) => this.patiently(() => file.write(position, chunks)) });
    this.#options = options;
    this.#path = join(options.directory, "ordo.reserve");
    this.disk = {
      makeDirectory: (path) => disk.makeDirectory(path),
      syncDirectory: (path) => disk.syncDirectory(path),
      list: (directory) => disk.list(directory),
      open: (path) => disk.open(path).then((file) => file && patient(file)),
      create: (path) => this.patiently(() => disk.create(path)).then(patient),
      rename: (from, to) => this.patiently(() => disk.rename(from, to)),
      remove: (path) => disk.remove(path),
      space: (directory) => disk.space(directory),
    };
  }

  async patiently<T>(write: () => Promise<T>): Promise<T> {
    for (let rests = 0; ; rests++) {
      try {
        return await write();
      } catch (error) {
        if (!isOutOfSpace(error) || rests >= MAX_RESTS) throw error;
        this.#held = false;
        if (rests === 0) await this.#options.disk.remove(this.#path);
        else await this.#options.rest().catch(() => Promise.reject(error));
      }
    }
  }

  /** Takes the room again if it was given up. Call it only while the disk has plenty. */
  async refill(): Promise<void> {
    const { disk, bytes } = this.#options;
    this.#held ??= (await withFile(disk, this.#path, (file) => file.size())) === bytes;
    if (this.#held || bytes === 0) return;
    this.#held = true;
    try {
      const file = await disk.create(this.#path);
      await file.write(0, [Buffer.alloc(bytes, 1)]).finally(() => file.close());
    } catch (error) {
      if (!isOutOfSpace(error)) throw error;
      this.#held = false;
    }
  }
}
