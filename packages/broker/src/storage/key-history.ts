/** Reads what this broker group has of an order key's history: its last message, or pages of one version. */
import {
  type HostedTopic,
  type KeyCursor,
  type KeyMessage,
  type KeyPage,
  type KeyPosition,
  type LogPlace,
  OrdoError,
  type QueueMapVersion,
  queueOfKey,
  type ReadKeyReply,
  type ReadKeyRequest,
} from "@ordomq/protocol";
import { isInOneQueue } from "@ordomq/routing";
import { endOfVersion, generationAt, versionsOf } from "../state/generations.js";
import type { BatchLocation, QueueId } from "../state/observer.js";
import { expiredThroughOf } from "../state/topics.js";
import { isArchived } from "./archive/archive-index.js";
import type { MessageSlice } from "./batch-reader.js";
import { newestWithOrderKey, oldestWithOrderKey, type TopicScope } from "./candidates.js";
import {
  detached,
  hasOrderKey,
  locate,
  LOG_START,
  messagesIn,
  PageBudget,
  placeOf,
  queueOf,
  scanOrderKey,
  type ScanScope,
} from "./key-scan.js";
import type { MessageReader } from "./message-reader.js";

export interface LastOfKey {
  readonly queueId: number;
  readonly offset: number;
  readonly generation: number;
  /** The version of the queue map under which it was stored. */
  readonly version: number;
  /** It shares the memory of its batch. */
  readonly message: MessageSlice;
}

/** Where a read begins, and what the reply says about that. */
interface Beginning extends Pick<ReadKeyReply, "expired" | "after"> {
  /** It is null if there is nothing to read. */
  readonly place: LogPlace | null;
}

interface KeyScope extends ScanScope {
  readonly hosted: HostedTopic;
  readonly orderKey: string;
}

const NOTHING = { messages: [], next: undefined, expired: false, after: undefined };

/** Reads a batch that lies in an archive, as `MessageReader.readBatch` does. It may throw an `OrdoError` instead. */
export type ArchivedBatchReader = (queue: QueueId, batch: BatchLocation) => Promise<MessageSlice | null>;

/**
 * The key's last message in this broker group that has not expired. It sees all that was applied before the call. Under
 * load it waits for its turn, and is never refused.
 */
export function lastOfKey(
  reader: MessageReader,
  topic: string,
  orderKey: string,
  readArchived: ArchivedBatchReader,
): Promise<LastOfKey | null> {
  return reader.conditionLimiter.run(() => findLast(reader, topic, orderKey, readArchived));
}

/**
 * The latest version in which this broker group may have lost messages of the key, or 0. Call it after the look-up, so
 * that it covers what has expired during that.
 */
export function expiredVersionOf(reader: MessageReader, topic: string, orderKey: string): number {
  const { topics } = reader.state;
  const hosted = topics.get(topic);
  if (hosted === undefined) return 0;
  const hasLost = (version: QueueMapVersion): boolean => {
    const { generation } = version;
    if (!version.keyed) return hasExpiredInAnyQueue(hosted, generation);
    const { brokerName, queueId } = queueOfKey(version, orderKey);
    const first = startOfVersion(hosted, queueId, generation);
    return brokerName === topics.brokerName && hasExpired(hosted, queueId, first, generation);
  };
  return hosted.versions.findLast((version) => version.generation > 0 && hasLost(version))?.generation ?? 0;
}

export function readKey(reader: MessageReader, request: Omit<ReadKeyRequest, "header">): Promise<ReadKeyReply> {
  const { topic, orderKey, page } = request;
  if (orderKey === "") throw new OrdoError("INVALID_ARGUMENT", "a key's history needs an order key");
  return reader.lookupLimiter.run((beforeArchiveRead) =>
    reader.withIndex(async (index) => {
      const { topics } = reader.state;
      const hosted = topics.shardOf(topic) && topics.get(topic);
      if (hosted === undefined) return { ...NOTHING, topic: undefined, versions: [], expiredVersion: 0 };
      // It may have lost a resize, and would then pass for the key's last host.
      if (hosted.restored)
        throw new OrdoError(
          "UNAVAILABLE",
          `${topics.brokerName} was restored, and must ask whether ${topic} has changed`,
        );
      // The versions are taken first. If they say that a version has ended, the read sees all of its messages.
      const history = { topic: hosted.topic, versions: versionsOf(hosted) };
      if (page !== undefined)
        return {
          ...history,
          ...(await readPage({ reader, index, topic, topicId: hosted.id, hosted, orderKey, beforeArchiveRead }, page)),
          expiredVersion: expiredVersionOf(reader, topic, orderKey),
        };
      const last = await findLast(reader, topic, orderKey, (queue, batch) => {
        beforeArchiveRead();
        return reader.readBatch(queue, batch);
      });
      return {
        ...NOTHING,
        ...history,
        messages: last === null ? [] : [keyMessage(hosted, last.queueId, last.message)],
        expiredVersion: expiredVersionOf(reader, topic, orderKey),
      };
    }),
  );
}

function findLast(
  reader: MessageReader,
  topic: string,
  orderKey: string,
  readArchived: ArchivedBatchReader,
): Promise<LastOfKey | null> {
  return reader.withIndex(async (index) => {
    const hosted = reader.state.topics.get(topic);
    if (hosted === undefined) return null;
    const [scope, key] = [{ reader, index, topic, topicId: hosted.id }, Buffer.from(orderKey)];
    for await (const candidate of newestWithOrderKey(scope, key)) {
      const { queueId } = candidate;
      const batch = await locate(scope, candidate);
      if (batch === null) continue;
      const queue = queueOf(scope, queueId);
      const slice = await (isArchived(batch) ? readArchived(queue, batch) : reader.readBatch(queue, batch));
      const message = messagesIn(slice, hasOrderKey(key)).at(-1);
      if (message === undefined) continue;
      const { firstOffset: offset, generation } = message;
      return { queueId, offset, generation, version: generationAt(hosted, queueId, offset).version, message };
    }
    return null;
  });
}

async function readPage(
  scope: KeyScope,
  page: KeyPage,
): Promise<Omit<ReadKeyReply, "topic" | "versions" | "expiredVersion">> {
  const { reader, hosted, topicId } = scope;
  const budget = new PageBudget(page.maxMessages);
  const throughIndex = page.cursor?.throughIndex ?? reader.appliedIndex;
  const starts = hosted.queueStarts.join();
  const findBeginning = async (): Promise<Beginning | null> =>
    page.cursor === undefined ? begin(scope, page) : resume(scope, page.cursor, page.version);
  const beginning = await findBeginning();
  if (beginning === null) return NOTHING;
  if (beginning.place === null) return { ...NOTHING, expired: beginning.expired };
  const messages: KeyMessage[] = [];
  let { place } = beginning;
  let next: KeyCursor | undefined;
  for await (const step of scanOrderKey(scope, Buffer.from(scope.orderKey), place)) {
    const { entryIndex, queueId, offset } = step.place;
    const { version } = generationAt(hosted, queueId, offset);
    if (entryIndex > throughIndex || version > page.version) break;
    if (!budget.admit(step)) {
      next = { topicId, after: place, throughIndex };
      break;
    }
    ({ place } = step);
    if (step.message !== null && version === page.version) messages.push(keyMessage(hosted, queueId, step.message));
  }
  if (reader.state.topics.get(scope.topic, topicId) === undefined) throw deletedDuringRead(scope);
  const { expired, after } = hosted.queueStarts.join() === starts ? beginning : ((await findBeginning()) ?? beginning);
  // The scan skips what expires under it. Without the earlier messages too, the page has no gap.
  const kept = messages.filter(
    ({ queueId, delivery }) => (delivery?.firstOffset ?? 0) >= reader.startOf(queueOf(scope, queueId)),
  );
  return {
    messages: kept,
    next,
    expired: expired || (kept.length < messages.length && page.after !== undefined),
    after,
  };
}

function resume(scope: KeyScope, { topicId, after = LOG_START }: KeyCursor, version: number): Beginning {
  const { hosted, orderKey } = scope;
  if (topicId !== scope.topicId) throw deletedDuringRead(scope);
  const queueMap = versionsOf(hosted).find(({ generation }) => generation === version);
  // Queues expire one by one, so for a key that has one queue, the others say nothing.
  const expired =
    queueMap?.keyed === true && after.entryIndex > 0 && queueOfKey(queueMap, orderKey).queueId === after.queueId
      ? hasExpired(hosted, after.queueId, after.offset + 1, version)
      : after.entryIndex <= expiredThroughOf(hosted);
  return { place: after, expired, after: undefined };
}

/** Returns null if this broker group cannot have had the key in that version. */
async function begin(scope: KeyScope, { version: number, after }: KeyPage): Promise<Beginning | null> {
  const { reader, hosted, orderKey } = scope;
  const versions = versionsOf(hosted);
  const version = versions.find(({ generation }) => generation === number);
  if (version === undefined) return null;
  const home = queueOfKey(version, orderKey);
  const isHome = home.brokerName === reader.state.topics.brokerName;
  if (!isInOneQueue(versions, version, after)) return beginInAnyQueue(scope, version, after);
  if (!isHome) return null;
  const { queueId } = home;
  const first = Math.max(startOfVersion(hosted, queueId, number), after ? firstAfter(hosted, queueId, after) : 0);
  const kept = Math.max(first, reader.startOf(queueOf(scope, queueId)));
  if (kept >= Math.min(hosted.queueEnds[queueId] ?? 0, endOfVersion(hosted, queueId, number)))
    return { place: null, expired: hasExpired(hosted, queueId, first, number), after: undefined };
  // The message before this one may be far back in the log, behind the key's messages of earlier versions.
  const next = await placeOf(scope, queueId, kept);
  const place = next === null ? LOG_START : { ...next, offset: kept - 1 };
  return { place, expired: hasExpired(hosted, queueId, first, number), after: undefined };
}

async function beginInAnyQueue(
  scope: KeyScope,
  { generation: version }: QueueMapVersion,
  after: KeyPosition | undefined,
): Promise<Beginning> {
  const { reader, hosted } = scope;
  const hasKey = hasOrderKey(Buffer.from(scope.orderKey));
  for await (const { queueId, batch, offset } of after === undefined ? [] : batchesAt(scope, after)) {
    if (isArchived(batch)) scope.beforeArchiveRead();
    const messages = messagesIn(await reader.readBatch(queueOf(scope, queueId), batch), hasKey);
    const message = messages.find(({ firstOffset }) => firstOffset === offset);
    if (message === undefined) continue;
    const place = { entryIndex: batch.entryIndex, queueId, offset, timeMs: batch.timeMs };
    return { place, expired: false, after: keyMessage(hosted, queueId, { ...message, records: Buffer.alloc(0) }) };
  }
  return { place: LOG_START, expired: hasExpiredInAnyQueue(hosted, version), after: undefined };
}

interface BatchAt {
  readonly queueId: number;
  readonly batch: BatchLocation;
  readonly offset: number;
}

/** The batches that have this position and that the index names for the key, in log order. It reads no batch. */
async function* batchesAt(scope: KeyScope, { generation, offset }: KeyPosition): AsyncIterable<BatchAt> {
  const { reader, hosted } = scope;
  const all: BatchAt[] = [];
  for (const queueId of hosted.queueEnds.keys()) {
    if (generationAt(hosted, queueId, offset).number !== generation) continue;
    const batch = await reader.batchAt(queueOf(scope, queueId), offset);
    if (batch !== null) all.push({ queueId, batch, offset });
  }
  let nextOfKey = 0;
  for (const each of all.toSorted((a, b) => a.batch.entryIndex - b.batch.entryIndex)) {
    const { entryIndex } = each.batch;
    if (entryIndex < nextOfKey) continue;
    nextOfKey = Infinity;
    for await (const candidate of oldestWithOrderKey(scope, Buffer.from(scope.orderKey), entryIndex)) {
      nextOfKey = Math.min(nextOfKey, candidate.entryIndex);
      if (candidate.entryIndex > entryIndex) break;
      if (candidate.queueId === each.queueId && candidate.offset === each.batch.offset) yield each;
    }
  }
}

function hasExpiredInAnyQueue(hosted: HostedTopic, version: number): boolean {
  return hosted.queueEnds.some((_, id) => hasExpired(hosted, id, startOfVersion(hosted, id, version), version));
}

/** Whether the queue has lost a message of this version at or after the offset. */
function hasExpired(hosted: HostedTopic, queueId: number, offset: number, version: number): boolean {
  return offset < Math.min(hosted.queueStarts[queueId] ?? 0, endOfVersion(hosted, queueId, version));
}

/** This is 0 if the version's first generation is forgotten, because all before the next one has expired. */
function startOfVersion({ generations }: HostedTopic, queueId: number, version: number): number {
  const first = generations.find((generation) => generation.version >= version);
  const isForgotten = first === generations[0] && first?.number !== version;
  return version === 0 || isForgotten ? 0 : (first?.offsets[queueId] ?? 0);
}

/** The first offset of the queue whose position is above this one, or else the queue's end. */
function firstAfter({ generations, queueEnds }: HostedTopic, queueId: number, after: KeyPosition): number {
  const later = generations.findIndex(({ number }) => number > after.generation);
  const end = (later < 0 ? queueEnds[queueId] : generations[later]?.offsets[queueId]) ?? 0;
  const own = later < 0 ? generations.at(-1) : generations[later - 1];
  if (own !== undefined && own.number < after.generation) return end;
  return Math.min(end, Math.max(after.offset + 1, own?.offsets[queueId] ?? 0));
}

function keyMessage(hosted: HostedTopic, queueId: number, message: MessageSlice): KeyMessage {
  return { queueId, delivery: detached(message), version: generationAt(hosted, queueId, message.firstOffset).version };
}

function deletedDuringRead({ topic }: TopicScope): OrdoError {
  return new OrdoError("TOPIC_NOT_FOUND", `topic ${topic} was deleted while a key of it was being read`);
}
