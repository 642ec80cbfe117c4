/** Chooses the addresses at which classic clients reach a broker group. They send and pull only at id 0. */
import type { ListedBrokerGroup, RouteTable } from "@ordomq/namesrv";

export const MASTER_ID = 0;

export interface BrokerData {
  readonly cluster: string;
  readonly brokerName: string;
  readonly brokerAddrs: Readonly<Record<number, string>>;
}

/** Sorted by name. */
export function brokerGroupsOf(table: RouteTable): ListedBrokerGroup[] {
  return table.groups().flatMap(({ brokerName }) => table.brokerGroup(brokerName) ?? []);
}

/**
 * Any node can serve, but the leader is the one whose death a name server soon hears of, and all name servers agree on
 * it. It keeps id 0 through an election. A slave never gets id 0, since it can serve nothing without its master.
 */
export function masterAddressOf(group: ListedBrokerGroup): string | undefined {
  const candidates = group.nodes.filter(({ slave }) => !slave);
  const node =
    candidates.find(({ nodeId }) => nodeId === group.lastLeaderId) ??
    candidates.find(({ connected }) => connected) ??
    candidates[0];
  return node && (stableAddressOf(group) ?? node.address);
}

/** Whether the broker group has a leader, or enough live nodes to elect one. */
export function isUp({ nodes, members }: ListedBrokerGroup): boolean {
  const live = nodes.filter(({ connected, slave }) => connected && !slave);
  return live.some(({ isLeader }) => isLeader) || 2 * live.length > members.length;
}

/**
 * A route has id 0 alone. Consumers send their heartbeats to every address in turn, so a dead node under another id
 * would delay them, and a live one would have clients to wait for when it stops.
 */
export function routedBrokerData(group: ListedBrokerGroup): BrokerData[] {
  const address = masterAddressOf(group);
  const { clusterName: cluster, brokerName } = group;
  return address === undefined ? [] : [{ cluster, brokerName, brokerAddrs: { [MASTER_ID]: address } }];
}

/** Administrators see the other live nodes too, unless a stable address hides them: they may then be out of reach. */
export function listedBrokerData(group: ListedBrokerGroup): BrokerData {
  const master = masterAddressOf(group);
  const brokerAddrs: Record<number, string> = master === undefined ? {} : { [MASTER_ID]: master };
  const others = master !== undefined && master === stableAddressOf(group) ? [] : group.nodes;
  for (const [i, { address }] of others.filter((node) => node.connected && node.address !== master).entries())
    brokerAddrs[i + 1] = address;
  return { cluster: group.clusterName, brokerName: group.brokerName, brokerAddrs };
}

/** One node's word is enough, so that id 0 moves only once while the nodes restart in turn to gain or lose the key. */
function stableAddressOf({ nodes }: ListedBrokerGroup): string | undefined {
  return nodes.find(({ stableAddress }) => stableAddress !== "")?.stableAddress;
}
