/** Reads the batches that an index names for a key, picks out the key's messages, and bounds the work for one reply. */
import { FIELD, fieldOf, LIMITS, type LogPlace, OrdoError, recordEnd } from "@ordomq/protocol";
import type { BatchLocation, QueueId } from "../state/observer.js";
import { isArchived } from "./archive/archive-index.js";
import type { MessageSlice } from "./batch-reader.js";
import { oldestWithOrderKey, type TopicScope } from "./candidates.js";
import { type Candidate, compareInLog } from "./indexes/lookup-index.js";
import type { BeforeArchiveRead } from "./lookup-limiter.js";

const MIB = 1024 * 1024;
/** A reply ends with the message that takes it past this size. */
export const REPLY_BYTES = 4 * MIB;
/** A reply also ends once this much was read for it, since a batch may hold little or nothing of the key. */
const MAX_READ = { batches: 4096, bytes: 64 * MIB } as const;
/** A key's batches are scattered over the log, so this many are read at once. */
const READ_AHEAD = { batches: 16, bytes: MIB } as const;

export const LOG_START: LogPlace = { entryIndex: 0, queueId: 0, offset: 0, timeMs: 0 };

export type RecordTest = (records: Buffer, at: number) => boolean;

/** A topic, for a look-up that reads messages. */
export interface ScanScope extends TopicScope {
  readonly beforeArchiveRead: BeforeArchiveRead;
}

/** A scan has got as far as `place`. */
export interface ScanStep {
  readonly place: LogPlace;
  /** The message at that place, or null at the end of a batch. It shares the batch's memory. */
  readonly message: MessageSlice | null;
  /** At the end of a batch, its size. */
  readonly bytesRead: number;
}

/** Counts what has been read for one reply, and what is in it. */
export class PageBudget {
  readonly #left: { messages: number; replyBytes: number; batches: number; bytes: number };

  constructor(maxMessages: number) {
    if (maxMessages < 1) throw new OrdoError("INVALID_ARGUMENT", "a look-up must ask for at least one message");
    this.#left = { messages: Math.min(maxMessages, LIMITS.foundMessages), replyBytes: REPLY_BYTES, ...MAX_READ };
  }

  /**
   * Returns false if the step must be left to the next page. A full reply still admits steps without a message, so that
   * it reports more only if there is more.
   */
  admit({ message, bytesRead }: ScanStep): boolean {
    const left = this.#left;
    if (left.batches <= 0 || left.bytes <= 0) return false;
    if (message === null) {
      left.batches--;
      left.bytes -= bytesRead;
      return true;
    }
    if (left.messages <= 0 || left.replyBytes <= 0) return false;
    left.messages--;
    left.replyBytes -= message.records.length;
    return true;
  }
}

export function hasOrderKey(orderKey: Buffer): RecordTest {
  return (records, at) => fieldOf(records, at, FIELD.orderKey)?.equals(orderKey) === true;
}

export function queueOf({ topic, topicId }: TopicScope, queueId: number): QueueId {
  return { topic, topicId, queueId };
}

/** The place of a message, or null if the queue does not have it. */
export async function placeOf(scope: TopicScope, queueId: number, offset: number): Promise<LogPlace | null> {
  const batch = await scope.reader.batchAt(queueOf(scope, queueId), offset);
  return batch && { entryIndex: batch.entryIndex, queueId, offset, timeMs: batch.timeMs };
}

/** Returns null if the batch has expired, is not applied yet, or belongs to another topic's key with the same hash. */
export async function locate(scope: TopicScope, candidate: Candidate): Promise<BatchLocation | null> {
  const batch = await scope.reader.batchAt(queueOf(scope, candidate.queueId), candidate.offset);
  return batch?.offset === candidate.offset && batch.entryIndex === candidate.entryIndex ? batch : null;
}

/** A slice for each message that passes the test. */
export function messagesIn(slice: MessageSlice | null, test: RecordTest): MessageSlice[] {
  if (slice === null) return [];
  const { records } = slice;
  const messages = [];
  for (let at = 0, firstOffset = slice.firstOffset; at < records.length; at = recordEnd(records, at), firstOffset++) {
    if (test(records, at))
      messages.push({ ...slice, firstOffset, count: 1, records: records.subarray(at, recordEnd(records, at)) });
  }
  return messages;
}

/** Copies the record, so that a reply does not keep whole batches in memory. */
export function detached(message: MessageSlice): MessageSlice {
  return { ...message, records: Buffer.from(message.records) };
}

/** Scans the candidates for messages that pass the test. Of the entry of `after`, it takes only what follows `after`. */
export async function* scan(
  scope: ScanScope,
  candidates: AsyncIterable<Candidate>,
  after: LogPlace,
  test: RecordTest,
): AsyncGenerator<ScanStep, undefined> {
  const follows = (place: Candidate): boolean =>
    place.entryIndex !== after.entryIndex || compareInLog(place, after) > 0;
  for await (const group of locateInGroups(scope, candidates)) {
    const unread = group.filter(({ queueId, batch }) => follows(endOf(queueId, batch)));
    if (unread.some(({ batch }) => isArchived(batch))) scope.beforeArchiveRead();
    const slices = await Promise.all(
      unread.map(({ queueId, batch }) => scope.reader.readBatch(queueOf(scope, queueId), batch)),
    );
    for (const [i, { queueId, batch }] of unread.entries()) {
      const end = endOf(queueId, batch);
      for (const message of messagesIn(slices[i] ?? null, test)) {
        const place = { ...end, offset: message.firstOffset };
        if (follows(place)) yield { place, message, bytesRead: 0 };
      }
      yield { place: end, message: null, bytesRead: batch.bytes };
    }
  }
}

/** Like `scan`, for the messages that have this order key and pass the test, in log order. */
export function scanOrderKey(
  scope: ScanScope,
  orderKey: Buffer,
  after: LogPlace,
  test: RecordTest = (): boolean => true,
): AsyncGenerator<ScanStep, undefined> {
  const hasKey = hasOrderKey(orderKey);
  const candidates = oldestWithOrderKey(scope, orderKey, after.entryIndex);
  return scan(scope, candidates, after, (records, at) => hasKey(records, at) && test(records, at));
}

interface Located {
  readonly queueId: number;
  readonly batch: BatchLocation;
}

/** Yields the candidates' batches in groups that are small enough to read at once. */
async function* locateInGroups(scope: TopicScope, candidates: AsyncIterable<Candidate>): AsyncIterable<Located[]> {
  for await (const window of inWindows(candidates)) {
    const batches = await Promise.all(window.map((candidate) => locate(scope, candidate)));
    let [group, bytes]: [Located[], number] = [[], 0];
    for (const [i, { queueId }] of window.entries()) {
      const batch = batches[i];
      if (!batch) continue;
      group.push({ queueId, batch });
      if ((bytes += batch.bytes) < READ_AHEAD.bytes) continue;
      yield group;
      [group, bytes] = [[], 0];
    }
    yield group;
  }
}

async function* inWindows(candidates: AsyncIterable<Candidate>): AsyncIterable<Candidate[]> {
  let window: Candidate[] = [];
  for await (const candidate of candidates) {
    if (window.push(candidate) < READ_AHEAD.batches) continue;
    yield window;
    window = [];
  }
  yield window;
}

function endOf(queueId: number, { entryIndex, offset, count, timeMs }: BatchLocation): LogPlace {
  return { entryIndex, queueId, offset: offset + count - 1, timeMs };
}
