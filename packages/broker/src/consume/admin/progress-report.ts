/**
 * Reports a consumer group's committed offset, lag and retries for each queue, as `ordo admin consumerProgress` shows.
 */
import {
  compileFilter,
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
import { isInvisible, toReportedRetry } from "../../state/message-state.js";
import type { QueueId } from "../../state/observer.js";
import { firstClosedVersion } from "../../state/predecessors.js";
import { nullIfDeleted } from "../../storage/message-reader.js";
import type { GroupCoordinator } from "../membership/group-coordinator.js";

/** How much of the log one report may read to count the messages of a backlog that match a filter. */
const MAX_FILTERED = { bytes: 64 * 1024 * 1024, batches: 65_536 } as const;
const READ_LIMIT = { bytes: 1024 * 1024, messages: 1000 } as const;
/** The work of testing one message, in the scheduler's units. */
const WORK_PER_MESSAGE = 2;

export async function reportProgress(
  leader: LeaderContext,
  coordinator: GroupCoordinator,
  { group, topic: only }: Omit<ProgressRequest, "header">,
): Promise<ProgressReply> {
  const { leadership, reader } = leader;
  const budget = { ...MAX_FILTERED };
  const queues: QueueReport[] = [];
  for (const subscription of leadership.state.subscriptions.ofGroup(group)) {
    const { topic, instance } = subscription;
    if (only !== "" && topic !== only) continue;
    const matches = compileFilter(subscription.options?.filter);
    const readable = subscription.queues.slice(0, leadership.state.topics.shardOf(topic)?.readQueues);
    for (const [queueId, { acked, pending, committedOffset, owner, missed }] of readable.entries()) {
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
      const matching = matches === null ? 0 : await countMatching(leader, queue, untried, matches, budget);
      queues.push({
        ...report,
        start: reader.startOf(queue),
        missed,
        lag: pending.size + matching + untried.count,
        lagIsUpperBound: matches !== null && !untried.empty,
      });
    }
  }
  return { queues };
}

/**
 * Counts the messages at `offsets` that match the filter, until the budget runs out. Each offset that has been tested
 * is removed from `offsets`.
 */
async function countMatching(
  { reader, scheduler }: LeaderContext,
  queue: QueueId,
  offsets: RangeSet,
  matches: Matcher,
  budget: { bytes: number; batches: number },
): Promise<number> {
  let count = 0;
  while (!offsets.empty && budget.bytes > 0 && budget.batches > 0) {
    const slices = await reader.read(queue, offsets.first, READ_LIMIT).catch(nullIfDeleted);
    if (slices === null) break;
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
