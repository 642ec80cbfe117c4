/** What the leader settles about a batch before it proposes it: that it is sound, when it is due, and what is in it twice. */
import {
  asBuffer,
  type Batch,
  checkBatch,
  type Delay,
  type Duplicate,
  FIELD,
  fieldOf,
  isDeadLetterTopic,
  type Lane,
  LIMITS,
  OrdoError,
  type ProducerHello,
  splitRecords,
  type StoreBatch,
} from "@ordomq/protocol";
import type { Original } from "../indexes/dedup-index.js";
import type { Desk } from "./desk.js";

/** The SDK holds a time to the limit by its own clock, which may be ahead. */
const CLOCK_SLACK_MS = 24 * 3_600_000;

export interface Admission {
  readonly command: StoreBatch;
  readonly records: Buffer;
  readonly hasDedupKeys: boolean;
}

/** Throws the batch's refusal. */
export function admit(desk: Desk, { sessionId, group }: ProducerHello, lane: Lane, batch: Batch): Admission {
  const { config } = desk.context;
  const { firstSequence, count, settledBelow, delays, half } = batch;
  const records = asBuffer(batch.records);
  const { orderKeys, dedupKeys } = checkBatch(records, count, config.maxBodyBytes);
  if (isDeadLetterTopic(lane.topic)) throw invalid("only the brokers write dead letters");
  if (delays.length > 0 && delays.length !== count) throw invalid("a batch has a delay for every message, or for none");
  if (half && (group === "" || delays.length > 0 || dedupKeys)) {
    throw invalid("a transaction needs a producer group, and can have no delay or dedup key");
  }
  let dueAtMs: number[] = [];
  if (half || delays.length > 0) {
    if (orderKeys && desk.tenure.state.topics.get(lane.topic)?.topic?.order === "strict") {
      throw invalid(`topic ${lane.topic} is strictly ordered, so a message with an order key cannot be held back`);
    }
    const nowMs = desk.tenure.startOfDelayMs;
    dueAtMs = half
      ? Array.from({ length: count }, () => nowMs + config.transactions.firstCheckMs)
      : delays.map((delay) => dueTimeOf(delay, nowMs, config.delayLevelsMs));
  }
  const numbers = { firstSequence, count, settledBelow };
  const command = { sessionId, ...lane, ...numbers, dueAtMs, transactionGroup: half ? group : "", duplicates: [] };
  return { command, records, hasDedupKeys: dedupKeys };
}

/**
 * Takes out the messages whose dedup keys are stored already. The keys stay claimed until `release` is called, which
 * must wait until the batch is applied: it may yet be refused, and then its keys are free again.
 */
export async function withoutDuplicates(
  { context, tenure, reader, claims }: Desk,
  { command, records }: Admission,
): Promise<Admission & { readonly release: () => void }> {
  const parts = splitRecords(records);
  const keyed = parts.flatMap((record, position) => {
    const key = fieldOf(record, 0, FIELD.dedupKey);
    return key === null ? [] : { position, key };
  });
  const names = keyed.map(({ key }) => `dedup/${command.topic}/${key.toString("latin1")}`);
  if (new Set(names).size < names.length) throw invalid("two messages of one batch have the same dedup key");
  const release = await claims.take(names);
  const topicId = tenure.state.topics.get(command.topic)?.id ?? 0;
  const originals = await reader.withIndex(async ({ dedup, held }) => {
    // A message that was cancelled must not keep its replacement out.
    const unlessCancelled = async (original: Original | null): Promise<Original | null> => {
      if (original === null || original.entryIndex <= tenure.state.logStart) return null;
      const delayed = original.offset === undefined;
      return delayed && (await held.find(topicId, original.messageId))?.fate === "discarded" ? null : original;
    };
    const keys = keyed.map(({ key }) => key);
    return Promise.all((await dedup.find(topicId, keys)).map(unlessCancelled));
  });
  const sinceMs = tenure.wallMs - context.config.dedupWindowMs;
  const duplicates = keyed.flatMap(({ position }, i): Duplicate | [] => {
    const original = originals[i];
    if (!original || original.timeMs < sinceMs) return [];
    return { position, messageId: original.messageId, queueId: original.queueId, offset: original.offset };
  });
  const dropped = new Set(duplicates.map(({ position }) => position));
  const kept = (_: unknown, position: number): boolean => !dropped.has(position);
  return {
    command: { ...command, duplicates, dueAtMs: command.dueAtMs.filter(kept) },
    records: dropped.size === 0 ? records : Buffer.concat(parts.filter(kept)),
    hasDedupKeys: true,
    release,
  };
}

/** As in RocketMQ, a level beyond the last counts as the last. */
export function delayOfLevel(level: number, levelsMs: readonly number[]): number {
  return levelsMs[Math.min(level, levelsMs.length) - 1] ?? 0;
}

function dueTimeOf({ by }: Delay, nowMs: number, levelsMs: readonly number[]): number {
  if (by === undefined) throw invalid("a delay is empty");
  if (by.$case === "level") return nowMs + delayOfLevel(by.value, levelsMs);
  const dueAtMs = by.$case === "atMs" ? by.value : nowMs + by.value;
  if (dueAtMs <= nowMs + LIMITS.delayMs + CLOCK_SLACK_MS) return dueAtMs;
  throw invalid("a message is due over 3 days ahead of the brokers' clocks");
}

function invalid(problem: string): OrdoError {
  return new OrdoError("INVALID_ARGUMENT", problem);
}
