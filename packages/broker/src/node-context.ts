import type { Environment } from "@ordomq/transport";
import type { Logger } from "pino";
import type { BrokerConfig } from "./config.js";
import type { BrokerStats } from "./stats.js";

/** What every part of a broker node is handed: its settings, logger, clock, randomness and network. */
export interface NodeContext extends Environment {
  readonly config: BrokerConfig;
  readonly log: Logger;
  readonly stats: BrokerStats;
  /** The version of the OrdoMQ package. */
  readonly version: string;
  /** Stops the node for good, after a failed sync or a broken invariant. The other replicas carry on. */
  readonly halt: (cause: unknown) => void;
}
