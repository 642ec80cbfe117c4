import { crc32 } from "@node-rs/crc32";
import { isSmallPart } from "@ordomq/protocol";
import type { Entry, LogIndex } from "@ordomq/raft";
import { LRUCache } from "lru-cache";
import type { BatchLocation } from "../state/observer.js";

const CACHE_BYTES = 12 * 1024 * 1024;
const ENTRY_OVERHEAD_BYTES = 256;
/** A load of several entries takes this much of the log, or one entry if that is larger. */
const LOAD_BYTES = 512 * 1024;
/**
 * An entry is loaded whole once this many batches have been read out of it one by one. Those reads have cost about as
 * much as the load will, so loading at worst doubles the work.
 */
const READS_BEFORE_LOAD = 12;
/** Once this many batches have been taken from a loaded entry, those within this many entries of it need no count. */
const POPULAR = { batches: 4 * READS_BEFORE_LOAD, entries: 32 } as const;
/** Reads that lie further apart than this many entries would not have shared a load. */
const COUNTED_ENTRIES = 256;

/** What the cache needs of the replicated log. `Replica` implements it. */
export interface CommittedLog {
  /** Never rejects. Returns null when corruption has made the entries unreadable. */
  read(index: LogIndex, maxBytes: number, through: LogIndex): Promise<Entry[] | null>;
  /** The bytes are not verified. */
  readRange(index: LogIndex, start: number, length: number): Promise<Buffer | null>;
  recentEntry(index: LogIndex): Entry | null;
}

interface CachedEntry {
  readonly entry: Entry;
  uses: number;
}

/**
 * Keeps the older log entries that many readers want, so that they share one read of the disk. That happens when many
 * consumer groups read the same batch, or when many queues have a batch in the same entry.
 *
 * Entries leave in the order in which they came. So those that share the buffer of one read leave together.
 */
export class EntryCache {
  readonly #log: CommittedLog;
  readonly #entries = new LRUCache<LogIndex, CachedEntry>({
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ entry }): number => entry.data.length + ENTRY_OVERHEAD_BYTES,
  });
  readonly #loads = new Map<LogIndex, Promise<Entry[] | null>>();
  /** The latest load of several entries, while it is under way. */
  #loadOfSeveral: Promise<unknown> | null = null;
  readonly #readCounts = new LRUCache<LogIndex, number>({ max: COUNTED_ENTRIES });
  /** The entry that has become popular most recently. */
  #popularIndex: LogIndex = -Infinity;

  constructor(log: CommittedLog) {
    this.#log = log;
  }

  /** The entry, if it is in memory. */
  peek(index: LogIndex): Entry | null {
    return this.#log.recentEntry(index) ?? this.#entries.peek(index)?.entry ?? null;
  }

  /** Like `peek`, for a caller that takes a batch from the entry. */
  use(index: LogIndex): Entry | null {
    const cached = this.#entries.peek(index);
    if (cached !== undefined && ++cached.uses === POPULAR.batches) this.#popularIndex = index;
    return this.#log.recentEntry(index) ?? cached?.entry ?? null;
  }

  /** Reads the entry without keeping it. The result is as for `load`. */
  read(index: LogIndex): Promise<Entry[] | null> {
    const entry = this.peek(index);
    return entry === null ? this.#log.read(index, 0, index) : Promise.resolve([entry]);
  }

  /** Reads and keeps the entry. The result is empty if the entry has expired, and null if the log is being repaired. */
  load(index: LogIndex): Promise<Entry[] | null> {
    return this.#load(index, 0, index);
  }

  /** Reads and keeps the entry, and some that follow it up to `through`. */
  async loadFrom(index: LogIndex, through: LogIndex): Promise<void> {
    // The readers of a topic's queues miss at nearly the same entry, and would each read the same stretch of the log.
    if (this.#loadOfSeveral !== null) await this.#loadOfSeveral;
    if (this.peek(index) !== null) return;
    const load = (this.#loadOfSeveral = this.#load(index, LOAD_BYTES, through));
    await load;
    if (this.#loadOfSeveral === load) this.#loadOfSeveral = null;
  }

  /** Counts a read of one batch of the entry, and returns whether the entry is now worth loading. */
  countRead(index: LogIndex): boolean {
    if (Math.abs(index - this.#popularIndex) <= POPULAR.entries) return true;
    const count = (this.#readCounts.get(index) ?? 0) + 1;
    this.#readCounts.set(index, count);
    return count > READS_BEFORE_LOAD;
  }

  /** Reads just this batch out of a shared entry. Returns null unless it passes its checksum. */
  async readRecords({ entryIndex, position, bytes, checksum }: BatchLocation): Promise<Buffer | null> {
    const records = await this.#log.readRange(entryIndex, position, bytes);
    return records?.length === bytes && crc32(records) === checksum ? records : null;
  }

  #load(index: LogIndex, maxBytes: number, through: LogIndex): Promise<Entry[] | null> {
    let load = this.#loads.get(index);
    if (load === undefined) {
      load = this.#log.read(index, maxBytes, through).then((entries) => {
        this.#loads.delete(index);
        this.#readCounts.delete(index);
        if (entries !== null) this.#keep(entries.filter((entry) => !this.#entries.has(entry.index)));
        return entries;
      });
      this.#loads.set(index, load);
    }
    return load;
  }

  /** The entries come from one read, and are copied if they would keep a much larger buffer in memory. */
  #keep(entries: readonly Entry[]): void {
    const bytes = entries.reduce((sum, { data }) => sum + data.length, 0);
    for (const entry of entries) {
      const copies = isSmallPart(bytes, entry.data.buffer);
      this.#entries.set(entry.index, { entry: copies ? { ...entry, data: Buffer.from(entry.data) } : entry, uses: 0 });
    }
  }
}
