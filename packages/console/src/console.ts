/** This module starts the web console: an HTTP server that serves the pages and calls the cluster through the SDK. */
import { HttpServer, Security, type SecurityLog, type TlsFiles } from "@ordomq/auth";
import type { ConnectOptions } from "@ordomq/client";
import { type Endpoint, formatAddress, isLoopback, PLAIN_PORT } from "@ordomq/transport";
import { readAssets } from "./assets.js";
import { type AccessPolicy, consoleApp } from "./http.js";
import { SessionStore } from "./sessions.js";

export interface ConsoleConfig extends AccessPolicy {
  /** Port 0 picks a free one. */
  readonly endpoint: Endpoint;
  /** With a certificate, the console serves HTTPS. */
  readonly certificate: TlsFiles | null;
  /** The console has no account of its own on the cluster. Each user signs in with theirs. */
  readonly cluster: Pick<ConnectOptions, "nameServers" | "tls">;
}

export interface RunningConsole {
  readonly url: string;
  stop(): Promise<void>;
}

export async function startConsole(config: ConsoleConfig, log: SecurityLog): Promise<RunningConsole> {
  const { endpoint, certificate } = config;
  const assets = await readAssets();
  const tls = certificate && {
    ...certificate,
    enforced: true,
    enforcedForNodes: false,
    needsClientCertificate: false,
    dials: false,
  };
  const security = await Security.open(
    { aclFile: null, clusterSecretFile: null, tls, maxConnections: PLAIN_PORT.maxConnections },
    [],
    log,
  );
  const sessions = new SessionStore(config.cluster);
  const server = new HttpServer(consoleApp(sessions, assets, config, log), security.policyOf("http"), log);
  const stop = async (): Promise<void> => {
    security.close();
    await server.close();
    await sessions.close();
  };
  try {
    const port = await server.listen(endpoint, "the console's port");
    if (config.allowRemote && !isLoopback(endpoint.host))
      log.warn(
        {},
        "whoever reaches this console can change a cluster that has no access control, and keys reach it unencrypted unless it or a proxy serves HTTPS",
      );
    return { url: `${tls === null ? "http" : "https"}://${formatAddress({ ...endpoint, port })}/`, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
