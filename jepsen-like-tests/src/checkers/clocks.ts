/** Tells the checkers whether clock faults suspend the guarantees that depend on time. */
import { type Event, eventsOf } from "../history/events.js";

/**
 * An entry's timestamp can be this far behind the sender's clock, since readings of the peers' clocks take time to
 * arrive.
 */
export const CLOCK_SLACK_MS = 100;

export function clockFaultsOf(events: readonly Event[]): string[] {
  return eventsOf(events, "fault").flatMap(({ kind }) =>
    kind === "clock-jump" || kind === "all-clocks-jump" ? kind : [],
  );
}

/** Whether the clocks of a majority may have been wrong together. Guarantees about time do not hold then. */
export function isClockUnreliable(events: readonly Event[]): boolean {
  const faults = clockFaultsOf(events);
  return faults.length > 1 || faults.includes("all-clocks-jump");
}
