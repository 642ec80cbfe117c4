import {
  CLASSIC_SENDS_FORMAT,
  type DiscardScheduled,
  FIELD,
  fieldOf,
  type HostedTopic,
  isOrderedByQueue,
  type KeepDecisions,
  type PostponeChecks,
  type ReleaseScheduled,
  type RewritePending,
  type ScheduledMessage,
  splitRecords,
  type StoreBatch,
} from "@ordomq/protocol";
import type { ApplyContext } from "./apply-context.js";
import { DONE, type Refused, refused, type Result } from "./result.js";
import type { Topics } from "./topics.js";

/**
 * Applies the commands that store messages: in a queue, or as scheduled messages that are released or discarded later.
 *
 * Scheduled messages are too many to keep in the state, which only counts them. The leader finds them in its index and
 * describes each in its command, and every replica trusts that description.
 */
export class MessageCommands {
  readonly #topics: Topics;
  #scheduledCount: number;

  constructor(topics: Topics, scheduledCount: number) {
    this.#topics = topics;
    this.#scheduledCount = scheduledCount;
  }

  get scheduledCount(): number {
    return this.#scheduledCount;
  }

  /** Returns the offset of the batch's first message, or 0 for a batch of scheduled messages. */
  store(batch: StoreBatch, entry: ApplyContext, format: number): number | Refused {
    const { topic, queueMapId, queueId, count, duplicates, transactionGroup } = batch;
    const { index, timeMs, records, observe } = entry;
    const hosted = this.#topics.writable(topic, queueMapId, queueId);
    if ("kind" in hosted) return hosted;
    if (batch.conflict !== undefined) return refused("POSITION_CONFLICT", batch.conflict);
    // A batch never mixes such records with others.
    if (format >= CLASSIC_SENDS_FORMAT && hosted.topic?.order === "strict" && records.length > 0)
      hosted.orderedByQueue ||= isOrderedByQueue(records, 0) || undefined;
    if (batch.dueAtMs.length === 0) return enqueue(hosted, queueId, count - duplicates.length, entry, true);
    splitRecords(records).forEach((record, position) => {
      const scheduled = {
        topic,
        queueId,
        messageId: fieldOf(record, 0, FIELD.messageId)?.toString() ?? "",
        entryIndex: index,
        position,
        dueAtMs: batch.dueAtMs[position] ?? 0,
        transactionGroup,
        checks: 0,
        topicId: hosted.id,
        storedAtMs: timeMs,
      };
      this.#count(scheduled, 1);
      observe({ kind: "scheduled", scheduled, record, timeMs });
    });
    return 0;
  }

  /** Messages whose topic has been deleted are discarded instead. */
  release({ topic, queueId, scheduled }: ReleaseScheduled, entry: ApplyContext): Result {
    const hosted = this.#topics.get(topic, scheduled[0]?.topicId);
    const offset = hosted === undefined ? null : enqueue(hosted, queueId, scheduled.length, entry);
    const records = splitRecords(entry.records);
    scheduled.forEach((each, i) => {
      const record = records[i];
      this.#decide(each, offset === null ? null : offset + i, entry);
      if (record !== undefined) entry.observe({ kind: "copied", scheduled: each, record, timeMs: entry.timeMs });
    });
    return DONE;
  }

  discard({ scheduled }: DiscardScheduled, entry: ApplyContext): Result {
    for (const each of scheduled) this.#decide(each, null, entry);
    return DONE;
  }

  postponeChecks({ scheduled, dueAtMs, counted }: PostponeChecks, { observe }: ApplyContext): Result {
    for (const before of scheduled) {
      const checks = before.checks + Number(counted);
      observe({ kind: "postponed", before, scheduled: { ...before, dueAtMs, checks } });
    }
    return DONE;
  }

  /** Moves scheduled messages into this entry, out of entries that retention is about to delete. */
  rewritePending({ scheduled }: RewritePending, { index, timeMs, records, observe }: ApplyContext): Result {
    splitRecords(records).forEach((record, position) => {
      const before = scheduled[position];
      if (before === undefined) return;
      observe({ kind: "postponed", before, scheduled: { ...before, entryIndex: index, position }, record });
      observe({ kind: "copied", scheduled: before, record, timeMs });
    });
    return DONE;
  }

  /** Moves decisions into this entry, out of entries that retention is about to delete. */
  keepDecisions({ decisions }: KeepDecisions, { observe }: ApplyContext): Result {
    for (const { scheduled, offset = null, timeMs } of decisions)
      if (scheduled !== undefined) observe({ kind: "decided", scheduled, offset, timeMs });
    return DONE;
  }

  #decide(scheduled: ScheduledMessage, offset: number | null, { timeMs, observe }: ApplyContext): void {
    this.#count(scheduled, -1);
    observe({ kind: "decided", scheduled, offset, timeMs });
  }

  #count({ topic, topicId, queueId }: ScheduledMessage, change: number): void {
    const counts = this.#topics.get(topic, topicId)?.queueScheduled ?? [];
    counts[queueId] = (counts[queueId] ?? 0) + change;
    this.#scheduledCount += change;
  }
}

/** Adds the operation's records to the queue, which must exist, and returns the offset of the first. */
export function enqueue(
  hosted: HostedTopic,
  queueId: number,
  count: number,
  { index, timeMs, latestMs, records, position, checksum, observe }: ApplyContext,
  fresh: boolean = false,
): number {
  const offset = hosted.queueEnds[queueId] ?? 0;
  if (count === 0) return offset;
  const [bytes, bytesBefore] = [records.length, hosted.queueBytes[queueId] ?? 0];
  hosted.queueEnds[queueId] = offset + count;
  hosted.queueBytes[queueId] = bytesBefore + bytes;
  const queue = { topic: hosted.topic?.name ?? "", topicId: hosted.id, queueId };
  const batch = { offset, count, bytes, entryIndex: index, timeMs, position, checksum, latestMs, bytesBefore };
  observe({ kind: "stored", queue, batch, records, fresh });
  return offset;
}
