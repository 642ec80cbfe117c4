/** Splits a consumer's `EmittingAck` into its handler calls. */
import { asBuffer, type EmitOptions, type EmittingAck, invalid, LIMITS, recordEnd } from "@ordomq/protocol";

/** A record's fixed part, which holds its lengths. */
const MIN_RECORD_BYTES = 14;

export interface EmittedRecord {
  readonly topic: string;
  readonly record: Buffer;
  readonly options: EmitOptions | undefined;
}

/** The offsets that one handler call acknowledges, and what it emitted. */
export interface EmittingCall {
  readonly offsets: readonly number[];
  readonly emitted: readonly EmittedRecord[];
}

/** Throws if the lists do not fit together. It does not check the topics' names or the records' contents. */
export function callsOf(ack: EmittingAck): EmittingCall[] {
  const { offsetCounts, recordCounts, offsets, topics, topicIndexes } = ack;
  const records = asBuffer(ack.records);
  const fits =
    offsetCounts.length > 0 &&
    offsetCounts.length === recordCounts.length &&
    !offsetCounts.includes(0) &&
    sumOf(offsetCounts) === offsets.length &&
    sumOf(recordCounts) === topicIndexes.length;
  if (!fits) throw malformed("its counts do not match its lists");
  const tooLarge =
    offsets.length > LIMITS.prefetch ||
    Math.max(topicIndexes.length, topics.length, ack.options.length) > LIMITS.emitMessages ||
    records.length > LIMITS.emitBytes;
  if (tooLarge) throw malformed("it is over the limits of one handler call");
  if (new Set(offsets).size < offsets.length) throw malformed("it has an offset twice");
  const optionsAt = new Map(ack.options.map((options) => [options.position, options]));
  let at = 0;
  const emitted = topicIndexes.map((topicIndex, position) => {
    const topic = topics[topicIndex];
    if (topic === undefined) throw malformed(`record ${position} has no topic`);
    if (at + MIN_RECORD_BYTES > records.length || recordEnd(records, at) > records.length)
      throw malformed(`record ${position} is truncated`);
    return { topic, record: records.subarray(at, (at = recordEnd(records, at))), options: optionsAt.get(position) };
  });
  if (at !== records.length) throw malformed("bytes follow its last record");
  let [firstOffset, firstRecord] = [0, 0];
  return offsetCounts.map((count, i) => ({
    offsets: offsets.slice(firstOffset, (firstOffset += count)),
    emitted: emitted.slice(firstRecord, (firstRecord += recordCounts[i] ?? 0)),
  }));
}

function sumOf(numbers: readonly number[]): number {
  return numbers.reduce((sum, number) => sum + number, 0);
}

function malformed(problem: string): Error {
  return invalid(`an ack with emitted messages is malformed: ${problem}`);
}
