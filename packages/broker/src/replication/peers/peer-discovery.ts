/**
 * Finds the other nodes with this broker name through the name servers. A master and its slaves need that, because they
 * have no list of each other.
 */
import { BrokerDefinition, type Member, NameServerDefinition } from "@ordomq/protocol";
import { sleep } from "@ordomq/runtime";
import type { NodeContext } from "../../node-context.js";

export const MASTER_ID = "n0";
const TIMEOUT_MS = 1000;
const POLL_INTERVAL_MS = 1000;

/** The other nodes that any name server lists under this broker name, those of the newest cluster epoch first. */
async function discoverPeers({ config, network }: NodeContext, nameServers: readonly string[]): Promise<Member[]> {
  const ask = (address: string): Promise<{ clusterEpoch: number; members: Member[] }[]> =>
    network.call(address, NameServerDefinition.methods.getCluster, {}, TIMEOUT_MS).then(
      ({ groups }) => groups.filter(({ brokerName }) => brokerName === config.brokerName),
      () => [],
    );
  const routes = (await Promise.all(nameServers.map(ask))).flat().toSorted((a, b) => b.clusterEpoch - a.clusterEpoch);
  return routes
    .flatMap(({ members }) => members)
    .filter(({ address }) => ![config.advertisedAddress, ""].includes(address));
}

export interface DiscoveryHost {
  readonly nameServers: readonly string[];
  readonly stopped: boolean;
}

/** Runs on a slave until the node stops. Whenever the slave has no master, this looks up and reports its address. */
export async function discoverMaster(
  context: NodeContext,
  host: DiscoveryHost,
  hasNoMaster: () => boolean,
  onFound: (address: string) => void,
): Promise<void> {
  for (; !host.stopped; await sleep(context.clock, POLL_INTERVAL_MS)) {
    const master = hasNoMaster()
      ? (await discoverPeers(context, host.nameServers)).find(({ nodeId }) => nodeId === MASTER_ID)
      : undefined;
    if (master !== undefined) onFound(master.address);
  }
}

/** The addresses of the other running nodes with this broker name that have joined a broker group. */
export async function peersWithData(context: NodeContext, host: DiscoveryHost): Promise<string[]> {
  const { config, network } = context;
  const hasData = ({ address }: Member): Promise<string | []> =>
    network.call(address, BrokerDefinition.methods.getStatus, {}, TIMEOUT_MS).then(
      ({ brokerName, clusterEpoch }) => (brokerName === config.brokerName && clusterEpoch > 0 ? address : []),
      () => [],
    );
  return (await Promise.all((await discoverPeers(context, host.nameServers)).map(hasData))).flat();
}
