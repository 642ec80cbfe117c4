/** Answers the reads that need no consumer group: by queue position, by message id and by key. */
import {
  decodeRecord,
  type FindReply,
  type FindRequest,
  type Found,
  isDeadLetterTopic,
  LIMITS,
  OrdoError,
  type ReadReply,
  type ReadRequest,
  withOwnMemory,
} from "@ordomq/protocol";
import type { QueueId } from "../state/observer.js";
import type { StateMachine } from "../state/state-machine.js";
import type { ScheduledState } from "./indexes/scheduled-index.js";
import type { MessageSlice } from "./batch-reader.js";
import { withId } from "./candidates.js";
import { REPLY_BYTES, type ScanScope } from "./key-scan.js";
import { searchByKey } from "./key-search.js";
import type { BeforeArchiveRead } from "./lookup-limiter.js";
import { type MessageReader, nullIfDeleted, ONE_BATCH, splitSlice, takeFirst } from "./message-reader.js";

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
  return reader.lookupLimiter.run((beforeArchiveRead) => readQueue(reader, request, beforeArchiveRead));
}

async function readQueue(
  reader: MessageReader,
  { topic, queueId, from, maxMessages }: Omit<ReadRequest, "header">,
  beforeArchiveRead: BeforeArchiveRead,
): Promise<ReadReply> {
  const queue = reader.queue(topic, queueId);
  let offset = await reader.offsetOf(queue, from);
  if (offset < reader.logStartOf(queue)) beforeArchiveRead();
  const end = Math.min(offset + Math.min(maxMessages, LIMITS.prefetch), reader.endOf(queue));
  const deliveries: MessageSlice[] = [];
  for (let bytes = REPLY_BYTES; offset < end && bytes > 0;) {
    for (const slice of await reader.read(queue, offset, { bytes, messages: end - offset })) {
      const taken = takeFirst(slice, end - offset);
      deliveries.push({ ...taken, records: withOwnMemory(taken.records) });
      offset += taken.count;
      bytes -= slice.records.length;
    }
  }
  return { deliveries, nextOffset: offset < reader.endOf(queue) ? offset : undefined };
}

export async function find(reader: MessageReader, request: Omit<FindRequest, "header">): Promise<FindReply> {
  const { topic, fromReplica } = request;
  if (fromReplica && !(await reader.until(({ topics }) => topics.get(topic) !== undefined, REPLICA_WAIT_MS))) {
    throw new OrdoError("UNAVAILABLE", `this node does not have topic ${topic} yet`);
  }
  return reader.lookupLimiter.run((beforeArchiveRead) => search(reader, request, beforeArchiveRead));
}

async function search(
  reader: MessageReader,
  request: Omit<FindRequest, "header">,
  beforeArchiveRead: BeforeArchiveRead,
): Promise<FindReply> {
  const { topic, by } = request;
  if (by === undefined) throw new OrdoError("INVALID_ARGUMENT", "a look-up needs a message id or a key");
  const topicId = reader.state.topics.get(topic)?.id ?? 0;
  return reader.withFlushedIndex(async (index) => {
    const scope = { reader, index, topic, topicId, beforeArchiveRead };
    if (by.$case === "key") return searchByKey(scope, by.value, request);
    const describe = async (state: ScheduledState | null): Promise<Found | null> =>
      state && describeScheduled(scope, state).catch(nullIfDeleted);
    const state = await index.scheduled.find(topicId, by.value);
    const found =
      state === null
        ? ((await findById(scope, by.value)) ?? (await describe(await index.scheduled.findByOwnId(topicId, by.value))))
        : await describe(state);
    return { found: found === null ? [] : [found] };
  });
}

async function findById(scope: ScanScope, messageId: string): Promise<Found | null> {
  for await (const { queueId, offset } of withId(scope, messageId)) {
    const slices = await scope.reader.read(queueToRead(scope, queueId, offset), offset, ONE_BATCH).catch(nullIfDeleted);
    const single = slices?.flatMap(splitSlice).find(({ records }) => decodeRecord(records, 0).messageId === messageId);
    if (single === undefined) continue;
    const delivery = { ...single, records: Buffer.from(single.records) };
    return { queueId, delivery, outcome: "released", half: false, dueAtMs: 0 };
  }
  return null;
}

async function describeScheduled(scope: ScanScope, { scheduled, outcome, offset }: ScheduledState): Promise<Found> {
  const { reader } = scope;
  const { queueId } = scheduled;
  const half = scheduled.transactionGroup !== "";
  const common = { queueId, outcome, half, dueAtMs: half ? 0 : scheduled.dueAtMs };
  if (outcome === "released")
    return { ...common, delivery: await reader.message(queueToRead(scope, queueId, offset), offset) };
  const { record: records, storedAtMs } = await reader.scheduled(scheduled);
  const nowhere = { firstOffset: 0, generation: 0, attempt: 0, redriven: false, origin: undefined };
  return { ...common, delivery: { ...nowhere, count: 1, storedAtMs, records } };
}

function queueToRead({ reader, topic, beforeArchiveRead }: ScanScope, queueId: number, offset: number): QueueId {
  const queue = reader.queue(topic, queueId);
  if (offset < reader.logStartOf(queue)) beforeArchiveRead();
  return queue;
}
