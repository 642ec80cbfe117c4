import { hostname } from "node:os";
import type { NameServerConfig } from "@ordomq/namesrv";
import type { Endpoint } from "@ordomq/protocol";
import { z } from "zod";
import { CliError } from "../terminal.js";
import { type Environment, parseConf } from "./conf-file.js";
import { INERT_SECURITY_KEYS, securityOf, securitySchema } from "./security-keys.js";
import { host, port, portOrOff } from "./values.js";

export const DEFAULT_NAME_SERVER_PORT = 9876;
export const DEFAULT_NAME_SERVER = `127.0.0.1:${DEFAULT_NAME_SERVER_PORT}`;
const DEFAULT_HTTP_PORT = 4161;

export const nameServerSchema = z.object({
  listenPort: port.default(DEFAULT_NAME_SERVER_PORT),
  bindAddress: host.default("0.0.0.0"),
  httpPort: portOrOff.optional(),
  ...securitySchema.shape,
});

/** nsqlookupd's flags. They outrank the conf. An empty host stands for `bindAddress`. */
export interface NameServerFlags {
  readonly tcpAddress?: Endpoint | undefined;
  readonly httpAddress?: Endpoint | undefined;
  readonly broadcastAddress?: string | undefined;
  readonly inactiveProducerTimeout: number;
  readonly tombstoneLifetime: number;
}

export function parseNameServerConf(
  path: string,
  text: string,
  flags: NameServerFlags,
  environment?: Environment,
): { config: NameServerConfig; warnings: string[] } {
  const conf = parseConf(path, text, { schema: nameServerSchema, inert: INERT_SECURITY_KEYS, environment });
  const { values, warnings } = conf;
  const tcp = { host: flags.tcpAddress?.host || values.bindAddress, port: flags.tcpAddress?.port ?? values.listenPort };
  const usual = DEFAULT_HTTP_PORT + tcp.port - DEFAULT_NAME_SERVER_PORT;
  const httpPort = flags.httpAddress?.port ?? values.httpPort ?? (usual >= 1024 ? usual : null);
  if (httpPort === null)
    warnings.push(`there is no HTTP interface, since port ${tcp.port} gives it no default port; set httpPort`);
  if (httpPort === tcp.port) throw new CliError(`the HTTP port must differ from the name server's own, ${tcp.port}`);
  const config = {
    tcp,
    http:
      httpPort === null || httpPort === "off" ? null : { host: flags.httpAddress?.host || tcp.host, port: httpPort },
    broadcastAddress: flags.broadcastAddress ?? hostname(),
    brokerTimeoutMs: flags.inactiveProducerTimeout,
    tombstoneLifetimeMs: flags.tombstoneLifetime,
    security: securityOf(path, conf),
  };
  return { config, warnings };
}
