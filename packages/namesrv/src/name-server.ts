import {
  checkProtocolVersion,
  type Clock,
  every,
  GrpcServer,
  NameServerDefinition,
  OrdoError,
  parseAddress,
  type Registration,
  type Router,
  systemClock,
  type Timer,
} from "@ordomq/protocol";
import type { Logger } from "pino";
import { RouteTable } from "./route-table.js";

const SCAN_EVERY_MS = 10_000;
const BROKER_TIMEOUT_MS = 120_000;

export interface NameServerConfig {
  readonly bindAddress: string;
  readonly listenPort: number;
}

export interface RunningNameServer {
  stop(): Promise<void>;
}

/** Serves routes from `router` until the returned timer is cancelled. */
export function serveRoutes(router: Router, clock: Clock, log: Logger): Timer {
  const table = new RouteTable();
  const { register, getRoute, getCluster } = NameServerDefinition.methods;
  router.unary(getRoute, ({ topic }) => table.route(topic));
  router.unary(getCluster, () => ({ groups: table.groups() }));
  router.stream(register, (stream) => ({
    onMessage(registration: Registration): void {
      checkRegistration(registration);
      const { brokerName, nodeId, address } = registration;
      if (table.register(registration, clock.now())) log.info({ brokerName, nodeId, address }, "broker registered");
      if (!stream.congested)
        stream.send({ foreignTopics: registration.leads ? table.foreignTopics(registration) : [] });
    },
    // A broker that loses its connection may be serving still. Only its silence, or its goodbye, drops it.
    onClose(): void {},
  }));
  return every(clock, SCAN_EVERY_MS, () => {
    for (const node of table.expire(clock.now() - BROKER_TIMEOUT_MS)) log.warn(node, "dropped a silent broker");
  });
}

export async function startNameServer(config: NameServerConfig, log: Logger): Promise<RunningNameServer> {
  const server = new GrpcServer((error) => log.error({ err: error }, "a request failed"));
  const scan = serveRoutes(server, systemClock, log);
  const stop = (): Promise<void> => {
    scan.cancel();
    return server.close();
  };
  try {
    const port = await server.listen({ host: config.bindAddress, port: config.listenPort }, "listenPort");
    log.info({ bindAddress: config.bindAddress, port }, "name server started");
    return { stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

function checkRegistration({ protocolVersion, brokerName, nodeId, address, members }: Registration): void {
  checkProtocolVersion(protocolVersion);
  if (brokerName === "" || nodeId === "") throw new OrdoError("INVALID_ARGUMENT", "a registration must name its node");
  parseAddress(address);
  for (const member of members) if (member.address !== "") parseAddress(member.address);
}
