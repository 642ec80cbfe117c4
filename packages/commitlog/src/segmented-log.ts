import { type Entry, invariant, type LogIndex, type LogPoint, TermStarts } from "@ordomq/raft";
import { FRAME_HEADER_BYTES } from "./frame.js";
import { listSegments, Segment, type SegmentHome } from "./segment.js";
import { damaged } from "./store-error.js";

/** Older segments that keep their file open and their map in memory. */
const OPEN_SEGMENTS = 8;
/** A restart after a crash scans at most about this much. */
const MAP_EVERY_BYTES = 128 * 1024 * 1024;

/** Entries in a row of segment files. Changes must not overlap one another; reads may overlap anything. */
export class SegmentedLog {
  readonly #home: SegmentHome;
  readonly #segmentBytes: number;
  readonly #segments: Segment[] = [];
  readonly #termStarts = new TermStarts();
  /** In order of last use. */
  readonly #open = new Set<Segment>();

  private constructor(home: SegmentHome, segmentBytes: number) {
    this.#home = home;
    this.#segmentBytes = segmentBytes;
  }

  /**
   * Opens a log that is known to have been durable through `mark`. Anything unsound after the mark is a torn write that
   * nobody was told of, and is dropped. A log that falls short of the mark is refused untouched.
   */
  static async open(home: SegmentHome, segmentBytes: number, mark: LogPoint): Promise<SegmentedLog> {
    const log = new SegmentedLog(home, segmentBytes);
    try {
      await log.#inspect();
      if (log.lastIndex < mark.index || log.pointAt(mark.index).term !== mark.term) {
        const problem = `is sound only through entry ${log.lastIndex}, but it was durable through entry ${mark.index}`;
        throw damaged(log.#segments.at(-1)?.path ?? home.directory, problem);
      }
      await home.disk.syncDirectory(home.directory);
      // A segment is synced before the next is created, so only the last can hold unsynced bytes.
      await log.#segments.at(-1)?.confirmFrom(mark.index + 1);
      return log;
    } catch (error) {
      await log.release();
      throw error;
    }
  }

  get lastIndex(): LogIndex {
    return (this.#segments.at(-1)?.nextIndex ?? 1) - 1;
  }

  get termStarts(): readonly LogPoint[] {
    return this.#termStarts.points;
  }

  pointAt(index: LogIndex): LogPoint {
    return { index, term: this.#termStarts.termAt(index) };
  }

  /** Resolves once the entries are durable. */
  async append(entries: readonly Entry[]): Promise<void> {
    invariant(
      entries.every((entry, i) => entry.index === this.lastIndex + 1 + i),
      "appended entries do not follow the log",
    );
    for (let rest = entries; rest.length > 0;) {
      const segment = await this.#segmentWithRoom();
      let bytes = segment.bytes;
      const filler = rest.findIndex((entry) => (bytes += FRAME_HEADER_BYTES + entry.data.length) >= this.#segmentBytes);
      const part = filler < 0 ? rest : rest.slice(0, filler + 1);
      await segment.append(part);
      for (const entry of part) this.#termStarts.add(entry);
      if (segment.unmappedBytes >= MAP_EVERY_BYTES) await segment.saveMap();
      rest = rest.slice(part.length);
    }
  }

  async truncateFrom(index: LogIndex): Promise<void> {
    // Last first, each durably, so that a power cut leaves no hole.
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
  }

  async read(index: LogIndex, maxBytes: number, through: LogIndex): Promise<Entry[]> {
    const segment = this.#segments.findLast(({ firstIndex }) => firstIndex <= index);
    invariant(segment !== undefined && index <= this.lastIndex, "reading outside the log", { index });
    const entries = await segment.read(index, maxBytes, through);
    await this.#touch(segment);
    return entries;
  }

  /** Spares the next start a scan. */
  async saveMap(): Promise<void> {
    await this.#segments.at(-1)?.saveMap();
  }

  async release(): Promise<void> {
    for (const segment of this.#segments) await segment.release();
  }

  async #inspect(): Promise<void> {
    for (const firstIndex of await listSegments(this.#home.disk, this.#home.directory)) {
      const segment = new Segment(this.#home, firstIndex);
      const previous = this.#segments.at(-1);
      if (firstIndex !== this.lastIndex + 1) {
        const problem = `is sound only through entry ${this.lastIndex}, and the next segment starts at ${firstIndex}`;
        throw damaged(previous?.path ?? this.#home.directory, problem);
      }
      await previous?.release();
      this.#segments.push(segment);
      for (const start of await segment.inspect()) this.#termStarts.add(start);
    }
  }

  async #segmentWithRoom(): Promise<Segment> {
    const last = this.#segments.at(-1);
    if (last !== undefined && (last.bytes < this.#segmentBytes || last.nextIndex === last.firstIndex)) return last;
    await last?.saveMap();
    const segment = new Segment(this.#home, this.lastIndex + 1);
    await segment.create();
    this.#segments.push(segment);
    if (last !== undefined) await this.#touch(last);
    return segment;
  }

  async #touch(segment: Segment): Promise<void> {
    if (segment === this.#segments.at(-1)) return;
    this.#open.delete(segment);
    this.#open.add(segment);
    for (const oldest of this.#open) {
      if (this.#open.size <= OPEN_SEGMENTS) return;
      if (await oldest.release()) this.#open.delete(oldest);
    }
  }
}
