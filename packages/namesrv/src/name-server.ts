import { once } from "node:events";
import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { type Endpoint, GrpcServer, listen, systemClock } from "@ordomq/protocol";
import type { Logger } from "pino";
import { type Brokers, httpInterface } from "./http.js";
import { serveRoutes } from "./serve-routes.js";

export interface NameServerConfig {
  readonly tcp: Endpoint;
  /** Null if it is switched off. */
  readonly http: Endpoint | null;
  /** The host that it says it is reached at. */
  readonly broadcastAddress: string;
  readonly brokerTimeoutMs: number;
  readonly tombstoneLifetimeMs: number;
}

export interface RunningNameServer {
  stop(): Promise<void>;
}

export async function startNameServer(
  config: NameServerConfig,
  log: Logger,
  version: string,
  brokers: Brokers,
): Promise<RunningNameServer> {
  const grpc = new GrpcServer(log);
  const { table, scan } = serveRoutes(grpc, systemClock, log, config.brokerTimeoutMs);
  const info = {
    version,
    broadcast_address: config.broadcastAddress,
    tcp_port: config.tcp.port,
    http_port: config.http?.port,
  };
  const app = httpInterface({
    table,
    clock: systemClock,
    log,
    info,
    tombstoneLifetimeMs: config.tombstoneLifetimeMs,
    brokers,
  });
  const answer = getRequestListener(app.fetch, { overrideGlobalObjects: false });
  const http = createServer((request, response) => void answer(request, response));
  const stop = async (): Promise<void> => {
    scan.cancel();
    const closed = http.listening ? once(http.close(), "close") : null;
    http.closeAllConnections();
    await Promise.all([grpc.close(), closed]);
  };
  try {
    await grpc.listen(config.tcp, "listenPort");
    if (config.http !== null) await listen(http, config.http, "httpPort");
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
