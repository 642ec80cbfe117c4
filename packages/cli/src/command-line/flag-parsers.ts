/** This module parses flag values that are addresses, durations, sizes or positions in a queue. */
import { parseDuration, parseRetentionSize, parseRetentionTime } from "@ordomq/protocol";
import { flagParser } from "@ordomq/terminal";
import { type Endpoint, isHost, parseAddress, splitList, stripBrackets } from "@ordomq/transport";
import { InvalidArgumentError } from "commander";

/** Parses `host:port`, or `:port`, which gives an empty host. */
export const endpointFlag = flagParser((text): Endpoint =>
  /^:\d+$/.test(text) ? { ...parseAddress(`host${text}`), host: "" } : parseAddress(text),
);

/** Parses a list of hosts. The flag may be repeated, and `earlier` has the hosts from its previous occurrences. */
export function hostListFlag(text: string, earlier: readonly string[] = []): string[] {
  const hosts = splitList(text).map(stripBrackets);
  if (hosts.length > 0 && hosts.every(isHost)) return [...earlier, ...hosts];
  throw new InvalidArgumentError("It must be IP addresses or host names, without ports, separated by commas.");
}

/** Parses a duration in Go's notation into milliseconds. */
export function durationFlag(text: string): number {
  const ms = parseDuration(text) ?? 0;
  if (ms >= 100 && ms <= 2 ** 31 - 1) return ms;
  throw new InvalidArgumentError("It must be like 45s, 1.5m or 5m0s, from 100ms to 596h.");
}

/** Commander cannot carry a null, so these two flags give "default" for it. */
export const retentionTimeFlag = flagParser((text) => parseRetentionTime(text) ?? ("default" as const));
export const retentionSizeFlag = flagParser((text) => parseRetentionSize(text) ?? ("default" as const));

export const POSITION_FORMATS = "first, last, now, milliseconds since 1970, ISO 8601, or yyyy-MM-dd#HH:mm:ss:SSS";

/** Parses either end of a queue, or a time. A time without a zone is local, as in mqadmin. */
export function positionFlag(text: string): "first" | "last" | number {
  if (text === "first" || text === "last") return text;
  if (text === "now") return Date.now();
  // Seconds since 1970, or a date without dashes, would be read as a time in 1970 and redeliver everything.
  if (/^(0|1\d{12})$/.test(text)) return Number(text);
  const match = /^(\d{4}-\d\d-\d\d)(?:[#T ](\d\d:\d\d(?::\d\d)?)(?:[:.](\d{3}))?(Z|[+-]\d\d:\d\d)?)?$/.exec(text);
  const [, day = "", time = "00:00", ms, zone = ""] = match ?? [];
  const timeMs = Date.parse(`${day}T${time}${ms === undefined ? "" : `.${ms}`}${zone}`);
  if (timeMs >= 0 && new Date(day).toISOString().startsWith(day)) return timeMs;
  throw new InvalidArgumentError(`It must be ${POSITION_FORMATS}.`);
}
