/** Creates and closes the routing state that one SDK client, or one forwarding node, keeps about the cluster. */
import type { Environment } from "@ordomq/transport";
import { BrokerDirectory } from "./broker-directory.js";
import { NameServers } from "./name-servers.js";
import { Lifetime } from "./retry.js";
import { TopicCatalog } from "./topic-catalog.js";

/** The environment, the name servers, the broker groups and the topics, which all users of one client share. */
export interface Cluster extends Environment {
  readonly lifetime: Lifetime;
  readonly nameServers: NameServers;
  readonly directory: BrokerDirectory;
  readonly topics: TopicCatalog;
}

export function openCluster(environment: Environment, addresses: readonly string[]): Cluster {
  const { clock } = environment;
  const lifetime = new Lifetime(clock);
  const nameServers = new NameServers(environment, addresses);
  const directory = new BrokerDirectory(environment, lifetime, nameServers);
  const topics = new TopicCatalog(clock, directory, nameServers);
  return { ...environment, lifetime, nameServers, directory, topics };
}

export function closeCluster({ lifetime, directory, network }: Cluster): void {
  lifetime.close();
  directory.close();
  network.close();
}
