import type { Reserve } from "@ordomq/commitlog";
import { ClassicLevel } from "classic-level";
import type { Edit, IndexStore, Pair } from "./index-store.js";
import { tablesAreSound } from "./level-tables.js";

export class LevelStore implements IndexStore {
  readonly #directory: string;
  readonly #database: ClassicLevel<Buffer, Buffer>;

  readonly #reserve: Pick<Reserve, "patiently"> | undefined;
  /** LevelDB refuses every write after one has failed, until it is opened again. */
  #reopening: Promise<void> | null = null;

  private constructor(directory: string, reserve: Pick<Reserve, "patiently"> | undefined) {
    this.#reserve = reserve;
    this.#directory = directory;
    this.#database = new ClassicLevel(directory, {
      keyEncoding: "buffer",
      valueEncoding: "buffer",
      compression: false,
    });
  }

  /** A damaged database is emptied here if it can be found out now. Otherwise its first use fails. */
  static async open(directory: string, reserve?: Pick<Reserve, "patiently">): Promise<LevelStore> {
    if (!(await tablesAreSound(directory))) await ClassicLevel.destroy(directory);
    return new LevelStore(directory, reserve);
  }

  scan(from: Buffer, to: Buffer, limit: number): Promise<Pair[]> {
    return this.#read(() => this.#database.iterator({ gte: from, lt: to, limit }).all());
  }

  get(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]> {
    return this.#read(() => this.#database.getMany([...keys]));
  }

  /** On a full disk it waits for room. */
  async write(edits: readonly Edit[], sync: boolean): Promise<void> {
    if (this.#reserve === undefined) return this.#write(edits, sync);
    let onReopened: (() => void) | undefined;
    const attempt = async (): Promise<void> => {
      if (onReopened !== undefined) await this.#database.close().then(() => this.#database.open());
      await this.#write(edits, sync);
    };
    const failed = (error: unknown): never => {
      this.#reopening ??= new Promise((resolve) => (onReopened = resolve));
      throw error;
    };
    await this.#reserve
      .patiently(() => attempt().catch(failed))
      .finally(() => {
        this.#reopening = null;
        onReopened?.();
      });
  }

  async #read<T>(read: () => Promise<T>): Promise<T> {
    await this.#reopening;
    return read().catch((error: unknown) => this.#reopening?.then(read) ?? Promise.reject(error));
  }

  async #write(edits: readonly Edit[], sync: boolean): Promise<void> {
    const batch = this.#database.batch();
    for (const [key, value] of edits) {
      if (value === null) batch.del(key);
      else batch.put(key, value);
    }
    await batch.write({ sync });
  }

  async wipe(): Promise<void> {
    await this.#database.close();
    await ClassicLevel.destroy(this.#directory);
    await this.#database.open();
  }

  close(): Promise<void> {
    return this.#database.close();
  }
}
