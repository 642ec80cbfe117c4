import type { Edit, IndexStore, Pair } from "@ordomq/broker";
import type { Random } from "../util/random.js";

/** Simulates the index store. Like LevelDB, it can lose its newest unsynced writes in a power cut, each atomically. */
export class MemoryIndexStore implements IndexStore {
  /** The values by key. The keys are in hexadecimal. */
  readonly pairs = new Map<string, Buffer>();
  #unsynced: [key: string, before: Buffer | undefined][][] = [];

  scan(from: Buffer, to: Buffer, limit: number): Promise<Pair[]> {
    const [first, end] = [from.toString("hex"), to.toString("hex")];
    const found = [...this.pairs].filter(([key]) => key >= first && key < end).toSorted(([a], [b]) => (a < b ? -1 : 1));
    return Promise.resolve(found.slice(0, limit).map(([key, value]) => [Buffer.from(key, "hex"), value]));
  }

  get(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]> {
    return Promise.resolve(keys.map((key) => this.pairs.get(key.toString("hex"))));
  }

  write(edits: readonly Edit[], sync: boolean): Promise<void> {
    const keyed = edits.map(([key, value]) => [key.toString("hex"), value] as const);
    if (sync) this.#unsynced = [];
    else this.#unsynced.push(keyed.map(([key]) => [key, this.pairs.get(key)]));
    for (const [key, value] of keyed) this.#set(key, value);
    return Promise.resolve();
  }

  wipe(): Promise<void> {
    this.pairs.clear();
    this.#unsynced = [];
    return Promise.resolve();
  }

  close(): Promise<void> {
    return Promise.resolve();
  }

  powerCut(random: Random): void {
    const lost = this.#unsynced.slice(Math.floor(random() * (this.#unsynced.length + 1)));
    for (const [key, before] of lost.toReversed().flat()) this.#set(key, before);
    this.#unsynced = [];
  }

  #set(key: string, value: Buffer | null | undefined): void {
    if (value) this.pairs.set(key, value);
    else this.pairs.delete(key);
  }
}
