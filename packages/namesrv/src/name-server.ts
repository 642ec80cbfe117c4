/** This module starts a name server: it wires the route table to a gRPC port and an HTTP port. */
import { authorizedRouter, type Authorizer, HttpServer, Security, type SecurityConfig } from "@ordomq/auth";
import { Metrics } from "@ordomq/metrics";
import { systemClock } from "@ordomq/runtime";
import { type DialOptions, type Endpoint, GrpcServer, type Port, reserveDescriptors } from "@ordomq/transport";
import type { Logger } from "pino";
import { type BrokerAdmin, httpInterface } from "./http.js";
import { Monitor } from "./monitor.js";
import type { RouteTable } from "./route-table.js";
import { serveRoutes } from "./serve-routes.js";

export interface NameServerConfig {
  readonly tcp: Endpoint;
  /** Null if the HTTP port is disabled. */
  readonly http: Endpoint | null;
  /** The host that the name server reports as its own in /info. */
  readonly broadcastAddress: string;
  readonly brokerTimeoutMs: number;
  readonly tombstoneLifetimeMs: number;
  readonly security: SecurityConfig;
}

export interface RunningNameServer {
  stop(): Promise<void>;
}

/** What the composition root adds to a name server. */
export interface NameServerExtensions {
  createBrokerAdmin(dialOptions: DialOptions): BrokerAdmin;
  /** Serves a further protocol on the gRPC port. */
  createFrontEnd(parts: { table: RouteTable; port: Port; authorizer: Authorizer; dialOptions: DialOptions }): {
    close(): void;
  };
}

export async function startNameServer(
  config: NameServerConfig,
  log: Logger,
  version: string,
  extensions: NameServerExtensions,
): Promise<RunningNameServer> {
  reserveDescriptors(0, config.security.maxConnections, log);
  const security = await Security.open(config.security, [config.tcp.host, config.http?.host ?? config.tcp.host], log);
  const { authorizer } = security;
  const grpc = new GrpcServer(log, security.policyOf("grpc"));
  const { table, scan } = serveRoutes(authorizedRouter(grpc, authorizer), systemClock, log, config.brokerTimeoutMs);
  const info = {
    version,
    broadcast_address: config.broadcastAddress,
    tcp_port: config.tcp.port,
    http_port: config.http?.port,
  };
  const monitor = new Monitor(table, systemClock, new Metrics({}, version));
  const app = httpInterface({
    authorizer,
    table,
    clock: systemClock,
    log,
    info,
    tombstoneLifetimeMs: config.tombstoneLifetimeMs,
    brokers: extensions.createBrokerAdmin(security.dialOptions),
    monitor,
  });
  const http = new HttpServer(app, security.policyOf("http"), log);
  const frontEnd = extensions.createFrontEnd({ table, port: grpc.port, authorizer, dialOptions: security.dialOptions });
  const stop = async (): Promise<void> => {
    frontEnd.close();
    scan.cancel();
    monitor.metrics.close();
    security.close();
    await Promise.all([grpc.close(), http.close()]);
  };
  try {
    await grpc.listen(config.tcp, "listenPort");
    monitor.onListening();
    if (config.http !== null) await http.listen(config.http, "httpPort");
    log.info(
      { bindAddress: config.tcp.host, port: config.tcp.port, httpPort: config.http?.port },
      "name server started",
    );
    return { stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
