/**
 * The sorted table that all indexes share, as of one point of the log. Edits gather in memory and are written together
 * with that point.
 *
 * Keys begin with a letter that names their index, and numbers are big-endian. Every value ends with a CRC-32 of its
 * key and itself. The key "p" holds the format version, the store's id, the log point and the marks, as JSON.
 *
 * LevelDB skips a corrupt stretch of its own write-ahead log, and goes on after it. To detect that, the first write
 * leaves the key "w" + 0 for good, and each write replaces the key "w" + the last serial number with the next. If a
 * write was lost, the table has other "w" keys than those two.
 */
import { crc32 } from "@node-rs/crc32";
import { messageOf } from "@ordomq/protocol";
import type { LogIndex, LogPoint } from "@ordomq/raft";
import CRC32 from "crc-32";
import { z } from "zod";
import { type Edit, IndexCorrupted, type IndexStore, type Pair } from "./index-store.js";

/** An index of any other version is rebuilt from the log. */
const INDEX_FORMAT_VERSION = 6;
const POINT_KEY = Buffer.from("p");
const EMPTY = Buffer.alloc(0);
const CHECKSUM_BYTES = 4;
/** For fewer bytes, a checksum in JavaScript is quicker than a call into native code. */
const NATIVE_CHECKSUM_BYTES = 256;

export const MAX_U48 = 2 ** 48 - 1;

const pointSchema = z.object({
  version: z.number(),
  storeId: z.string(),
  index: z.number(),
  term: z.number(),
  serial: z.number(),
  marks: z.object({ expired: z.number(), postings: z.number() }).optional(),
});

/** These entry indexes are saved with each write. They tell a record that was lost from one that should not be there. */
interface Marks {
  /** The records of the entries through this one may have been deleted. */
  readonly expired: LogIndex;
  /** The last entry whose postings of order keys were put into the table. */
  readonly postings: LogIndex;
}

const NO_MARKS: Marks = { expired: 0, postings: 0 };

/** The first byte of a key, which names its index. */
type Letter = "d" | "h" | "i" | "k" | "q" | "r" | "t" | "u" | "v" | "w" | "x";

/** Concatenates the parts of a key or value. A number takes six bytes. */
export function pack(...parts: readonly (number | Letter | Uint8Array)[]): Buffer {
  let length = 0;
  for (const part of parts) length += typeof part === "number" ? 6 : part.length;
  const bytes = Buffer.allocUnsafe(length);
  let at = 0;
  for (const part of parts) {
    if (typeof part === "number") at = writeNumber(bytes, at, part);
    else if (typeof part === "string") bytes[at++] = part.charCodeAt(0);
    else {
      bytes.set(part, at);
      at += part.length;
    }
  }
  return bytes;
}

export function packNumbers(numbers: readonly number[]): Buffer {
  const bytes = Buffer.allocUnsafe(6 * numbers.length);
  let at = 0;
  for (const number of numbers) at = writeNumber(bytes, at, number);
  return bytes;
}

/** Reads the number at this position in a row of numbers that `pack` wrote. */
export function numberAt(bytes: Buffer, position: number): number {
  return bytes.readUIntBE(6 * position, 6);
}

/**
 * The new values, or null for a deletion, by their key decoded as Latin-1. The keys are not kept as bytes too, because
 * every object that waits for a flush outlives the young generation.
 */
type Edits = Map<string, Buffer | null>;

export class IndexTable {
  readonly #store: IndexStore;
  readonly #storeId: string;
  /** `get` is served from these two maps until the store has the edits. */
  #unwritten: Edits = new Map();
  #writing: Edits = new Map();
  #point: LogPoint = { index: 0, term: 0 };
  #serial = 0;
  #marks = NO_MARKS;

  constructor(store: IndexStore, storeId: string) {
    this.#store = store;
    this.#storeId = storeId;
  }

  /** The store holds every edit through this entry. */
  get point(): LogPoint {
    return this.#point;
  }

  get marks(): Marks {
    return this.#marks;
  }

  get unwrittenEdits(): number {
    return this.#unwritten.size;
  }

  /**
   * Uses what the store holds if that is a complete index of this log. Otherwise it wipes the store. Returns whether it
   * did so because another release wrote the index, which is no damage.
   */
  async open(logHolds: (point: LogPoint) => boolean): Promise<boolean> {
    const saved = await this.#loadPoint().catch(() => null);
    const isOwn = saved?.storeId === this.#storeId;
    const hasOtherFormat = isOwn && saved.version !== INDEX_FORMAT_VERSION;
    if (!isOwn || hasOtherFormat || !logHolds(saved)) await this.wipe();
    else [this.#point, this.#serial, this.#marks] = [saved, saved.serial, saved.marks ?? NO_MARKS];
    return hasOtherFormat;
  }

  async wipe(): Promise<void> {
    this.#unwritten = new Map();
    this.#writing = new Map();
    this.#point = { index: 0, term: 0 };
    this.#serial = 0;
    this.#marks = NO_MARKS;
    await this.#store.wipe();
  }

  /** A mark never moves back. */
  raiseMark(name: keyof Marks, index: LogIndex): void {
    if (index > this.#marks[name]) this.#marks = { ...this.#marks, [name]: index };
  }

  put(key: Buffer, value: Buffer): void {
    this.#unwritten.set(key.toString("latin1"), withChecksum(key, value));
  }

  /** Adds `item` to the key's value, unless that ends with it. The key must not have been in an earlier flush. */
  append(key: Buffer, item: Buffer): void {
    const name = key.toString("latin1");
    const before = this.#unwritten.get(name)?.subarray(0, -CHECKSUM_BYTES);
    if (before?.subarray(-item.length).equals(item)) return;
    this.#unwritten.set(name, withChecksum(key, before === undefined ? item : Buffer.concat([before, item])));
  }

  delete(key: Buffer): void {
    this.#unwritten.set(key.toString("latin1"), null);
  }

  /** Deletes a key that a scan found since the last flush, unless that would undo a newer edit. */
  deleteUnlessEdited(key: Buffer): void {
    if (!this.#unwritten.has(key.toString("latin1"))) this.delete(key);
  }

  /** Sees every edit that was made before the call. */
  async get(keys: readonly Buffer[]): Promise<(Buffer | null)[]> {
    const edits = keys.map((key) => {
      const name = key.toString("latin1");
      const unwritten = this.#unwritten.get(name);
      return unwritten === undefined ? this.#writing.get(name) : unwritten;
    });
    const stored = edits.includes(undefined) ? await this.#store.get(keys).catch(asCorruption) : [];
    return keys.map((key, i) => {
      const value = edits[i] === undefined ? stored[i] : edits[i];
      return value ? verified(key, value) : null;
    });
  }

  /** Pairs with `from <= key < to`. It sees only what has been flushed. */
  async scan(from: Buffer, to: Buffer, limit: number): Promise<Pair[]> {
    const pairs = await this.#store.scan(from, to, limit).catch(asCorruption);
    return pairs.map(([key, value]) => [key, verified(key, value)]);
  }

  /** Writes the edits, which must cover every entry through `point`. Calls must not overlap. */
  async flush(point: LogPoint, sync: boolean): Promise<void> {
    const { index, term } = point.index > this.#point.index ? point : this.#point;
    if (this.#serial === 0) this.put(pack("w", 0), EMPTY);
    else this.delete(pack("w", this.#serial));
    const serial = ++this.#serial;
    this.put(pack("w", serial), EMPTY);
    const saved = { version: INDEX_FORMAT_VERSION, storeId: this.#storeId, index, term, serial, marks: this.#marks };
    this.put(POINT_KEY, Buffer.from(JSON.stringify(saved)));
    this.#writing = this.#unwritten;
    this.#unwritten = new Map();
    const edits: Edit[] = [];
    for (const [name, value] of this.#writing) edits.push([Buffer.from(name, "latin1"), value]);
    await this.#store.write(edits, sync).catch(asCorruption);
    this.#writing = new Map();
    this.#point = { index, term };
  }

  async #loadPoint(): Promise<z.infer<typeof pointSchema> | null> {
    const [json] = await this.get([POINT_KEY]);
    const saved = pointSchema.parse(JSON.parse(json?.toString() ?? ""));
    const serials = (await this.scan(pack("w"), pack("x"), 3)).map(([key]) => numberAt(key.subarray(1), 0));
    return serials.join() === `0,${saved.serial}` ? saved : null;
  }
}

/** This is `writeUIntBE` without its checks, which cost more than the rest of an index record. */
export function writeNumber(bytes: Buffer, at: number, number: number): number {
  const high = Math.floor(number / 2 ** 32);
  bytes[at] = high >>> 8;
  bytes[at + 1] = high;
  bytes[at + 2] = number >>> 24;
  bytes[at + 3] = number >>> 16;
  bytes[at + 4] = number >>> 8;
  bytes[at + 5] = number;
  return at + 6;
}

function withChecksum(key: Buffer, value: Buffer): Buffer {
  const bytes = Buffer.allocUnsafe(value.length + CHECKSUM_BYTES);
  bytes.set(value);
  bytes.writeUInt32BE(checksum(key, value), value.length);
  return bytes;
}

function verified(key: Buffer, bytes: Buffer): Buffer {
  const value = bytes.subarray(0, -CHECKSUM_BYTES);
  if (bytes.length >= CHECKSUM_BYTES && bytes.readUInt32BE(value.length) === checksum(key, value)) return value;
  throw new IndexCorrupted("an index record fails its checksum");
}

function checksum(key: Buffer, value: Buffer): number {
  const ofKey = CRC32.buf(key);
  return value.length < NATIVE_CHECKSUM_BYTES ? CRC32.buf(value, ofKey) >>> 0 : crc32(value, ofKey >>> 0);
}

function asCorruption(cause: unknown): never {
  throw new IndexCorrupted(`the index store failed: ${messageOf(cause)}`, { cause });
}
