/** Answers the reads that need no consumer group: by queue position, by message id and by key. */
import {
  decodeRecord,
  type FindReply,
  type FindRequest,
  type Found,
  isDeadLetterTopic,
  LIMITS,
  type MessageRecord,
  OrdoError,
  type ReadReply,
  type ReadRequest,
  withOwnMemory,
} from "@ordomq/protocol";
import type { StateMachine } from "../state/state-machine.js";
import type { Candidate } from "./indexes/lookup-index.js";
import type { ScheduledState } from "./indexes/scheduled-index.js";
import type { MessageSlice } from "./batch-reader.js";
import { type MessageReader, nullIfDeleted, ONE_BATCH, splitSlice, takeFirst } from "./message-reader.js";

/** A reply ends with the message that takes it past this size. */
const REPLY_BYTES = 4 * 1024 * 1024;
const REPLICA_WAIT_MS = 500;

/** Reads messages from a position in a queue. The reply is empty if that position is the queue's end. */
export async function read(reader: MessageReader, request: Omit<ReadRequest, "header">): Promise<ReadReply> {
  const { topic, queueId, from, fromReplica } = request;
  if (fromReplica) {
    // A replica that lags must not report its own end as the end of the queue.
    const offset = from?.at?.$case === "offset" ? from.at.value : -1;
    const reached = ({ topics }: StateMachine): boolean => (topics.endsOf(topic)[queueId] ?? -1) > offset;
    if (!(await reader.until(reached, REPLICA_WAIT_MS))) {
      throw new OrdoError("UNAVAILABLE", `this node does not have that part of queue ${queueId} of ${topic} yet`);
    }
  } else if (isDeadLetterTopic(topic) && reader.state.topics.get(topic) === undefined) {
    return { deliveries: [] };
  }
  return reader.lookupLimiter.run(() => readQueue(reader, request));
}

async function readQueue(
  reader: MessageReader,
  { topic, queueId, from, maxMessages }: Omit<ReadRequest, "header">,
): Promise<ReadReply> {
  const queue = reader.queue(topic, queueId);
  let offset = await reader.offsetOf(queue, from);
  const end = Math.min(offset + Math.min(maxMessages, LIMITS.prefetch), reader.endOf(queue));
  const deliveries: MessageSlice[] = [];
  for (let bytes = REPLY_BYTES; offset < end && bytes > 0;) {
    for (const slice of await reader.read(queue, offset, { bytes, messages: end - offset })) {
      const taken = takeFirst(slice, end - offset);
      deliveries.push({ ...taken, records: withOwnMemory(taken.records) });
      offset += slice.count;
      bytes -= slice.records.length;
    }
  }
  return { deliveries };
}

export async function find(reader: MessageReader, request: Omit<FindRequest, "header">): Promise<FindReply> {
  const { topic, fromReplica } = request;
  if (fromReplica && !(await reader.until(({ topics }) => topics.get(topic) !== undefined, REPLICA_WAIT_MS))) {
    throw new OrdoError("UNAVAILABLE", `this node does not have topic ${topic} yet`);
  }
  return reader.lookupLimiter.run(() => search(reader, request));
}

async function search(
  reader: MessageReader,
  { topic, by, fromMs, toMs, maxMessages }: Omit<FindRequest, "header">,
): Promise<FindReply> {
  if (by === undefined) throw new OrdoError("INVALID_ARGUMENT", "a look-up needs a message id or a key");
  const topicId = reader.state.topics.get(topic)?.id ?? 0;
  return reader.withFlushedIndex(async ({ scheduled, lookups }) => {
    if (by.$case === "key") {
      const candidates = lookups.withKey(topicId, by.value, fromMs, toMs);
      const limit = Math.min(maxMessages, LIMITS.foundMessages);
      return { found: await filterCandidates(reader, topic, candidates, limit, ({ keys }) => keys.includes(by.value)) };
    }
    const state = await scheduled.find(topicId, by.value);
    if (state !== null) return { found: [(await describeScheduled(reader, state).catch(nullIfDeleted)) ?? []].flat() };
    const candidates = lookups.withId(topicId, by.value);
    return { found: await filterCandidates(reader, topic, candidates, 1, ({ messageId }) => messageId === by.value) };
  });
}

async function filterCandidates(
  reader: MessageReader,
  topic: string,
  candidates: AsyncIterable<Candidate>,
  limit: number,
  matches: (record: MessageRecord) => boolean,
): Promise<Found[]> {
  const found: Found[] = [];
  let bytes = 0;
  for await (const { queueId, offset } of candidates) {
    const slices = await reader.read(reader.queue(topic, queueId), offset, ONE_BATCH).catch(nullIfDeleted);
    for (const single of slices?.flatMap(splitSlice) ?? []) {
      if (!matches(decodeRecord(single.records, 0))) continue;
      const delivery = { ...single, records: Buffer.from(single.records) };
      found.push({ queueId, delivery, outcome: "released", half: false, dueAtMs: 0 });
      if (found.length >= limit || (bytes += single.records.length) >= REPLY_BYTES) return found;
    }
  }
  return found;
}

async function describeScheduled(
  reader: MessageReader,
  { scheduled, outcome, offset }: ScheduledState,
): Promise<Found> {
  const { topic, queueId } = scheduled;
  const half = scheduled.transactionGroup !== "";
  const common = { queueId, outcome, half, dueAtMs: half ? 0 : scheduled.dueAtMs };
  if (outcome === "released")
    return { ...common, delivery: await reader.message(reader.queue(topic, queueId), offset) };
  const { record: records, storedAtMs } = await reader.scheduled(scheduled);
  const nowhere = { firstOffset: 0, generation: 0, attempt: 0, redriven: false, origin: undefined };
  return { ...common, delivery: { ...nowhere, count: 1, storedAtMs, records } };
}
