/** Finds the other nodes of a broker name through the name servers. A master and its slaves have no list of each other. */
import { BrokerDefinition, type Member, NameServerDefinition, sleep } from "@ordomq/protocol";
import type { Context } from "../context.js";

export const MASTER_ID = "n0";
const TIMEOUT_MS = 1000;
const LOOK_EVERY_MS = 1000;

/** The other nodes that any name server lists under this broker name, those of the newest incarnation first. */
async function findKin({ config, network }: Context, nameServers: readonly string[]): Promise<Member[]> {
  const ask = (address: string): Promise<{ incarnation: number; members: Member[] }[]> =>
    network.call(address, NameServerDefinition.methods.getCluster, {}, TIMEOUT_MS).then(
      ({ groups }) => groups.filter(({ brokerName }) => brokerName === config.brokerName),
      () => [],
    );
  const routes = (await Promise.all(nameServers.map(ask))).flat().toSorted((a, b) => b.incarnation - a.incarnation);
  return routes
    .flatMap(({ members }) => members)
    .filter(({ address }) => ![config.advertisedAddress, ""].includes(address));
}

export interface Seeker {
  readonly nameServers: readonly string[];
  readonly stopped: boolean;
}

/** For a slave. Reports the master's address for as long as the node runs, whenever it has no master in reach. */
export async function seekMaster(
  context: Context,
  seeker: Seeker,
  lost: () => boolean,
  onFound: (address: string) => void,
): Promise<void> {
  for (; !seeker.stopped; await sleep(context.clock, LOOK_EVERY_MS)) {
    const master = lost()
      ? (await findKin(context, seeker.nameServers)).find(({ nodeId }) => nodeId === MASTER_ID)
      : undefined;
    if (master !== undefined) onFound(master.address);
  }
}

/** The addresses of other nodes that run under this broker name, and belong to a group. */
export async function kinWithData(context: Context, seeker: Seeker): Promise<string[]> {
  const { config, network } = context;
  const hasData = ({ address }: Member): Promise<string | []> =>
    network.call(address, BrokerDefinition.methods.getStatus, {}, TIMEOUT_MS).then(
      ({ brokerName, incarnation }) => (brokerName === config.brokerName && incarnation > 0 ? address : []),
      () => [],
    );
  return (await Promise.all((await findKin(context, seeker.nameServers)).map(hasData))).flat();
}
