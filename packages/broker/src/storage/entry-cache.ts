import { crc32 } from "@node-rs/crc32";
import { asBuffer } from "@ordomq/protocol";
import type { Entry, LogIndex } from "@ordomq/raft";
import { LRUCache } from "lru-cache";
import type { BatchLocation } from "../state/observer.js";

const CACHE_BYTES = 12 * 1024 * 1024;
const ENTRY_OVERHEAD_BYTES = 256;
/** A load takes this much of the log, or one entry if that is larger. */
const LOAD_BYTES = 256 * 1024;
/**
 * An entry is loaded whole once this many batches have been read out of it one by one. Those reads have cost about as
 * much as the load will, so loading at worst doubles the work.
 */
const READS_BEFORE_LOAD = 12;
const COUNTED_ENTRIES = 1024;

/** What the cache needs of the replicated log. `Replica` implements it. */
export interface CommittedLog {
  /** Returns null when corruption has made the entries unreadable. */
  read(index: LogIndex, maxBytes: number, through: LogIndex): Promise<Entry[] | null>;
  /** The bytes are not verified. */
  readRange(index: LogIndex, start: number, length: number): Promise<Buffer | null>;
  recentEntry(index: LogIndex): Entry | null;
}

/**
 * Keeps the older log entries that many readers want, so that they share one read of the disk. That happens when many
 * consumer groups read the same batch, or when many queues have a batch in the same entry.
 */
export class EntryCache {
  readonly #log: CommittedLog;
  readonly #entries = new LRUCache<LogIndex, Entry>({
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ data }): number => data.length + ENTRY_OVERHEAD_BYTES,
  });
  readonly #loads = new Map<LogIndex, Promise<Entry[] | null>>();
  readonly #readCounts = new LRUCache<LogIndex, number>({ max: COUNTED_ENTRIES });

  constructor(log: CommittedLog) {
    this.#log = log;
  }

  /** The entry, if it is in memory. */
  peek(index: LogIndex): Entry | null {
    return this.#log.recentEntry(index) ?? this.#entries.get(index) ?? null;
  }

  /** Reads the entry without keeping it. The result is as for `load`. */
  read(index: LogIndex): Promise<Entry[] | null> {
    const entry = this.peek(index);
    return entry === null ? this.#log.read(index, 0, index) : Promise.resolve([entry]);
  }

  /**
   * Reads and keeps the entry, and some that follow it up to `through`. The result is empty if the entry has expired,
   * and null if the log is being repaired.
   */
  load(index: LogIndex, through: LogIndex): Promise<Entry[] | null> {
    let load = this.#loads.get(index);
    if (load === undefined) {
      load = this.#log.read(index, through === index ? 0 : LOAD_BYTES, through).then((entries) => {
        this.#loads.delete(index);
        this.#readCounts.delete(index);
        const kept = entries?.map((entry) => ({ ...entry, data: withOwnMemory(entry.data) })) ?? null;
        for (const entry of kept ?? []) this.#entries.set(entry.index, entry);
        return kept;
      });
      this.#loads.set(index, load);
    }
    return load;
  }

  /** Counts a read of one batch of the entry, and returns whether the entry is now worth loading. */
  countRead(index: LogIndex): boolean {
    const count = (this.#readCounts.get(index) ?? 0) + 1;
    this.#readCounts.set(index, count);
    return count > READS_BEFORE_LOAD;
  }

  /** Reads just this batch out of a shared entry. Returns null unless it passes its checksum. */
  async readRecords({ entryIndex, position, bytes, checksum }: BatchLocation): Promise<Buffer | null> {
    const records = await this.#log.readRange(entryIndex, position, bytes);
    return records?.length === bytes && crc32(records) === checksum ? records : null;
  }
}

/** Copies a small view of a large buffer, so that keeping it does not keep that buffer in memory. */
export function withOwnMemory(bytes: Uint8Array): Buffer {
  return 2 * bytes.length < bytes.buffer.byteLength ? Buffer.from(bytes) : asBuffer(bytes);
}
