/** This module declares the options that several commands share. */
import { DEFAULT_NAME_SERVER } from "@ordomq/conf";
import { flagParser } from "@ordomq/terminal";
import { parseAddressList } from "@ordomq/transport";
import { type Command, InvalidArgumentError, Option } from "commander";

export function nameServersOption(): Option {
  return new Option("-n, --namesrvAddr <addresses>", "name servers, as host:port separated by ;").argParser(
    flagParser(parseAddressList),
  );
}

/** Adds a command that finds a cluster through its name servers. */
export function clusterCommand(parent: Command, name: string, description: string): Command {
  const nameServers = nameServersOption().env("NAMESRV_ADDR").default([DEFAULT_NAME_SERVER], DEFAULT_NAME_SERVER);
  return parent
    .command(name)
    .description(description)
    .addOption(nameServers)
    .addOption(securityOption("--tls", "use TLS, and trust Node's built-in certificate authorities"))
    .addOption(
      securityOption("--tls-ca <file>", "use TLS, and trust the certificate authorities in this file").env(
        "ORDO_TLS_CA",
      ),
    )
    .addOption(securityOption("--tls-cert <file>", "a client certificate").env("ORDO_TLS_CERT"))
    .addOption(securityOption("--tls-key <file>", "its private key").env("ORDO_TLS_KEY"));
}

/** Adds a command that also logs in to the cluster with an account. */
export function clientCommand(parent: Command, name: string, description: string): Command {
  return clusterCommand(parent, name, description)
    .addOption(securityOption("--access-key <key>", "the account to log in as").env("ORDO_ACCESS_KEY"))
    .addOption(
      securityOption("--secret-key-file <file>", "a file with its secret key (default: the value of ORDO_SECRET_KEY)"),
    );
}

function securityOption(flags: string, description: string): Option {
  return new Option(flags, description).helpGroup("For a cluster with TLS or access control:");
}

const SECONDS_PER: Readonly<Record<string, number>> = { "": 1, s: 1, m: 60, h: 3600 };

function parseSeconds(text: string): number {
  const [, count, unit = ""] = /^(\d+(?:\.\d+)?)([smh]?)$/.exec(text) ?? [];
  const parsed = Math.round(Number(count) * (SECONDS_PER[unit] ?? 0));
  if (parsed >= 1 && parsed <= 86_400) return parsed;
  throw new InvalidArgumentError("It must be like 90, 90s, 20m or 1h, and at most 24h.");
}

export function durationOption(description: string, seconds: number): Option {
  return new Option("--duration <time>", description).argParser(parseSeconds).default(seconds, `${seconds}s`);
}
