/** This module runs the admin commands for nodes, broker groups and name servers. */
import type { Admin, BrokerStatus, Client, NodeOptions, RaftStatus } from "@ordomq/client";
import { formatConf } from "@ordomq/conf";
import { escapeControlChars, pluralize } from "@ordomq/terminal";
import { nodeAt } from "./node-address.js";
import { type AdminOptions, brokerNameOf, deadlineOf, placementOf, type PlacementOptions } from "./options.js";
import { type Cell, type CommandOutput, table } from "./output.js";

export interface MemberOptions extends PlacementOptions {
  readonly nodeId: string;
}

export interface AddNodeOptions extends MemberOptions {
  readonly address: string;
  readonly readReplica?: boolean;
  readonly listenPort?: number;
  readonly store?: string;
}

export async function clusterList({ admin }: Client, options: PlacementOptions): Promise<CommandOutput> {
  const only = await brokerNameOf(admin, options.brokerAddr);
  const result = (await admin.clusterList()).filter(
    ({ clusterName, brokerName }) =>
      clusterName === (options.clusterName ?? clusterName) && brokerName === (only ?? brokerName),
  );
  const text = table(result, {
    CLUSTER: (node) => node.clusterName,
    BROKER: (node) => node.brokerName,
    NODE: (node) => node.nodeId,
    ID: (node) => node.brokerId,
    ADDRESS: (node) => node.address,
    ROLE: (node) => node.role,
    TERM: (node) => node.term,
    COMMIT: (node) => node.commitIndex,
  });
  const which = `${only === undefined ? "" : ` ${only}`}${options.clusterName ? ` of cluster ${options.clusterName}` : ""}`;
  return { result, text, notes: result.length === 0 ? [`No broker${which} is registered.`] : [] };
}

/** Selects the nodes to query. An address in `-b` selects that one node, and a name selects a whole broker group. */
async function nodesOf(admin: Admin, options: PlacementOptions): Promise<NodeOptions> {
  const { clusterName: cluster, brokerAddr: broker } = options;
  const which =
    broker === undefined
      ? {}
      : broker.includes(":")
        ? { address: (await nodeAt(admin, broker)).address }
        : { brokerNames: [broker] };
  return { cluster, ...which, ...deadlineOf(options) };
}

function ifReachable(cell: (status: NonNullable<BrokerStatus["status"]>) => Cell): (node: BrokerStatus) => Cell {
  return ({ status }) => status && cell(status);
}

export async function brokerStatus({ admin }: Client, options: PlacementOptions): Promise<CommandOutput> {
  const result = await admin.brokerStatus(await nodesOf(admin, options));
  const text = table(result, {
    BROKER: (node) => node.brokerName,
    NODE: (node) => node.nodeId,
    ROLE: (node) => node.status?.role ?? "unreachable",
    VERSION: ifReachable((status) => status.version),
    UPTIME: ifReachable((status) => `${Math.floor(status.uptimeMs / 1000)}s`),
    ENTRIES: ifReachable((status) => `${status.logStart + 1}-${status.lastIndex}`),
    APPLIED: ifReachable((status) => status.appliedIndex),
    LOG: ifReachable((status) => `${(status.logBytes / 2 ** 20).toFixed(1)} MiB`),
    DISK: ifReachable((status) => `${status.diskUsedPercent}%${status.diskFull ? " FULL" : ""}`),
    TOPICS: ifReachable((status) => status.topics),
    HELD: ifReachable((status) => status.heldMessages),
    WRITABLE: ifReachable((status) => status.writable),
  });
  return { result, text };
}

export async function getBrokerConfig({ admin }: Client, options: PlacementOptions): Promise<CommandOutput> {
  const result = await admin.getBrokerConfig(await nodesOf(admin, options));
  const parts = result.map(({ brokerName, nodeId, address, settings }) => {
    const title = escapeControlChars(`# ${nodeId} of ${brokerName}, at ${address || "an unknown address"}`);
    return settings === null ? `${title}, is unreachable\n` : `${title}\n${formatConf(settings)}`;
  });
  return { result, text: parts.join("\n").trimEnd() };
}

export async function wipeWritePerm({ admin }: Client, options: PlacementOptions): Promise<CommandOutput> {
  const result = await admin.wipeWritePerm(await placementOf(admin, options));
  return { result, text: table(result.brokerNames, { BROKER: (name) => name, WRITABLE: () => false }) };
}

export async function addWritePerm({ admin }: Client, options: PlacementOptions): Promise<CommandOutput> {
  const result = await admin.addWritePerm(await placementOf(admin, options));
  return { result, text: table(result.brokerNames, { BROKER: (name) => name, WRITABLE: () => true }) };
}

export async function addNameServer(
  { admin }: Client,
  options: AdminOptions & { address: string },
): Promise<CommandOutput> {
  return showNameServers(await admin.addNameServer({ address: options.address, ...deadlineOf(options) }));
}

export async function removeNameServer(
  { admin }: Client,
  options: AdminOptions & { address: string },
): Promise<CommandOutput> {
  return showNameServers(await admin.removeNameServer({ address: options.address, ...deadlineOf(options) }));
}

function showNameServers(result: { nameServers: string[] }): CommandOutput {
  const notes = ["Running clients follow within a minute. A client that starts needs one of these in its own list."];
  return { result, text: table(result.nameServers, { "NAME SERVER": (address) => address }), notes };
}

function membersTable(groups: readonly RaftStatus[]): string {
  return table(
    groups.flatMap((group) => group.members.map((member) => ({ group, ...member }))),
    {
      BROKER: (row) => row.group.brokerName,
      NODE: (row) => row.nodeId,
      "PEER ADDRESS": (row) => row.address,
      ROLE: (row) => row.role,
      REACHABLE: (row) => row.reachable,
      TERM: (row) => row.group.term,
      MATCH: (row) => row.matchIndex,
      LAG: (row) => row.lag,
      DISK: (row) => (row.diskUsedPercent === null ? null : `${row.diskUsedPercent}%`),
      "FORMAT/IN USE": (row) => `${row.logFormat ?? "-"}/${row.group.logFormat}`,
    },
  );
}

export async function raftStatus({ admin }: Client, options: PlacementOptions): Promise<CommandOutput> {
  const result = await admin.raftStatus(await placementOf(admin, options));
  return { result, text: membersTable(result) };
}

async function memberOf(
  { admin }: Client,
  options: MemberOptions,
): Promise<{ brokerName: string | undefined; nodeId: string }> {
  return { brokerName: await brokerNameOf(admin, options.brokerAddr), nodeId: options.nodeId, ...deadlineOf(options) };
}

export async function addNode(client: Client, options: AddNodeOptions): Promise<CommandOutput> {
  const { address, readReplica, listenPort, store: storeDirectory, nodeId } = options;
  const result = await client.admin.addNode({
    ...(await memberOf(client, options)),
    address,
    readReplica,
    listenPort,
    storeDirectory,
  });
  const role = result.members.find((member) => member.nodeId === nodeId)?.role;
  const next = role === "learner" ? " It votes once it has caught up; see ordo admin raftStatus." : "";
  return {
    result,
    text: result.conf.trimEnd(),
    notes: [`${nodeId} is a member of ${result.brokerName}. Start it with this conf.${next}`],
  };
}

export async function removeNode(client: Client, options: MemberOptions): Promise<CommandOutput> {
  const result = await client.admin.removeNode(await memberOf(client, options));
  const voters = result.members.filter(({ role }) => role === "leader" || role === "follower").length;
  const warning =
    voters < 3 ? [`With ${pluralize(voters, "voter")} the broker group cannot fail over; add a node.`] : [];
  return {
    result,
    text: membersTable([result]),
    notes: [`${options.nodeId} is no longer a member; stop it.`, ...warning],
  };
}

export async function transferLeader(client: Client, options: MemberOptions): Promise<CommandOutput> {
  const result = await client.admin.transferLeader(await memberOf(client, options));
  return { result, text: membersTable([result]) };
}
