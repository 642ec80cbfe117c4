/** Converts between milliseconds and protobuf's Duration and Timestamp. */
import type { Duration } from "./schema.js";

/** Takes a Timestamp too, which has the same fields. */
export function toMs({ seconds, nanos }: Duration): number {
  return Math.ceil(seconds * 1000 + nanos / 1e6);
}

export function fromMs(ms: number): Duration {
  return { seconds: Math.floor(ms / 1000), nanos: Math.floor(ms % 1000) * 1e6 };
}
