import type { Environment } from "@ordomq/protocol";
import type { Turns } from "../consumer/turns.js";
import type { Directory } from "./directory.js";
import type { NameServers } from "./name-servers.js";
import type { Lifetime } from "./pacing.js";
import type { TopicCatalog } from "./topic-catalog.js";

/** What the producers, consumers and admin of one client share. */
export interface Cluster extends Environment {
  readonly lifetime: Lifetime;
  readonly nameServers: NameServers;
  readonly directory: Directory;
  readonly topics: TopicCatalog;
  readonly turns: Turns;
}
