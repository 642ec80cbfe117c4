/** The route table holds what the brokers have registered, and answers route queries from it. */
import {
  type BrokerGroupRoute,
  isHostedBy,
  newestTopic,
  OrdoError,
  type Registration,
  type Route,
  type Topic,
} from "@ordomq/protocol";
import { rowsOf, TopicTable } from "./topic-table.js";

const MAX_NODES = 10_000;
/** The limit on the rows of all broker groups' topic tables together. */
const MAX_ROWS = 5_000_000;

export type NodeRecord = Omit<Registration, "topics" | "topicSubscribers" | "increment">;

/** The stream on which a node registers. */
interface RegistrationStream {
  readonly open: boolean;
}

interface LiveNode {
  readonly registration: NodeRecord;
  readonly stream: RegistrationStream;
  readonly lastHeartbeatAtMs: number;
  /** The expiry time of each tombstone, by topic. */
  readonly tombstones: Map<string, number>;
}

/** A node as the HTTP interface lists it. */
export interface ListedNode extends NodeRecord {
  readonly topics: readonly { readonly name: string; readonly tombstoned: boolean }[];
}

/** A broker group with what its members have registered. */
export interface ListedBrokerGroup extends BrokerGroupRoute {
  /** The leader of the latest term that has had one. Unlike `leaderId`, it stays through an election. */
  readonly lastLeaderId: string;
  readonly writeProtected: boolean;
  readonly nodes: readonly (NodeRecord & { readonly connected: boolean })[];
}

interface BrokerGroupEntry {
  readonly clusterEpoch: number;
  readonly nodes: Map<string, LiveNode>;
  /** The log index that the fields below reflect. */
  appliedIndex: number;
  readonly table: TopicTable;
  settings: Pick<Registration, "writeProtected" | "nameServers">;
  lastLeader: Pick<Registration, "nodeId" | "term">;
}

/**
 * The table is kept only in memory. Registrations arrive late, twice, and from nodes that are cut off from their broker
 * group, so their order of arrival decides nothing. The cluster epoch decides first. Then the term decides who leads,
 * and the applied index decides which topics exist.
 *
 * RocketMQ's tables are views of this one: `route` gives its topicQueueTable and brokerAddrTable, `groups` gives its
 * clusterAddrTable, and the `nodes` of each broker group are its brokerLiveTable. There are no filter servers to list.
 */
export class RouteTable {
  readonly #groups = new Map<string, BrokerGroupEntry>();

  /** Whether the registration is an increment that begins after the log index which this table has reached. */
  leavesGap({ brokerName, clusterEpoch, increment, leaving }: Registration): boolean {
    const group = this.#groups.get(brokerName);
    const reached = group === undefined || clusterEpoch > group.clusterEpoch ? 0 : group.appliedIndex;
    return !leaving && (increment?.sinceIndex ?? 0) > reached;
  }

  /** Returns true when the node was not known. The registration must leave no gap. */
  register(
    { topics, topicSubscribers, increment, ...registration }: Registration,
    nowMs: number,
    stream: RegistrationStream = { open: true },
  ): boolean {
    const routes = { topics, topicSubscribers, increment };
    const { brokerName, nodeId, clusterEpoch, appliedIndex } = registration;
    let group = this.#groups.get(brokerName);
    const known = group?.nodes.has(nodeId) === true;
    if (registration.leaving) {
      // A restarted node may have registered from a new address before the old process unregisters.
      if (group?.nodes.get(nodeId)?.registration.address === registration.address) this.#drop(brokerName, nodeId);
      return false;
    }
    if (!known && [...this.#groups.values()].reduce((sum, { nodes }) => sum + nodes.size, 0) >= MAX_NODES) {
      throw new OrdoError("LIMIT_EXCEEDED", `a name server holds at most ${MAX_NODES} brokers`);
    }
    // All rows of an increment count as new. If that is too many, the broker reconnects and registers in full.
    const added = rowsOf(routes) - (increment === undefined ? (group?.table.rows ?? 0) : 0);
    if (added > 0 && [...this.#groups.values()].reduce((sum, each) => sum + each.table.rows, added) > MAX_ROWS) {
      throw new OrdoError(
        "LIMIT_EXCEEDED",
        `a name server holds at most ${MAX_ROWS} topics, hosts of topics and consumer groups`,
      );
    }
    if (group === undefined || clusterEpoch > group.clusterEpoch) {
      const bootstrapping = [...(group?.nodes ?? [])].filter(([, node]) => node.registration.clusterEpoch === 0);
      group = {
        clusterEpoch,
        nodes: new Map(bootstrapping),
        appliedIndex: 0,
        table: new TopicTable(),
        settings: registration,
        lastLeader: { nodeId: "", term: 0 },
      };
      this.#groups.set(brokerName, group);
    }
    if (this.isSuperseded(registration)) return false;
    // A node with an empty store must not replace a node that has the same id and holds data. The empty node would then
    // fail to discover the other, and would bootstrap a new broker group of the same name with a later cluster epoch.
    const existing = group.nodes.get(nodeId)?.registration ?? registration;
    if (clusterEpoch === 0 && existing.clusterEpoch > 0 && existing.address !== registration.address) return false;
    if (registration.isLeader && registration.term >= group.lastLeader.term) group.lastLeader = registration;
    group.nodes.set(nodeId, {
      registration,
      stream,
      lastHeartbeatAtMs: nowMs,
      tombstones: group.nodes.get(nodeId)?.tombstones ?? new Map<string, number>(),
    });
    if (appliedIndex > group.appliedIndex) {
      group.appliedIndex = appliedIndex;
      group.table.apply(routes);
      group.settings = registration;
      for (const { tombstones } of group.nodes.values()) {
        for (const topic of tombstones.keys()) if (!this.#hosts(brokerName, topic)) tombstones.delete(topic);
      }
    }
    return !known;
  }

  /** Whether a later cluster epoch is registered. A node with a new store has no epoch yet, and is never superseded. */
  isSuperseded({ brokerName, clusterEpoch }: NodeRecord): boolean {
    return clusterEpoch !== 0 && clusterEpoch < (this.#groups.get(brokerName)?.clusterEpoch ?? 0);
  }

  /** Hides the node from lookups of a topic that it hosts. */
  tombstone({ brokerName, nodeId }: NodeRecord, topic: string, untilMs: number): void {
    if (this.#hosts(brokerName, topic)) this.#groups.get(brokerName)?.nodes.get(nodeId)?.tombstones.set(topic, untilMs);
  }

  /** Removes the nodes whose last registration came before `cutoffMs`, and returns them. */
  expire(cutoffMs: number): { brokerName: string; nodeId: string }[] {
    const silent = [...this.#groups].flatMap(([brokerName, { nodes }]) =>
      [...nodes].filter(([, node]) => node.lastHeartbeatAtMs < cutoffMs).map(([nodeId]) => ({ brokerName, nodeId })),
    );
    for (const { brokerName, nodeId } of silent) this.#drop(brokerName, nodeId);
    return silent;
  }

  groups(): BrokerGroupRoute[] {
    return [...this.#groups.keys()].toSorted().flatMap((brokerName) => this.#describe(brokerName));
  }

  brokerGroup(brokerName: string): ListedBrokerGroup | undefined {
    const [group, [route]] = [this.#groups.get(brokerName), this.#describe(brokerName)];
    if (group === undefined || route === undefined) return undefined;
    const nodes = route.members
      .flatMap(({ nodeId }) => group.nodes.get(nodeId) ?? [])
      .map(({ registration, stream }) => ({ ...registration, connected: stream.open }));
    return { ...route, lastLeaderId: group.lastLeader.nodeId, writeProtected: group.settings.writeProtected, nodes };
  }

  /**
   * The queue map stays complete even if some broker groups are to be avoided, since a key of a strict topic must not
   * move to another queue.
   */
  route(name: string, nowMs: number): Route {
    const topic = newestTopic([...this.#groups.values()].flatMap(({ table }) => table.topics.get(name) ?? []));
    const groups = topic?.shards.flatMap(({ brokerName }) => this.#describe(brokerName)) ?? [];
    const isAvoided = ({ brokerName, leaderId }: BrokerGroupRoute): boolean => {
      const group = this.#groups.get(brokerName);
      return group?.settings.writeProtected === true || nowMs < (group?.nodes.get(leaderId)?.tombstones.get(name) ?? 0);
    };
    return { topic, groups, avoid: groups.filter(isAvoided).map(({ brokerName }) => brokerName) };
  }

  topics(): string[] {
    return [...new Set([...this.#groups.values()].flatMap(({ table }) => [...table.topics.keys()]))].toSorted();
  }

  /** The topics that the broker group has queues of. */
  topicsOf(brokerName: string): string[] {
    const names = this.#groups.get(brokerName)?.table.topics.keys() ?? [];
    return [...names].filter((name) => this.#hosts(brokerName, name)).toSorted();
  }

  /** The consumer groups that have progress on the topic. */
  consumerGroupsOf(topic: string): string[] {
    return [...new Set([...this.#groups.values()].flatMap(({ table }) => table.consumerGroupsOf(topic)))].toSorted();
  }

  /** How many nodes of the broker group are registered. */
  registeredNodeCount(brokerName: string): number {
    return this.#groups.get(brokerName)?.nodes.size ?? 0;
  }

  /** The members that have registered. */
  nodes(nowMs: number): ListedNode[] {
    return this.groups().flatMap(({ brokerName, members }) => {
      const group = this.#groups.get(brokerName);
      const names = this.topicsOf(brokerName);
      return members
        .flatMap(({ nodeId }) => group?.nodes.get(nodeId) ?? [])
        .map(({ registration, tombstones }) => ({
          ...registration,
          topics: names.map((name) => ({ name, tombstoned: nowMs < (tombstones.get(name) ?? 0) })),
        }));
    });
  }

  /**
   * The open topics of other broker groups in the same cluster that this broker group should store: strict topics that
   * it has no record of, and any topic of which its record is older.
   */
  foreignTopics({ clusterName, brokerName }: Registration): Topic[] {
    const known = this.#groups.get(brokerName)?.table.topics;
    const isNewer = ({ name, order, revision }: Topic): boolean =>
      revision > (known?.get(name)?.revision ?? (order === "strict" ? -1 : Infinity));
    const sameCluster = [...this.#groups].filter(
      ([otherName]) => otherName !== brokerName && this.#describe(otherName)[0]?.clusterName === clusterName,
    );
    return sameCluster.flatMap(([otherName, { table }]) =>
      [...table.topics.values()].filter(
        (topic) => topic.open && known !== undefined && isNewer(topic) && isHostedBy(topic, otherName),
      ),
    );
  }

  #describe(brokerName: string): BrokerGroupRoute[] {
    const group = this.#groups.get(brokerName);
    const nodes = [...(group?.nodes.values() ?? [])].map((node) => node.registration);
    const newest = nodes.toSorted(
      (a, b) => b.term - a.term || Number(b.isLeader) - Number(a.isLeader) || b.appliedIndex - a.appliedIndex,
    )[0];
    if (group === undefined || newest === undefined) return [];
    // The address that a node reports for itself takes priority over what its peers remember.
    const reports = [...nodes, ...newest.members, ...nodes.flatMap(({ members }) => members)];
    const members = newest.members.map(({ nodeId }) => ({
      nodeId,
      address: reports.find((report) => report.nodeId === nodeId && report.address !== "")?.address ?? "",
    }));
    const { clusterName, term } = newest;
    return [
      {
        clusterName,
        brokerName,
        leaderId: newest.isLeader ? newest.nodeId : "",
        term,
        members,
        clusterEpoch: group.clusterEpoch,
        nameServers: group.settings.nameServers,
      },
    ];
  }

  #hosts(brokerName: string, name: string): boolean {
    const topic = this.#groups.get(brokerName)?.table.topics.get(name);
    return topic !== undefined && isHostedBy(topic, brokerName);
  }

  #drop(brokerName: string, nodeId: string): void {
    const nodes = this.#groups.get(brokerName)?.nodes;
    nodes?.delete(nodeId);
    if (nodes?.size === 0) this.#groups.delete(brokerName);
  }
}
