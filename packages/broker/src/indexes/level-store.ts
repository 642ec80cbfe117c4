import { ClassicLevel } from "classic-level";
import type { Edit, IndexStore, Pair } from "./index-store.js";
import { tablesAreSound } from "./level-tables.js";

export class LevelStore implements IndexStore {
  readonly #directory: string;
  readonly #database: ClassicLevel<Buffer, Buffer>;

  private constructor(directory: string) {
    this.#directory = directory;
    this.#database = new ClassicLevel(directory, {
      keyEncoding: "buffer",
      valueEncoding: "buffer",
      compression: false,
    });
  }

  /** A damaged database is emptied here if it can be found out now. Otherwise its first use fails. */
  static async open(directory: string): Promise<LevelStore> {
    if (!(await tablesAreSound(directory))) await ClassicLevel.destroy(directory);
    return new LevelStore(directory);
  }

  scan(from: Buffer, to: Buffer, limit: number): Promise<Pair[]> {
    return this.#database.iterator({ gte: from, lt: to, limit }).all();
  }

  get(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]> {
    return this.#database.getMany([...keys]);
  }

  async write(edits: readonly Edit[], sync: boolean): Promise<void> {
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
