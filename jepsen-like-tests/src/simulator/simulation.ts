/** Holds the state of one simulated run: its broker groups and its clients. */
import { Client } from "@ordomq/client";
import type { Clock } from "@ordomq/runtime";
import type { Recorder } from "../history/events.js";
import type { Cluster } from "../virtual/cluster.js";
import type { Process } from "../virtual/process.js";
import { LONG_TIMEOUT_MS, startReceiver } from "../workloads/receiver.js";
import type { Machine } from "./machine.js";
import { type BrokerGroupPlan, SimulatedBrokerGroup } from "./simulated-broker-group.js";

export interface Consumer {
  readonly process: Process;
  readonly client: Promise<Client>;
}

/** Holds everything that a simulated fault can act on. */
export class Simulation {
  readonly cluster: Cluster;
  readonly record: Recorder;
  /** The clock of the test itself, which no fault touches. */
  readonly clock: Clock;
  readonly brokerGroups: readonly SimulatedBrokerGroup[];
  readonly producers: Process[] = [];
  readonly consumers = new Set<Consumer>();
  #operator: Promise<Client> | null = null;
  #consumersStarted = 0;

  constructor(cluster: Cluster, record: Recorder, groups: number, plan: BrokerGroupPlan) {
    this.cluster = cluster;
    this.record = record;
    this.clock = cluster.spawn("test").environment.clock;
    this.brokerGroups = Array.from(
      { length: groups },
      (_, group) =>
        new SimulatedBrokerGroup(cluster, group, plan, {
          clock: this.clock,
          record,
          admin: async () => (await (this.#operator ??= this.connect(cluster.spawn("operator")))).admin,
        }),
    );
  }

  /** The machines of the current members of every broker group. */
  get machines(): Machine[] {
    return this.brokerGroups.flatMap(({ machines }) => machines);
  }

  get nodes(): string[] {
    return this.brokerGroups.flatMap(({ nodes }) => nodes);
  }

  get clients(): Process[] {
    return [...this.producers, ...[...this.consumers].map(({ process }) => process)];
  }

  /** A run with one broker group takes every number for that one. */
  brokerGroup(group: number): SimulatedBrokerGroup {
    const brokerGroup = this.brokerGroups[group % this.brokerGroups.length];
    if (brokerGroup === undefined) throw new Error(`there is no broker group ${group}`);
    return brokerGroup;
  }

  /** The clients and the nodes of other broker groups, which all call this broker group on its client ports. */
  callersOf({ nodes }: SimulatedBrokerGroup): string[] {
    return [...this.clients.map(({ name }) => name), ...this.nodes.filter((node) => !nodes.includes(node))];
  }

  connect(process: Process): Promise<Client> {
    return Client.open(
      { nameServers: this.cluster.nameServerAddresses, connectTimeoutMs: LONG_TIMEOUT_MS },
      process.environment,
    );
  }

  startConsumer(): Promise<Client> {
    const process = this.cluster.spawn(`c${this.#consumersStarted++}`);
    const client = startReceiver(process.name, this.cluster.nameServerAddresses, process.environment, this.record);
    client.catch((error: unknown) => this.cluster.fail(error));
    this.consumers.add({ process, client });
    return client;
  }
}
