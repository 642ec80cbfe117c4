/** Reads, appends to and truncates one segment file of the log, and maintains its index file. */
import { dirname, join } from "node:path";
import type { Entry, LogIndex, LogPoint } from "@ordomq/raft";
import { type Disk, type DiskFile, readUpToBadBlock, withFile } from "./disk.js";
import { ENVELOPE_BYTES, parseVerified, readWrapped, replaceFile, unwrap, wrap } from "./envelope.js";
import { FRAME_HEADER_BYTES, frameEntry, frameHeader, frameLength, holdsFrameHeader } from "./frame.js";
import { SegmentIndex, type SparseIndexEntry } from "./segment-index.js";
import { endsInZeros, scan, SCAN_CHUNK_BYTES } from "./segment-scan.js";
import { foreignLog, RereadFailed, StoreCorrupted } from "./store-error.js";

const STORE_ID_BYTES = 32;
const HEADER_BYTES = ENVELOPE_BYTES + 6 + STORE_ID_BYTES;
/**
 * A sync that does not grow its file avoids a write to the file system's journal. So a small append pads the file with
 * zeros, up to an eighth of its current size. A large append does not, since each byte would be written twice.
 */
const ZEROS = Buffer.alloc(1024 * 1024);
const SMALL_APPEND_BYTES = 128 * 1024;
/** With less free space than this, the zeros would take space that acks and retention need. */
const MIN_FREE_BYTES_TO_PAD = 64 * ZEROS.length;
const FILE_NAME = /^(\d{20})\.log$/;

export interface SegmentOptions {
  readonly disk: Disk;
  readonly directory: string;
  readonly storeId: string;
  /** If false, opening a segment ignores its index file and checks every frame. */
  readonly trustIndexFiles: boolean;
}

interface OpenSegment {
  readonly file: DiskFile;
  readonly segmentIndex: SegmentIndex;
}

export function segmentPath(directory: string, firstIndex: LogIndex): string {
  return join(directory, `${String(firstIndex).padStart(20, "0")}.log`);
}

export function segmentHeader(storeId: string, firstIndex: LogIndex): Buffer {
  const header = Buffer.alloc(6 + STORE_ID_BYTES);
  header.writeUIntLE(firstIndex, 0, 6);
  header.write(storeId, 6, "latin1");
  return wrap("OMQL", header);
}

/** The first index of each segment in a directory, in order. */
export async function listSegments(disk: Disk, directory: string): Promise<LogIndex[]> {
  const names = await disk.list(directory);
  return names.flatMap((name) => (FILE_NAME.test(name) ? [Number.parseInt(name, 10)] : [])).toSorted((a, b) => a - b);
}

/**
 * One file of the log. An index file (`.map`) beside it saves a scan at start. The index file can be deleted safely,
 * and describes only frames that are durable.
 */
export class Segment {
  readonly firstIndex: LogIndex;
  readonly path: string;
  readonly #options: SegmentOptions;
  readonly #indexPath: string;
  #opening: Promise<OpenSegment> | null = null;
  /** The result of `#opening`, so that a use of an open segment begins without an await. */
  #opened: OpenSegment | null = null;
  #users = 0;
  #indexedBytes = HEADER_BYTES;
  #end: SparseIndexEntry;
  #inspected = false;
  /** No more zeros are written until the frames pass this position. */
  #paddedTo = 0;

  constructor(options: SegmentOptions, firstIndex: LogIndex) {
    this.firstIndex = firstIndex;
    this.path = segmentPath(options.directory, firstIndex);
    this.#indexPath = this.path.replace(/log$/, "map");
    this.#options = options;
    this.#end = { index: firstIndex, position: HEADER_BYTES };
  }

  get nextIndex(): LogIndex {
    return this.#end.index;
  }

  get bytes(): number {
    return this.#end.position;
  }

  /** How many bytes a restart would have to scan. */
  get unindexedBytes(): number {
    return this.#end.position - this.#indexedBytes;
  }

  async create(): Promise<void> {
    // An index file can outlive a segment that was lost.
    await this.#options.disk.remove(this.#indexPath);
    await replaceFile(this.#options.disk, this.path, segmentHeader(this.#options.storeId, this.firstIndex));
    this.#inspected = true;
  }

  /** Finds where the valid frames end, and changes nothing. */
  inspect(): Promise<{ termStarts: readonly LogPoint[]; membershipChanges: readonly Entry[] }> {
    return this.#use((_file, segmentIndex) => {
      this.#end = segmentIndex.end;
      this.#inspected = true;
      return Promise.resolve({
        termStarts: [...segmentIndex.termStarts.points],
        membershipChanges: [...segmentIndex.membershipChanges],
      });
    });
  }

  /** Throws unless the path still leads to a file with a valid header. An open handle would not notice a deletion. */
  async checkFile(): Promise<void> {
    const header = await withFile(this.#options.disk, this.path, (file) => readUpToBadBlock(file, 0, HEADER_BYTES));
    if (header === null) throw new StoreCorrupted(this.path, "is missing");
    this.#checkHeader(header);
  }

  /** Whether entry `first`, or the header of a later entry up to `last`, lies beyond the valid frames. */
  async hasEntriesPastEnd(first: LogIndex, last: LogIndex): Promise<boolean> {
    const found = await withFile(this.#options.disk, this.path, async (file) => {
      // The read error that ended the log may have been transient, so entry `first` is read again.
      const { position } = this.#end;
      const firstLength = frameLength(await readUpToBadBlock(file, position, FRAME_HEADER_BYTES), 0, first);
      if (
        firstLength !== null &&
        frameEntry(await readUpToBadBlock(file, position, firstLength), 0, firstLength) !== null
      )
        return true;
      for (let at = this.#end.position, size = await file.size(); at < size; at += SCAN_CHUNK_BYTES) {
        const length = Math.min(SCAN_CHUNK_BYTES + FRAME_HEADER_BYTES, size - at);
        const bytes = await readUpToBadBlock(file, at, length);
        // Bytes that are unreadable now may hold entries and become readable later.
        if (bytes.length < length || holdsFrameHeader(bytes, first + 1, last)) return true;
      }
      return false;
    });
    return found === true;
  }

  /**
   * Makes the valid frames from `index` on durable. After a failed fsync the kernel can serve pages that it will never
   * write, and a second fsync succeeds without them. So the frames are written again.
   */
  makeDurableFrom(index: LogIndex): Promise<void> {
    return this.#use(async (file, segmentIndex) => {
      const end = this.#end.position;
      const start = index < this.nextIndex ? segmentIndex.span(Math.max(index, this.firstIndex), 0).from.position : end;
      // What the index file covers is durable. The rest has just been scanned, and a failed read must not skip it.
      for (let at = Math.max(start, this.#indexedBytes); at < end; at += SCAN_CHUNK_BYTES) {
        const length = Math.min(SCAN_CHUNK_BYTES, end - at);
        const bytes = await readUpToBadBlock(file, at, length);
        if (bytes.length < length) throw new RereadFailed(this.path, `cannot be read at byte ${at + bytes.length}`);
        await file.write(at, [bytes]);
      }
      await file.sync();
    });
  }

  /** Drops whatever follows the valid frames. */
  trim(): Promise<void> {
    return this.#use(async (file) => {
      // An index file that was ignored for being ahead of the segment would seem valid once the segment has grown.
      if (this.#indexedBytes === HEADER_BYTES) await this.removeIndex();
      this.#paddedTo = 0;
      await file.truncate(this.#end.position);
      await file.sync();
    });
  }

  /**
   * Resolves once the entries are durable. `fullBytes` is the size at which the segment is full, so no padding goes
   * beyond it.
   */
  append(entries: readonly Entry[], fullBytes: number): Promise<void> {
    return this.#use(async (file, segmentIndex) => {
      const chunks: Uint8Array[] = [];
      for (const entry of entries) chunks.push(frameHeader(entry), entry.data);
      const end = chunks.reduce((sum, chunk) => sum + chunk.length, this.bytes);
      const smallAppendBytes = Math.min(SMALL_APPEND_BYTES, fullBytes / 32);
      const padding = Math.min(ZEROS.length, Math.floor(end / 8), fullBytes - end);
      if (end > this.#paddedTo && end - this.bytes < smallAppendBytes && padding >= smallAppendBytes) {
        this.#paddedTo = end + padding;
        const { freeBytes } = await this.#options.disk.space(this.#options.directory);
        if (freeBytes >= MIN_FREE_BYTES_TO_PAD) chunks.push(ZEROS.subarray(0, padding));
      }
      await file.write(this.#end.position, chunks);
      await file.sync();
      for (const entry of entries) segmentIndex.add(entry, FRAME_HEADER_BYTES + entry.data.length);
      this.#end = segmentIndex.end;
    });
  }

  /** Verified entries from `index` on: at least one, and up to about `maxBytes`. */
  read(index: LogIndex, maxBytes: number, through: LogIndex): Promise<Entry[]> {
    return this.#use(async (file, segmentIndex) => {
      const { from, to } = segmentIndex.span(index, maxBytes);
      const bytes = await readUpToBadBlock(file, from.position, to.position - from.position);
      const entries: Entry[] = [];
      const start = this.#skip(bytes, from, index);
      const last = Math.min(to.index - 1, through);
      for (let at = start, next = index; next === index || (next <= last && at - start < maxBytes); next++) {
        const length = frameLength(bytes, at, next);
        const entry = length === null ? null : frameEntry(bytes, at, length);
        if (length === null || entry === null) throw this.#corruptedAt(next, from.position + at);
        entries.push(entry);
        at += length;
      }
      return entries;
    });
  }

  /** Unverified bytes of an entry's data, in one read of the file. The result is null if the entry lacks them. */
  readRange(index: LogIndex, start: number, length: number): Promise<Buffer | null> {
    return this.#use(async (file, segmentIndex) => {
      const { from, to } = segmentIndex.span(index, 0);
      const offset = FRAME_HEADER_BYTES + start;
      // A large entry is alone in its span, so its position is known. A span of several entries is small.
      if (to.index === from.index + 1) {
        if (from.position + offset + length > to.position) return null;
        const bytes = await file.read(from.position + offset, length);
        return bytes.length === length ? bytes : null;
      }
      const span = await file.read(from.position, to.position - from.position);
      const at = this.#skip(span, from, index);
      const available = Math.min(frameLength(span, at, index) ?? 0, span.length - at);
      return offset + length <= available ? span.subarray(at + offset, at + offset + length) : null;
    });
  }

  truncateFrom(index: LogIndex): Promise<void> {
    return this.#use(async (file, segmentIndex) => {
      const { from, to } = segmentIndex.span(index, 0);
      const bytes = await readUpToBadBlock(file, from.position, to.position - from.position);
      const end = { index, position: from.position + this.#skip(bytes, from, index) };
      await this.removeIndex();
      segmentIndex.truncateAt(end);
      this.#end = end;
      this.#paddedTo = 0;
      await file.truncate(end.position);
      await file.sync();
    });
  }

  async saveIndex(): Promise<void> {
    if (this.unindexedBytes === 0) return;
    await this.#use((_file, segmentIndex) =>
      replaceFile(this.#options.disk, this.#indexPath, wrap("OMQS", segmentIndex.encode())),
    );
    this.#indexedBytes = this.#end.position;
  }

  /** Deletes the index file, so that the next inspection checks every frame. */
  async removeIndex(): Promise<void> {
    await this.#options.disk.remove(this.#indexPath);
    await this.#options.disk.syncDirectory(dirname(this.path));
    this.#indexedBytes = HEADER_BYTES;
  }

  async remove(): Promise<void> {
    await this.removeIndex();
    await this.release();
    await this.#options.disk.remove(this.path);
    await this.#options.disk.syncDirectory(dirname(this.path));
  }

  /**
   * Frees the file handle and the index in memory, unless they are in use. The next use loads them again.
   */
  async release(): Promise<void> {
    if (this.#users > 0) return;
    const opening = this.#opening;
    this.#opening = this.#opened = null;
    const opened = await opening?.catch(() => null);
    await opened?.file.close();
  }

  async #use<T>(action: (file: DiskFile, segmentIndex: SegmentIndex) => Promise<T>): Promise<T> {
    this.#users++;
    try {
      const { file, segmentIndex } = (this.#opened ??= await (this.#opening ??= this.#open()));
      return await action(file, segmentIndex);
    } finally {
      this.#users--;
    }
  }

  async #open(): Promise<OpenSegment> {
    const file = await this.#options.disk.open(this.path);
    if (file === null) throw new StoreCorrupted(this.path, "is missing");
    try {
      this.#checkHeader(await readUpToBadBlock(file, 0, HEADER_BYTES));
      const size = await file.size();
      const saved = this.#options.trustIndexFiles
        ? await readWrapped(this.#options.disk, this.#indexPath, "OMQS")
        : "missing";
      let segmentIndex =
        typeof saved === "string" ? null : parseVerified(this.#indexPath, () => SegmentIndex.decode(saved));
      if (
        segmentIndex === null ||
        segmentIndex.end.position > size ||
        (!this.#inspected && (await endsInZeros(file, size, segmentIndex)))
      )
        segmentIndex = new SegmentIndex({ index: this.firstIndex, position: HEADER_BYTES });
      this.#indexedBytes = segmentIndex.end.position;
      await scan(file, size, segmentIndex);
      if (this.#inspected && segmentIndex.end.index < this.nextIndex)
        throw this.#corruptedAt(segmentIndex.end.index, segmentIndex.end.position);
      return { file, segmentIndex };
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  #checkHeader(bytes: Buffer): void {
    const header = unwrap("OMQL", bytes, this.path);
    if (header === null || header.length < 6 || header.readUIntLE(0, 6) !== this.firstIndex)
      throw new StoreCorrupted(this.path, "has no valid header");
    if (header.toString("latin1", 6).replaceAll("\0", "") !== this.#options.storeId) throw foreignLog(this.path);
  }

  /** Where entry `index` starts in `bytes`, which were read from `from`. */
  #skip(bytes: Buffer, from: SparseIndexEntry, index: LogIndex): number {
    let at = 0;
    for (let next = from.index; next < index; next++) {
      const length = frameLength(bytes, at, next);
      if (length === null) throw this.#corruptedAt(next, from.position + at);
      at += length;
    }
    return at;
  }

  #corruptedAt(index: LogIndex, position: number): StoreCorrupted {
    return new StoreCorrupted(this.path, `fails its checksum at byte ${position} (entry ${index})`);
  }
}
