/** Holds one broker group of a simulated run, and fires the triggers that time a fault to a Raft or produce message. */
import { PeerFrame, ProduceReply, StagingProgress } from "@ordomq/protocol";
import type { Timer } from "@ordomq/runtime";
import type { Recorder } from "../history/events.js";
import { brokerNamed, NUMBERS_PER_GROUP } from "../history/numbering.js";
import type { CorruptedNodes } from "../nemesis/corruption.js";
import { Membership, type MembershipHost } from "../nemesis/membership.js";
import { isMessage } from "../util/codecs.js";
import { oneOf, type Random } from "../util/random.js";
import type { Cluster } from "../virtual/cluster.js";
import type { Packet } from "../virtual/network.js";
import type { Settings, VirtualNode } from "../virtual/node.js";
import { Machine } from "./machine.js";
import { RaftInvariantChecker } from "./raft-invariant-checker.js";

/** The events just after which a fault is most likely to expose a bug. Each is a message from some node. */
export const TRIGGER_POINTS = ["voted", "elected", "accepted", "acknowledged", "copied"] as const;
export type TriggerPoint = (typeof TRIGGER_POINTS)[number];

export interface BrokerGroupPlan {
  readonly nodes: number;
  readonly settings: Settings;
  readonly mayHaveArchives: boolean;
  /** This is called for each node, before its first start. */
  readonly configureNode: (node: VirtualNode) => void;
}

function peerAddressOf(node: string): string {
  return `${node}:40911`;
}

export class SimulatedBrokerGroup {
  readonly cluster: Cluster;
  readonly membership: Membership;
  readonly #group: number;
  readonly #record: Recorder;
  readonly #triggers = new Set<{ readonly point: TriggerPoint; readonly fire: (machine: Machine) => void }>();
  /** Every machine, including those that were removed. */
  readonly #machines = new Map<string, Machine>();
  readonly #raftChecker: RaftInvariantChecker;
  readonly #configureNode: (node: VirtualNode) => void;
  #highestLeaderTerm = 0;

  constructor(
    cluster: Cluster,
    group: number,
    { nodes, settings, mayHaveArchives, configureNode }: BrokerGroupPlan,
    host: Pick<MembershipHost, "clock" | "record" | "admin">,
  ) {
    this.cluster = cluster;
    this.#group = group;
    this.#record = host.record;
    this.#raftChecker = new RaftInvariantChecker(host.record);
    this.#configureNode = configureNode;
    const initialMembers = cluster
      .addGroup(brokerNamed(group), nodes, settings, (id) => id, group * NUMBERS_PER_GROUP)
      .map((node) => this.#install(node).name);
    this.membership = new Membership(brokerNamed(group), group, initialMembers, {
      ...host,
      mayHaveArchives,
      // Two voters tolerate no fault, so most such runs would store too little to show anything.
      minVoters: cluster.random() < 0.25 ? 2 : 3,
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
      if (!this.#machines.has(packet.from)) return;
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

  #install(node: VirtualNode): Machine {
    const machine = new Machine(this.cluster, node, this.#group, this.#record);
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
    if (isMessage(StagingProgress, codec, message)) return message.missingBytes === 0 ? "copied" : null;
    if (!isMessage(PeerFrame, codec, message)) return null;
    const { term, body } = message;
    if (body?.$case === "appendAccepted") return "accepted";
    if (body?.$case === "voteReply" && body.value.decision !== "refused") return "voted";
    if (body?.$case !== "append" || term <= this.#highestLeaderTerm) return null;
    this.#highestLeaderTerm = term;
    return "elected";
  }
}
