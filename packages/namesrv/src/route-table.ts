import { type GroupRoute, isHostedBy, OrdoError, type Registration, type Route, type Topic } from "@ordomq/protocol";

const MAX_NODES = 10_000;

interface LiveNode {
  readonly registration: Omit<Registration, "topics">;
  readonly heardAtMs: number;
}

interface Group {
  readonly incarnation: number;
  readonly nodes: Map<string, LiveNode>;
  /** The log index that `topics` reflects. */
  appliedIndex: number;
  topics: ReadonlyMap<string, Topic>;
}

/**
 * What brokers have registered, in memory only. Registrations arrive late, twice and from nodes that are cut off from
 * their group, so arrival order decides nothing: the incarnation does, then the term for who leads and the applied
 * index for which topics exist.
 *
 * RocketMQ's tables are views of this: `route` gives its topicQueueTable and brokerAddrTable, `groups` its
 * clusterAddrTable, and each group's `nodes` are its brokerLiveTable. There are no filter servers to list.
 */
export class RouteTable {
  readonly #groups = new Map<string, Group>();

  /** Returns true when the node was not known. */
  register({ topics, ...registration }: Registration, nowMs: number): boolean {
    const { brokerName, nodeId, incarnation, appliedIndex } = registration;
    let group = this.#groups.get(brokerName);
    const known = group?.nodes.has(nodeId) === true;
    if (registration.leaving) {
      // A restarted node may have registered from a new address before the old process says goodbye.
      if (group?.nodes.get(nodeId)?.registration.address === registration.address) this.#drop(brokerName, nodeId);
      return false;
    }
    if (!known && [...this.#groups.values()].reduce((sum, { nodes }) => sum + nodes.size, 0) >= MAX_NODES) {
      throw new OrdoError("LIMIT_EXCEEDED", `a name server holds at most ${MAX_NODES} brokers`);
    }
    if (group === undefined || incarnation > group.incarnation) {
      const forming = [...(group?.nodes ?? [])].filter(([, node]) => node.registration.incarnation === 0);
      group = { incarnation, nodes: new Map(forming), appliedIndex: 0, topics: new Map() };
      this.#groups.set(brokerName, group);
    }
    // A node whose store is new has no incarnation yet. It can be listed, and it claims nothing.
    if (incarnation !== 0 && incarnation < group.incarnation) return false;
    group.nodes.set(nodeId, { registration, heardAtMs: nowMs });
    if (appliedIndex > group.appliedIndex) {
      group.appliedIndex = appliedIndex;
      group.topics = new Map(topics.map((topic) => [topic.name, topic]));
    }
    return !known;
  }

  /** Drops the nodes that were last heard before `cutoffMs`, and returns them. */
  expire(cutoffMs: number): { brokerName: string; nodeId: string }[] {
    const silent = [...this.#groups].flatMap(([brokerName, { nodes }]) =>
      [...nodes].filter(([, node]) => node.heardAtMs < cutoffMs).map(([nodeId]) => ({ brokerName, nodeId })),
    );
    for (const { brokerName, nodeId } of silent) this.#drop(brokerName, nodeId);
    return silent;
  }

  groups(): GroupRoute[] {
    return [...this.#groups.keys()].toSorted().flatMap((brokerName) => this.#describe(brokerName));
  }

  route(name: string): Route {
    const copies = [...this.#groups.values()].flatMap(({ topics }) => topics.get(name) ?? []);
    const topic = copies.find(({ open }) => open) ?? copies[0];
    return { topic, groups: topic?.shards.flatMap(({ brokerName }) => this.#describe(brokerName)) ?? [] };
  }

  /** Open strict topics that other groups of its cluster host, and that this group has no record of. */
  foreignTopics({ clusterName, brokerName }: Registration): Topic[] {
    const known = this.#groups.get(brokerName)?.topics;
    const neighbours = [...this.#groups].filter(([host]) => this.#describe(host)[0]?.clusterName === clusterName);
    return neighbours.flatMap(([host, { topics }]) =>
      [...topics.values()].filter(
        (topic) =>
          topic.open &&
          topic.order === "strict" &&
          known?.has(topic.name) === false &&
          isHostedBy(topic, host) &&
          !isHostedBy(topic, brokerName),
      ),
    );
  }

  #describe(brokerName: string): GroupRoute[] {
    const nodes = [...(this.#groups.get(brokerName)?.nodes.values() ?? [])].map((node) => node.registration);
    const newest = nodes.toSorted((a, b) => b.term - a.term || Number(b.leads) - Number(a.leads))[0];
    if (newest === undefined) return [];
    // What a node says of itself outranks what its peers remember of it.
    const sightings = [...nodes, ...newest.members, ...nodes.flatMap(({ members }) => members)];
    const members = newest.members.map(({ nodeId }) => ({
      nodeId,
      address: sightings.find((sighting) => sighting.nodeId === nodeId && sighting.address !== "")?.address ?? "",
    }));
    const { clusterName, term } = newest;
    return [{ clusterName, brokerName, leaderId: newest.leads ? newest.nodeId : "", term, members }];
  }

  #drop(brokerName: string, nodeId: string): void {
    const nodes = this.#groups.get(brokerName)?.nodes;
    nodes?.delete(nodeId);
    if (nodes?.size === 0) this.#groups.delete(brokerName);
  }
}
