/** Tells the checkers whether clock faults suspend the guarantees that depend on time. */
import { type Event, eventsOf } from "../history/events.js";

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
