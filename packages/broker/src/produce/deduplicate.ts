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
  recordEnd,
  splitRecords,
} from "@ordomq/protocol";
import { dedupLocksOf, dedupWindowOf, findKeysInForce, hasAutomaticKey } from "../leader/dedup-keys.js";
import type { LockName } from "../leader/keyed-mutex.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { lockNameOf } from "../scheduled/release.js";
import type { Operation } from "../state/entry-data.js";
import { GENERATIONS_FORMAT } from "../state/generations.js";
import { errorOf } from "../state/result.js";
import type { DedupKey } from "../storage/indexes/dedup-index.js";
import { findOriginalsOn, formerHostsOf } from "./moved-dedup-keys.js";
import { refusalDuringResize, type ValidatedBatch } from "./validate-batch.js";

/** What the leader must look up for one batch. A position is that of a message in the batch. */
export interface DedupCheck {
  readonly batch: ValidatedBatch;
  readonly keys: readonly { readonly position: number; readonly key: Buffer }[];
  /** The SDK never makes one id twice, but a forwarded scheduled message has whatever id its sender chose. */
  readonly ids: readonly { readonly position: number; readonly messageId: string }[];
  /** The caller locks these before the look-up. */
  readonly lockNames: readonly LockName[];
}

interface BatchKey extends DedupKey {
  readonly topic: string;
  readonly position: number;
  readonly check: DedupCheck;
}

/** Throws if the batch has a dedup key or an id twice. */
export function dedupCheckOf(batch: ValidatedBatch): DedupCheck {
  const { records, command } = batch;
  const { topic, dueAtMs } = command;
  const keys = [];
  const ids = [];
  const lockNames: LockName[] = [];
  const lockOf = dedupLocksOf(topic);
  for (let at = 0, position = 0; at < records.length; at = recordEnd(records, at), position++) {
    const key = fieldOf(records, at, FIELD.dedupKey);
    if (key !== null) {
      keys.push({ position, key });
      lockNames.push(lockOf(key));
    }
    if (dueAtMs.length > 0 && hasAutomaticKey(records, at)) {
      const messageId = fieldOf(records, at, FIELD.messageId)?.toString() ?? "";
      ids.push({ position, messageId });
      lockNames.push(lockNameOf({ topic, messageId }));
    }
  }
  if (
    hasRepeats(lockNames) &&
    (hasRepeats(keys.map(({ key }) => key.toString("latin1"))) || hasRepeats(ids.map(({ messageId }) => messageId)))
  )
    throw new OrdoError("INVALID_ARGUMENT", "two messages of one batch have the same dedup key or id");
  return { batch, keys, ids, lockNames };
}

/**
 * Finds the messages whose dedup keys are stored already, and scheduled messages whose ids are in use, with one read of
 * the index for all the keys. The result has only the batches that hold such messages, or that must be refused for now.
 */
export async function findDuplicates(
  leader: LeaderContext,
  checks: readonly DedupCheck[],
): Promise<Map<DedupCheck, Duplicate[] | OrdoError>> {
  const found = new Map<DedupCheck, Duplicate[]>();
  const refusals = new Map<DedupCheck, OrdoError>();
  /** The keys to ask other broker groups about, by topic and broker group. */
  const moved = new Map<string, { topic: string; host: string; keys: BatchKey[] }>();
  const add = (check: DedupCheck, duplicate: Duplicate): void => {
    if (found.get(check)?.push(duplicate) === undefined) found.set(check, [duplicate]);
  };
  const keys: BatchKey[] = [];
  for (const check of checks) {
    const { topic, queueId } = check.batch.command;
    const topicId = topicIdOf(leader, topic);
    const refusal = refusalDuringResize(leader, check.batch.command);
    if (refusal !== null) {
      refusals.set(check, errorOf(refusal));
      continue;
    }
    for (const { position, key } of check.keys) keys.push({ topic, topicId, key, position, check });
    for (const host of check.keys.length === 0 ? [] : formerHostsOf(leader, topic, windowOf(leader, check), queueId)) {
      const asked = moved.get(`${topic}/${host}`) ?? { topic, host, keys: [] };
      moved.set(`${topic}/${host}`, asked);
      asked.keys.push(...keys.slice(-check.keys.length));
    }
    if (check.ids.length === 0) continue;
    const states = await leader.reader.withIndex(({ scheduled }) =>
      Promise.all(check.ids.map(({ messageId }) => scheduled.find(topicId, messageId))),
    );
    for (const { position } of check.ids.filter((_, i) => states[i] !== null))
      add(check, { position, messageId: "", queueId });
  }
  for (const [{ check }, duplicate] of await findByDedupKeys(leader, keys)) add(check, duplicate);
  await Promise.all(
    [...moved.values()].map(async ({ topic, host, keys: asked }) => {
      const originals = await findOriginalsOn(
        leader,
        host,
        topic,
        asked.map(({ key }) => key.toString()),
      );
      if (originals instanceof OrdoError) return asked.forEach(({ check }) => refusals.set(check, originals));
      for (const original of originals) {
        const key = asked[original.position];
        if (key !== undefined) add(key.check, { ...original, position: key.position });
      }
    }),
  );
  return refusals.size === 0 ? found : new Map<DedupCheck, Duplicate[] | OrdoError>([...found, ...refusals]);
}

/** The operation that stores the rest of the batch, or the reason to refuse the batch. */
export function withoutDuplicates({ batch, keys }: DedupCheck, found: readonly Duplicate[]): Operation | OrdoError {
  const { command, records, allOrNone } = batch;
  const dropped = new Map(found.map((duplicate) => [duplicate.position, duplicate]));
  if (allOrNone && dropped.size < command.count) {
    const key = quoted(keys.find(({ position }) => dropped.has(position))?.key.toString());
    const problem = `${dropped.size} of the batch's ${command.count} messages ${dropped.size === 1 ? "is" : "are"} stored already`;
    return new OrdoError("PARTLY_DUPLICATE", `${problem} (dedupKey ${key}), and a batch is stored whole or not at all`);
  }
  const kept = (_: unknown, position: number): boolean => !dropped.has(position);
  const value = { ...command, duplicates: [...dropped.values()], dueAtMs: command.dueAtMs.filter(kept) };
  return { change: { $case: "storeBatch", value }, records: Buffer.concat(splitRecords(records).filter(kept)) };
}

export async function findOriginals(
  leader: LeaderContext,
  { topic, dedupKeys, onlyHere = false }: Omit<FindOriginalsRequest, "header">,
): Promise<FindOriginalsReply> {
  if (dedupKeys.length > LIMITS.batchMessages)
    throw new OrdoError("LIMIT_EXCEEDED", `a look-up takes at most ${LIMITS.batchMessages} dedup keys`);
  const topicId = topicIdOf(leader, topic);
  const keys = dedupKeys.map((key, position) => ({ topic, topicId, key: Buffer.from(key), position }));
  const found = await findByDedupKeys(leader, keys);
  const hosts = onlyHere ? [] : formerHostsOf(leader, topic, leader.context.config.dedupWindowMs);
  const moved = await Promise.all(hosts.map((host) => findOriginalsOn(leader, host, topic, dedupKeys)));
  const elsewhere = moved.flatMap((originals) => {
    if (originals instanceof OrdoError) throw new OrdoError("UNAVAILABLE", originals.message);
    return originals;
  });
  await leader.leadership.slaveAcked();
  return { originals: [...elsewhere, ...found.map(([, duplicate]) => duplicate)] };
}

function windowOf(leader: LeaderContext, { batch }: DedupCheck): number {
  return dedupWindowOf(leader, hasAutomaticKey(batch.records, 0));
}

function hasRepeats(values: readonly LockName[]): boolean {
  return values.length > 1 && new Set(values).size < values.length;
}

function topicIdOf({ leadership }: LeaderContext, topic: string): number {
  return leadership.state.topics.get(topic)?.id ?? 0;
}

/** Pairs each key that is stored within the dedup window with its original. */
async function findByDedupKeys<Key extends DedupKey & { readonly topic: string; readonly position: number }>(
  leader: LeaderContext,
  keys: readonly Key[],
): Promise<[Key, Duplicate][]> {
  const originals = await findKeysInForce(leader, keys);
  const { topics, format } = leader.leadership.state;
  return originals.map(([key, { messageId, queueId, offset }]) => {
    // A node that cannot apply the format would drop the field from its receipts, and its state would differ.
    const known = offset !== undefined && format >= GENERATIONS_FORMAT;
    const generation = known ? topics.generationOf(key.topic, queueId, offset) : undefined;
    return [key, { position: key.position, messageId, queueId, offset, generation }];
  });
}
