import { type Entry, invariant, type LogIndex, type LogPoint, TermStarts } from "@ordomq/raft";
import { LRUCache } from "lru-cache";
import { FRAME_HEADER_BYTES } from "./frame.js";
import { KeyedSemaphore } from "./keyed-semaphore.js";
import { listSegments, Segment, type SegmentOptions } from "./segment.js";
import { StoreCorrupted } from "./store-error.js";

/** How many older segments keep their file open and their index in memory. */
const OPEN_SEGMENTS = 8;
/** How many more older segments may be read at once. Each opens its file, and for a moment its index file. */
const SEGMENTS_IN_USE = 8;
/**
 * The most files that a log has open, whatever its size. The last four are the newest segment and files being written.
 */
export const LOG_DESCRIPTORS = OPEN_SEGMENTS + 2 * SEGMENTS_IN_USE + 4;
/** A restart after a crash scans at most about this much. */
const SAVE_INDEX_EVERY_BYTES = 128 * 1024 * 1024;

/** The log as a sequence of segment files. Changes must not overlap one another, but reads may overlap anything. */
export class SegmentedLog {
  readonly #options: SegmentOptions;
  readonly #segmentBytes: number;
  readonly #segments: Segment[] = [];
  readonly #termStarts = new TermStarts();
  #membershipChanges: Entry[] = [];
  /** The last entry that the snapshot covers. The first segment may begin before it. */
  #snapshotPoint: LogPoint = { index: 0, term: 0 };
  /** Segments that the snapshot covers completely, and that are yet to be removed. */
  readonly #expired: Segment[] = [];
  /** The older segments that were used most recently, and are kept open. */
  readonly #open = new LRUCache<Segment, Segment>({ max: OPEN_SEGMENTS });
  readonly #inUse = new KeyedSemaphore<Segment>(SEGMENTS_IN_USE);
  /** Segments that lie beyond corruption. Null once those segments and any torn tail have been removed. */
  #detached: Segment[] | null = [];
  #unreadable: StoreCorrupted | null = null;

  private constructor(options: SegmentOptions, segmentBytes: number) {
    this.#options = options;
    this.#segmentBytes = segmentBytes;
  }

  /**
   * Finds the valid entries that follow the snapshot without a gap, and changes nothing. Whatever follows them stays on
   * the disk until the log is first changed, so nothing is deleted before a leader begins to repair the node.
   */
  static async inspect(
    options: SegmentOptions,
    segmentBytes: number,
    snapshotPoint: LogPoint | null,
  ): Promise<SegmentedLog> {
    const log = new SegmentedLog(options, segmentBytes);
    try {
      await log.#inspect(snapshotPoint ?? log.#snapshotPoint);
      return log;
    } catch (error) {
      await log.release();
      throw error;
    }
  }

  get lastIndex(): LogIndex {
    return (this.#segments.at(-1)?.nextIndex ?? this.#snapshotPoint.index + 1) - 1;
  }

  /** The first index of each segment. */
  get segmentFirstIndexes(): LogIndex[] {
    return this.#segments.map(({ firstIndex }) => firstIndex);
  }

  get bytes(): number {
    return this.#segments.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  get membershipChanges(): readonly Entry[] {
    return this.#membershipChanges;
  }

  get termStarts(): readonly LogPoint[] {
    return this.#termStarts.points;
  }

  pointAt(index: LogIndex): LogPoint {
    return { index, term: this.#termStarts.termAt(index) };
  }

  holds({ index, term }: LogPoint): boolean {
    return index >= this.#snapshotPoint.index && index <= this.lastIndex && this.#termStarts.termAt(index) === term;
  }

  /** Like `holds`, but also true of any point before the snapshot. */
  reaches(point: LogPoint): boolean {
    return point.index < this.#snapshotPoint.index || this.holds(point);
  }

  /**
   * Returns the corruption that keeps the log from reaching the watermark, or null. Anything invalid after the
   * watermark counts as a torn write. If it was committed, other voters have it.
   */
  checkReaches(durableWatermark: LogPoint): StoreCorrupted | null {
    if (this.reaches(durableWatermark)) return null;
    const problem = `is valid only through entry ${this.lastIndex}, but it was durable through entry ${durableWatermark.index}`;
    return this.#unreadable ?? new StoreCorrupted(this.#segments.at(-1)?.path ?? this.#options.directory, problem);
  }

  /** Whether entries up to `through` survive beyond the corruption that ends the log. */
  async hasEntriesPastEnd(through: LogIndex): Promise<boolean> {
    for (const segment of [...this.#segments.slice(-1), ...(this.#detached ?? [])]) {
      if (await segment.hasEntriesPastEnd(this.lastIndex + 1, through)) return true;
    }
    return false;
  }

  /** Makes the whole log durable, given that the entries before `index` already are. */
  async makeDurableFrom(index: LogIndex): Promise<void> {
    await this.#options.disk.syncDirectory(this.#options.directory);
    // A segment is synced before the next is created, so only the last can hold unsynced bytes.
    await this.#segments.at(-1)?.makeDurableFrom(index);
  }

  /** Resolves once the entries are durable. */
  async append(entries: readonly Entry[]): Promise<void> {
    if (this.#detached !== null && entries.length > 0) await this.#dropDetached();
    invariant(
      entries.every((entry, i) => entry.index === this.lastIndex + 1 + i),
      "appended entries do not follow the log",
    );
    for (let rest = entries; rest.length > 0;) {
      const segment = this.#segmentWithRoom() ?? (await this.#addSegment());
      let bytes = segment.bytes;
      const lastToFit = rest.findIndex(
        (entry) => (bytes += FRAME_HEADER_BYTES + entry.data.length) >= this.#segmentBytes,
      );
      const part = lastToFit < 0 ? rest : rest.slice(0, lastToFit + 1);
      await segment.append(part, this.#segmentBytes);
      for (const entry of part) {
        this.#termStarts.add(entry);
        if (entry.kind === "members") this.#membershipChanges.push(entry);
      }
      if (segment.unindexedBytes >= SAVE_INDEX_EVERY_BYTES) await segment.saveIndex();
      rest = rest.slice(part.length);
    }
  }

  async truncateFrom(index: LogIndex): Promise<void> {
    await this.#dropDetached();
    // Segments are removed from the last backwards, each durably, so that a power cut leaves no gap.
    for (let last = this.#segments.at(-1); last !== undefined && last.nextIndex > index; last = this.#segments.at(-1)) {
      if (last.firstIndex > index) {
        this.#segments.pop();
        this.#open.delete(last);
        await last.remove();
      } else {
        await last.truncateFrom(index);
      }
    }
    this.#termStarts.truncateFrom(index);
    this.#membershipChanges = this.#membershipChanges.filter((change) => change.index < index);
  }

  /** Call this once the snapshot is durable. The log must hold the snapshot's last entry, or end before it. */
  compactTo(snapshotPoint: LogPoint): void {
    const holdsPoint = this.holds(snapshotPoint);
    const expired = holdsPoint
      ? this.#segments.findLastIndex(({ firstIndex }) => firstIndex <= snapshotPoint.index + 1)
      : Infinity;
    for (const segment of this.#segments.splice(0, expired)) {
      this.#open.delete(segment);
      this.#expired.push(segment);
    }
    if (!holdsPoint) this.#termStarts.truncateFrom(1);
    this.#termStarts.compactTo(snapshotPoint);
    this.#membershipChanges = this.#membershipChanges.filter(({ index }) => index > snapshotPoint.index);
    this.#snapshotPoint = snapshotPoint;
  }

  /** The segments that no later read or change will touch. The caller removes them. */
  takeExpired(): Segment[] {
    return this.#expired.splice(0);
  }

  /** The result is empty if the entry was deleted with its segment. */
  async read(index: LogIndex, maxBytes: number, through: LogIndex): Promise<Entry[]> {
    const segment = this.#segments.findLast(({ firstIndex }) => firstIndex <= index);
    if (segment === undefined && index <= this.#snapshotPoint.index) return [];
    invariant(segment !== undefined && index <= this.lastIndex, "reading outside the log", { index });
    const read = (): Promise<Entry[]> => segment.read(index, maxBytes, through).finally(() => this.#touch(segment));
    return segment === this.#segments.at(-1) ? read() : this.#inUse.run(segment, read);
  }

  /** See `CommitLog.readRange`. */
  async readRange(index: LogIndex, start: number, length: number): Promise<Buffer | null> {
    const segment = this.#segments.findLast(({ firstIndex }) => firstIndex <= index);
    if (segment === undefined || index > this.lastIndex) return null;
    const read = (): Promise<Buffer | null> =>
      segment.readRange(index, start, length).finally(() => this.#touch(segment));
    try {
      return await (segment === this.#segments.at(-1) ? read() : this.#inUse.run(segment, read));
    } catch {
      return null;
    }
  }

  /** Checks the file that begins with entry `index`, if one does. */
  async checkSegmentAt(index: LogIndex): Promise<void> {
    await this.#segments.find(({ firstIndex }) => firstIndex === index)?.checkFile();
  }

  /** Makes the next inspection check every frame of this file. */
  async discardIndexOf(path: string): Promise<void> {
    await this.#segments.find((segment) => segment.path === path)?.removeIndex();
  }

  /** Saves the last segment's index, so that the next start need not scan it. */
  async saveIndex(): Promise<void> {
    await this.#segments.at(-1)?.saveIndex();
  }

  async release(): Promise<void> {
    for (const segment of [...this.#segments, ...this.#expired]) await segment.release();
  }

  async #inspect(snapshotPoint: LogPoint): Promise<void> {
    const firstIndexes = await listSegments(this.#options.disk, this.#options.directory);
    const first =
      firstIndexes.findLast((firstIndex) => firstIndex <= snapshotPoint.index + 1) ?? snapshotPoint.index + 1;
    for (const firstIndex of firstIndexes) {
      const segment = new Segment(this.#options, firstIndex);
      const previous = this.#segments.at(-1);
      const follows = firstIndex === (previous?.nextIndex ?? first) && this.#detached?.length === 0;
      const found = follows ? await segment.inspect().catch((error: unknown) => this.#recordUnreadable(error)) : null;
      // A power cut can leave behind a log that the snapshot has replaced.
      if (found === null || segment.nextIndex <= snapshotPoint.index) {
        await segment.release();
        (firstIndex < first ? this.#expired : this.#detached)?.push(segment);
        continue;
      }
      this.#segments.push(segment);
      await previous?.release();
      for (const point of found.termStarts) this.#termStarts.add(point);
      this.#membershipChanges.push(...found.membershipChanges.filter(({ index }) => index > snapshotPoint.index));
    }
    this.#snapshotPoint = snapshotPoint;
    if (snapshotPoint.index === 0) return;
    const later = this.#termStarts.points.filter(({ index }) => index > snapshotPoint.index);
    this.#termStarts.truncateFrom(1);
    for (const point of [snapshotPoint, ...later]) this.#termStarts.add(point);
  }

  #recordUnreadable(error: unknown): null {
    if (!(error instanceof StoreCorrupted)) throw error;
    this.#unreadable = error;
    return null;
  }

  async #dropDetached(): Promise<void> {
    if (this.#detached === null) return;
    for (const segment of this.#detached.toReversed()) await segment.remove();
    await this.#segments.at(-1)?.trim();
    this.#detached = null;
  }

  #segmentWithRoom(): Segment | null {
    const last = this.#segments.at(-1);
    return last !== undefined && (last.bytes < this.#segmentBytes || last.nextIndex === last.firstIndex) ? last : null;
  }

  async #addSegment(): Promise<Segment> {
    const last = this.#segments.at(-1);
    await last?.saveIndex();
    const segment = new Segment(this.#options, this.lastIndex + 1);
    await segment.create();
    this.#segments.push(segment);
    if (last !== undefined) await this.#touch(last);
    return segment;
  }

  async #touch(segment: Segment): Promise<void> {
    if (segment === this.#segments.at(-1) || segment.firstIndex < (this.#segments[0]?.firstIndex ?? Infinity)) return;
    const evicted = this.#open.size === OPEN_SEGMENTS && !this.#open.has(segment) ? this.#open.pop() : undefined;
    this.#open.set(segment, segment);
    // A segment that is being read stays open. That read ends with a call of this method, which caches it again.
    await evicted?.release();
  }
}
