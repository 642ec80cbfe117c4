import type { QueueId } from "../state/observer.js";
import { nullIfUnreadable } from "../storage/queue-size.js";
import type { Backlog } from "./backlogs.js";
import { BoundedSearch, SEARCH_MS } from "./bounded-search.js";
import type { MonitoredLeader } from "./sources.js";

/** One scrape may spend this many look-ups and this much time on the index. */
const BUDGET = { lookUps: 1024, ms: SEARCH_MS } as const;

/** Finds the age of the oldest unacknowledged message in each backlog. */
export class BacklogAges {
  readonly #search = new BoundedSearch();

  /**
   * Returns the ages in milliseconds. If the budget runs out, an age covers only the queues that were read, and a
   * backlog with no such queue is omitted.
   */
  async of(leader: MonitoredLeader, backlogs: readonly Backlog[]): Promise<Map<Backlog, number>> {
    const ages = new Map(backlogs.filter(({ lag }) => lag === 0).map((backlog) => [backlog, 0]));
    await this.#search.run(leader.context, () => search(leader, backlogs, ages));
    return ages;
  }
}

async function search(
  { leadership, reader, context: { clock } }: MonitoredLeader,
  backlogs: readonly Backlog[],
  ages: Map<Backlog, number>,
): Promise<void> {
  const untilMs = clock.now() + BUDGET.ms;
  let lookUps = 0;
  for (const backlog of backlogs.filter(({ lag }) => lag > 0)) {
    const { topic, queues } = backlog.subscription;
    const readable = queues.slice(0, leadership.state.topics.shardOf(topic)?.readQueues);
    for (const [queueId, { committedOffset }] of readable.entries()) {
      if (leadership.ended || lookUps >= BUDGET.lookUps || clock.now() > untilMs) return;
      let ageMs = 0;
      if (committedOffset < reader.endOf({ topic, queueId })) {
        lookUps++;
        ageMs = leadership.wallMs - (await storedAtMs(reader, reader.queue(topic, queueId), committedOffset));
      }
      ages.set(backlog, Math.max(ages.get(backlog) ?? 0, ageMs));
    }
  }
}

/**
 * When the message was stored, or Infinity if it is gone. If its archive cannot be read, this is the latest time that it
 * can have.
 */
export async function storedAtMs(reader: MonitoredLeader["reader"], queue: QueueId, offset: number): Promise<number> {
  const batch = await reader.batchAt(queue, offset).catch(nullIfUnreadable);
  if (batch !== null || offset < reader.startOf(queue)) return batch?.timeMs ?? Infinity;
  return reader.state.topics.get(queue.topic)?.archives.at(-1)?.maxTimeMs ?? Infinity;
}
