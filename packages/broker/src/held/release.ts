import type { Held } from "@ordomq/protocol";
import type { Desk } from "../leader/desk.js";

const BYTES_IN_FLIGHT = 512 * 1024;

/** Whoever decides about a held message claims this name first. */
export function claimOf({ topic, messageId }: Pick<Held, "topic" | "messageId">): string {
  return `held/${topic}/${messageId}`;
}

/** Discards those whose topic has been deleted, and returns the others. They must be claimed, and pending. */
export async function withoutOrphans({ tenure }: Desk, messages: readonly Held[]): Promise<Held[]> {
  const { topics, logStart } = tenure.state;
  const isOrphan = ({ topic, topicId, entryIndex }: Held): boolean =>
    !topics.get(topic, topicId) || entryIndex <= logStart;
  const [held, others] = [messages.filter(isOrphan), messages.filter((each) => !isOrphan(each))];
  if (held.length > 0) await tenure.commit({ $case: "discardHeld", value: { held } });
  return others;
}

/** Puts the messages in their queues, in this order. They must be claimed, and pending. */
export async function release({ tenure, reader }: Desk, messages: readonly Held[]): Promise<void> {
  const byQueue = new Map<string, { topic: string; queueId: number; held: Held[]; records: Buffer[] }>();
  let bytes = 0;
  for (const [i, held] of messages.entries()) {
    const { topic, queueId } = held;
    const { record } = await reader.held(held);
    const batch = byQueue.get(`${held.topicId}/${queueId}`) ?? { topic, queueId, held: [], records: [] };
    byQueue.set(`${held.topicId}/${queueId}`, batch);
    batch.held.push(held);
    batch.records.push(record);
    if ((bytes += record.length) < BYTES_IN_FLIGHT && i < messages.length - 1) continue;
    await Promise.all(
      [...byQueue.values()].map(({ records, ...value }) =>
        tenure.commit({ $case: "releaseHeld", value }, Buffer.concat(records)),
      ),
    );
    byQueue.clear();
    bytes = 0;
  }
}
