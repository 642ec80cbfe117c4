/**
 * Reports a consumer group's committed offset, backlog and retries for each queue, as `ordo admin consumerProgress` shows.
 */
import {
  compileFilter,
  type DeadLetterReport,
  deadLetterTopic,
  decodeRecord,
  type Matcher,
  type ProgressReply,
  type ProgressRequest,
  type QueueReport,
  type Retry,
  splitRecords,
} from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import type { LeaderContext } from "../../leader/leader-context.js";
import { firstHeldOffsets, firstUnfinishedOffset, unsettledLetters } from "../../state/holds.js";
import { isInvisible, toReportedRetry } from "../../state/message-state.js";
import type { QueueId } from "../../state/observer.js";
import { firstClosedVersion } from "../../state/predecessors.js";
import { nullIfUnreadable, sizeFrom } from "../../storage/queue-size.js";
import type { GroupCoordinator } from "../membership/group-coordinator.js";

/** How much of the log one report may read to count the messages of a backlog that match a filter. */
const MAX_FILTERED = { bytes: 64 * 1024 * 1024, batches: 65_536 } as const;
const READ_LIMIT = { bytes: 1024 * 1024, messages: 1000 } as const;
/** The work of testing one message, in the scheduler's units. */
const WORK_PER_MESSAGE = 2;
/** The work of measuring one queue's backlog. */
const WORK_PER_BACKLOG = 2;

export async function reportProgress(
  leader: LeaderContext,
  coordinator: GroupCoordinator,
  { group, topic: only }: Omit<ProgressRequest, "header">,
): Promise<ProgressReply> {
  const { leadership, reader, scheduler } = leader;
  const budget = { ...MAX_FILTERED };
  const queues: QueueReport[] = [];
  const backlogs: { readonly row: QueueReport; readonly queue: QueueId; readonly from: number }[] = [];
  for (const subscription of leadership.state.subscriptions.ofGroup(group)) {
    const { topic, instance } = subscription;
    if (only !== "" && topic !== only) continue;
    const matches = compileFilter(subscription.options?.filter);
    const readable = subscription.queues.slice(0, leadership.state.topics.shardOf(topic)?.readQueues);
    for (const [queueId, progress] of readable.entries()) {
      const { acked, pending, committedOffset, missed, client } = progress;
      const owner = client?.lockHolder ?? progress.owner;
      const queue = reader.queue(topic, queueId);
      const end = reader.endOf(queue);
      // A message that has been attempted counts toward the lag even if the present filter rejects it.
      const untried = new RangeSet([committedOffset, end]);
      untried.deleteAll(acked.bounds);
      let firstRetry: Retry | undefined;
      let invisible = 0;
      for (const state of pending.values()) {
        untried.delete(state.offset);
        if (isInvisible(state, leadership.wallMs)) invisible++;
        else if (state.offset < (firstRetry?.offset ?? Infinity)) firstRetry = toReportedRetry(state);
      }
      const inFlight = invisible + (coordinator.find(subscription)?.ownerOf(queueId)?.inFlight(queueId) ?? 0);
      // Without an owner, nobody asks the other broker groups, so what the queue waits for is not known.
      const gated = owner !== "" && subscription.options?.ordering !== "concurrent" && committedOffset < end;
      const closed = gated ? firstClosedVersion(leadership.state, subscription, queueId) : null;
      const waitsFor = closed !== null && closed.offset < end ? closed.waitsFor : undefined;
      const waiting = { retries: pending.size - invisible, firstRetry, waitsFor };
      const report = { topic, instance, queueId, end, committedOffset, owner, inFlight, ...waiting };
      const clientOffset = client && progress.clientOffset;
      const matching = matches === null ? 0 : await countMatching(leader, queue, untried, matches, budget);
      const row = {
        ...report,
        start: reader.startOf(queue),
        missed,
        clientOffset,
        lag: pending.size + matching + untried.count,
        lagIsUpperBound: matches !== null && !untried.empty,
        backlogBytes: 0,
        backlogBytesAreExact: true,
      };
      queues.push(row);
      const from = firstUnfinishedOffset(progress, row.start);
      if (from < end) backlogs.push({ row, queue, from });
    }
  }
  // The sizes come last, so that the rows of a consumer group without a filter all show the same moment.
  for (const { row, queue, from } of backlogs) {
    await scheduler.turn("background", "progress reports", WORK_PER_BACKLOG);
    ({ bytes: row.backlogBytes, isExact: row.backlogBytesAreExact } = await sizeFrom(reader, queue, from));
  }
  return { queues, deadLetters: only === deadLetterTopic(group) ? await reportDeadLetters(leader, only) : undefined };
}

async function reportDeadLetters(
  { leadership: { state }, reader }: LeaderContext,
  topic: string,
): Promise<DeadLetterReport | undefined> {
  const hosted = state.topics.get(topic);
  if (hosted === undefined) return undefined;
  const [firstHeld = 0] = firstHeldOffsets(state, hosted);
  if (firstHeld >= (hosted.queueEnds[0] ?? 0)) return undefined;
  const unsettled = unsettledLetters(state, hosted).count;
  const { bytes, isExact } = await sizeFrom(reader, reader.queue(topic, 0), firstHeld);
  return { unsettled, backlogBytes: bytes, backlogBytesAreExact: isExact };
}

/**
 * Counts the messages at `offsets` that match the filter, until the budget runs out. Each offset that has been tested
 * is removed from `offsets`. Archives stay untested if they cannot be read, or are in a bucket, from which a page that
 * refreshes every second must not download them.
 */
async function countMatching(
  { reader, scheduler }: LeaderContext,
  queue: QueueId,
  offsets: RangeSet,
  matches: Matcher,
  budget: { bytes: number; batches: number },
): Promise<number> {
  let count = 0;
  const { archives = [] } = reader.state.topics.get(queue.topic) ?? {};
  let from = archives.some(({ uploadedTo }) => uploadedTo !== "") ? reader.logStartOf(queue) : 0;
  while (budget.bytes > 0 && budget.batches > 0) {
    const offset = firstFrom(offsets, from);
    if (offset === undefined) break;
    const slices = await reader.read(queue, offset, READ_LIMIT).catch(nullIfUnreadable);
    if (slices === null) {
      from = Math.max(reader.startOf(queue), reader.logStartOf(queue));
      if (from <= offset) break;
      continue;
    }
    budget.batches -= slices.length;
    const messages = slices.reduce((sum, slice) => sum + slice.count, 0);
    await scheduler.turn("background", "progress reports", WORK_PER_MESSAGE * messages);
    for (const { firstOffset, count: length, records } of slices) {
      count += splitRecords(records).filter(
        (record, i) => offsets.has(firstOffset + i) && matches(decodeRecord(record, 0)),
      ).length;
      offsets.delete(firstOffset, firstOffset + length);
      budget.bytes -= records.length;
    }
  }
  return count;
}

function firstFrom(offsets: RangeSet, from: number): number | undefined {
  for (const [first, end] of RangeSet.pairs(offsets.bounds)) if (end > from) return Math.max(first, from);
  return undefined;
}
