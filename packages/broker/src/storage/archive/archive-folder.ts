import { join } from "node:path";
import { crc32 } from "@node-rs/crc32";
import { type Disk, hasCode, readUpToBadBlock, withFile } from "@ordomq/commitlog";
import { invalid, quoted } from "@ordomq/protocol";
import { Semaphore } from "async-mutex";
import { type ArchiveFile, ArchiveUnavailable, numberOfFile } from "./archive-files.js";

const MAX_READS = 8;
/** The most files that the folder has open: its reads, one that the leader writes, one copy, and the folder itself. */
export const ARCHIVE_DESCRIPTORS = MAX_READS + 4;
/** A long sync would hold up the log's own syncs on many file systems. */
const SYNC_EVERY_BYTES = 16 * 1024 * 1024;
const TEMPORARY = ".tmp";

/** The archives' files on one disk. They lie beside the log, which is of no use without them. */
export class ArchiveFolder {
  readonly path: string;
  readonly #disk: Disk;
  readonly #reads = new Semaphore(MAX_READS);
  readonly #names = new Set<string>();

  private constructor(disk: Disk, logDirectory: string) {
    this.path = join(logDirectory, "archive");
    this.#disk = disk;
  }

  /** Lists the folder, and changes nothing. A store that has never had an archive has no folder. */
  static async open(disk: Disk, logDirectory: string): Promise<ArchiveFolder> {
    const folder = new ArchiveFolder(disk, logDirectory);
    for (const name of await folder.#list()) if (numberOfFile(name) !== null) folder.#names.add(name);
    return folder;
  }

  /** The files that were complete when they were written. They may have been damaged or lost since. */
  get names(): ReadonlySet<string> {
    return this.#names;
  }

  /** Removes what a crash has left of unfinished files. No write may be under way. */
  async removeUnfinished(): Promise<void> {
    for (const name of await this.#list()) if (name.endsWith(TEMPORARY)) await this.#disk.remove(join(this.path, name));
    // A crash may also have come between a rename and its sync.
    if (this.#names.size > 0) await this.#disk.syncDirectory(this.path);
  }

  /** The bytes are not verified, and end early at a bad sector. Throws `ArchiveUnavailable` if there is no such file. */
  async read(name: string, position: number, length: number): Promise<Buffer> {
    const path = this.pathOf(name);
    const bytes = await this.#reads.runExclusive(() =>
      withFile(this.#disk, path, (file) => readUpToBadBlock(file, position, length)),
    );
    if (bytes === null) throw new ArchiveUnavailable(`${name} is missing`);
    return bytes;
  }

  /** Resolves once the whole file is durable. If the content fails, any earlier file of that name stays. */
  async write(name: string, content: AsyncIterable<readonly Buffer[] | Buffer>): Promise<ArchiveFile> {
    const path = this.pathOf(name);
    await this.#disk.makeDirectory(this.path);
    const file = await this.#disk.create(path + TEMPORARY);
    let [bytes, checksum, syncedBytes] = [0, 0, 0];
    try {
      for await (const part of content) {
        const chunks = Buffer.isBuffer(part) ? [part] : part;
        await file.write(bytes, chunks);
        for (const chunk of chunks) [bytes, checksum] = [bytes + chunk.length, crc32(chunk, checksum)];
        if (bytes - syncedBytes < SYNC_EVERY_BYTES) continue;
        await file.sync();
        syncedBytes = bytes;
      }
      await file.sync();
    } catch (error) {
      await file.close();
      await this.#disk.remove(path + TEMPORARY);
      throw error;
    }
    await file.close();
    await this.#disk.rename(path + TEMPORARY, path);
    await this.#disk.syncDirectory(this.path);
    this.#names.add(name);
    return { name, bytes, checksum };
  }

  async remove(name: string): Promise<void> {
    this.#names.delete(name);
    await this.#disk.remove(this.pathOf(name));
  }

  pathOf(name: string): string {
    if (numberOfFile(name) === null) throw invalid(`${quoted(name)} is not a file of an archive`);
    return join(this.path, name);
  }

  #list(): Promise<string[]> {
    return this.#disk
      .list(this.path)
      .catch((error: unknown) => (hasCode(error, "ENOENT") ? [] : Promise.reject(error)));
  }
}
