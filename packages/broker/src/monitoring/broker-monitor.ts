import type { Disk } from "@ordomq/commitlog";
import { type Labels, type MetricFamily, Metrics, type Monitored } from "@ordomq/metrics";
import type { Broker } from "../broker.js";
import type { BrokerConfig } from "../config.js";
import { BacklogAges } from "./backlog-ages.js";
import { brokerGroupMetrics } from "./broker-group-metrics.js";
import { nodeMetrics } from "./node-metrics.js";
import { timedDisk } from "./timed-disk.js";
import { TransactionMetrics } from "./transaction-metrics.js";

/** A broker's health and metrics. It answers before there is a broker, since a large store takes long to open. */
export class BrokerMonitor implements Monitored {
  readonly metrics: Metrics;
  readonly #labels: Labels;
  readonly #ages = new BacklogAges();
  readonly #transactions = new TransactionMetrics();
  #broker: Broker | null = null;

  constructor({ clusterName, brokerName, nodeId }: BrokerConfig, version: string) {
    // Kubernetes' service discovery commonly gives every target a label called "node".
    this.#labels = { cluster: clusterName, broker: brokerName, node_id: nodeId };
    this.metrics = new Metrics(this.#labels, version);
  }

  /** Call once. */
  timed(disk: Disk): Disk {
    return timedDisk(disk, this.metrics.latency("ordomq_fsync_seconds", "Syncs of the store's files"));
  }

  /** Call once. */
  watch(broker: Broker): void {
    this.#broker = broker;
    broker.stats.onCommit = this.metrics.latency("ordomq_raft_commit_seconds", "From a proposal to its commit");
  }

  unhealthyReason(): string | null {
    return this.#broker?.halted === true ? "halted" : null;
  }

  notReadyReason(): string | null {
    return this.#broker === null ? "opening its store" : this.#broker.notReadyReason;
  }

  async collect(): Promise<MetricFamily[]> {
    const broker = this.#broker;
    if (broker === null) return [];
    const leader = broker.monitoredLeader;
    const ofGroup = await Promise.all([brokerGroupMetrics(leader, this.#ages), this.#transactions.collect(leader)]);
    return [...(leader?.leadership.ended === false ? ofGroup.flat() : []), ...nodeMetrics(broker, this.#labels)];
  }
}
