import type { SecurityConfig } from "@ordomq/auth";
import type { CommitLogOptions } from "@ordomq/commitlog";
import type { Setting } from "@ordomq/protocol";
import type { NodeId } from "@ordomq/raft";

export interface RetentionConfig {
  readonly keepMs: number;
  /** The local hours in which what has expired is deleted. */
  readonly hours: readonly number[];
  readonly checkEveryMs: number;
  /** From this use of a disk on, it is deleted at any hour. */
  readonly urgentPercent: number;
  /** From this on, the oldest segment goes whatever its age. */
  readonly forcedPercent: number;
  /** From this on, sends are refused. */
  readonly fullPercent: number;
  readonly reserveBytes: number;
}

export interface BrokerConfig {
  readonly clusterName: string;
  readonly brokerName: string;
  /** dLegerGroup. Members of a group must agree on it. */
  readonly groupName: string;
  readonly nodeId: NodeId;
  readonly mode: "raft" | "master" | "syncMaster" | "slave";
  /** The others in dLegerPeers, and where this node reaches them. The log says who the members are. */
  readonly peers: ReadonlyMap<NodeId, string>;
  /** Where other nodes reach this one. */
  readonly peerAddress: string;
  /** A new store waits for a group that exists, and never forms one. */
  readonly joins: boolean;
  readonly preferredLeader: NodeId | null;
  readonly recoveryBytesPerSecond: number;
  /** The group is not to go beyond this log format. */
  readonly maxLogFormat: number;
  readonly retention: RetentionConfig;
  /** Every key's value, for administrators. */
  readonly settings: readonly Setting[];
  readonly security: SecurityConfig;
  readonly httpPort: number | null;
  readonly hostname: string;
  readonly nameServers: readonly string[];
  readonly bindAddress: string;
  readonly listenPort: number;
  /** Where clients are told to connect. */
  readonly advertisedAddress: string;
  /** Null on a node that is not in a Raft group, whose peers call its `listenPort`. */
  readonly peerPort: number | null;
  readonly storeDirectory: string;
  readonly logDirectory: string;
  readonly segmentBytes: number;
  /** 0 switches the scrub off. */
  readonly scrubBytesPerSecond: number;
  readonly maxBodyBytes: number;
  /** The queues of a topic that is created on demand, or 0 when none may be. */
  readonly autoCreateQueues: number;
  /** Bits as in a topic's `perm`: 2 lets clients send and 4 lets them read. A topic allows what both allow. */
  readonly permission: number;
  readonly rejectTransactions: boolean;
  readonly heartbeatMs: number;
  readonly electionTimeoutMs: number;
  readonly consumerTimeoutMs: number;
  /** Whether a consumer group needs no creating. */
  readonly autoCreateGroups: boolean;
  readonly followerReads: boolean;
  /** How long the progress of an absent instance of a broadcasting group is kept. */
  readonly instanceExpiryMs: number;
  readonly dedupWindowMs: number;
  /** From level 1 on. */
  readonly delayLevelsMs: readonly number[];
  readonly transactions: { readonly firstCheckMs: number; readonly checkEveryMs: number; readonly maxChecks: number };
}

/** The ids in dLegerPeers. */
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
    repairable: config.peers.size > 0 || config.mode === "slave",
  };
}
