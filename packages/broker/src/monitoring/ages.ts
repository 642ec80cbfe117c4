import { Changes, OrdoError } from "@ordomq/protocol";
import type { Office } from "../leader/office.js";
import { ONE_RUN } from "../reading/queue-reader.js";
import type { Backlog } from "./backlogs.js";

/** What one scrape may spend on the index. */
const BUDGET = { lookUps: 1024, ms: 500 } as const;

/** Finds how old the oldest message of each backlog is. */
export class Ages {
  /** A hung disk holds one look-up, and not one for every scrape. */
  #searching = false;

  /** In milliseconds. When the budget ends, a backlog has the age of the queues that were seen, or none. */
  async of(office: Office, backlogs: readonly Backlog[]): Promise<Map<Backlog, number>> {
    const ages = new Map(backlogs.filter(({ waiting }) => waiting === 0).map((backlog) => [backlog, 0]));
    if (this.#searching) return ages;
    this.#searching = true;
    const changes = new Changes(office.context.clock);
    void search(office, backlogs, ages)
      // The reader has dealt with any damage, and what has expired or been deleted meanwhile has no age.
      .catch(
        (error: unknown) =>
          error instanceof OrdoError || office.context.log.warn({ err: error }, "cannot find the age of a backlog"),
      )
      .finally(() => {
        this.#searching = false;
        changes.announce();
      });
    await changes.until(() => !this.#searching, BUDGET.ms);
    return ages;
  }
}

async function search(
  { tenure, reader, context: { clock } }: Office,
  backlogs: readonly Backlog[],
  ages: Map<Backlog, number>,
): Promise<void> {
  const untilMs = clock.now() + BUDGET.ms;
  let lookUps = 0;
  for (const backlog of backlogs.filter(({ waiting }) => waiting > 0)) {
    const { topic, queues } = backlog.subscription;
    const readable = queues.slice(0, tenure.state.topics.shardOf(topic)?.readQueues);
    for (const [queueId, { floor }] of readable.entries()) {
      if (tenure.ended || lookUps >= BUDGET.lookUps || clock.now() > untilMs) return;
      let ageMs = 0;
      if (floor < reader.endOf({ topic, queueId })) {
        lookUps++;
        const [run] = await reader.runs(reader.queue(topic, queueId), floor, ONE_RUN);
        ageMs = tenure.wallMs - (run?.timeMs ?? Infinity);
      }
      ages.set(backlog, Math.max(ages.get(backlog) ?? 0, ageMs));
    }
  }
}
