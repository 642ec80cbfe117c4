/** This module turns a name server's conf file and command-line flags into a `NameServerConfig`. */
import { hostname } from "node:os";
import type { NameServerConfig } from "@ordomq/namesrv";
import { CliError } from "@ordomq/terminal";
import type { Endpoint } from "@ordomq/transport";
import { z } from "zod";
import { type Environment, parseConf } from "./conf-file.js";
import { checkExposure, LOOPBACK } from "./exposure.js";
import { IGNORED_NAME_SERVER_KEYS } from "./ignored-keys.js";
import { securityOf, securitySchema } from "./security-keys.js";
import { rejectUnsupported, UNSUPPORTED_NAME_SERVER_KEYS } from "./unsupported-keys.js";
import { host, port, portOrOff } from "./values.js";

export const DEFAULT_NAME_SERVER_PORT = 9876;
export const DEFAULT_NAME_SERVER = `127.0.0.1:${DEFAULT_NAME_SERVER_PORT}`;
const DEFAULT_HTTP_PORT = 4161;

export const nameServerSchema = z.object({
  listenPort: port.default(DEFAULT_NAME_SERVER_PORT),
  bindAddress: host.optional(),
  httpPort: portOrOff.optional(),
  ...securitySchema.shape,
});

/**
 * These flags have the names that NSQ's nsqlookupd uses. They override the conf file. An empty host means
 * `bindAddress`.
 */
export interface NameServerFlags {
  readonly tcpAddress?: Endpoint | undefined;
  readonly httpAddress?: Endpoint | undefined;
  readonly broadcastAddress?: string | undefined;
  readonly inactiveProducerTimeout: number;
  readonly tombstoneLifetime: number;
}

export const DEFAULT_NAME_SERVER_FLAGS = { inactiveProducerTimeout: 120_000, tombstoneLifetime: 45_000 } as const;

export function parseNameServerConf(
  path: string,
  text: string,
  flags: NameServerFlags = DEFAULT_NAME_SERVER_FLAGS,
  environment?: Environment,
): { config: NameServerConfig; warnings: string[] } {
  const ignored = [...IGNORED_NAME_SERVER_KEYS, ...Object.keys(UNSUPPORTED_NAME_SERVER_KEYS)];
  const conf = parseConf(path, text, { schema: nameServerSchema, ignored, environment });
  rejectUnsupported(conf, UNSUPPORTED_NAME_SERVER_KEYS);
  const { values, warnings } = conf;
  const security = securityOf(path, conf);
  const bindAddress = values.bindAddress ?? (values.aclEnable === undefined ? LOOPBACK : "0.0.0.0");
  const tcp = { host: flags.tcpAddress?.host || bindAddress, port: flags.tcpAddress?.port ?? values.listenPort };
  const defaultHttpPort = DEFAULT_HTTP_PORT + tcp.port - DEFAULT_NAME_SERVER_PORT;
  const httpPort = flags.httpAddress?.port ?? values.httpPort ?? (defaultHttpPort >= 1024 ? defaultHttpPort : null);
  if (httpPort === null)
    warnings.push(`there is no HTTP interface, since port ${tcp.port} gives it no default port; set httpPort`);
  if (httpPort === tcp.port) throw new CliError(`the HTTP port must differ from the name server's own, ${tcp.port}`);
  const http =
    httpPort === null || httpPort === "off" ? null : { host: flags.httpAddress?.host || tcp.host, port: httpPort };
  checkExposure(conf, [
    [flags.tcpAddress?.host ? "--tcp-address" : "bindAddress", tcp.host],
    ["--http-address", http?.host],
    ["--broadcast-address", flags.tcpAddress?.host || values.bindAddress ? undefined : flags.broadcastAddress],
  ]);
  const config = {
    tcp,
    http,
    broadcastAddress: flags.broadcastAddress ?? hostname(),
    brokerTimeoutMs: flags.inactiveProducerTimeout,
    tombstoneLifetimeMs: flags.tombstoneLifetime,
    security,
  };
  return { config, warnings };
}
