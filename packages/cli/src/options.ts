/** Options that several commands have. */
import { parseAddressList } from "@ordomq/protocol";
import { DEFAULT_NAME_SERVER, flagParser } from "@ordomq/toolkit";
import { type Command, InvalidArgumentError, Option } from "commander";

export function nameServersOption(): Option {
  return new Option("-n, --namesrvAddr <addresses>", "name servers, as host:port separated by ;").argParser(
    flagParser(parseAddressList),
  );
}

export function clientCommand(parent: Command, name: string, description: string): Command {
  const nameServers = nameServersOption().env("NAMESRV_ADDR").default([DEFAULT_NAME_SERVER], DEFAULT_NAME_SERVER);
  return parent.command(name).description(description).addOption(nameServers);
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
