/** What the services of a broker's remoting front end share. */
import type { BrokerConfig, ClusterApi } from "@ordomq/broker";
import type { Clock, Randomness } from "@ordomq/runtime";
import type { Logger } from "pino";
import type { ClientTable } from "./client-table.js";
import type { HostResolver } from "./messages/hosts.js";
import type { Messages } from "./messages/messages.js";
import type { ClientRelay } from "./relay/client-relay.js";

/** What the server hands to the front end. */
export interface RemotingParts {
  readonly config: BrokerConfig;
  readonly log: Logger;
  readonly clock: Clock;
  readonly random: Randomness;
  readonly cluster: ClusterApi;
  readonly relay: ClientRelay;
  readonly resolver: HostResolver;
}

export interface RemotingContext extends RemotingParts {
  readonly clients: ClientTable;
  readonly messages: Messages;
}
