import { type BackupSegments, StoreError } from "@ordomq/commitlog";
import { asBuffer, type BackupSource, type LogPage, OrdoError } from "@ordomq/protocol";
import type { Entry, LogIndex } from "@ordomq/raft";
import {
  type ArchiveFile,
  ArchiveUnavailable,
  CHUNK_BYTES,
  type ReadRange,
  verifiedChunks,
} from "../storage/archive/archive-files.js";
import type { ArchiveFolder } from "../storage/archive/archive-folder.js";

const RANGE_BYTES = 4 * CHUNK_BYTES;
/** More than any broker group has members. */
const MAX_COPIES = 32;

/** Fetches entries and archives from one history of a broker group, and counts them. */
export class BackupFetcher {
  readonly copied = { entries: 0, archiveFiles: 0, bytes: 0 };
  readonly #source: BackupSource;
  #groupId = "";

  constructor(source: BackupSource) {
    this.#source = source;
  }

  /** The snapshot, the last entry and the archives that a backup which began now would need. */
  plan(): Promise<LogPage> {
    return this.#readLog(0, 0);
  }

  /** Resolves with null if retention has deleted the entry. */
  async entry(index: LogIndex): Promise<Entry | null> {
    return (await unlessExpired(this.#readLog(index, index)))?.entries[0] ?? null;
  }

  /** Adds the entries of a range that the segments lack. Resolves with false if retention has deleted one first. */
  async copyLog(segments: BackupSegments, from: LogIndex, through: LogIndex, segmentBytes: number): Promise<boolean> {
    for (let gap = segments.firstGap(from, through); gap !== null; gap = segments.firstGap(from, through))
      if ((await unlessExpired(segments.add(gap.from, this.#pages(gap, segmentBytes)))) === null) return false;
    return true;
  }

  /** Resolves with false if retention has removed the archive first. */
  async copyArchiveFile(folder: ArchiveFolder, topic: string, file: ArchiveFile): Promise<boolean> {
    for (let copy = 0; copy < MAX_COPIES; copy++) {
      try {
        const chunks = verifiedChunks(file, this.#rangesOf(topic, file, copy));
        if ((await unlessExpired(folder.write(file.name, chunks))) === null) return false;
        this.copied.archiveFiles++;
        return true;
      } catch (error) {
        if (!(error instanceof ArchiveUnavailable)) throw error;
      }
    }
    throw this.#noIntactCopy(topic, file);
  }

  async *#pages(gap: { from: LogIndex; through: LogIndex }, maxBytes: number): AsyncIterable<Entry[]> {
    for (let [index, bytes] = [gap.from, 0]; index <= gap.through && bytes < maxBytes;) {
      const { entries } = await this.#readLog(index, gap.through);
      if (entries.length === 0 || entries.some((entry, i) => entry.index !== index + i))
        throw new OrdoError("INTERNAL", `the leader was asked for the entries from ${index} on, and sent others`);
      yield entries;
      const pageBytes = entries.reduce((sum, { data }) => sum + data.length, 0);
      [index, bytes] = [index + entries.length, bytes + pageBytes];
      this.copied.entries += entries.length;
      this.copied.bytes += pageBytes;
    }
  }

  /** The file must be read in order. Several chunks come with one call. */
  #rangesOf(topic: string, file: ArchiveFile, copy: number): ReadRange {
    let bytes: Buffer = Buffer.alloc(0);
    return async (position, length) => {
      const at = position % RANGE_BYTES;
      if (at === 0) {
        const range = { file: file.name, position, length: Math.min(RANGE_BYTES, file.bytes - position) };
        bytes = asBuffer((await this.#source.readArchive({ topic, range, copy })).bytes);
        if (bytes.length === 0) throw this.#noIntactCopy(topic, file);
        this.copied.bytes += bytes.length;
      }
      return bytes.subarray(at, at + length);
    };
  }

  async #readLog(fromIndex: LogIndex, throughIndex: LogIndex): Promise<LogPage> {
    const page = await this.#source.readLog({ fromIndex, throughIndex, listArchives: true });
    this.#groupId ||= page.groupId;
    if (page.groupId === "" || page.groupId === this.#groupId) return page;
    const problem = `broker group ${this.#source.brokerName} was restored or recovered during the backup`;
    throw new StoreError("STORE_FOREIGN", `${problem}; back it up to another directory`);
  }

  #noIntactCopy(topic: string, { name }: ArchiveFile): StoreError {
    const problem = `broker group ${this.#source.brokerName} has no intact copy of ${name}`;
    return new StoreError("STORE_DAMAGED", `${problem}, which belongs to an archive of topic ${topic}`);
  }
}

function unlessExpired<T>(call: Promise<T>): Promise<T | null> {
  return call.catch((error: unknown) =>
    error instanceof OrdoError && error.code === "MESSAGES_EXPIRED" ? null : Promise.reject(error),
  );
}
