/** The admin calls for one broker group's Raft members and its leader. */
import { type MemberReport, OperatorDefinition, OrdoError, quoted, type RaftReport } from "@ordomq/protocol";
import { beforeWriting, type BrokerGroup, type Cluster, withWriteOutcome } from "@ordomq/routing";
import { formatAddress, isLoopback, parseAddress } from "@ordomq/transport";
import { z } from "zod";
import { type CallOptions, callSchema, type Placement, placementSchema, startCall } from "./admin-call.js";

const { methods } = OperatorDefinition;

export interface BrokerOptions extends CallOptions {
  /** May be left out where there is only one broker group. */
  brokerName?: string | undefined;
}

export interface MemberOptions extends BrokerOptions {
  nodeId: string;
}

export interface AddNodeOptions extends MemberOptions {
  /** The address at which the other members reach the node, as in `dLegerPeers`. */
  address: string;
  /** If true, the node replicates the log but never votes. */
  readReplica?: boolean | undefined;
  /**
   * The `listenPort` for the node's conf file. Default 10911, or a port above those of the members on the same host.
   */
  listenPort?: number | undefined;
  /** The `storePathRootDir` for the node's conf file. */
  storeDirectory?: string | undefined;
}

/** A broker group's Raft state, as its leader sees it. */
export interface RaftStatus {
  brokerName: string;
  leaderId: string;
  term: number;
  commitIndex: number;
  /** The log format in use. A release that does not support it cannot be a member. */
  logFormat: number;
  members: {
    nodeId: string;
    /** The address at which the other members reach the node. */
    address: string;
    /** A `"learner"` votes once it has caught up, and a `"readReplica"` never does. */
    role: "leader" | "follower" | "learner" | "readReplica";
    /** Whether the node answers the leader. */
    reachable: boolean;
    matchIndex: number;
    /** How many committed entries the node is not known to have. */
    lag: number;
    /**
     * The newest log format that the node can apply. Like `diskUsedPercent`, it is null until the leader has heard from
     * the node.
     */
    logFormat: number | null;
    diskUsedPercent: number | null;
  }[];
}

export const brokerSchema = callSchema.extend({ brokerName: z.string().optional() });
const memberSchema = brokerSchema.extend({ nodeId: z.string() });
const addSchema = memberSchema.extend({
  address: z.string(),
  readReplica: z.boolean().default(false),
  listenPort: z.int().min(1).max(65_535).optional(),
  storeDirectory: z
    .string()
    .regex(/^[^\p{Cc}\\#]+$/u, "it must be a path without \\, # or control characters")
    .optional(),
});

function statusOf({ name }: BrokerGroup, { leaderId, term, commitIndex, logFormat, members }: RaftReport): RaftStatus {
  const roleOf = ({ member, recovering }: MemberReport): RaftStatus["members"][number]["role"] => {
    if (member?.id === leaderId) return "leader";
    if (member?.role === "reader") return "readReplica";
    return member?.role === "voter" && !recovering ? "follower" : "learner";
  };
  return {
    brokerName: name,
    leaderId,
    term,
    commitIndex,
    logFormat,
    members: members.map((each) => ({
      nodeId: each.member?.id ?? "",
      address: each.member?.address ?? "",
      role: roleOf(each),
      reachable: each.reachable,
      matchIndex: each.matchIndex,
      lag: Math.max(0, commitIndex - each.matchIndex),
      logFormat: each.logFormat || null,
      diskUsedPercent: each.disk ? Math.round(each.disk.usedPercent) : null,
    })),
  };
}

export async function raftStatus(cluster: Cluster, options: Placement): Promise<RaftStatus[]> {
  const [call, placement] = startCall(cluster, "raftStatus", placementSchema, options);
  const reports = await call.callEachLeader(await call.brokerGroupsIn(placement), methods.getRaftStatus, (header) => ({
    header,
  }));
  return reports.map((report) => statusOf(report.group, report));
}

export function addNode(cluster: Cluster, options: AddNodeOptions): Promise<RaftStatus & { conf: string }> {
  return withWriteOutcome(async () => {
    const [call, settings] = startCall(cluster, "addNode", addSchema, options);
    const { nodeId, listenPort, readReplica } = settings;
    const peer = parseAddress(settings.address);
    if (listenPort === peer.port)
      throw new OrdoError("INVALID_ARGUMENT", "listenPort must differ from the port for peers");
    const brokerGroup = await call.brokerGroup(settings.brokerName);
    const route = (await beforeWriting(cluster.directory.refresh())).find(
      ({ brokerName }) => brokerName === brokerGroup.name,
    );
    const member = { id: nodeId, address: formatAddress(peer), role: readReplica ? "reader" : "voter" } as const;
    const report = await call.callLeader(brokerGroup, methods.changeMember, {
      header: brokerGroup.header,
      member,
      remove: false,
    });
    const otherAddresses = (route?.members ?? []).flatMap((each) =>
      each.address === "" || each.nodeId === nodeId ? [] : parseAddress(each.address),
    );
    const conf = {
      ...Object.fromEntries(report.settings.map(({ key, value }) => [key, value])),
      namesrvAddr: cluster.nameServers.addresses.toSorted().join(";"),
      dLegerPeers: report.members
        .map((each) => (each.member?.id === nodeId ? member : each.member))
        .map((each) => `${each?.id}-${each?.address}`)
        .join(";"),
      dLegerSelfId: nodeId,
      dLegerJoin: true,
      [isLoopback(peer.host) ? "bindAddress" : "brokerIP1"]: peer.host,
      listenPort:
        listenPort ?? Math.max(10_911, ...otherAddresses.map(({ host, port }) => (host === peer.host ? port + 10 : 0))),
      storePathRootDir: settings.storeDirectory ?? `~/store-${brokerGroup.name}-${nodeId}`,
    };
    return {
      ...statusOf(brokerGroup, report),
      conf: Object.entries(conf)
        .map(([key, value]) => `${key}=${value}\n`)
        .join(""),
    };
  });
}

export function removeNode(cluster: Cluster, options: MemberOptions): Promise<RaftStatus> {
  return withWriteOutcome(async () => {
    const [call, { brokerName, nodeId }] = startCall(cluster, "removeNode", memberSchema, options);
    const brokerGroup = await call.brokerGroup(brokerName);
    const { header } = brokerGroup;
    const { members } = await beforeWriting(call.callLeader(brokerGroup, methods.getRaftStatus, { header }));
    const member = members.find((each) => each.member?.id === nodeId)?.member;
    if (member === undefined) {
      const ids = members.map((each) => each.member?.id).join(", ");
      throw new OrdoError("INVALID_ARGUMENT", `${brokerGroup.name} has no member ${quoted(nodeId)}; it has ${ids}`);
    }
    return statusOf(
      brokerGroup,
      await call.callLeader(brokerGroup, methods.changeMember, { header, member, remove: true }),
    );
  });
}

export function transferLeader(cluster: Cluster, options: MemberOptions): Promise<RaftStatus> {
  return withWriteOutcome(async () => {
    const [call, { brokerName, nodeId }] = startCall(cluster, "transferLeader", memberSchema, options);
    const brokerGroup = await call.brokerGroup(brokerName);
    return statusOf(
      brokerGroup,
      await call.callLeader(brokerGroup, methods.transferLeader, { header: brokerGroup.header, nodeId }),
    );
  });
}
