/** The admin calls for the status and settings of nodes, and the write permission of broker groups. */
import {
  type BrokerGroupRoute,
  type Member,
  type NodeReport,
  OperatorDefinition,
  OrdoError,
  quoted,
  type Role,
} from "@ordomq/protocol";
import { type AdminCall, type Cluster, withWriteOutcome, writeToEach } from "@ordomq/routing";
import { z } from "zod";
import { type Placement, placementSchema, startCall } from "./admin-call.js";

const { methods } = OperatorDefinition;
const NODE_TIMEOUT_MS = 2000;

export interface NodeInfo {
  clusterName: string;
  brokerName: string;
  nodeId: string;
  /** As in RocketMQ: 0 for the leader, K + 1 for the follower with node id nK, and a slave's own `brokerId`. */
  brokerId: number;
  /** Empty for a node that has never been heard from. */
  address: string;
  role: Role | "unreachable";
  /** Like `commitIndex`, this is null when the node is unreachable. */
  term: number | null;
  commitIndex: number | null;
}

export interface NodeOptions extends Placement {
  /** Only the node with this address. */
  address?: string | undefined;
}

type NodeName = Pick<NodeInfo, "brokerName" | "nodeId" | "address">;

export interface BrokerStatus extends NodeName {
  /** Null when the node is unreachable. */
  status: {
    role: Role;
    version: string;
    uptimeMs: number;
    term: number;
    /** The snapshot index: the log entries up to and including this one have expired. */
    logStart: number;
    lastIndex: number;
    commitIndex: number;
    appliedIndex: number;
    logBytes: number;
    diskUsedPercent: number;
    diskFull: boolean;
    topics: number;
    /** The number of delayed and half messages. */
    heldMessages: number;
    writable: boolean;
  } | null;
}

export interface BrokerSettings extends NodeName {
  /** The settings that `ordo broker -p` prints on the node. Null when the node is unreachable. */
  settings: Record<string, string> | null;
}

const nodeSchema = placementSchema.extend({ address: z.string().optional() });

const UNREACHABLE = { role: "unreachable", term: null, commitIndex: null, slave: false } as const;

export async function clusterList({ lifetime, directory }: Cluster): Promise<NodeInfo[]> {
  lifetime.throwIfClosed();
  const describe = async (
    { clusterName, brokerName }: BrokerGroupRoute,
    { nodeId, address }: Member,
    position: number,
  ): Promise<NodeInfo> => {
    const answer = await directory
      .group(brokerName)
      .statusOf(address)
      .catch(() => null);
    const { role, term, commitIndex, slave } = answer?.nodeId === nodeId ? answer : UNREACHABLE;
    const brokerId = role === "leader" ? 0 : Number(/^n(\d{1,9})$/.exec(nodeId)?.[1] ?? position) + (slave ? 0 : 1);
    return { clusterName, brokerName, nodeId, brokerId, address, role, term, commitIndex };
  };
  const routes = await directory.refresh();
  return Promise.all(routes.flatMap((route) => route.members.map((member, i) => describe(route, member, i))));
}

export async function brokerStatus(cluster: Cluster, options: NodeOptions): Promise<BrokerStatus[]> {
  return (await inspect(...startCall(cluster, "brokerStatus", nodeSchema, options))).map(({ report, ...node }) => {
    if (report?.status === undefined) return { ...node, status: null };
    const {
      status: { role, term, commitIndex },
      version,
      uptimeMs,
      snapshotIndex,
      lastIndex,
      appliedIndex,
      logBytes,
      disk,
      topics,
      scheduledMessages,
    } = report;
    const log = { term, logStart: snapshotIndex, lastIndex, commitIndex, appliedIndex, logBytes };
    const diskFields = { diskUsedPercent: Math.round(disk?.usedPercent ?? 0), diskFull: disk?.full === true };
    return {
      ...node,
      status: {
        role,
        version,
        uptimeMs,
        ...log,
        ...diskFields,
        topics,
        heldMessages: scheduledMessages,
        writable: !report.writeProtected,
      },
    };
  });
}

export async function getBrokerConfig(cluster: Cluster, options: NodeOptions): Promise<BrokerSettings[]> {
  return (await inspect(...startCall(cluster, "getBrokerConfig", nodeSchema, options))).map(({ report, ...node }) => ({
    ...node,
    settings: report && Object.fromEntries(report.settings.map(({ key, value }) => [key, value])),
  }));
}

async function inspect(call: AdminCall, options: NodeOptions): Promise<(NodeName & { report: NodeReport | null })[]> {
  const { directory, network } = call.cluster;
  const groups = await call.brokerGroupsIn(options);
  const nodes = (await directory.refresh())
    .filter(({ brokerName }) => groups.some(({ name }) => name === brokerName))
    .flatMap(({ brokerName, members }) => members.map((member) => ({ brokerName, ...member })))
    .filter(({ address }) => address === (options.address ?? address));
  if (nodes.length === 0 && options.address !== undefined) {
    throw new OrdoError("INVALID_ARGUMENT", `no registered broker has the address ${quoted(options.address)}`);
  }
  return Promise.all(
    nodes.map(async (node) => {
      const { header } = directory.group(node.brokerName);
      const report = await network.call(node.address, methods.inspect, { header }, NODE_TIMEOUT_MS).catch(() => null);
      return { ...node, report: report?.status?.nodeId === node.nodeId ? report : null };
    }),
  );
}

export function setWritable(
  cluster: Cluster,
  writable: boolean,
  options: Placement,
): Promise<{ brokerNames: string[] }> {
  return withWriteOutcome(async () => {
    const what = writable ? "addWritePerm" : "wipeWritePerm";
    const [call, placement] = startCall(cluster, what, placementSchema, options);
    if (placement.cluster === undefined && placement.brokerNames === undefined) {
      throw new OrdoError("INVALID_ARGUMENT", `${what} needs a broker group or a cluster`);
    }
    const groups = await call.brokerGroupsIn(placement);
    await writeToEach(what, groups, (each) =>
      call.callLeader(each, methods.setWritable, { header: each.header, writable }),
    );
    return { brokerNames: groups.map(({ name }) => name) };
  });
}
