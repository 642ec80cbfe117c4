/** Ends the wait of scheduled messages: puts them in their queues, or discards those whose topic is gone. */
import { releasedRecordOf, type ReleaseScheduled, type ScheduledMessage } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";

const BYTES_IN_FLIGHT = 512 * 1024;

/** Whoever decides a scheduled message locks this name first. */
export function lockNameOf({ topic, messageId }: Pick<ScheduledMessage, "topic" | "messageId">): string {
  return `scheduled/${topic}/${messageId}`;
}

/**
 * Discards the messages whose topic or entry has been deleted, and returns the others. All must be locked and pending.
 */
export async function discardOrphans(
  { leadership }: LeaderContext,
  messages: readonly ScheduledMessage[],
): Promise<ScheduledMessage[]> {
  const { topics, logStart } = leadership.state;
  const isOrphan = ({ topic, topicId, entryIndex }: ScheduledMessage): boolean =>
    !topics.get(topic, topicId) || entryIndex <= logStart;
  const [scheduled, others] = [messages.filter(isOrphan), messages.filter((each) => !isOrphan(each))];
  if (scheduled.length > 0) await leadership.commit({ $case: "discardScheduled", value: { scheduled } });
  return others;
}

/** Puts the messages in their queues, in this order. All must be locked and pending. */
export async function release(
  { leadership, reader }: LeaderContext,
  messages: readonly ScheduledMessage[],
): Promise<void> {
  const byQueue = new Map<string, ReleaseScheduled & { records: Buffer[] }>();
  let bytes = 0;
  for (const [i, scheduled] of messages.entries()) {
    const { topic, queueId } = scheduled;
    const { record } = await reader.scheduled(scheduled);
    const batch = byQueue.get(`${scheduled.topicId}/${queueId}`) ?? { topic, queueId, scheduled: [], records: [] };
    byQueue.set(`${scheduled.topicId}/${queueId}`, batch);
    batch.scheduled.push(scheduled);
    batch.records.push(releasedRecordOf(record));
    if ((bytes += record.length) < BYTES_IN_FLIGHT && i < messages.length - 1) continue;
    await Promise.all(
      [...byQueue.values()].map(({ records, ...value }) =>
        leadership.commit({ $case: "releaseScheduled", value }, Buffer.concat(records)),
      ),
    );
    byQueue.clear();
    bytes = 0;
  }
}
