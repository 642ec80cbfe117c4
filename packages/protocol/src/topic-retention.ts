/** Compares and describes a topic's retention settings. A topic that has only the defaults stores none. */
import type { Retention } from "./generated/ordomq/v1/common.js";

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
