/** Checks a producer's batch before the leader proposes it, and works out when its scheduled messages are due. */
import {
  asBuffer,
  type Batch,
  checkBatch,
  checkName,
  classicProducerGroup,
  type Delay,
  forwardedProducerGroup,
  invalid,
  isDeadLetterTopic,
  LIMITS,
  OrdoError,
  PERM,
  type StoreBatch,
  type TargetQueue,
} from "@ordomq/protocol";
import { delayOfLevel } from "../config.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { NONE } from "../state/entry-data.js";
import type { Refused } from "../state/result.js";
import { isOutboxSession } from "../state/producers.js";
import type { ProducerOptions } from "./producer-session.js";

/** Leaves room to add a batch's count and stay a safe integer. */
const MAX_SEQUENCE = 2 ** 52;
/** The SDK checks a due time against the limit by its own clock, which may be ahead of the brokers' clocks. */
const CLOCK_SLACK_MS = 24 * 3_600_000;

export interface ValidatedBatch {
  readonly command: StoreBatch;
  readonly records: Buffer;
  /** The index edits that its look-up keys, dedup keys and timers cost each replica. */
  readonly edits: number;
  /** The batch has dedup keys or message ids that must be looked up in the index. */
  readonly needsDedup: boolean;
  /** The batch is refused if some of its messages are duplicates and others are not. */
  readonly allOrNone: boolean;
}

/** Names that `valid` has too are not checked again, since a frame may have a thousand batches with the same ones. */
export function validateQueue(queue: TargetQueue | undefined, sequence: number, valid?: TargetQueue): TargetQueue {
  if (
    queue === undefined ||
    valid === undefined ||
    queue.topic !== valid.topic ||
    queue.queueMapId !== valid.queueMapId
  ) {
    checkName("topic", queue?.topic);
    checkName("queue map id", queue.queueMapId);
  }
  if (sequence > MAX_SEQUENCE) throw invalid(`a sequence number may be at most ${MAX_SEQUENCE}`);
  return queue;
}

/** Throws an `OrdoError` that says why the batch is refused. */
export function validateBatch(
  leader: LeaderContext,
  producer: ProducerOptions,
  queue: TargetQueue,
  batch: Omit<Batch, "requestId">,
): ValidatedBatch {
  const { config } = leader.context;
  const { sessionId } = producer;
  const group = transactionGroupOf(producer, queue.topic, batch.classicGroup);
  const { firstSequence, count, resolvedBelow, delays, half } = batch;
  const records = asBuffer(batch.records);
  // An emitted message was checked before its ack was committed. Settings that have changed since must not refuse it.
  const emitted = isOutboxSession(sessionId);
  const maxBodyBytes = emitted ? LIMITS.emitBytes : config.maxBodyBytes;
  const maxCount = producer.forwards ? LIMITS.classicBatchMessages : LIMITS.batchMessages;
  const { orderKeys, dedupKeys, extensions, indexedKeys } = checkBatch(records, count, maxBodyBytes, maxCount);
  if (isDeadLetterTopic(queue.topic)) throw invalid("only the brokers write dead letters");
  if ((config.permission & PERM.write) === 0)
    throw new OrdoError("NOT_WRITABLE", `the brokerPermission of ${config.brokerName} allows no sends`);
  if (half && config.rejectTransactions)
    throw new OrdoError("PERMISSION_DENIED", `${config.brokerName} has rejectTransactionMessage=true`);
  if (delays.length > 0 && delays.length !== count) throw invalid("a batch has a delay for every message, or for none");
  if (half && (group === "" || (delays.length > 0 && !producer.forwards) || dedupKeys)) {
    throw invalid("a transaction needs a producer group, and can have no delay or dedup key");
  }
  let dueAtMs: number[] = NONE;
  if (half || delays.length > 0) {
    if (orderKeys && !emitted && leader.leadership.state.topics.get(queue.topic)?.topic?.order === "strict") {
      throw invalid(
        `topic ${queue.topic} is strictly ordered, so a message with an order key cannot be delayed or transactional`,
      );
    }
    const nowMs = leader.leadership.startOfDelayMs;
    const delayedMs = delays.map((delay) => dueTimeOf(delay, nowMs, config.delayLevelsMs));
    const firstCheckAtMs = nowMs + config.transactions.firstCheckMs;
    dueAtMs = half ? Array.from({ length: count }, (_, i) => Math.max(firstCheckAtMs, delayedMs[i] ?? 0)) : delayedMs;
  }
  const command = {
    sessionId,
    topic: queue.topic,
    queueMapId: queue.queueMapId,
    queueId: queue.queueId,
    firstSequence,
    count,
    resolvedBelow,
    dueAtMs,
    transactionGroup: half ? group : "",
    duplicates: NONE,
  };
  const needsDedup = dedupKeys || (extensions && dueAtMs.length > 0);
  // A scheduled message has a timer and an outcome. A forwarded message has an id that may share no record with others.
  const edits = indexedKeys + 2 * dueAtMs.length + (extensions ? count : 0);
  return { command, records, edits, needsDedup, allOrNone: batch.allOrNone === true };
}

function transactionGroupOf(
  { forwards, group }: ProducerOptions,
  topic: string,
  classicGroup: string | undefined,
): string {
  if (!forwards) return group;
  if (classicGroup === undefined) return forwardedProducerGroup(topic);
  checkName("group", classicGroup);
  return classicProducerGroup(classicGroup);
}

/**
 * The refusal that the batch would get now because of a resize, or null. A batch that needs a look-up is refused at
 * once then. It might be accepted by the time it is applied, but its key's earlier host may store messages until then,
 * and the look-up would miss them.
 */
export function refusalDuringResize(
  { leadership }: LeaderContext,
  { topic, queueMapId, queueId }: TargetQueue,
): Refused | null {
  const result = leadership.state.topics.writable(topic, queueMapId, queueId);
  return "kind" in result && (result.code === "LAYOUT_CHANGED" || result.code === "TOPIC_PAUSED") ? result : null;
}

export function dueTimeOf({ by }: Delay, nowMs: number, levelsMs: readonly number[]): number {
  if (by === undefined) throw invalid("a delay is empty");
  if (by.$case === "level") return nowMs + delayOfLevel(by.value, levelsMs);
  const dueAtMs = by.$case === "atMs" ? by.value : nowMs + by.value;
  if (dueAtMs <= nowMs + LIMITS.delayMs + CLOCK_SLACK_MS) return dueAtMs;
  throw invalid("a message is due over 3 days ahead of the brokers' clocks");
}
