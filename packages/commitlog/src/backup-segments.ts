import { join } from "node:path";
import type { Entry, LogIndex } from "@ordomq/raft";
import { frameHeader } from "./frame.js";
import { listSegments, Segment, segmentHeader, type SegmentOptions, segmentPath } from "./segment.js";
import { StoreCorrupted } from "./store-error.js";
import type { StoreLocation } from "./store-files.js";

interface Extent {
  readonly first: LogIndex;
  /** The index after the last valid entry. */
  readonly next: LogIndex;
  readonly bytes: number;
}

/**
 * The segments of a backup. Unlike those of a node, each is written whole and never changed. So an interrupted update
 * cannot harm one, and several backups can share one by hard links.
 */
export class BackupSegments {
  readonly #options: SegmentOptions;
  /** In log order. There can be gaps between them. */
  #intact: Extent[] = [];

  private constructor(options: SegmentOptions) {
    this.#options = options;
  }

  /** Checks every entry, and changes nothing. `lastIndex` is where the backup ends. */
  static async inspect(location: StoreLocation, storeId: string, lastIndex: LogIndex): Promise<BackupSegments> {
    const { disk, logDirectory: directory } = location;
    const segments = new BackupSegments({ disk, directory, storeId, trustIndexFiles: false });
    const firstIndexes = await listSegments(disk, directory);
    for (const [i, first] of firstIndexes.entries()) {
      const extent = await segments.#use(first, async (segment) => {
        await segment.inspect().catch((error: unknown) => error instanceof StoreCorrupted || Promise.reject(error));
        return { first, next: segment.nextIndex, bytes: segment.bytes };
      });
      // Only what follows a segment shows that it has lost no entries.
      const following = firstIndexes[i + 1] ?? Infinity;
      const isWhole = extent.next === following || (extent.next === lastIndex + 1 && extent.next < following);
      if (isWhole && extent.next > first) segments.#intact.push(extent);
    }
    return segments;
  }

  get bytes(): number {
    return this.#intact.reduce((sum, { bytes }) => sum + bytes, 0);
  }

  /** The last entry of any intact segment, or 0. */
  get lastIndex(): LogIndex {
    return (this.#intact.at(-1)?.next ?? 1) - 1;
  }

  /** The first entries of this range that no intact segment has, or null if there are none. */
  firstGap(start: LogIndex, through: LogIndex): { from: LogIndex; through: LogIndex } | null {
    let from = start;
    for (const { first, next } of this.#intact) if (first <= from && from < next) from = next;
    const following = this.#intact.find(({ first }) => first > from)?.first ?? Infinity;
    return from > through ? null : { from, through: Math.min(through, following - 1) };
  }

  /** Yields entries from `start` backwards, until a gap. */
  async *backwardsFrom(start: LogIndex): AsyncIterable<Entry> {
    let index = start;
    for (const { first, next } of this.#intact.toReversed()) {
      const segment = new Segment(this.#options, first);
      try {
        for (; first <= index && index < next; index--) yield* await segment.read(index, 0, index);
      } finally {
        await segment.release();
      }
    }
  }

  async termAt(index: LogIndex): Promise<number> {
    for await (const { term } of this.backwardsFrom(index)) return term;
    throw new StoreCorrupted(this.#options.directory, `lacks entry ${index}`);
  }

  /** Replaces the segments with hard links to the intact ones of a backup that has the same store id. */
  async shareWith(base: BackupSegments, link: (from: string, to: string) => Promise<void>): Promise<void> {
    const { disk, directory } = this.#options;
    await this.removeAllButFrom(Infinity);
    for (const { first } of base.#intact)
      await link(segmentPath(base.#options.directory, first), segmentPath(directory, first));
    await disk.syncDirectory(directory);
    this.#intact = [...base.#intact];
  }

  /** Writes a segment in place of any damaged one of that name, and resolves once it is durable. */
  async add(first: LogIndex, pages: AsyncIterable<readonly Entry[]>): Promise<void> {
    const { disk, directory, storeId } = this.#options;
    const path = segmentPath(directory, first);
    const extent = { first, next: first, bytes: 0 };
    const file = await disk.create(`${path}.tmp`);
    const append = async (chunks: readonly Uint8Array[]): Promise<void> => {
      await file.write(extent.bytes, chunks);
      extent.bytes += chunks.reduce((sum, { length }) => sum + length, 0);
    };
    try {
      await append([segmentHeader(storeId, first)]);
      for await (const entries of pages) {
        await append(entries.flatMap((entry) => [frameHeader(entry), entry.data]));
        extent.next += entries.length;
      }
      await file.sync();
    } catch (error) {
      await file.close();
      await disk.remove(`${path}.tmp`);
      throw error;
    }
    await file.close();
    await this.#use(first, (segment) => segment.removeIndex());
    await disk.rename(`${path}.tmp`, path);
    await disk.syncDirectory(directory);
    this.#intact = [...this.#intact, extent].toSorted((a, b) => a.first - b.first);
  }

  /** Removes the damaged segments, and those that end before the entry `index`. */
  async removeAllButFrom(index: LogIndex): Promise<void> {
    const { disk, directory } = this.#options;
    this.#intact = this.#intact.filter(({ next }) => next > index);
    const kept = new Set(this.#intact.map(({ first }) => first));
    for (const first of await listSegments(disk, directory))
      if (!kept.has(first)) await this.#use(first, (segment) => segment.remove());
  }

  /** Removes what a crash has left of a segment that was being written. */
  async removeUnfinished(): Promise<void> {
    const { disk, directory } = this.#options;
    for (const name of await disk.list(directory))
      if (/^\d{20}\.log\.tmp$/.test(name)) await disk.remove(join(directory, name));
    // A crash may also have come between a rename and its sync.
    await disk.syncDirectory(directory);
  }

  async #use<T>(first: LogIndex, action: (segment: Segment) => Promise<T>): Promise<T> {
    const segment = new Segment(this.#options, first);
    return action(segment).finally(() => segment.release());
  }
}
