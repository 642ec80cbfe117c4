/** The services that the gateway's call handlers share. */
import type { BrokerConfig, ClusterApi } from "@ordomq/broker";
import type { Clock, Randomness } from "@ordomq/runtime";
import type { Logger } from "pino";
import type { ClientRegistry } from "./client-registry.js";
import type { MemberProbe } from "./member-probe.js";
import type { OwnCertificate } from "./own-certificate.js";
import type { Resolver } from "./resolver.js";

export type GatewayConfig = Pick<BrokerConfig, "advertisedAddress" | "maxBodyBytes" | "delayLevelsMs">;

/** What the server hands to the gateway. */
export interface GatewayParts {
  readonly config: GatewayConfig;
  readonly log: Logger;
  readonly clock: Clock;
  readonly random: Randomness;
  readonly cluster: ClusterApi;
}

export interface GatewayContext extends GatewayParts {
  readonly clients: ClientRegistry;
  readonly resolver: Resolver;
  readonly probe: MemberProbe;
  readonly certificate: OwnCertificate;
}
