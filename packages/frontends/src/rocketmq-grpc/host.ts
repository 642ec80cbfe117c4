import type { NodeStatus, Topic } from "@ordomq/protocol";

export interface GatewayConfig {
  readonly clusterName: string;
  readonly brokerName: string;
  readonly nodeId: string;
  readonly bindAddress: string;
  readonly listenPort: number;
  readonly advertisedAddress: string;
  readonly maxBodyBytes: number;
  readonly delayLevelsMs: readonly number[];
}

/** The broker that the gateway runs in. All that changes anything goes to the leaders, as from any client. */
export interface HostNode {
  readonly status: NodeStatus;
  readonly nameServers: readonly string[];
  /** It is in a Raft group, and knows of no leader. */
  readonly leaderless: boolean;
  /** As far as this node has applied the log. */
  topic(name: string): Topic | undefined;
}
