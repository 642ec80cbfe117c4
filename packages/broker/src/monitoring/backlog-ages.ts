import type { MonitoredLeader } from "./sources.js";
import { ONE_BATCH } from "../storage/message-reader.js";
import type { Backlog } from "./backlogs.js";
import { BoundedSearch, SEARCH_MS } from "./bounded-search.js";

/** What one scrape may spend on the index. */
const BUDGET = { lookUps: 1024, ms: SEARCH_MS } as const;

/** Finds how old the oldest message of each backlog is. */
export class BacklogAges {
  readonly #search = new BoundedSearch();

  /** In milliseconds. When the budget ends, a backlog has the age of the queues that were seen, or none. */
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
        const [run] = await reader.batches(reader.queue(topic, queueId), committedOffset, ONE_BATCH);
        ageMs = leadership.wallMs - (run?.timeMs ?? Infinity);
      }
      ages.set(backlog, Math.max(ages.get(backlog) ?? 0, ageMs));
    }
  }
}
