/** Holds the state of one simulated run, and fires the triggers that time a fault to a Raft or produce message. */
import { Client } from "@ordomq/client";
import { PeerFrame, ProduceReply } from "@ordomq/protocol";
import type { Clock, Timer } from "@ordomq/runtime";
import type { Recorder } from "../history/events.js";
import type { CorruptedNodes } from "../nemesis/corruption.js";
import { Membership } from "../nemesis/membership.js";
import { isMessage } from "../util/codecs.js";
import { oneOf, type Random } from "../util/random.js";
import type { Cluster } from "../virtual/cluster.js";
import type { Packet } from "../virtual/network.js";
import type { VirtualNode } from "../virtual/node.js";
import type { Process } from "../virtual/process.js";
import { LONG_TIMEOUT_MS, startReceiver } from "../workloads/receiver.js";
import { Machine } from "./machine.js";
import { RaftInvariantChecker } from "./raft-invariant-checker.js";

/** The events just after which a fault is most likely to expose a bug. Each is a message from some node. */
export const TRIGGER_POINTS = ["voted", "elected", "accepted", "acknowledged"] as const;
export type TriggerPoint = (typeof TRIGGER_POINTS)[number];

export const BROKER_NAME = "sim";

export interface Consumer {
  readonly process: Process;
  readonly client: Promise<Client>;
}

function peerAddressOf(node: string): string {
  return `${node}:40911`;
}

/** Holds everything that a simulated fault can act on: the nodes, the clients and the broker group's membership. */
export class Simulation {
  readonly cluster: Cluster;
  readonly record: Recorder;
  /** The clock of the test itself, which no fault touches. */
  readonly clock: Clock;
  readonly membership: Membership;
  readonly producers: Process[] = [];
  readonly consumers = new Set<Consumer>();
  readonly #triggers = new Set<{ readonly point: TriggerPoint; readonly fire: (machine: Machine) => void }>();
  /** Every machine, including those that were removed. */
  readonly #machines = new Map<string, Machine>();
  readonly #raftChecker: RaftInvariantChecker;
  readonly #configureNode: (node: VirtualNode) => void;
  #operator: Promise<Client> | null = null;
  #consumersStarted = 0;
  #highestLeaderTerm = 0;

  /** `configureNode` is called for each node, before its first start. */
  constructor(cluster: Cluster, record: Recorder, configureNode: (node: VirtualNode) => void) {
    this.cluster = cluster;
    this.record = record;
    this.clock = cluster.spawn("test").environment.clock;
    this.#raftChecker = new RaftInvariantChecker(record);
    this.#configureNode = configureNode;
    const initialMembers = cluster.nodes.map((node) => this.#install(node).name);
    this.membership = new Membership(BROKER_NAME, 0, initialMembers, {
      clock: this.clock,
      record,
      // Two voters tolerate no fault, so most such runs would store too little to show anything.
      minVoters: cluster.random() < 0.25 ? 2 : 3,
      admin: async () => (await (this.#operator ??= this.connect(cluster.spawn("operator")))).admin,
      locate: (name) => this.machine(name).node.location,
      prepare: (name) => Promise.resolve({ address: peerAddressOf(name), storeDirectory: "/store" }),
      start: (name, conf): Promise<void> => {
        const machine = this.#install(cluster.addNode(name, conf));
        this.#listPeers([...this.nodes, name]);
        machine.ensureRunning();
        return Promise.resolve();
      },
      retire: (name): Promise<void> => {
        this.#listPeers(this.nodes);
        // A removed node that is left running must not disturb the broker group.
        if (cluster.random() < 0.5) this.machine(name).takeDown("kill");
        return Promise.resolve();
      },
    });
    cluster.watch((packet) => {
      this.#raftChecker.observe(packet);
      const point = this.#triggerPointOf(packet);
      if (point === null || !this.nodes.includes(packet.from)) return;
      for (const trigger of this.#triggers) if (trigger.point === point) trigger.fire(this.machine(packet.from));
    });
  }

  get nodes(): string[] {
    return this.membership.nodes;
  }

  /** The machines of the current members. */
  get machines(): Machine[] {
    return this.nodes.map((name) => this.machine(name));
  }

  get corruptedNodes(): CorruptedNodes {
    return this.membership.corruptedNodes;
  }

  get clients(): Process[] {
    return [...this.producers, ...[...this.consumers].map(({ process }) => process)];
  }

  machine(name: string): Machine {
    const machine = this.#machines.get(name);
    if (machine === undefined) throw new Error(`there is no node ${name}`);
    return machine;
  }

  /** Returns the leader of the highest term, or a random node if there is no leader. */
  leader(random: Random): Machine {
    const leaders = this.machines.filter(({ node }) => node.running && node.status.role === "leader");
    return leaders.toSorted((a, b) => b.node.status.term - a.node.status.term)[0] ?? oneOf(random, this.machines);
  }

  /** Calls `fire` with the sender each time that the trigger point is reached, until it is cancelled. */
  trigger(point: TriggerPoint, fire: (machine: Machine) => void): Timer {
    const trigger = { point, fire };
    this.#triggers.add(trigger);
    return { cancel: (): void => void this.#triggers.delete(trigger) };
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

  #install(node: VirtualNode): Machine {
    const machine = new Machine(this.cluster, node, this.record);
    this.#machines.set(node.name, machine);
    node.onOpened = (store): void => this.#raftChecker.onOpened(node.name, store);
    this.#configureNode(node);
    return machine;
  }

  /**
   * A node that loses its store finds its peers through its conf file, so an administrator keeps those files current.
   */
  #listPeers(nodes: readonly string[]): void {
    for (const name of nodes)
      this.machine(name).node.settings["dLegerPeers"] = nodes.map((id) => `${id}-${peerAddressOf(id)}`).join(";");
  }

  #triggerPointOf({ codec, message }: Packet): TriggerPoint | null {
    if (isMessage(ProduceReply, codec, message))
      return message.packed !== undefined || message.results.length > 0 ? "acknowledged" : null;
    if (!isMessage(PeerFrame, codec, message)) return null;
    const { term, body } = message;
    if (body?.$case === "appendAccepted") return "accepted";
    if (body?.$case === "voteReply" && body.value.decision !== "refused") return "voted";
    if (body?.$case !== "append" || term <= this.#highestLeaderTerm) return null;
    this.#highestLeaderTerm = term;
    return "elected";
  }
}
