/** The admin calls that add a name server to the cluster, or remove one. */
import { NameServerDefinition, OperatorDefinition, OrdoError } from "@ordomq/protocol";
import { beforeWriting, type Cluster, withWriteOutcome, writeToEach } from "@ordomq/routing";
import { formatAddress, parseAddress } from "@ordomq/transport";
import { z } from "zod";
import { type CallOptions, callSchema, startCall } from "./admin-call.js";

const { methods } = OperatorDefinition;
const NAME_SERVER_TIMEOUT_MS = 2000;
const POLL_MS = 100;

export interface NameServerOptions extends CallOptions {
  address: string;
}

const nameServerSchema = callSchema.extend({ address: z.string() });

export function changeNameServer(
  cluster: Cluster,
  how: "add" | "remove",
  options: NameServerOptions,
): Promise<{ nameServers: string[] }> {
  return withWriteOutcome(async () => {
    const { nameServers, directory, network, lifetime, clock } = cluster;
    const [call, settings] = startCall(cluster, `${how}NameServer`, nameServerSchema, options);
    const address = formatAddress(parseAddress(settings.address));
    const groups = await call.brokerGroupsIn({});
    const listsAll = async (at: string): Promise<boolean> => {
      const listed = await network.call(at, NameServerDefinition.methods.getCluster, {}, NAME_SERVER_TIMEOUT_MS);
      return groups.every(({ name }) => listed.groups.some(({ brokerName }) => brokerName === name));
    };
    if (how === "add") {
      await beforeWriting(listsAll(address));
    } else {
      const others = nameServers.addresses.filter((other) => other !== address);
      if (!(await Promise.all(others.map((other) => listsAll(other).catch(() => false)))).includes(true)) {
        throw new OrdoError(
          "UNSAFE_CHANGE",
          `no name server but ${address} is known to list every broker group; add one first`,
        );
      }
    }
    const changes = { added: how === "add" ? [address] : [], removed: how === "add" ? [] : [address] };
    await writeToEach("changing the name servers", groups, (each) =>
      call.callLeader(each, methods.changeNameServers, { header: each.header, changes }),
    );
    const done = async (): Promise<boolean> => {
      await directory.refresh().catch(() => {});
      return how === "add"
        ? nameServers.addresses.includes(address) && listsAll(address).catch(() => false)
        : !nameServers.addresses.includes(address);
    };
    while (!(await done()) && clock.now() < call.deadlineAtMs) await lifetime.sleep(POLL_MS);
    return { nameServers: nameServers.addresses.toSorted() };
  });
}
