/**
 * The interface between the indexes and their key-value store, which is LevelDB in a broker and a map in the simulator.
 */

export type Pair = readonly [key: Buffer, value: Buffer];

/** A null value deletes its key. */
export type Edit = readonly [key: Buffer, value: Buffer | null];

/** A sorted key-value store. It may lose or corrupt anything, since the log can rebuild all that it holds. */
export interface IndexStore {
  /** Pairs with `from <= key < to`, in order. */
  scan(from: Buffer, to: Buffer, limit: number): Promise<Pair[]>;
  get(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]>;
  /** Writes atomically. `sync` asks for this write, and those before it, to survive a power cut. */
  write(edits: readonly Edit[], sync: boolean): Promise<void>;
  /** Leaves the store empty and usable, whatever state it was in. */
  wipe(): Promise<void>;
  close(): Promise<void>;
}

/** The index does not agree with the log, or cannot be used. */
export class IndexCorrupted extends Error {
  override readonly name = "IndexCorrupted";
}
