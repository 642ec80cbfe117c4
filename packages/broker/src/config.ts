import type { CommitLogOptions } from "@ordomq/commitlog";
import type { NodeId } from "@ordomq/raft";

export interface BrokerConfig {
  readonly clusterName: string;
  readonly brokerName: string;
  /** dLegerGroup. Members of a group must agree on it. */
  readonly groupName: string;
  readonly nodeId: NodeId;
  /** The group's other members, and where this node reaches them. Empty on a single node. */
  readonly peers: ReadonlyMap<NodeId, string>;
  readonly nameServers: readonly string[];
  readonly bindAddress: string;
  readonly listenPort: number;
  /** Where clients are told to connect. */
  readonly advertisedAddress: string;
  /** Null on a node that is not in a Raft group. */
  readonly peerPort: number | null;
  readonly storeDirectory: string;
  readonly logDirectory: string;
  readonly segmentBytes: number;
  /** 0 switches the scrub off. */
  readonly scrubBytesPerSecond: number;
  readonly maxBodyBytes: number;
  /** The queues of a topic that is created on demand, or 0 when none may be. */
  readonly onDemandQueues: number;
  readonly heartbeatMs: number;
  readonly electionTimeoutMs: number;
  readonly consumerTimeoutMs: number;
  /** Whether a consumer group needs no creating. */
  readonly onDemandGroups: boolean;
  readonly followerReads: boolean;
  /** How long the progress of an absent instance of a broadcasting group is kept. */
  readonly instanceExpiryMs: number;
  readonly dedupWindowMs: number;
  /** From level 1 on. */
  readonly delayLevelsMs: readonly number[];
  readonly transactions: { readonly firstCheckMs: number; readonly checkEveryMs: number; readonly maxChecks: number };
}

export function membersOf({ nodeId, peers }: BrokerConfig): NodeId[] {
  return [nodeId, ...peers.keys()].toSorted();
}

export function storeOptionsOf(config: BrokerConfig): Omit<CommitLogOptions, "disk" | "newStoreId"> {
  return {
    rootDirectory: config.storeDirectory,
    logDirectory: config.logDirectory,
    segmentBytes: config.segmentBytes,
    groupName: config.brokerName,
    nodeId: config.nodeId,
    refillable: config.peers.size > 0,
  };
}
