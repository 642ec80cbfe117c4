/**
 * Deduplicates sends by their dedup keys, which the leader looks up in its index before it proposes a batch. A
 * producer's own retries need no key: state/producers.ts drops those by their sequence numbers.
 */
import {
  type Duplicate,
  FIELD,
  fieldOf,
  type FindOriginalsReply,
  type FindOriginalsRequest,
  LIMITS,
  OrdoError,
  quoted,
  splitRecords,
} from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import { lockNameOf } from "../scheduled/release.js";
import type { Original } from "../storage/indexes/dedup-index.js";
import type { ValidatedBatch } from "./validate-batch.js";

interface Named<Name> {
  readonly position: number;
  readonly name: Name;
}

/**
 * Removes the messages whose dedup keys are stored already, and scheduled messages whose ids are in use. The keys and
 * ids stay locked until `unlock` is called. Call `unlock` only after the entry is applied, since the state machine may
 * still refuse the batch, and its keys are then free again.
 */
export async function withoutDuplicates(
  leader: LeaderContext,
  { command, records, allOrNone }: ValidatedBatch,
): Promise<ValidatedBatch & { readonly unlock: () => void }> {
  const { topic, queueId, dueAtMs } = command;
  const parts = splitRecords(records);
  const keys = parts.flatMap((record, position) => {
    const name = fieldOf(record, 0, FIELD.dedupKey);
    return name === null ? [] : { position, name };
  });
  // The SDK never makes one id twice, but a forwarded message has whatever id its sender chose.
  const ids = parts.flatMap((record, position) => {
    if (dueAtMs.length === 0 || fieldOf(record, 0, FIELD.extensions) === null) return [];
    return { position, name: fieldOf(record, 0, FIELD.messageId)?.toString() ?? "" };
  });
  const names = [
    ...keys.map(({ name }) => `dedup/${topic}/${name.toString("latin1")}`),
    ...ids.map(({ name: messageId }) => lockNameOf({ topic, messageId })),
  ];
  if (new Set(names).size < names.length)
    throw new OrdoError("INVALID_ARGUMENT", "two messages of one batch have the same dedup key or id");
  const unlock = await leader.locks.acquire(names);
  const topicId = leader.leadership.state.topics.get(topic)?.id ?? 0;
  const idConflicts = (await findUsedIds(leader, topicId, ids)).map(({ position }) => ({
    position,
    messageId: "",
    queueId,
  }));
  const found = [...idConflicts, ...(await findByDedupKeys(leader, topicId, keys))];
  const dropped = new Map<number, Duplicate>(found.map((duplicate) => [duplicate.position, duplicate]));
  if (allOrNone && dropped.size > 0 && dropped.size < parts.length) {
    unlock();
    const key = quoted(keys.find(({ position }) => dropped.has(position))?.name.toString());
    const problem = `${dropped.size} of the batch's ${parts.length} messages ${dropped.size === 1 ? "is" : "are"} stored already`;
    throw new OrdoError("PARTLY_DUPLICATE", `${problem} (dedupKey ${key}), and a batch is stored whole or not at all`);
  }
  const kept = (_: unknown, position: number): boolean => !dropped.has(position);
  return {
    command: { ...command, duplicates: [...dropped.values()], dueAtMs: dueAtMs.filter(kept) },
    records: dropped.size === 0 ? records : Buffer.concat(parts.filter(kept)),
    needsDedup: true,
    allOrNone,
    unlock,
  };
}

export async function findOriginals(
  leader: LeaderContext,
  { topic, dedupKeys }: Omit<FindOriginalsRequest, "header">,
): Promise<FindOriginalsReply> {
  if (dedupKeys.length > LIMITS.batchMessages)
    throw new OrdoError("LIMIT_EXCEEDED", `a look-up takes at most ${LIMITS.batchMessages} dedup keys`);
  const keys = dedupKeys.map((key, position) => ({ position, name: Buffer.from(key) }));
  const originals = await findByDedupKeys(leader, leader.leadership.state.topics.get(topic)?.id ?? 0, keys);
  await leader.leadership.slaveAcked();
  return { originals };
}

async function findByDedupKeys(
  { context, leadership, reader }: LeaderContext,
  topicId: number,
  keys: readonly Named<Buffer>[],
): Promise<Duplicate[]> {
  const originals = await reader.withIndex(async ({ dedup, scheduled }) => {
    // A cancelled message must not make its replacement a duplicate.
    const unlessCancelled = async (original: Original | null): Promise<Original | null> => {
      if (original === null || original.entryIndex <= leadership.state.logStart) return null;
      const delayed = original.offset === undefined;
      return delayed && (await scheduled.find(topicId, original.messageId))?.outcome === "discarded" ? null : original;
    };
    const names = keys.map(({ name }) => name);
    return Promise.all((await dedup.find(topicId, names)).map(unlessCancelled));
  });
  const { time } = leadership.state;
  // Clocks that were set back may jump forward again at any moment. Until the log records that jump, messages stored
  // since the step back look old by the wall clock, so the window is measured from the last timestamp in the log.
  const sinceMs = (time.openStep === undefined ? leadership.wallMs : time.clockMs) - context.config.dedupWindowMs;
  return keys.flatMap(({ position }, i): Duplicate | [] => {
    const original = originals[i];
    if (!original || Math.max(original.timeMs, time.searchTimeOf(original.entryIndex, original.timeMs)) < sinceMs)
      return [];
    return { position, messageId: original.messageId, queueId: original.queueId, offset: original.offset };
  });
}

async function findUsedIds(
  { reader }: LeaderContext,
  topicId: number,
  ids: readonly Named<string>[],
): Promise<Named<string>[]> {
  const states = await reader.withIndex(({ scheduled }) =>
    Promise.all(ids.map(({ name }) => scheduled.find(topicId, name))),
  );
  return ids.filter((_, i) => states[i] !== null);
}
