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
} from "@ordomq/protocol";
import type { HeldState } from "../indexes/held-index.js";
import type { Candidate } from "../indexes/lookup-index.js";
import type { StateMachine } from "../state/state-machine.js";
import { firstOf, ONE_RUN, type QueueReader, singles, type Slice, unlessGone } from "./queue-reader.js";
import { Turnstile } from "./turnstile.js";

/** A reply ends with the message that takes it past this size. */
const REPLY_BYTES = 4 * 1024 * 1024;
const REPLICA_WAIT_MS = 500;
/** Each running lookup gathers its reply in memory. */
const MAX_LOOK_UPS = { running: 8, waiting: 10_000 } as const;

const turnstiles = new WeakMap<QueueReader, Turnstile>();

function inTurn<T>(reader: QueueReader, lookUp: () => Promise<T>): Promise<T> {
  const turnstile = turnstiles.get(reader) ?? new Turnstile(MAX_LOOK_UPS.running, MAX_LOOK_UPS.waiting);
  turnstiles.set(reader, turnstile);
  return turnstile.pass(lookUp);
}

/** Reads messages from a position in a queue. The reply is empty if that position is the queue's end. */
export async function read(reader: QueueReader, request: ReadRequest): Promise<ReadReply> {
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
  return inTurn(reader, () => readQueue(reader, request));
}

async function readQueue(reader: QueueReader, { topic, queueId, from, maxMessages }: ReadRequest): Promise<ReadReply> {
  const queue = reader.queue(topic, queueId);
  let offset = await reader.offsetOf(queue, from);
  const end = Math.min(offset + Math.min(maxMessages, LIMITS.prefetch), reader.endOf(queue));
  const deliveries: Slice[] = [];
  for (let bytes = REPLY_BYTES; offset < end && bytes > 0;) {
    for (const slice of await reader.read(queue, offset, { bytes, messages: end - offset })) {
      deliveries.push(firstOf(slice, end - offset));
      offset += slice.count;
      bytes -= slice.records.length;
    }
  }
  return { deliveries };
}

export async function find(reader: QueueReader, request: FindRequest): Promise<FindReply> {
  const { topic, fromReplica } = request;
  if (fromReplica && !(await reader.until(({ topics }) => topics.get(topic) !== undefined, REPLICA_WAIT_MS))) {
    throw new OrdoError("UNAVAILABLE", `this node does not have topic ${topic} yet`);
  }
  return inTurn(reader, () => search(reader, request));
}

async function search(reader: QueueReader, { topic, by, fromMs, toMs, maxMessages }: FindRequest): Promise<FindReply> {
  if (by === undefined) throw new OrdoError("INVALID_ARGUMENT", "a look-up needs a message id or a key");
  const topicId = reader.state.topics.get(topic)?.id ?? 0;
  return reader.withFlushedIndex(async ({ held, lookups }) => {
    if (by.$case === "key") {
      const candidates = lookups.withKey(topicId, by.value, fromMs, toMs);
      const most = Math.min(maxMessages, LIMITS.foundMessages);
      return { found: await sift(reader, topic, candidates, most, ({ keys }) => keys.includes(by.value)) };
    }
    const state = await held.find(topicId, by.value);
    if (state !== null) return { found: [(await describeHeld(reader, state).catch(unlessGone)) ?? []].flat() };
    const candidates = lookups.withId(topicId, by.value);
    return { found: await sift(reader, topic, candidates, 1, ({ messageId }) => messageId === by.value) };
  });
}

async function sift(
  reader: QueueReader,
  topic: string,
  candidates: AsyncIterable<Candidate>,
  most: number,
  wanted: (record: MessageRecord) => boolean,
): Promise<Found[]> {
  const found: Found[] = [];
  let bytes = 0;
  for await (const { queueId, offset } of candidates) {
    const slices = await reader.read(reader.queue(topic, queueId), offset, ONE_RUN).catch(unlessGone);
    for (const single of slices?.flatMap(singles) ?? []) {
      if (!wanted(decodeRecord(single.records, 0))) continue;
      const delivery = { ...single, records: Buffer.from(single.records) };
      found.push({ queueId, delivery, fate: "released", half: false, dueAtMs: 0 });
      if (found.length >= most || (bytes += single.records.length) >= REPLY_BYTES) return found;
    }
  }
  return found;
}

async function describeHeld(reader: QueueReader, { held, fate, offset }: HeldState): Promise<Found> {
  const { topic, queueId } = held;
  const half = held.transactionGroup !== "";
  const about = { queueId, fate, half, dueAtMs: half ? 0 : held.dueAtMs };
  if (fate === "released") return { ...about, delivery: await reader.message(reader.queue(topic, queueId), offset) };
  const { record: records, storedAtMs } = await reader.held(held);
  return { ...about, delivery: { firstOffset: 0, count: 1, storedAtMs, records, attempt: 0, origin: undefined } };
}
