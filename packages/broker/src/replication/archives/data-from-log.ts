/**
 * Makes a new archive's data file out of this node's own log, which has the same messages as the leader's. So only the
 * index crosses the network, and the leader reads nothing for its followers.
 */
import { crc32 } from "@node-rs/crc32";
import { type ArchiveManifest, OrdoError } from "@ordomq/protocol";
import { ArchiveUnavailable, CHUNK_BYTES, inWrites } from "../../storage/archive/archive-files.js";
import { chunksOf, signatureOf } from "../../storage/archive/archive-format.js";
import type { MessageReader } from "../../storage/message-reader.js";

/**
 * This node must have the archive's index. Throws an `OrdoError` if its log lacks some of the messages, or if the result
 * is not the leader's file. That happens when messages expire while an archive is being written.
 */
export function dataFromLog(reader: MessageReader, archive: ArchiveManifest): AsyncIterable<Buffer[]> {
  return inWrites(verified(archive, batchesOf(reader, archive)));
}

async function* batchesOf(reader: MessageReader, archive: ArchiveManifest): AsyncIterable<Buffer[]> {
  const { topic, queues } = await reader.archives.index.headerOf(archive);
  yield [signatureOf("data")];
  for (const [queueId, { firstOffset, endOffset }] of queues.entries()) {
    for (let offset = firstOffset; offset < endOffset;) {
      const queue = reader.queue(topic, queueId);
      if (offset < reader.logStartOf(queue) || endOffset > reader.endOf(queue))
        throw new OrdoError("UNAVAILABLE", `the log lacks messages of archive ${archive.name}`);
      const slices = await reader.read(queue, offset, { bytes: CHUNK_BYTES, messages: endOffset - offset });
      yield slices.flatMap(chunksOf);
      for (const { count } of slices) offset += count;
    }
  }
}

async function* verified(archive: ArchiveManifest, parts: AsyncIterable<Buffer[]>): AsyncIterable<Buffer[]> {
  let [bytes, checksum] = [0, 0];
  for await (const chunks of parts) {
    for (const chunk of chunks) [bytes, checksum] = [bytes + chunk.length, crc32(chunk, checksum)];
    yield chunks;
  }
  if (bytes !== archive.dataBytes || checksum !== archive.dataChecksum)
    throw new ArchiveUnavailable(`the log does not give archive ${archive.name}`);
}
