/**
 * This module extracts what `ordo secure` needs from a server's conf file, which may not be valid enough to start yet.
 */
import { hostname } from "node:os";
import { basename } from "node:path";
import { CliError } from "@ordomq/terminal";
import { parseAddress } from "@ordomq/transport";
import { BROKER_KEYS, detectAddress } from "./broker-conf.js";
import type { BrokerValues } from "./broker-keys.js";
import { parseConf } from "./conf-file.js";
import { isWildcard } from "./exposure.js";
import { SECRET_FILES, secretsDirOf } from "./security-keys.js";

export interface ConfSummary {
  readonly path: string;
  readonly values: BrokerValues;
  /** Every host that the file names, for this server or for the servers that it calls. */
  readonly hosts: readonly string[];
  /** The host that a broker advertises to clients. It is undefined for a name server. */
  readonly advertisedHost: string | undefined;
  /**
   * True for a broker that will advertise the auto-detected address of its machine. `hosts` then has this machine's
   * address.
   */
  readonly detectsAddress: boolean;
  readonly secretsDir: string | undefined;
  /** The keys with which the file names its own certificate, cluster secret or accounts file. */
  readonly fileKeys: readonly string[];
}

export function isNameServerFile(path: string): boolean {
  return basename(path).toLowerCase().startsWith("namesrv");
}

export function summarizeConf(path: string, text: string): ConfSummary {
  // An empty file may be a failed copy. With the security keys appended, it would start as a single node.
  if (text.trim() === "") throw new CliError(`${path} is empty; for the default settings, put a comment in it`);
  const { values, given, unknown } = parseConf(path, text, BROKER_KEYS);
  if (given.size === 0 && unknown.length > 0)
    throw new CliError(`${path} is not the conf file of a broker or a name server: it sets none of their keys`);
  const ownHosts = [values.brokerIP1, values.bindAddress].flatMap((host) => (!host || isWildcard(host) ? [] : host));
  const addresses = [
    values.namesrvAddr ?? [],
    [...(values.dLegerPeers?.values() ?? [])],
    values.stableAddress ?? [],
  ].flat();
  const detectsAddress = ownHosts.length === 0 && !isNameServerFile(path);
  return {
    path,
    values,
    hosts: [
      ...(detectsAddress ? [detectAddress(), hostname()] : ownHosts),
      ...addresses.map((address) => parseAddress(address).host),
    ],
    advertisedHost: isNameServerFile(path) ? undefined : (ownHosts[0] ?? detectAddress()),
    detectsAddress,
    secretsDir: secretsDirOf(path, values),
    fileKeys: Object.keys(SECRET_FILES).filter((key) => given.has(key)),
  };
}
