import { messageOf } from "@ordomq/protocol";
import { type Endpoint, parseAddress, splitList } from "@ordomq/transport";
import { InvalidArgumentError } from "commander";
import { host, wholeNumber } from "./values.js";

/** A parser for a flag's value. */
export function integerFlag(min: number, max: number): (text: string) => number {
  return (text: string): number => {
    const parsed = wholeNumber(min, max).safeParse(text);
    if (!parsed.success) throw new InvalidArgumentError(`It must be a whole number from ${min} to ${max}.`);
    return parsed.data;
  };
}

/** Makes a parser for a flag's value of one that throws other errors. */
export function flagParser<T>(parse: (text: string) => T): (text: string) => T {
  return (text: string): T => {
    try {
      return parse(text);
    } catch (error) {
      throw new InvalidArgumentError(messageOf(error));
    }
  };
}

/** `host:port`, or `:port`, which gives an empty host. */
export const endpointFlag = flagParser((text): Endpoint =>
  /^:\d+$/.test(text) ? { ...parseAddress(`host${text}`), host: "" } : parseAddress(text),
);

/** For a flag that may be repeated, and whose value may be a list. */
export function hostListFlag(text: string, earlier: readonly string[] = []): string[] {
  const parsed = host.array().min(1).safeParse(splitList(text));
  if (parsed.success) return [...earlier, ...parsed.data];
  throw new InvalidArgumentError("It must be IP addresses or host names, without ports, separated by commas.");
}

const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** As Go writes them. The result is in milliseconds. */
export function durationFlag(text: string): number {
  const part = /(\d+(?:\.\d+)?)(ms|s|m|h)/g;
  const ms = [...text.matchAll(part)].reduce(
    (sum, [, count, unit = ""]) => sum + Number(count) * (UNIT_MS[unit] ?? 0),
    0,
  );
  if (text.replaceAll(part, "") === "" && ms >= 100 && ms <= 2 ** 31 - 1) return Math.round(ms);
  throw new InvalidArgumentError("It must be like 45s, 1.5m or 5m0s, from 100ms to 596h.");
}

export const POSITION_FORMATS = "first, last, now, milliseconds since 1970, ISO 8601, or yyyy-MM-dd#HH:mm:ss:SSS";

/** Either end of a queue, or a time. A time without a zone is local, as in mqadmin. */
export function positionFlag(text: string): "first" | "last" | number {
  if (text === "first" || text === "last") return text;
  if (text === "now") return Date.now();
  // Seconds since 1970, or a date without dashes, would be read as a time in 1970 and bring everything again.
  if (/^(0|1\d{12})$/.test(text)) return Number(text);
  const match = /^(\d{4}-\d\d-\d\d)(?:[#T ](\d\d:\d\d(?::\d\d)?)(?:[:.](\d{3}))?(Z|[+-]\d\d:\d\d)?)?$/.exec(text);
  const [, day = "", time = "00:00", ms, zone = ""] = match ?? [];
  const timeMs = Date.parse(`${day}T${time}${ms === undefined ? "" : `.${ms}`}${zone}`);
  if (timeMs >= 0 && new Date(day).toISOString().startsWith(day)) return timeMs;
  throw new InvalidArgumentError(`It must be ${POSITION_FORMATS}.`);
}
