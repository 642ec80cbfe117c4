/** What the leader settles about a batch before it proposes it: that it is sound, and when it is due. */
import {
  asBuffer,
  type Batch,
  checkBatch,
  type Delay,
  forwardedProducerGroup,
  invalid,
  isDeadLetterTopic,
  LIMITS,
  OrdoError,
  PERM,
  type ProducerHello,
  type StoreBatch,
  type TargetQueue,
} from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";

/** The SDK holds a time to the limit by its own clock, which may be ahead. */
const CLOCK_SLACK_MS = 24 * 3_600_000;

export interface ValidatedBatch {
  readonly command: StoreBatch;
  readonly records: Buffer;
  /** Only a look-up can tell whether its messages are new. */
  readonly needsDedup: boolean;
  /** It is refused if only some of them are. */
  readonly allOrNone: boolean;
}

/** Throws the batch's refusal. */
export function validateBatch(
  leader: LeaderContext,
  hello: ProducerHello,
  lane: TargetQueue,
  batch: Batch,
): ValidatedBatch {
  const { config } = leader.context;
  const { sessionId } = hello;
  const group = hello.forwards ? forwardedProducerGroup(lane.topic) : hello.group;
  const { firstSequence, count, resolvedBelow, delays, half } = batch;
  const records = asBuffer(batch.records);
  const { orderKeys, dedupKeys, extensions } = checkBatch(records, count, config.maxBodyBytes);
  if (isDeadLetterTopic(lane.topic)) throw invalid("only the brokers write dead letters");
  if ((config.permission & PERM.write) === 0)
    throw new OrdoError("NOT_WRITABLE", `the brokerPermission of ${config.brokerName} allows no sends`);
  if (half && config.rejectTransactions)
    throw new OrdoError("PERMISSION_DENIED", `${config.brokerName} has rejectTransactionMessage=true`);
  if (delays.length > 0 && delays.length !== count) throw invalid("a batch has a delay for every message, or for none");
  if (half && (group === "" || delays.length > 0 || dedupKeys)) {
    throw invalid("a transaction needs a producer group, and can have no delay or dedup key");
  }
  let dueAtMs: number[] = [];
  if (half || delays.length > 0) {
    if (orderKeys && leader.leadership.state.topics.get(lane.topic)?.topic?.order === "strict") {
      throw invalid(`topic ${lane.topic} is strictly ordered, so a message with an order key cannot be held back`);
    }
    const nowMs = leader.leadership.startOfDelayMs;
    dueAtMs = half
      ? Array.from({ length: count }, () => nowMs + config.transactions.firstCheckMs)
      : delays.map((delay) => dueTimeOf(delay, nowMs, config.delayLevelsMs));
  }
  const numbers = { firstSequence, count, resolvedBelow };
  const command = { sessionId, ...lane, ...numbers, dueAtMs, transactionGroup: half ? group : "", duplicates: [] };
  const needsDedup = dedupKeys || (extensions && dueAtMs.length > 0);
  return { command, records, needsDedup, allOrNone: batch.allOrNone === true };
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
