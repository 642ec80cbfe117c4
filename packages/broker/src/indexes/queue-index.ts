/**
 * Finds the log entries that hold a queue's offsets.
 *
 * Key: "q", topic id (u48), queue id (u32), the run's last offset (u48), big-endian, so that a scan from any offset
 * starts at the run that holds it. Value: count (u32), bytes (u32), entry index (u48).
 * The key "p" holds the format version, the store's id and the log point that the index reflects, as JSON.
 * Every value ends with a CRC-32 of its key and itself.
 */
import { crc32 } from "node:zlib";
import { messageOf } from "@ordomq/protocol";
import type { LogPoint } from "@ordomq/raft";
import { z } from "zod";
import type { QueueId, Run } from "../state/state-machine.js";
import { IndexDamaged, type IndexStore, type Pair } from "./index-store.js";

const INDEX_FORMAT_VERSION = 1;
const POINT_KEY = Buffer.from("p");
const MAX_OFFSET = 2 ** 48 - 1;

const pointSchema = z.object({
  version: z.literal(INDEX_FORMAT_VERSION),
  storeId: z.string(),
  index: z.number(),
  term: z.number(),
});

type Recent = Map<string, { readonly queue: QueueId; readonly runs: Run[] }>;

export class QueueIndex {
  readonly #store: IndexStore;
  readonly #storeId: string;
  /** Runs are served from here until the store has them. */
  #unwritten: Recent = new Map();
  #writing: Recent = new Map();
  #unwrittenRuns = 0;
  #point: LogPoint = { index: 0, term: 0 };

  constructor(store: IndexStore, storeId: string) {
    this.#store = store;
    this.#storeId = storeId;
  }

  /** The store holds every run through this entry. */
  get point(): LogPoint {
    return this.#point;
  }

  get unwrittenRuns(): number {
    return this.#unwrittenRuns;
  }

  /** Takes up what the store holds, if that is an index of this log. Otherwise starts afresh. */
  async open(logHolds: (point: LogPoint) => boolean): Promise<void> {
    const saved = await this.#store
      .scan(POINT_KEY, Buffer.from("q"), 1)
      .then(([pair]) => (pair === undefined ? null : pointSchema.parse(JSON.parse(verified(pair).toString()))))
      .catch(() => null);
    if (saved?.storeId === this.#storeId && logHolds(saved)) this.#point = saved;
    else await this.wipe();
  }

  async wipe(): Promise<void> {
    this.#unwritten = new Map();
    this.#writing = new Map();
    this.#unwrittenRuns = 0;
    this.#point = { index: 0, term: 0 };
    await this.#store.wipe();
  }

  add(queue: QueueId, run: Run): void {
    if (run.entryIndex <= this.#point.index) return;
    const recent = this.#unwritten.get(nameOf(queue));
    if (recent === undefined) this.#unwritten.set(nameOf(queue), { queue, runs: [run] });
    else recent.runs.push(run);
    this.#unwrittenRuns++;
  }

  /** Writes what has been added, which must be every run through `point`. Calls must not overlap. */
  async flush(point: LogPoint, sync: boolean): Promise<void> {
    const through = point.index > this.#point.index ? point : this.#point;
    const saved = { version: INDEX_FORMAT_VERSION, storeId: this.#storeId, index: through.index, term: through.term };
    const pairs = [sealed(POINT_KEY, Buffer.from(`${JSON.stringify(saved)}    `))];
    for (const { queue, runs } of this.#unwritten.values()) for (const run of runs) pairs.push(encodeRun(queue, run));
    this.#writing = this.#unwritten;
    this.#unwritten = new Map();
    this.#unwrittenRuns = 0;
    await this.#store.write(pairs, sync).catch(asDamage);
    this.#writing = new Map();
    this.#point = through;
  }

  /** Consecutive runs, the first of which holds `offset`. The queue must reach that far. */
  async runsFrom(queue: QueueId, offset: number, limit: number): Promise<Run[]> {
    for (const recent of [this.#unwritten, this.#writing]) {
      const runs = recent.get(nameOf(queue))?.runs ?? [];
      const first = runs.findLastIndex((run) => run.offset <= offset);
      if (first >= 0) return runs.slice(first, first + limit);
    }
    const pairs = await this.#store.scan(keyOf(queue, offset), keyOf(queue, MAX_OFFSET), limit).catch(asDamage);
    const runs = pairs.map(decodeRun);
    let next = runs[0]?.offset ?? Infinity;
    if (next > offset || !runs.every((run) => (next += run.count) === run.offset + run.count)) {
      throw new IndexDamaged(`the index of ${queue.topic} queue ${queue.queueId} has a gap from offset ${offset} on`);
    }
    return runs;
  }
}

function nameOf({ topicId, queueId }: QueueId): string {
  return `${topicId}/${queueId}`;
}

function keyOf({ topicId, queueId }: QueueId, offset: number): Buffer {
  const key = Buffer.allocUnsafe(17);
  key[0] = 0x71;
  key.writeUIntBE(topicId, 1, 6);
  key.writeUInt32BE(queueId, 7);
  key.writeUIntBE(offset, 11, 6);
  return key;
}

function encodeRun(queue: QueueId, { offset, count, bytes, entryIndex }: Run): Pair {
  const value = Buffer.allocUnsafe(18);
  value.writeUInt32BE(count, 0);
  value.writeUInt32BE(bytes, 4);
  value.writeUIntBE(entryIndex, 8, 6);
  return sealed(keyOf(queue, offset + count - 1), value);
}

function decodeRun(pair: Pair): Run {
  const value = verified(pair);
  const count = value.readUInt32BE(0);
  const offset = pair[0].readUIntBE(11, 6) - count + 1;
  return { offset, count, bytes: value.readUInt32BE(4), entryIndex: value.readUIntBE(8, 6) };
}

/** Puts the checksum in the value's last four bytes. */
function sealed(key: Buffer, value: Buffer): Pair {
  value.writeUInt32BE(checksum(key, value), value.length - 4);
  return [key, value];
}

function verified([key, value]: Pair): Buffer {
  if (value.length > 4 && value.readUInt32BE(value.length - 4) === checksum(key, value)) return value.subarray(0, -4);
  throw new IndexDamaged("an index record fails its checksum");
}

function checksum(key: Buffer, value: Buffer): number {
  return crc32(value.subarray(0, -4), crc32(key));
}

function asDamage(cause: unknown): never {
  throw new IndexDamaged(`the index store failed: ${messageOf(cause)}`, { cause });
}
