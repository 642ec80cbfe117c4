import { crc32 } from "@node-rs/crc32";
import { type ArchiveManifest, Origin } from "@ordomq/protocol";
import { type MessageSlice, sliceOf } from "../batch-reader.js";
import { ArchiveUnavailable, dataFileOf } from "./archive-files.js";
import { type ArchiveCopies, type ArchivedBatch, ArchiveIndex } from "./archive-index.js";

/** Reads a topic's messages out of its archives. Every byte that it returns has passed a checksum. */
export class ArchiveReader {
  readonly index: ArchiveIndex;
  readonly #copies: ArchiveCopies;

  constructor(copies: ArchiveCopies) {
    this.index = new ArchiveIndex(copies);
    this.#copies = copies;
  }

  /** Up to `limit` consecutive batches of one archive, the first of which holds `offset`. */
  async batchesFrom(
    archives: readonly ArchiveManifest[],
    queueId: number,
    offset: number,
    limit: number,
  ): Promise<ArchivedBatch[]> {
    let low = 0;
    for (let high = archives.length - 1; low < high;) {
      const middle = (low + high) >>> 1;
      const archive = archives[middle];
      if (archive !== undefined && (await this.index.queueOf(archive, queueId)).endOffset > offset) high = middle;
      else low = middle + 1;
    }
    const archive = archives[low];
    const { firstOffset = 0, endOffset = 0 } = archive === undefined ? {} : await this.index.queueOf(archive, queueId);
    if (archive === undefined || offset < firstOffset || offset >= endOffset)
      throw new ArchiveUnavailable(`no archive has offset ${offset} of queue ${queueId}`);
    return this.index.batchesFrom(archive, queueId, offset, limit);
  }

  /** The running total of the queue's bytes at the end of these archives. */
  async endBytesOf(archives: readonly ArchiveManifest[], queueId: number): Promise<number> {
    const last = archives.at(-1);
    return last === undefined ? 0 : (await this.index.queueOf(last, queueId)).endBytes;
  }

  /** The batches must follow each other in one archive, so one read gets them all. */
  read(batches: readonly ArchivedBatch[]): Promise<MessageSlice[]> {
    const [first, last] = [batches[0], batches.at(-1)];
    if (first === undefined || last === undefined) return Promise.resolve([]);
    const range = { position: first.position, length: last.position + last.originBytes + last.bytes - first.position };
    return this.#copies.read(first.archive, dataFileOf(first.archive), range, (data) => {
      const slices: MessageSlice[] = [];
      for (const batch of batches) {
        const { position, originBytes, bytes, checksum } = batch;
        const stored = data.subarray(position - range.position, position - range.position + originBytes + bytes);
        if (crc32(stored) !== checksum) return null;
        const origin = originBytes === 0 ? undefined : Origin.decode(stored.subarray(0, originBytes));
        slices.push(sliceOf(batch, stored.subarray(originBytes), origin));
      }
      return slices;
    });
  }
}
