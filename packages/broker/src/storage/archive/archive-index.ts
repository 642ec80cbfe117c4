/** Reads the index files of archives, page by page, through caches of a fixed size. */
import { type ArchivedQueue, ArchiveHeader, type ArchiveManifest } from "@ordomq/protocol";
import { LRUCache } from "lru-cache";
import type { BatchLocation } from "../../state/observer.js";
import { hashBytes } from "../hash.js";
import { compareInLog } from "../indexes/lookup-index.js";
import { type ArchiveFile, ArchiveUnavailable, indexFileOf } from "./archive-files.js";
import {
  bucketOf,
  contentsOfPages,
  PAGE_BYTES,
  PAGE_CONTENT_BYTES,
  POSTING_BYTES,
  readRow,
  type Row,
  ROW_BYTES,
  SIGNATURE_BYTES,
  signatureOf,
} from "./archive-format.js";

const CACHED = { pages: 1024, queues: 32 * 1024, foundBatches: 64 * 1024 } as const;
/** A longer read goes past the cache of pages. */
const MAX_CACHED_RUN = 8;
/** Rows that lie this close together are fetched with one read. */
const ROWS_PER_READ = 4096;
const NO_QUEUE: ArchivedQueue = { firstOffset: 0, endOffset: 0, endRow: 0, endPosition: 0, endBytes: 0 };

/** Finds an intact copy of a range of a file, on this node or elsewhere. */
export interface ArchiveCopies {
  /** `verify` returns null for bytes that are wrong. Throws `ArchiveUnavailable` if no copy passes. */
  read<T>(
    archive: ArchiveManifest,
    file: ArchiveFile,
    range: { readonly position: number; readonly length: number },
    verify: (bytes: Buffer) => T | null,
  ): Promise<T>;
}

/** Its `position` is in the archive's data file. */
export interface ArchivedBatch extends BatchLocation, Row {
  readonly archive: ArchiveManifest;
  readonly queueId: number;
}

interface Header extends ArchiveHeader {
  readonly rowsAt: number;
}

export function isArchived(batch: BatchLocation): batch is ArchivedBatch {
  return "archive" in batch;
}

export class ArchiveIndex {
  readonly #copies: ArchiveCopies;
  readonly #pages = new LRUCache<string, Buffer>({ max: CACHED.pages });
  readonly #headers = new LRUCache<string, Header>({
    maxSize: CACHED.queues,
    sizeCalculation: ({ queues }): number => 4 + queues.length,
  });
  /** The pages of a long history each look the same key up again. */
  readonly #found = new LRUCache<string, readonly ArchivedBatch[]>({
    maxSize: CACHED.foundBatches,
    sizeCalculation: (batches): number => 4 + batches.length,
  });

  constructor(copies: ArchiveCopies) {
    this.#copies = copies;
  }

  /** A queue that the topic got later counts as empty. */
  async queueOf(archive: ArchiveManifest, queueId: number): Promise<ArchivedQueue> {
    return (await this.headerOf(archive)).queues[queueId] ?? NO_QUEUE;
  }

  /** Up to `limit` consecutive batches, the first of which holds `offset`. The archive must have that offset. */
  async batchesFrom(
    archive: ArchiveManifest,
    queueId: number,
    offset: number,
    limit: number,
  ): Promise<ArchivedBatch[]> {
    const header = await this.headerOf(archive);
    const { endRow } = header.queues[queueId] ?? NO_QUEUE;
    let low = header.queues[queueId - 1]?.endRow ?? 0;
    for (let high = endRow - 1; low < high;) {
      const middle = (low + high + 1) >>> 1;
      if (readRow(await this.#readRows(archive, header, middle, 1), 0).offset <= offset) low = middle;
      else high = middle - 1;
    }
    const count = Math.min(limit, endRow - low);
    const rows = await this.#readRows(archive, header, low, count);
    return Array.from({ length: count }, (_, i) => batchOf(archive, header, queueId, readRow(rows, i * ROW_BYTES)));
  }

  /** The batches that may have this text in a field of this type, in log order. The caller checks their records. */
  async batchesWith(archive: ArchiveManifest, fieldType: number, text: Buffer): Promise<readonly ArchivedBatch[]> {
    const header = await this.headerOf(archive);
    const hash = hashBytes(header.seed ^ fieldType, text);
    const cached = this.#found.get(`${archive.name}/${hash}`);
    if (cached !== undefined) return cached;
    const numbers = await this.#rowsWith(archive, header, hash);
    const batches: ArchivedBatch[] = [];
    for (let [i, queueId] = [0, 0]; i < numbers.length;) {
      const first = numbers[i] ?? 0;
      let end = i + 1;
      while ((numbers[end] ?? Infinity) < first + ROWS_PER_READ) end++;
      const rows = await this.#readRows(archive, header, first, (numbers[end - 1] ?? 0) - first + 1);
      for (; i < end; i++) {
        const number = numbers[i] ?? 0;
        while ((header.queues[queueId]?.endRow ?? Infinity) <= number) queueId++;
        batches.push(batchOf(archive, header, queueId, readRow(rows, (number - first) * ROW_BYTES)));
      }
    }
    batches.sort(compareInLog);
    if (batches.length > 0) this.#found.set(`${archive.name}/${hash}`, batches);
    return batches;
  }

  /** The distinct numbers of the rows that have the hash, in ascending order. */
  async #rowsWith(archive: ArchiveManifest, { rowsAt, queues, bucketBits }: Header, hash: number): Promise<number[]> {
    const bucketsAt = rowsAt + ROW_BYTES * (queues.at(-1)?.endRow ?? 0);
    const bounds = await this.#read(archive, bucketsAt + 4 * bucketOf(hash, bucketBits), 8);
    const [first, end] = [bounds.readUInt32LE(0), bounds.readUInt32LE(4)];
    const postingsAt = bucketsAt + 4 * (2 ** bucketBits + 1);
    const postings = await this.#read(archive, postingsAt + first * POSTING_BYTES, (end - first) * POSTING_BYTES);
    const rows: number[] = [];
    for (let at = 0; at < postings.length; at += POSTING_BYTES) {
      const row = postings.readUInt32LE(at + 4);
      if (postings.readUInt32LE(at) === hash && row !== rows.at(-1)) rows.push(row);
    }
    return rows;
  }

  async headerOf(archive: ArchiveManifest): Promise<Header> {
    const cached = this.#headers.get(archive.name);
    if (cached !== undefined) return cached;
    const start = await this.#read(archive, 0, SIGNATURE_BYTES + 4);
    if (!start.subarray(0, SIGNATURE_BYTES).equals(signatureOf("index")))
      throw new ArchiveUnavailable(`archive ${archive.name} is from a newer OrdoMQ; upgrade this node`);
    const bytes = await this.#read(archive, start.length, start.readUInt32LE(SIGNATURE_BYTES));
    const header = { ...ArchiveHeader.decode(bytes), rowsAt: start.length + bytes.length };
    this.#headers.set(archive.name, header);
    return header;
  }

  #readRows(archive: ArchiveManifest, { rowsAt }: Header, first: number, count: number): Promise<Buffer> {
    return this.#read(archive, rowsAt + first * ROW_BYTES, count * ROW_BYTES);
  }

  /** Positions count the contents of the pages, without their checksums. */
  async #read(archive: ArchiveManifest, position: number, length: number): Promise<Buffer> {
    if (length === 0) return Buffer.alloc(0);
    const first = Math.floor(position / PAGE_CONTENT_BYTES);
    const count = Math.ceil((position + length) / PAGE_CONTENT_BYTES) - first;
    const keys = Array.from({ length: count > MAX_CACHED_RUN ? 0 : count }, (_, i) => `${archive.name}/${first + i}`);
    let pages = keys.flatMap((key) => this.#pages.get(key) ?? []);
    if (pages.length < count) {
      const from = first * PAGE_BYTES;
      const range = { position: from, length: Math.min(count * PAGE_BYTES, archive.indexBytes - from) };
      const verify = (bytes: Buffer): Buffer[] | null => contentsOfPages(archive.name, first, bytes);
      pages = await this.#copies.read(archive, indexFileOf(archive), range, verify);
      keys.forEach((key, i) => this.#pages.set(key, pages[i]));
    }
    const at = position - first * PAGE_CONTENT_BYTES;
    return ((count === 1 ? pages[0] : undefined) ?? Buffer.concat(pages)).subarray(at, at + length);
  }
}

function batchOf(archive: ArchiveManifest, { queues }: Header, queueId: number, row: Row): ArchivedBatch {
  const { endBytes, endPosition } = queues[queueId] ?? NO_QUEUE;
  return { ...row, archive, queueId, bytesBefore: endBytes - (endPosition - row.position) };
}
