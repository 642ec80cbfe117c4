/** Parses, compares and describes a topic's retention settings. A topic that has only the defaults stores none. */
import { OrdoError } from "./errors.js";
import type { Retention } from "./generated/ordomq/v1/common.js";
import { LIMITS } from "./limits.js";
import { parseBytes, parseDuration } from "./units.js";

/** From this log format on, a topic may have retention settings. */
export const RETENTION_FORMAT = 7;

/** Returns the settings as a topic stores them, which is undefined if all of them are the defaults. */
export function canonicalRetention(retention: Retention | undefined): Retention | undefined {
  const { ms, forever = false, bytes, expireUnacknowledged = false } = retention ?? {};
  const isDefault = ms === undefined && !forever && bytes === undefined && !expireUnacknowledged;
  return isDefault ? undefined : { ms, forever, bytes, expireUnacknowledged };
}

export function sameRetention(a: Retention | undefined, b: Retention | undefined): boolean {
  return JSON.stringify(canonicalRetention(a)) === JSON.stringify(canonicalRetention(b));
}

export function describeRetention(retention: Retention | undefined): string {
  const { ms, forever = false, bytes, expireUnacknowledged = false } = retention ?? {};
  const time = ms === undefined ? "the broker's retention time" : `retentionMs ${ms}`;
  return [
    forever ? 'retentionMs "forever"' : time,
    ...(bytes === undefined ? [] : [`retentionBytes ${bytes}`]),
    ...(expireUnacknowledged ? ["expireUnacknowledged"] : []),
  ].join(", ");
}

/** Parses what an operator types. A number needs a unit, since `fileReservedTime` is in hours and `retentionMs` is not. */
export function parseRetentionTime(text: string): number | "forever" | null {
  if (text === "default") return null;
  if (text === "forever") return text;
  const ms = parseDuration(text) ?? 0;
  if (ms >= 1 && ms <= LIMITS.timeMs) return ms;
  throw new OrdoError("INVALID_ARGUMENT", "a retention time must be like 90m, 12h or 30d, or be forever or default", {
    outcome: "refused",
  });
}

export function parseRetentionSize(text: string): number | null {
  if (text === "default" || text === "none") return null;
  const bytes = parseBytes(text) ?? 0;
  if (bytes >= 1 && Number.isSafeInteger(bytes)) return bytes;
  throw new OrdoError("INVALID_ARGUMENT", "a size limit must be like 500MB or 10GiB, or be none", {
    outcome: "refused",
  });
}
