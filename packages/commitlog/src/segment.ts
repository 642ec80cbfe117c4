import { dirname, join } from "node:path";
import type { Entry, LogIndex, LogPoint } from "@ordomq/raft";
import { type Disk, type DiskFile, readSound, withFile } from "./disk.js";
import { ENVELOPE_BYTES, readWrapped, replaceFile, understood, unwrap, wrap } from "./envelope.js";
import { FRAME_HEADER_BYTES, frameEntry, frameHeader, frameLength, holdsFrameHeader } from "./frame.js";
import { type Landmark, SegmentMap } from "./segment-map.js";
import { foreignLog, StoreDamaged, Unconfirmed } from "./store-error.js";

const STORE_ID_BYTES = 32;
const HEADER_BYTES = ENVELOPE_BYTES + 6 + STORE_ID_BYTES;
const SCAN_CHUNK_BYTES = 4 * 1024 * 1024;
/**
 * A sync that does not grow its file avoids a write to the file system's journal. So a small append writes zeros after
 * its entries, an eighth of the segment's size. A large append does not, since each byte would be written twice.
 */
const ZEROS = Buffer.alloc(1024 * 1024);
const SMALL_APPEND_BYTES = 128 * 1024;
/** With less free space than this, the zeros would take space that acks and retention need. */
const AMPLE_FREE_BYTES = 64 * ZEROS.length;
const FILE_NAME = /^(\d{20})\.log$/;

export interface SegmentHome {
  readonly disk: Disk;
  readonly directory: string;
  readonly storeId: string;
  /** If false, opening a segment ignores its index file and checks every frame. */
  readonly trustMaps: boolean;
}

export function segmentPath(directory: string, firstIndex: LogIndex): string {
  return join(directory, `${String(firstIndex).padStart(20, "0")}.log`);
}

/** The first index of each segment in a directory, in order. */
export async function listSegments(disk: Disk, directory: string): Promise<LogIndex[]> {
  const names = await disk.list(directory);
  return names.flatMap((name) => (FILE_NAME.test(name) ? [Number.parseInt(name, 10)] : [])).toSorted((a, b) => a - b);
}

/**
 * One file of the log. An index file (`.map`) beside it saves a scan at start. The index file is disposable, and only
 * ever describes frames that are durable.
 */
export class Segment {
  readonly firstIndex: LogIndex;
  readonly path: string;
  readonly #home: SegmentHome;
  readonly #mapPath: string;
  #file: Promise<DiskFile> | null = null;
  #map: SegmentMap | null = null;
  #users = 0;
  #mappedBytes = HEADER_BYTES;
  #end: Landmark;
  #inspected = false;
  /** No more zeros are written until the frames pass this position. */
  #paddedTo = 0;

  constructor(home: SegmentHome, firstIndex: LogIndex) {
    this.firstIndex = firstIndex;
    this.path = segmentPath(home.directory, firstIndex);
    this.#mapPath = this.path.replace(/log$/, "map");
    this.#home = home;
    this.#end = { index: firstIndex, position: HEADER_BYTES };
  }

  get nextIndex(): LogIndex {
    return this.#end.index;
  }

  get bytes(): number {
    return this.#end.position;
  }

  /** How many bytes a restart would have to scan. */
  get unmappedBytes(): number {
    return this.#end.position - this.#mappedBytes;
  }

  async create(): Promise<void> {
    const header = Buffer.alloc(6 + STORE_ID_BYTES);
    header.writeUIntLE(this.firstIndex, 0, 6);
    header.write(this.#home.storeId, 6, "latin1");
    // An index file can outlive a segment that was lost.
    await this.#home.disk.remove(this.#mapPath);
    await replaceFile(this.#home.disk, this.path, wrap("OMQL", header));
    this.#inspected = true;
  }

  /** Finds where the valid frames end, and changes nothing. */
  inspect(): Promise<{ termStarts: readonly LogPoint[]; changes: readonly Entry[] }> {
    return this.#use((_file, map) => {
      this.#end = map.end;
      this.#inspected = true;
      return Promise.resolve({ termStarts: [...map.termStarts.points], changes: [...map.changes] });
    });
  }

  /** Throws unless the path still leads to a file with a valid header. An open handle would not notice a deletion. */
  async checkName(): Promise<void> {
    const header = await withFile(this.#home.disk, this.path, (file) => readSound(file, 0, HEADER_BYTES));
    if (header === null) throw new StoreDamaged(this.path, "is missing");
    this.#checkHeader(header);
  }

  /** Whether entry `first`, or the header of a later entry up to `last`, lies beyond the valid frames. */
  async strands(first: LogIndex, last: LogIndex): Promise<boolean> {
    const found = await withFile(this.#home.disk, this.path, async (file) => {
      // The read that ended the log may have been the only bad one.
      const { position } = this.#end;
      const whole = frameLength(await readSound(file, position, FRAME_HEADER_BYTES), 0, first);
      if (whole !== null && frameEntry(await readSound(file, position, whole), 0, whole) !== null) return true;
      for (let at = this.#end.position, size = await file.size(); at < size; at += SCAN_CHUNK_BYTES) {
        const length = Math.min(SCAN_CHUNK_BYTES + FRAME_HEADER_BYTES, size - at);
        const bytes = await readSound(file, at, length);
        // What cannot be read now may be read again later.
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
  confirmFrom(index: LogIndex): Promise<void> {
    return this.#use(async (file, map) => {
      const end = this.#end.position;
      const start = index < this.nextIndex ? map.span(Math.max(index, this.firstIndex), 0).from.position : end;
      // What the index file covers is durable. The rest has just been scanned, and a failed read must not skip it.
      for (let at = Math.max(start, this.#mappedBytes); at < end; at += SCAN_CHUNK_BYTES) {
        const length = Math.min(SCAN_CHUNK_BYTES, end - at);
        const bytes = await readSound(file, at, length);
        if (bytes.length < length) throw new Unconfirmed(this.path, `cannot be read at byte ${at + bytes.length}`);
        await file.write(at, [bytes]);
      }
      await file.sync();
    });
  }

  /** Drops whatever follows the valid frames. */
  trim(): Promise<void> {
    return this.#use(async (file) => {
      // An index file that was ignored for being ahead of the segment would seem valid once the segment has grown.
      if (this.#mappedBytes === HEADER_BYTES) await this.removeMap();
      this.#paddedTo = 0;
      await file.truncate(this.#end.position);
      await file.sync();
    });
  }

  /** Resolves once the entries are durable. The segment will take no entry beyond `fullBytes`. */
  append(entries: readonly Entry[], fullBytes: number): Promise<void> {
    return this.#use(async (file, map) => {
      const chunks = entries.flatMap((entry) => [frameHeader(entry), entry.data]);
      const end = chunks.reduce((sum, chunk) => sum + chunk.length, this.bytes);
      const small = Math.min(SMALL_APPEND_BYTES, fullBytes / 32);
      const padding = Math.min(ZEROS.length, Math.floor(end / 8), fullBytes - end);
      if (end > this.#paddedTo && end - this.bytes < small && padding >= small) {
        this.#paddedTo = end + padding;
        const { freeBytes } = await this.#home.disk.space(this.#home.directory);
        if (freeBytes >= AMPLE_FREE_BYTES) chunks.push(ZEROS.subarray(0, padding));
      }
      await file.write(this.#end.position, chunks);
      await file.sync();
      for (const entry of entries) map.add(entry, FRAME_HEADER_BYTES + entry.data.length);
      this.#end = map.end;
    });
  }

  /** Verified entries from `index` on: at least one, and up to about `maxBytes`. */
  read(index: LogIndex, maxBytes: number, through: LogIndex): Promise<Entry[]> {
    return this.#use(async (file, map) => {
      const { from, to } = map.span(index, maxBytes);
      const bytes = await readSound(file, from.position, to.position - from.position);
      const entries: Entry[] = [];
      const start = this.#skip(bytes, from, index);
      const last = Math.min(to.index - 1, through);
      for (let at = start, next = index; next === index || (next <= last && at - start < maxBytes); next++) {
        const length = frameLength(bytes, at, next);
        const entry = length === null ? null : frameEntry(bytes, at, length);
        if (length === null || entry === null) throw this.#damagedAt(next, from.position + at);
        entries.push(entry);
        at += length;
      }
      return entries;
    });
  }

  truncateFrom(index: LogIndex): Promise<void> {
    return this.#use(async (file, map) => {
      const { from, to } = map.span(index, 0);
      const bytes = await readSound(file, from.position, to.position - from.position);
      const end = { index, position: from.position + this.#skip(bytes, from, index) };
      await this.removeMap();
      map.cutAt(end);
      this.#end = end;
      this.#paddedTo = 0;
      await file.truncate(end.position);
      await file.sync();
    });
  }

  async saveMap(): Promise<void> {
    if (this.unmappedBytes === 0) return;
    await this.#use((_file, map) => replaceFile(this.#home.disk, this.#mapPath, wrap("OMQS", map.encode())));
    this.#mappedBytes = this.#end.position;
  }

  /** The next inspection then checks every frame. */
  async removeMap(): Promise<void> {
    await this.#home.disk.remove(this.#mapPath);
    await this.#home.disk.syncDirectory(dirname(this.path));
    this.#mappedBytes = HEADER_BYTES;
  }

  async remove(): Promise<void> {
    await this.removeMap();
    await this.release();
    await this.#home.disk.remove(this.path);
    await this.#home.disk.syncDirectory(dirname(this.path));
  }

  /**
   * Frees the file handle and the index in memory, and returns false if they are in use. The next use loads them again.
   */
  async release(): Promise<boolean> {
    if (this.#users > 0) return false;
    const opening = this.#file;
    this.#file = this.#map = null;
    const file = await opening?.catch(() => null);
    await file?.close();
    return true;
  }

  async #use<T>(action: (file: DiskFile, map: SegmentMap) => Promise<T>): Promise<T> {
    this.#users++;
    try {
      const file = await (this.#file ??= this.#open());
      if (this.#map === null) throw new Error(`${this.path} was released while in use`);
      return await action(file, this.#map);
    } finally {
      this.#users--;
    }
  }

  async #open(): Promise<DiskFile> {
    const file = await this.#home.disk.open(this.path);
    if (file === null) throw new StoreDamaged(this.path, "is missing");
    try {
      this.#checkHeader(await readSound(file, 0, HEADER_BYTES));
      const size = await file.size();
      const saved = this.#home.trustMaps ? await readWrapped(this.#home.disk, this.#mapPath, "OMQS") : "missing";
      let map = typeof saved === "string" ? null : understood(this.#mapPath, () => SegmentMap.decode(saved));
      if (map === null || map.end.position > size || (!this.#inspected && (await endsInZeros(file, size, map))))
        map = new SegmentMap({ index: this.firstIndex, position: HEADER_BYTES });
      this.#mappedBytes = map.end.position;
      await scan(file, size, map);
      if (this.#inspected && map.end.index < this.nextIndex) throw this.#damagedAt(map.end.index, map.end.position);
      this.#map = map;
      return file;
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  #checkHeader(bytes: Buffer): void {
    const header = unwrap("OMQL", bytes, this.path);
    if (header === null || header.length < 6 || header.readUIntLE(0, 6) !== this.firstIndex)
      throw new StoreDamaged(this.path, "has no sound header");
    if (header.toString("latin1", 6).replaceAll("\0", "") !== this.#home.storeId) throw foreignLog(this.path);
  }

  /** Where entry `index` starts in `bytes`, which were read from `from`. */
  #skip(bytes: Buffer, from: Landmark, index: LogIndex): number {
    let at = 0;
    for (let next = from.index; next < index; next++) {
      const length = frameLength(bytes, at, next);
      if (length === null) throw this.#damagedAt(next, from.position + at);
      at += length;
    }
    return at;
  }

  #damagedAt(index: LogIndex, position: number): StoreDamaged {
    return new StoreDamaged(this.path, `fails its checksum at byte ${position} (entry ${index})`);
  }
}

/** Extends the index over every valid frame that follows its end. */
async function scan(file: DiskFile, size: number, map: SegmentMap): Promise<void> {
  for (let wanted = SCAN_CHUNK_BYTES; map.end.position < size;) {
    const remaining = size - map.end.position;
    const bytes = await readSound(file, map.end.position, Math.min(wanted, remaining));
    let at = 0;
    let length = frameLength(bytes, at, map.end.index);
    if (length === null || length > remaining) return;
    while (length !== null && at + length <= bytes.length) {
      const entry = frameEntry(bytes, at, length);
      if (entry === null) return;
      map.add(entry, length);
      at += length;
      length = frameLength(bytes, at, map.end.index);
    }
    if (at === 0 && bytes.length < Math.min(wanted, remaining)) return;
    wanted = Math.max(SCAN_CHUNK_BYTES, length ?? 0);
  }
}

/** Whether the file has lost the last frames that its index lists, and is only long enough because of its padding. */
async function endsInZeros(file: DiskFile, size: number, map: SegmentMap): Promise<boolean> {
  if (size === map.end.position) return false;
  const tail = new SegmentMap(map.span(map.end.index - 1, 0).from);
  await scan(file, map.end.position, tail);
  return tail.end.index < map.end.index;
}
