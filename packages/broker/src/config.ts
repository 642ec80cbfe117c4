/** The settings of one broker node. The `conf` package reads them from a conf file. */
import type { SecurityConfig } from "@ordomq/auth";
import type { CommitLogOptions } from "@ordomq/commitlog";
import type { Setting } from "@ordomq/protocol";
import type { NodeId } from "@ordomq/raft";

export interface RetentionConfig {
  readonly keepMs: number;
  /** The hours of the local day in which expired messages are deleted. */
  readonly hours: readonly number[];
  readonly checkEveryMs: number;
  /** At or above this disk usage, expired messages are deleted at any hour. */
  readonly urgentPercent: number;
  /** At or above this disk usage, the oldest segment is deleted whatever its age. */
  readonly forcedPercent: number;
  /** At or above this disk usage, sends are refused. */
  readonly fullPercent: number;
  readonly reserveBytes: number;
  /** An object stays in the bucket for this long after the broker group has stopped needing it. */
  readonly deleteDelayMs: number;
}

export interface BucketConfig {
  /** It has the form `s3://bucket` or `s3://bucket/prefix`, and does not end with a slash. */
  readonly url: string;
  /** Null for Amazon's own. */
  readonly endpoint: string | null;
  /** Null leaves it to the client library's usual settings. */
  readonly region: string | null;
}

export interface BrokerConfig {
  readonly clusterName: string;
  readonly brokerName: string;
  /** dLegerGroup. The members of a broker group must agree on it. */
  readonly groupName: string;
  readonly nodeId: NodeId;
  readonly mode: "raft" | "master" | "syncMaster" | "slave";
  /** The addresses of the other nodes in dLegerPeers. The log, not this list, says who the members are. */
  readonly peers: ReadonlyMap<NodeId, string>;
  /** Where other nodes reach this one. */
  readonly peerAddress: string;
  /** With an empty store, the node waits to join an existing broker group and never bootstraps one. */
  readonly joins: boolean;
  readonly preferredLeader: NodeId | null;
  readonly recoveryBytesPerSecond: number;
  /** The broker group must not move beyond this log format. */
  readonly maxLogFormat: number;
  readonly retention: RetentionConfig;
  /** Null if archives stay on the members' disks. */
  readonly archiveBucket: BucketConfig | null;
  /** The value of every conf key, for administrators to inspect. */
  readonly settings: readonly Setting[];
  readonly security: SecurityConfig;
  readonly httpPort: number | null;
  readonly hostname: string;
  readonly nameServers: readonly string[];
  readonly bindAddress: string;
  readonly listenPort: number;
  /** Where clients are told to connect. */
  readonly advertisedAddress: string;
  /** Reaches any live node of the broker group. Only RocketMQ's classic clients are told to connect there. */
  readonly stableAddress: string | null;
  /** The second port for RocketMQ's classic clients. The node starts without one that is not `required` and is taken. */
  readonly vip: { readonly port: number; readonly required: boolean } | null;
  /** The longest that a stopping node goes on serving RocketMQ's classic clients. */
  readonly drainMs: number;
  /** Null on a node that is not in a Raft group, whose peers call its `listenPort`. */
  readonly peerPort: number | null;
  readonly storeDirectory: string;
  readonly logDirectory: string;
  readonly segmentBytes: number;
  /** 0 switches the scrub off. */
  readonly scrubBytesPerSecond: number;
  readonly maxBodyBytes: number;
  /** How many queues an auto-created topic gets, or 0 if topics are not auto-created. */
  readonly autoCreateQueues: number;
  /** Bits as in a topic's `perm`: 2 lets clients send and 4 lets them read. A topic allows what both allow. */
  readonly permission: number;
  readonly rejectTransactions: boolean;
  readonly heartbeatMs: number;
  readonly electionTimeoutMs: number;
  readonly consumerTimeoutMs: number;
  /** Whether a consumer group is created when it first subscribes. */
  readonly autoCreateGroups: boolean;
  readonly followerReads: boolean;
  /** How long the progress of an absent instance of a broadcasting consumer group is kept. */
  readonly instanceExpiryMs: number;
  /** How long a member of a client-assigned consumer group, and a lock of a queue, last without being renewed. */
  readonly clientTimeoutMs: number;
  readonly lockLeaseMs: number;
  readonly dedupWindowMs: number;
  /** The delay of each level, starting with level 1. */
  readonly delayLevelsMs: readonly number[];
  readonly transactions: { readonly firstCheckMs: number; readonly checkEveryMs: number; readonly maxChecks: number };
}

/** As in RocketMQ, a level beyond the last counts as the last. */
export function delayOfLevel(level: number, levelsMs: readonly number[]): number {
  return levelsMs[Math.min(level, levelsMs.length) - 1] ?? 0;
}

/** The node ids in dLegerPeers. */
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
