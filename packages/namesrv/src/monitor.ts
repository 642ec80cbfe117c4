import { gauge, type MetricFamily, type Metrics, type Monitored } from "@ordomq/metrics";
import type { Clock } from "@ordomq/runtime";
import type { RouteTable } from "./route-table.js";

/**
 * Bounds on how long a new name server waits for registrations. A broker that saw its connection close registers again
 * within a second. If the name server's machine was lost, a broker sees no close. Its next registration comes up to 30
 * s later, and takes 5 s to time out.
 */
const GRACE_MS = { min: 3000, max: 40_000 } as const;

type Table = Pick<RouteTable, "groups" | "registeredNodeCount" | "topics">;

/** The monitor reports a name server's health, readiness and metrics. */
export class Monitor implements Monitored {
  readonly metrics: Metrics;
  readonly #table: Table;
  readonly #clock: Clock;
  #listeningSinceMs = Infinity;
  #ready = false;

  constructor(table: Table, clock: Clock, metrics: Metrics) {
    this.metrics = metrics;
    this.#table = table;
    this.#clock = clock;
  }

  onListening(): void {
    this.#listeningSinceMs = this.#clock.now();
  }

  unhealthyReason(): null {
    return null;
  }

  /**
   * A name server cannot know which broker groups exist. It takes an empty table, or a broker group without a leader,
   * as a sign that more registrations will come.
   */
  notReadyReason(): string | null {
    const elapsedMs = this.#clock.now() - this.#listeningSinceMs;
    this.#ready ||= elapsedMs >= GRACE_MS.max || (elapsedMs >= GRACE_MS.min && this.#allGroupsHaveLeaders());
    return this.#ready ? null : "waiting for brokers to register";
  }

  collect(): MetricFamily[] {
    const groups = this.#table.groups().map(({ clusterName, brokerName, leaderId }) => ({
      labels: { cluster: clusterName, broker: brokerName },
      nodes: this.#table.registeredNodeCount(brokerName),
      hasLeader: leaderId !== "",
    }));
    return [
      gauge(
        "ordomq_namesrv_registered_nodes",
        "Nodes of the broker group that are registered here",
        groups.map(({ labels, nodes }) => [labels, nodes]),
      ),
      gauge(
        "ordomq_namesrv_leader_known",
        "1 if the broker group's newest registration is a leader's",
        groups.map(({ labels, hasLeader }) => [labels, hasLeader]),
      ),
      gauge("ordomq_namesrv_topics", "Topics that have a route here", [[{}, this.#table.topics().length]]),
    ];
  }

  #allGroupsHaveLeaders(): boolean {
    const groups = this.#table.groups();
    return groups.length > 0 && groups.every(({ leaderId }) => leaderId !== "");
  }
}
