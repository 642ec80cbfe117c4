/** This module enforces that no port listens beyond loopback unless the conf sets `aclEnable` to true or false. */
import type { CliError } from "@ordomq/terminal";
import { isLoopback } from "@ordomq/transport";
import type { Conf } from "./conf-file.js";

export const LOOPBACK = "127.0.0.1";

/** A host, and the key, flag or variable that names it. */
export type NamedHost = readonly [source: string, host: string | undefined];

export function isWildcard(host: string): boolean {
  return host === "0.0.0.0" || host === "::";
}

/**
 * Throws if one of `hosts` is not loopback and `aclEnable` is not set. `hosts` are the server's configured bind
 * addresses or, if it has none, the hosts that it must talk to.
 */
export function checkExposure(conf: Conf<unknown>, hosts: readonly NamedHost[]): void {
  const [source, host] = hosts.find(([, each]) => each !== undefined && !isLoopback(each)) ?? [];
  if (source !== undefined && !conf.given.has("aclEnable"))
    throw aclNotSetError(conf, source, `names ${host}, so this server must listen beyond loopback`);
}

export function aclNotSetError(conf: Conf<unknown>, source: string, reason: string): CliError {
  const remedies =
    'run "ordo secure" on the conf files of all servers, which sets up TLS and access control, or set aclEnable=false to let in whoever can connect';
  return conf.problem(source, `${reason}, but aclEnable is not set; ${remedies}`);
}
