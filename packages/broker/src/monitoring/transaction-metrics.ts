import { gauge, type MetricFamily } from "@ordomq/metrics";
import { NEVER_MS } from "../storage/indexes/scheduled-index.js";
import { BoundedSearch } from "./bounded-search.js";
import type { MonitoredLeader } from "./sources.js";

/** A scrape stops counting at about this many transactions for each value of the `reason` label. */
const MAX_COUNTED = 4096;

/** Counts the transactions that no check will decide. Only the serving leader reports this metric. */
export class TransactionMetrics {
  readonly #search = new BoundedSearch();
  /** If the index is too slow, a scrape repeats the previous counts, so that an alert does not flap. */
  #counts = { exhausted: 0, noProducer: 0 };

  async collect(leader: MonitoredLeader | null): Promise<MetricFamily[]> {
    if (leader === null) return [];
    const { clusterName: cluster, brokerName: broker } = leader.context.config;
    await this.#search.run(leader.context, async () => {
      const counts = { exhausted: 0, noProducer: 0 };
      for await (const { dueAtMs } of leader.undecidedTransactions(MAX_COUNTED)) {
        counts[dueAtMs >= NEVER_MS ? "exhausted" : "noProducer"]++;
      }
      this.#counts = counts;
    });
    return [
      gauge("ordomq_undecided_transactions", "Transactions that no check will decide", [
        [{ cluster, broker, reason: "checks_exhausted" }, this.#counts.exhausted],
        [{ cluster, broker, reason: "no_producer" }, this.#counts.noProducer],
      ]),
    ];
  }
}
