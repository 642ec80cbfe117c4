/** A master and its slaves have no list of each other. They meet through the name servers. */
import { BrokerDefinition, Changes, type Member, NameServerDefinition } from "@ordomq/protocol";
import type { Context } from "../context.js";

export const MASTER_ID = "n0";
const TIMEOUT_MS = 1000;
const LOOK_EVERY_MS = 1000;
const REPORT_EVERY_LOOKS = 10;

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

function rest({ clock }: Context): Promise<boolean> {
  return new Changes(clock).until(() => false, LOOK_EVERY_MS);
}

/** For a slave. Reports the master's address for as long as the node runs, whenever it has no master in reach. */
export async function seekMaster(
  context: Context,
  seeker: Seeker,
  lost: () => boolean,
  onFound: (address: string) => void,
): Promise<void> {
  for (; !seeker.stopped; await rest(context)) {
    const master = lost()
      ? (await findKin(context, seeker.nameServers)).find(({ nodeId }) => nodeId === MASTER_ID)
      : undefined;
    if (master !== undefined) onFound(master.address);
  }
}

/** For a master with a new store. It would serve empty topics, and take the name from the nodes that have the messages. */
export async function awaitNoKin(context: Context, seeker: Seeker): Promise<void> {
  const { config, network, log } = context;
  const hasData = ({ address }: Member): Promise<string | []> =>
    network.call(address, BrokerDefinition.methods.getStatus, {}, TIMEOUT_MS).then(
      ({ brokerName, incarnation }) => (brokerName === config.brokerName && incarnation > 0 ? address : []),
      () => [],
    );
  for (let looks = 0; !seeker.stopped; looks++, await rest(context)) {
    const running = (await Promise.all((await findKin(context, seeker.nameServers)).map(hasData))).flat();
    if (running.length === 0) return;
    if (looks % REPORT_EVERY_LOOKS !== 0) continue;
    const remedy = "promote a slave with `ordo store recover`, or give this broker another brokerName";
    log.error(
      { running },
      `this master's store is empty, and other nodes of ${config.brokerName} have data; ${remedy}`,
    );
  }
}
