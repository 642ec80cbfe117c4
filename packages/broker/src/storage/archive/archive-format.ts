/**
 * Encodes and decodes the parts of an archive. docs/formats.md describes the two files.
 *
 * The data file has the batches of one queue after another. The index file has a header, a row for each batch, and a
 * hash table from ids and keys to rows. It is cut into pages, each with a checksum, so any part can be read alone.
 */
import { crc32 } from "@node-rs/crc32";
import { encode, Origin } from "@ordomq/protocol";
import type { MessageSlice } from "../batch-reader.js";

const ARCHIVE_FORMAT_VERSION = 1;
export const PAGE_BYTES = 4096;
export const PAGE_CONTENT_BYTES = PAGE_BYTES - 4;
/** A file begins with four letters and the version. In the index, the header's length follows. */
export const SIGNATURE_BYTES = 8;
export const ROW_BYTES = 42;
/** A posting is a hash and the number of a row. */
export const POSTING_BYTES = 8;

export interface Row {
  readonly offset: number;
  readonly count: number;
  /** Where the batch begins in the data file. A dead letter begins with its `Origin`, and the records follow. */
  readonly position: number;
  readonly originBytes: number;
  readonly bytes: number;
  readonly entryIndex: number;
  readonly timeMs: number;
  readonly latestMs: number;
  /** It covers the origin and the records. */
  readonly checksum: number;
}

export function signatureOf(file: "index" | "data"): Buffer {
  const bytes = Buffer.alloc(SIGNATURE_BYTES, file === "index" ? "OMQX" : "OMQD");
  bytes.writeUInt32LE(ARCHIVE_FORMAT_VERSION, 4);
  return bytes;
}

export function writeRow(bytes: Buffer, start: number, row: Row): void {
  let at = bytes.writeUIntLE(row.offset, start, 6);
  at = bytes.writeUIntLE(row.count, at, 3);
  at = bytes.writeUIntLE(row.position, at, 5);
  at = bytes.writeUInt16LE(row.originBytes, at);
  at = bytes.writeUInt32LE(row.bytes, at);
  at = bytes.writeUIntLE(row.entryIndex, at, 6);
  at = bytes.writeUIntLE(row.timeMs, at, 6);
  at = bytes.writeUIntLE(row.latestMs, at, 6);
  bytes.writeUInt32LE(row.checksum, at);
}

export function readRow(bytes: Buffer, at: number): Row {
  return {
    offset: bytes.readUIntLE(at, 6),
    count: bytes.readUIntLE(at + 6, 3),
    position: bytes.readUIntLE(at + 9, 5),
    originBytes: bytes.readUInt16LE(at + 14),
    bytes: bytes.readUInt32LE(at + 16),
    entryIndex: bytes.readUIntLE(at + 20, 6),
    timeMs: bytes.readUIntLE(at + 26, 6),
    latestMs: bytes.readUIntLE(at + 32, 6),
    checksum: bytes.readUInt32LE(at + 38),
  };
}

export function bucketOf(hash: number, bucketBits: number): number {
  return bucketBits === 0 ? 0 : hash >>> (32 - bucketBits);
}

/** Cuts the parts of an index into pages. The last page is shorter. */
export function* pagesOf(archiveName: string, parts: readonly Buffer[]): Iterable<Buffer> {
  let [page, filled, number] = [Buffer.allocUnsafe(PAGE_BYTES), 0, 0];
  const sealed = (): Buffer =>
    page.subarray(0, page.writeUInt32LE(checksumOf(archiveName, number++, page.subarray(0, filled)), filled));
  for (const part of parts) {
    for (let at = 0; at < part.length;) {
      const copied = part.copy(page, filled, at, Math.min(part.length, at + PAGE_CONTENT_BYTES - filled));
      [at, filled] = [at + copied, filled + copied];
      if (filled < PAGE_CONTENT_BYTES) continue;
      yield sealed();
      [page, filled] = [Buffer.allocUnsafe(PAGE_BYTES), 0];
    }
  }
  if (filled > 0) yield sealed();
}

/** The contents of consecutive pages, or null unless all of them pass their checksums. */
export function contentsOfPages(archiveName: string, firstPage: number, bytes: Buffer): Buffer[] | null {
  const contents = [];
  for (let at = 0; at < bytes.length; at += PAGE_BYTES) {
    const page = bytes.subarray(at, at + PAGE_BYTES);
    const content = page.subarray(0, -4);
    const checksum = checksumOf(archiveName, firstPage + at / PAGE_BYTES, content);
    if (page.length <= 4 || page.readUInt32LE(content.length) !== checksum) return null;
    contents.push(content);
  }
  return contents;
}

/** The name and the number are part of it, so a valid page from another place does not pass. */
function checksumOf(archiveName: string, page: number, content: Buffer): number {
  return crc32(content, crc32(`${archiveName}/${page}`));
}

/** What the data file has of a batch. */
export function chunksOf({ records, origin }: Pick<MessageSlice, "records" | "origin">): Buffer[] {
  return origin === undefined ? [records] : [encode(Origin, origin), records];
}
