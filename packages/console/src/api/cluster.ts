/** This module builds the cluster view: every broker group with the role, lag and disk use of its nodes. */
import type { NodeInfo } from "@ordomq/client";
import type { Session } from "../sessions.js";
import { apiCall } from "./call.js";

/** The deadline is short because only a leader reports lag, and the rest of the view must not wait for an election. */
const LEADER_WAIT_MS = 700;

export interface NodeView extends Pick<NodeInfo, "nodeId" | "address" | "term" | "commitIndex"> {
  role: NodeInfo["role"] | "readReplica";
  /** The number of committed entries that the node has not confirmed to the leader. */
  lag: number | null;
  disk: { usedPercent: number; full: boolean; logBytes: number } | null;
  version: string | null;
}

export interface BrokerGroupView {
  brokerName: string;
  clusterName: string;
  leaderId: string | null;
  term: number | null;
  writable: boolean;
  nodes: NodeView[];
}

export const cluster = apiCall({}, async (session): Promise<BrokerGroupView[]> => {
  const nodes = await session.client.admin.clusterList();
  const names = [...new Set(nodes.map(({ brokerName }) => brokerName))];
  return Promise.all(
    names.map((name) =>
      describeBrokerGroup(
        session,
        name,
        nodes.filter(({ brokerName }) => brokerName === name),
      ),
    ),
  );
});

/** Lag, disk use and version need admin rights, so they are null for other accounts. */
async function describeBrokerGroup(
  { client: { admin } }: Session,
  brokerName: string,
  nodes: readonly NodeInfo[],
): Promise<BrokerGroupView> {
  const placement = { brokerNames: [brokerName], deadlineMs: LEADER_WAIT_MS };
  const term = Math.max(...nodes.map((node) => node.term ?? -1));
  const leader = nodes.find((node) => node.role === "leader" && node.term === term);
  const [[raft], statuses] = await Promise.all([
    leader === undefined ? [] : admin.raftStatus(placement).catch(() => []),
    admin.brokerStatus(placement).catch(() => []),
  ]);
  const describe = ({ nodeId, address, role, term: nodeTerm, commitIndex }: NodeInfo): NodeView => {
    const member = raft?.members.find((each) => each.nodeId === nodeId);
    const status = statuses.find((each) => each.nodeId === nodeId)?.status ?? null;
    return {
      nodeId,
      address,
      role: role === "learner" && member?.role === "readReplica" ? member.role : role,
      term: nodeTerm,
      commitIndex,
      // A new leader knows nothing of a node that has not answered it yet.
      lag: member?.reachable === true ? member.lag : null,
      disk: status && { usedPercent: status.diskUsedPercent, full: status.diskFull, logBytes: status.logBytes },
      version: status?.version ?? null,
    };
  };
  return {
    brokerName,
    clusterName: nodes[0]?.clusterName ?? "",
    leaderId: leader?.nodeId ?? null,
    term: term < 0 ? null : term,
    writable: statuses.every(({ status }) => status?.writable !== false),
    nodes: nodes.map(describe),
  };
}
