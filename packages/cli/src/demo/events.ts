/** This module provides the messages that `ordo demo` sends: generated order events, or the lines of a file. */
import { CliError, pluralize, readLines } from "@ordomq/terminal";
import type { DemoEvent } from "./audit.js";

const ORDERS = 100;
const STEPS = ["item added", "item removed", "address changed", "coupon applied", "payment taken"];
/** The demo keeps every event in memory, to compare it with what arrives. */
export const MAX_EVENTS = 1_000_000;
const MAX_FILE_BYTES = 256 * 1024 * 1024;

export function orderEvents(count: number): DemoEvent[] {
  return Array.from({ length: count }, (_, i) => {
    const order = `order-${i % ORDERS}`;
    const version = Math.floor(i / ORDERS) + 1;
    return {
      orderKey: order,
      body: Buffer.from(JSON.stringify({ order, version, event: STEPS[version % STEPS.length] })),
    };
  });
}

/** All lines get the same order key, so the whole file must arrive in order. */
export async function fileEvents(path: string): Promise<DemoEvent[]> {
  const events: DemoEvent[] = [];
  let bytes = 0;
  for await (const body of readLines(path, new AbortController().signal)) {
    if (events.push({ orderKey: "file", body }) > MAX_EVENTS || (bytes += body.length) > MAX_FILE_BYTES) {
      throw new CliError(
        `the demo takes at most ${pluralize(MAX_EVENTS, "line")} and 256 MiB; use ordo produce for ${path}`,
      );
    }
  }
  if (events.length === 0) throw new CliError(`${path} has no lines to send`);
  return events;
}
