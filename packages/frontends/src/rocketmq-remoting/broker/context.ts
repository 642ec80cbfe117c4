/** What the services of a broker's remoting front end share. */
import type { BrokerConfig, ClusterApi } from "@ordomq/broker";
import type { Clock, Randomness } from "@ordomq/runtime";
import type { Logger } from "pino";
import type { ClientTable } from "./client-table.js";

/** What the server hands to the front end. */
export interface RemotingParts {
  readonly config: BrokerConfig;
  readonly log: Logger;
  readonly clock: Clock;
  readonly random: Randomness;
  readonly cluster: ClusterApi;
}

export interface RemotingContext extends RemotingParts {
  readonly clients: ClientTable;
}
