import { Client } from "@ordomq/client";
import { type Clock, PeerFrame, ProduceReply, type Timer } from "@ordomq/protocol";
import { isMessage } from "../codecs.js";
import { Casualties } from "../damage.js";
import type { Recorder } from "../history/events.js";
import { oneOf, type Random } from "../random.js";
import type { Cluster } from "../virtual/cluster.js";
import type { Process } from "../virtual/process.js";
import type { Packet } from "../virtual/wires.js";
import { PATIENCE_MS, startReceiver } from "../workloads/receiver.js";
import { Machine } from "./machine.js";
import { Witness } from "./witness.js";

/** Instants at which a fault is most likely to hurt. Each comes with the node that has just spoken. */
export const MOMENTS = ["voted", "elected", "accepted", "acknowledged"] as const;
export type Moment = (typeof MOMENTS)[number];

export interface Consumer {
  readonly process: Process;
  readonly client: Promise<Client>;
}

/** Everything that a simulated fault can befall. */
export class Scene {
  readonly cluster: Cluster;
  readonly record: Recorder;
  /** The clock of the test itself, which no fault touches. */
  readonly clock: Clock;
  readonly machines: readonly Machine[];
  readonly casualties: Casualties;
  readonly producers: Process[] = [];
  readonly consumers = new Set<Consumer>();
  readonly #ambushes = new Set<{ readonly moment: Moment; readonly spring: (machine: Machine) => void }>();
  #consumersStarted = 0;
  #ledTerm = 0;

  constructor(cluster: Cluster, record: Recorder) {
    this.cluster = cluster;
    this.record = record;
    this.clock = cluster.spawn("test").environment.clock;
    this.machines = cluster.nodes.map((node) => new Machine(cluster, node, record));
    this.casualties = new Casualties(cluster.nodes.length, (name) => this.machine(name).node.location);
    const witness = new Witness(record);
    for (const node of cluster.nodes) node.onOpened = (store): void => witness.onOpened(node.name, store);
    cluster.watch((packet) => {
      witness.see(packet);
      const moment = this.#momentOf(packet);
      if (moment === null) return;
      for (const ambush of this.#ambushes) if (ambush.moment === moment) ambush.spring(this.machine(packet.from));
    });
  }

  get nodes(): string[] {
    return this.machines.map(({ name }) => name);
  }

  get clients(): Process[] {
    return [...this.producers, ...[...this.consumers].map(({ process }) => process)];
  }

  machine(name: string): Machine {
    const machine = this.machines.find((each) => each.name === name);
    if (machine === undefined) throw new Error(`there is no node ${name}`);
    return machine;
  }

  /** Any node, if none leads. */
  leader(random: Random): Machine {
    const leaders = this.machines.filter(({ node }) => node.running && node.status.role === "leader");
    return leaders.toSorted((a, b) => b.node.status.term - a.node.status.term)[0] ?? oneOf(random, this.machines);
  }

  /** Calls `spring` at every such moment, until cancelled. */
  ambush(moment: Moment, spring: (machine: Machine) => void): Timer {
    const ambush = { moment, spring };
    this.#ambushes.add(ambush);
    return { cancel: (): void => void this.#ambushes.delete(ambush) };
  }

  connect(process: Process): Promise<Client> {
    return Client.open(
      { nameServers: this.cluster.nameServerAddresses, connectTimeoutMs: PATIENCE_MS },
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

  #momentOf({ codec, message }: Packet): Moment | null {
    if (isMessage(ProduceReply, codec, message)) return message.results.length > 0 ? "acknowledged" : null;
    if (!isMessage(PeerFrame, codec, message)) return null;
    const { term, body } = message;
    if (body?.$case === "appendAccepted") return "accepted";
    if (body?.$case === "voteReply" && body.value.verdict !== "refused") return "voted";
    if (body?.$case !== "append" || term <= this.#ledTerm) return null;
    this.#ledTerm = term;
    return "elected";
  }
}
