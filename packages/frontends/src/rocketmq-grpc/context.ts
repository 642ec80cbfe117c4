import type { Logger } from "pino";
import type { Backend } from "./backend.js";
import type { ClientRegistry } from "./client-registry.js";
import type { GatewayConfig } from "./host.js";
import type { MemberProbe } from "./member-probe.js";
import type { OwnCertificate } from "./own-certificate.js";
import type { Resolver } from "./resolver.js";

/** The services that the gateway's call handlers share. */
export interface GatewayContext {
  readonly config: GatewayConfig;
  readonly log: Logger;
  readonly backend: Backend;
  readonly clients: ClientRegistry;
  readonly resolver: Resolver;
  readonly probe: MemberProbe;
  readonly certificate: OwnCertificate;
}
