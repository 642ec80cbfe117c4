/** Measures a queue's messages for reports, which must answer even while an archive cannot be read. */
import type { QueueId } from "../state/observer.js";
import { ArchiveUnavailable } from "./archive/archive-files.js";
import { type MessageReader, nullIfDeleted } from "./message-reader.js";

export interface QueueSize {
  readonly bytes: number;
  /** The part of `bytes` that has left the log. */
  readonly archivedBytes: number;
  /** False if the archived part is estimated from the mean size of the topic's archived messages. */
  readonly isExact: boolean;
}

/** The size of the queue's unexpired messages, from the batch that holds `offset` to the end. */
export async function sizeFrom(reader: MessageReader, queue: QueueId, offset: number): Promise<QueueSize> {
  const [from, logStart] = [Math.max(offset, reader.startOf(queue)), reader.logStartOf(queue)];
  const [inLog, all] = await Promise.all([
    reader.bytesFrom(queue, Math.max(from, logStart)).catch(nullIfUnreadable),
    from < logStart ? reader.bytesFrom(queue, from).catch(nullIfUnreadable) : undefined,
  ]);
  const logBytes = inLog ?? 0;
  const archivedBytes =
    all === null
      ? Math.round((logStart - from) * meanArchivedBytes(reader, queue))
      : Math.max(0, (all ?? 0) - logBytes);
  return { bytes: logBytes + archivedBytes, archivedBytes, isExact: all !== null && inLog !== null };
}

/** A `catch` handler for the reads of a report: messages can be deleted, or lie in an archive that cannot be read. */
export function nullIfUnreadable(error: unknown): null {
  return error instanceof ArchiveUnavailable ? null : nullIfDeleted(error);
}

function meanArchivedBytes({ state }: MessageReader, { topic, topicId }: QueueId): number {
  let [bytes, messages] = [0, 0];
  for (const archive of state.topics.get(topic, topicId)?.archives ?? []) {
    bytes += archive.dataBytes;
    messages += archive.messages;
  }
  return bytes / Math.max(1, messages);
}
