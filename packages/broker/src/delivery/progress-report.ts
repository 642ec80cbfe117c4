/** Reports a consumer group's committed offset, lag and retries for each queue, as `ordo admin consumerProgress` shows. */
import {
  compileFilter,
  decodeRecord,
  type Matcher,
  type ProgressReply,
  type ProgressRequest,
  type QueueReport,
  RangeSet,
  type Retry,
  splitRecords,
} from "@ordomq/protocol";
import type { Office } from "../leader/office.js";
import { unlessGone } from "../reading/queue-reader.js";
import type { QueueId } from "../state/observer.js";
import { isOut } from "../state/progress.js";

/** How much of the log one report may read to count the messages of a backlog that match a filter. */
const MAX_SIFTED = { bytes: 64 * 1024 * 1024, reads: 256 } as const;
const READ_ROOM = { bytes: 1024 * 1024, messages: 10_000 } as const;

export async function reportProgress(office: Office, { group, topic: only }: ProgressRequest): Promise<ProgressReply> {
  const { tenure, reader, dispatcher } = office;
  const budget = { ...MAX_SIFTED };
  const queues: QueueReport[] = [];
  for (const subscription of tenure.state.subscriptions.ofGroup(group)) {
    const { topic, instance } = subscription;
    if (only !== "" && topic !== only) continue;
    const matches = compileFilter(subscription.terms?.filter);
    const readable = subscription.queues.slice(0, tenure.state.topics.shardOf(topic)?.readQueues);
    for (const [queueId, { acked, retries, floor, owner, missed }] of readable.entries()) {
      const queue = reader.queue(topic, queueId);
      const end = reader.endOf(queue);
      // A message that has been attempted counts toward the lag even if the present filter rejects it.
      const untried = new RangeSet([floor, end]);
      untried.deleteAll(acked.bounds);
      let firstRetry: Retry | undefined;
      let lent = 0;
      for (const retry of retries.values()) {
        untried.delete(retry.offset);
        if (isOut(retry, tenure.wallMs)) lent++;
        else if (retry.offset < (firstRetry?.offset ?? Infinity)) firstRetry = { ...retry, loanId: undefined };
      }
      const inFlight = lent + (dispatcher.find(subscription)?.holderOf(queueId)?.inFlight(queueId) ?? 0);
      const waiting = { retries: retries.size - lent, firstRetry };
      const report = { topic, instance, queueId, end, floor, owner, inFlight, ...waiting };
      const matching = matches === null ? 0 : await sift(office, queue, untried, matches, budget);
      queues.push({
        ...report,
        start: reader.startOf(queue),
        missed,
        lag: retries.size + matching + untried.count,
        lagIsBound: matches !== null && !untried.empty,
      });
    }
  }
  return { queues };
}

/** Counts the offsets whose messages match, as far as the budget lasts. It removes those that it has tested from the set. */
async function sift(
  { reader }: Office,
  queue: QueueId,
  offsets: RangeSet,
  matches: Matcher,
  budget: { bytes: number; reads: number },
): Promise<number> {
  let count = 0;
  for (; !offsets.empty && budget.bytes > 0 && budget.reads > 0; budget.reads--) {
    const slices = await reader.read(queue, offsets.first, READ_ROOM).catch(unlessGone);
    if (slices === null) break;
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
