/** Finds the batches that may hold an id or a key, in a topic's archives and in the log alike. */
import { type ArchiveManifest, FIELD, queueOfKey } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { versionsOf } from "../state/generations.js";
import type { QueueId } from "../state/observer.js";
import type { Indexes } from "./indexes/indexes.js";
import { type Candidate, compareInLog, type TimedCandidate } from "./indexes/lookup-index.js";
import type { MessageReader } from "./message-reader.js";

/** A search through many archives looks into this many at once. */
const ARCHIVES_AT_ONCE = 4;

/** A topic, and the means to read it. */
export interface TopicScope extends Omit<QueueId, "queueId"> {
  readonly reader: MessageReader;
  readonly index: Indexes;
}

export function withId(scope: TopicScope, messageId: string): AsyncIterable<Candidate> {
  const inLog = scope.index.lookups.withId(scope.topicId, messageId);
  return newestFirst(scope, inLog, FIELD.messageId, Buffer.from(messageId));
}

/** A batch may come twice, if it is archived meanwhile. */
export function newestWithOrderKey(scope: TopicScope, orderKey: Buffer): AsyncIterable<Candidate> {
  const { index, topicId, reader } = scope;
  const inLog = index.orderKeys.newestFirst(
    topicId,
    orderKey,
    Math.max(firstEntryOf(scope, orderKey), reader.state.logStart + 1),
  );
  return newestFirst(scope, inLog, FIELD.orderKey, orderKey);
}

/** In log order, from entry `fromIndex` on. */
export function oldestWithOrderKey(scope: TopicScope, orderKey: Buffer, fromIndex: LogIndex): AsyncIterable<Candidate> {
  return acrossTrims(scope, compareInLog, async function* (last): AsyncIterable<Candidate> {
    const from = Math.max(last?.entryIndex ?? fromIndex, firstEntryOf(scope, orderKey));
    const firstInLog = Math.max(from, scope.reader.state.logStart + 1);
    const archives = archivesOf(scope).filter(({ lastIndex }) => lastIndex >= from);
    for await (const { batches } of search(scope, archives, FIELD.orderKey, orderKey))
      yield* batches.filter(({ entryIndex }) => entryIndex >= from);
    yield* scope.index.orderKeys.oldestFirst(scope.topicId, orderKey, firstInLog);
  });
}

/** The candidates that were stored from `start` through `toMs`, in the order of time and then of the log. */
export function withLookUpKey(
  scope: TopicScope,
  key: string,
  start: Pick<TimedCandidate, "timeMs" | "entryIndex">,
  toMs: number,
): AsyncIterable<TimedCandidate> {
  return acrossTrims(scope, compareInTime, async function* (last): AsyncIterable<TimedCandidate> {
    const { timeMs, entryIndex } = last ?? start;
    const inLog = scope.index.lookups.withKey(scope.topicId, key, timeMs, entryIndex, toMs)[Symbol.asyncIterator]();
    let head = await inLog.next();
    for await (const archived of archivedByTime(scope, key, timeMs, toMs)) {
      if (archived.timeMs === timeMs && archived.entryIndex < entryIndex) continue;
      for (; head.done !== true && compareInTime(head.value, archived) < 0; head = await inLog.next()) yield head.value;
      yield archived;
    }
    for (; head.done !== true; head = await inLog.next()) yield head.value;
  });
}

/** The archives' times overlap if the clocks have been set back. */
async function* archivedByTime(
  scope: TopicScope,
  key: string,
  fromMs: number,
  toMs: number,
): AsyncIterable<TimedCandidate> {
  const archives = archivesOf(scope)
    .filter(({ minTimeMs, maxTimeMs }) => maxTimeMs >= fromMs && minTimeMs <= toMs)
    .toSorted((a, b) => a.minTimeMs - b.minTimeMs);
  let waiting: TimedCandidate[] = [];
  for await (const { archive, batches } of search(scope, archives, FIELD.key, Buffer.from(key))) {
    yield* waiting.filter(({ timeMs }) => timeMs < archive.minTimeMs);
    waiting = [
      ...waiting.filter(({ timeMs }) => timeMs >= archive.minTimeMs),
      ...batches.filter(({ timeMs }) => timeMs >= fromMs && timeMs <= toMs),
    ].toSorted(compareInTime);
  }
  yield* waiting;
}

/** The archives are listed after the log has been searched, so they have whatever has left the log meanwhile. */
async function* newestFirst(
  scope: TopicScope,
  inLog: AsyncIterable<Candidate>,
  fieldType: number,
  text: Buffer,
): AsyncIterable<Candidate> {
  const { logStart } = scope.reader.state;
  for await (const candidate of inLog) {
    // The index forgets trimmed entries in no particular order, so it may have lost a newer one than this.
    if (candidate.entryIndex <= scope.reader.state.logStart && logStart !== scope.reader.state.logStart) break;
    yield candidate;
  }
  for await (const { batches } of search(scope, archivesOf(scope).toReversed(), fieldType, text))
    yield* batches.toReversed();
}

/**
 * Yields what `open` yields, in ascending order and without repeats. If the log is trimmed meanwhile, its index may
 * have forgotten the next candidates, so the search is opened again after the last one.
 */
async function* acrossTrims<Found extends Candidate>(
  { reader }: TopicScope,
  compare: (a: Found, b: Found) => number,
  open: (last: Found | null) => AsyncIterable<Found>,
): AsyncIterable<Found> {
  let last: Found | null = null;
  for (let logStart = -1; logStart !== reader.state.logStart;) {
    ({ logStart } = reader.state);
    for await (const found of open(last)) {
      if (logStart !== reader.state.logStart) break;
      if (last === null || compare(found, last) > 0) yield (last = found);
    }
  }
}

async function* search(
  { reader }: TopicScope,
  archives: readonly ArchiveManifest[],
  fieldType: number,
  text: Buffer,
): AsyncIterable<{ archive: ArchiveManifest; batches: readonly TimedCandidate[] }> {
  for (let i = 0; i < archives.length; i += ARCHIVES_AT_ONCE) {
    yield* await Promise.all(
      archives.slice(i, i + ARCHIVES_AT_ONCE).map(async (archive) => ({
        archive,
        batches: await reader.archives.index.batchesWith(archive, fieldType, text),
      })),
    );
  }
}

/** No earlier entry has an unexpired message of the key. A short retention can leave many expired ones in the log. */
function firstEntryOf({ reader, topic, topicId }: TopicScope, orderKey: Buffer): LogIndex {
  const { topics } = reader.state;
  const hosted = topics.get(topic, topicId);
  if (hosted === undefined) return topicId;
  const versions = versionsOf(hosted);
  const homes = versions.every(({ keyed }) => keyed)
    ? versions.map((each) => queueOfKey(each, orderKey.toString()))
    : null;
  const queueIds = homes?.flatMap((home) => (home.brokerName === topics.brokerName ? home.queueId : [])) ?? [
    ...hosted.queueEnds.keys(),
  ];
  const floors = queueIds.map((queueId) => hosted.queueExpiredThrough[queueId] ?? 0);
  return Math.max(topicId, floors.length === 0 ? 0 : Math.min(...floors));
}

function archivesOf({ reader, topic, topicId }: TopicScope): readonly ArchiveManifest[] {
  return reader.state.topics.get(topic, topicId)?.archives ?? [];
}

function compareInTime(a: TimedCandidate, b: TimedCandidate): number {
  return a.timeMs - b.timeMs || compareInLog(a, b);
}
