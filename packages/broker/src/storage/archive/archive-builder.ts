import { crc32 } from "@node-rs/crc32";
import {
  type ArchivedQueue,
  ArchiveHeader,
  type ArchiveManifest,
  encode,
  FIELD,
  recordEnd,
  visitFields,
} from "@ordomq/protocol";
import type { BatchLocation } from "../../state/observer.js";
import type { MessageSlice } from "../batch-reader.js";
import { hashBytes } from "../hash.js";
import { CHUNK_BYTES, sizeOf } from "./archive-files.js";
import {
  bucketOf,
  chunksOf,
  PAGE_BYTES,
  pagesOf,
  POSTING_BYTES,
  ROW_BYTES,
  SIGNATURE_BYTES,
  signatureOf,
  writeRow,
} from "./archive-format.js";

/** A look-up reads one bucket, which then fits in a page or two. */
const POSTINGS_PER_BUCKET = 256;
const POSTINGS_PER_TURN = 256 * 1024;

export type ArchiveSummary = Pick<ArchiveManifest, "firstIndex" | "lastIndex" | "minTimeMs" | "maxTimeMs" | "messages">;

/** Lays out one archive. It is given the batches of one queue after another, and keeps only the index in memory. */
export class ArchiveBuilder {
  readonly summary: ArchiveSummary = {
    firstIndex: Infinity,
    lastIndex: 0,
    minTimeMs: Infinity,
    maxTimeMs: 0,
    messages: 0,
  };
  readonly #name: string;
  readonly #seed: number;
  readonly #queues: ArchivedQueue[] = [];
  #rows: Buffer = Buffer.allocUnsafe(64 * ROW_BYTES);
  #rowCount = 0;
  /** Pairs of a hash and a row. */
  #postings = new Uint32Array(1024);
  #postingCount = 0;
  #position = SIGNATURE_BYTES;

  /** The seed should be random, so that nobody can choose keys that share a hash. */
  constructor(name: string, seed: number) {
    this.#name = name;
    this.#seed = seed;
  }

  /** The bytes that the data file has so far. */
  get position(): number {
    return this.#position;
  }

  /** Returns what the data file must get for the batch. */
  addBatch({ offset, count, entryIndex, timeMs, latestMs }: BatchLocation, slice: MessageSlice): Buffer[] {
    const [chunks, { records }] = [chunksOf(slice), slice];
    const [position, originBytes, bytes] = [this.#position, sizeOf(chunks) - records.length, records.length];
    const checksum = chunks.reduce((sum, chunk) => crc32(chunk, sum), 0);
    const at = this.#rowCount * ROW_BYTES;
    if (at === this.#rows.length) this.#rows = Buffer.concat([this.#rows], 2 * at);
    writeRow(this.#rows, at, { offset, count, position, originBytes, bytes, entryIndex, timeMs, latestMs, checksum });
    const visit = (type: number, from: number, to: number): void => {
      if (type === FIELD.messageId || type === FIELD.orderKey || type === FIELD.key)
        this.#addPosting(hashBytes(this.#seed ^ type, records, from, to));
    };
    for (let record = 0; record < bytes; record = recordEnd(records, record)) visitFields(records, record, visit);
    this.#rowCount++;
    this.#position += originBytes + bytes;
    const { summary } = this;
    summary.firstIndex = Math.min(summary.firstIndex, entryIndex);
    summary.lastIndex = Math.max(summary.lastIndex, entryIndex);
    summary.minTimeMs = Math.min(summary.minTimeMs, timeMs);
    summary.maxTimeMs = Math.max(summary.maxTimeMs, timeMs);
    summary.messages += count;
    return chunks;
  }

  /** Call this after the batches of each queue, even if it had none. */
  endQueue(queue: Pick<ArchivedQueue, "firstOffset" | "endOffset" | "endBytes">): void {
    this.#queues.push({ ...queue, endRow: this.#rowCount, endPosition: this.#position });
  }

  /** The content of the index file. `pause` is awaited between slices of the work. */
  async *indexFile(topic: string, pause: () => Promise<void>): AsyncIterable<Buffer[]> {
    const bucketBits = Math.ceil(Math.log2(Math.max(1, this.#postingCount / POSTINGS_PER_BUCKET)));
    const header = encode(ArchiveHeader, { topic, seed: this.#seed, bucketBits, queues: this.#queues });
    const length = Buffer.alloc(4);
    length.writeUInt32LE(header.length);
    const rows = this.#rows.subarray(0, this.#rowCount * ROW_BYTES);
    const parts = [signatureOf("index"), length, header, rows, ...(await this.#hashTable(bucketBits, pause))];
    let pages: Buffer[] = [];
    for (const page of pagesOf(this.#name, parts)) {
      if (pages.push(page) < CHUNK_BYTES / PAGE_BYTES) continue;
      yield pages;
      pages = [];
    }
    if (pages.length > 0) yield pages;
  }

  #addPosting(hash: number): void {
    const at = 2 * this.#postingCount++;
    if (at === this.#postings.length) {
      const larger = new Uint32Array(2 * at);
      larger.set(this.#postings);
      this.#postings = larger;
    }
    this.#postings[at] = hash;
    this.#postings[at + 1] = this.#rowCount;
  }

  /** Returns where each bucket begins and the last one ends, and then the postings. This is a counting sort. */
  async #hashTable(bucketBits: number, pause: () => Promise<void>): Promise<Buffer[]> {
    const postings = this.#postings;
    const next = new Uint32Array(2 ** bucketBits + 1);
    const inSlices = async (visit: (hash: number, row: number, bucket: number) => void): Promise<void> => {
      for (let first = 0; first < this.#postingCount; first += POSTINGS_PER_TURN) {
        const end = 2 * Math.min(this.#postingCount, first + POSTINGS_PER_TURN);
        for (let at = 2 * first; at < end; at += 2)
          visit(postings[at] ?? 0, postings[at + 1] ?? 0, bucketOf(postings[at] ?? 0, bucketBits));
        await pause();
      }
    };
    await inSlices((_hash, _row, bucket) => (next[bucket + 1] = (next[bucket + 1] ?? 0) + 1));
    const starts = Buffer.alloc(4 * next.length);
    for (let bucket = 1; bucket < next.length; bucket++) {
      next[bucket] = (next[bucket] ?? 0) + (next[bucket - 1] ?? 0);
      starts.writeUInt32LE(next[bucket] ?? 0, 4 * bucket);
    }
    const sorted = new DataView(new ArrayBuffer(this.#postingCount * POSTING_BYTES));
    await inSlices((hash, row, bucket) => {
      const place = next[bucket] ?? 0;
      next[bucket] = place + 1;
      sorted.setUint32(place * POSTING_BYTES, hash, true);
      sorted.setUint32(place * POSTING_BYTES + 4, row, true);
    });
    return [starts, Buffer.from(sorted.buffer)];
  }
}
