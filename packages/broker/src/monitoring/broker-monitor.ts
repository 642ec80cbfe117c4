import type { Disk } from "@ordomq/commitlog";
import { type Labels, type MetricFamily, Metrics, type Monitored } from "@ordomq/metrics";
import type { BrokerConfig } from "../config.js";
import { BacklogAges } from "./backlog-ages.js";
import { brokerGroupMetrics } from "./broker-group-metrics.js";
import { nodeMetrics } from "./node-metrics.js";
import type { MonitoredNode } from "./sources.js";
import { timedDisk } from "./timed-disk.js";
import { TransactionMetrics } from "./transaction-metrics.js";

/**
 * Answers a broker's health checks and metric scrapes. The monitor exists before the broker does, so that it can answer
 * while a large store is still opening.
 */
export class BrokerMonitor implements Monitored {
  readonly metrics: Metrics;
  readonly #labels: Labels;
  readonly #ages = new BacklogAges();
  readonly #transactions = new TransactionMetrics();
  #broker: MonitoredNode | null = null;

  constructor({ clusterName, brokerName, nodeId }: BrokerConfig, version: string) {
    // Kubernetes' service discovery commonly gives every target a label called "node".
    this.#labels = { cluster: clusterName, broker: brokerName, node_id: nodeId };
    this.metrics = new Metrics(this.#labels, version);
  }

  /** Wraps the disk so that its syncs are timed. Call this only once, since it registers a histogram. */
  timed(disk: Disk): Disk {
    return timedDisk(disk, this.metrics.latency("ordomq_fsync_seconds", "Syncs of the store's files"));
  }

  /** Starts to report on the opened broker. Call this only once, since it registers a histogram. */
  watch(broker: MonitoredNode): void {
    this.#broker = broker;
    broker.stats.onCommit = this.metrics.latency("ordomq_raft_commit_seconds", "From a proposal to its commit");
  }

  unhealthyReason(): string | null {
    return this.#broker?.halted === true ? "halted" : null;
  }

  notReadyReason(): string | null {
    return this.#broker === null ? "opening its store" : this.#broker.notReadyReason;
  }

  /** Whether a load balancer should send clients here. Unlike readiness, this stays the same through an election. */
  servingState(): "serving" | "stopping" | "no leader in reach" {
    if (this.#broker === null || this.#broker.halted || this.#broker.cutOff) return "no leader in reach";
    return this.#broker.stopping ? "stopping" : "serving";
  }

  async collect(): Promise<MetricFamily[]> {
    const broker = this.#broker;
    if (broker === null) return [];
    const leader = broker.monitoredLeader;
    const ofBrokerGroup = await Promise.all([
      brokerGroupMetrics(leader, this.#ages),
      this.#transactions.collect(leader),
    ]);
    return [...(leader?.leadership.ended === false ? ofBrokerGroup.flat() : []), ...nodeMetrics(broker, this.#labels)];
  }
}
