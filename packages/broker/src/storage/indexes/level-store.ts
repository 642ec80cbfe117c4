/**
 * Implements `IndexStore` on LevelDB. Operations wait out a shortage of disk space or file descriptors, so that a
 * shortage is not mistaken for corruption.
 */
import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { setImmediate } from "node:timers/promises";
import { type Ballast, isShortage } from "@ordomq/commitlog";
import { ClassicLevel } from "classic-level";
import type { Edit, IndexStore, Pair } from "./index-store.js";
import { tablesAreValid } from "./level-tables.js";

/**
 * How many tables LevelDB caches. It memory-maps up to 1,000 tables, and keeps a file descriptor open for each further
 * one. This limit stays below 1,000 to leave room for tables that a compaction or a scan still holds.
 */
const MAX_OPEN_TABLES = 900;
/**
 * The most files that LevelDB has open: its lock, info log, manifest and write-ahead log, a table or two being written,
 * and a table being mapped on each thread.
 */
export const INDEX_DESCRIPTORS = 16;

/** A large write is gathered over several turns of the event loop, so that it delays no heartbeat and no send. */
const EDITS_PER_TURN = 2048;

/** A scan takes one trip to the thread pool for this many bytes. */
const SCAN_STEP_BYTES = 256 * 1024;

type Retries = Pick<Ballast, "retryOnShortage" | "retryOnNoDescriptors">;

const NO_RETRIES: Retries = { retryOnShortage: (write) => write(), retryOnNoDescriptors: (action) => action() };

export class LevelStore implements IndexStore {
  readonly #directory: string;
  readonly #database: ClassicLevel<Buffer, Buffer>;
  readonly #retries: Retries;
  /** LevelDB refuses every write after one has failed, until it is opened again. */
  #reopening: Promise<void> | null = null;

  private constructor(directory: string, retries: Retries) {
    this.#retries = retries;
    this.#directory = directory;
    this.#database = new ClassicLevel(directory, {
      keyEncoding: "buffer",
      valueEncoding: "buffer",
      compression: false,
      maxOpenFiles: MAX_OPEN_TABLES,
    });
  }

  /** A database with a corrupt table is emptied here. With any other corruption, the first use of the store fails. */
  static async open(directory: string, retries: Retries = NO_RETRIES): Promise<LevelStore> {
    if (!(await tablesAreValid(directory))) await ClassicLevel.destroy(directory);
    const store = new LevelStore(directory, retries);
    // Opening writes a table and a manifest. If that finds no space, a valid index must not be taken for corrupt.
    await store.#open().catch((error: unknown) => (isShortage(error) ? Promise.reject(error) : undefined));
    return store;
  }

  scan(from: Buffer, to: Buffer, limit: number): Promise<Pair[]> {
    const options = { gte: from, lt: to, limit, highWaterMarkBytes: SCAN_STEP_BYTES };
    return this.#read(() => this.#database.iterator(options).all());
  }

  get(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]> {
    return this.#read(() => this.#database.getMany([...keys]));
  }

  /** On a full disk, the write waits for space. */
  async write(edits: readonly Edit[], sync: boolean): Promise<void> {
    let onReopened: (() => void) | undefined;
    const attempt = async (): Promise<void> => {
      if (onReopened !== undefined) await this.#database.close().then(() => this.#database.open());
      await this.#write(edits, sync);
    };
    const failed = (error: unknown): never => {
      this.#reopening ??= new Promise((resolve) => (onReopened = resolve));
      throw error;
    };
    await this.#retries
      .retryOnShortage(() => attempt().catch(failed))
      .finally(() => {
        this.#reopening = null;
        onReopened?.();
      });
  }

  #open(): Promise<void> {
    return this.#retries.retryOnShortage(() => this.#database.open());
  }

  #read<T>(read: () => Promise<T>): Promise<T> {
    return this.#retries.retryOnNoDescriptors(async () => {
      await this.#reopening;
      return read().catch((error: unknown) => this.#reopening?.then(read) ?? Promise.reject(error));
    });
  }

  async #destroy(): Promise<void> {
    await ClassicLevel.destroy(this.#directory);
    // LevelDB's destroy treats a directory that it cannot list as empty. Listing it here throws the hidden error.
    if (existsSync(this.#directory) && (await readdir(this.#directory)).includes("CURRENT"))
      await ClassicLevel.destroy(this.#directory);
  }

  async #write(edits: readonly Edit[], sync: boolean): Promise<void> {
    const batch = this.#database.batch();
    for (const [key, value] of edits) {
      if (value === null) batch.del(key);
      else batch.put(key, value);
      if (batch.length % EDITS_PER_TURN === 0) await setImmediate();
    }
    await batch.write({ sync });
  }

  async wipe(): Promise<void> {
    await this.#database.close();
    await this.#retries.retryOnNoDescriptors(() => this.#destroy());
    await this.#open();
  }

  close(): Promise<void> {
    return this.#database.close();
  }
}
