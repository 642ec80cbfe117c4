import { type Event, type EventOf, eventsOf } from "../../history/events.js";
import type { KeyHistory, Stored } from "./key-history.js";

interface Reset {
  readonly start: EventOf<"groupReset">;
  /** A reset that failed may still have taken effect in some queues, at epochs that are not known. */
  readonly end: EventOf<"groupWasReset"> | undefined;
}

/**
 * Divides a consumer group's deliveries into passes over the topic. Pass 0 comes before any reset, and each reset begins
 * the next. A reset reaches the broker groups one after the other, so a delivery's epoch tells its pass, and its time
 * does not.
 */
export class Passes {
  readonly #history: KeyHistory;
  readonly #resets: readonly Reset[];

  constructor(history: KeyHistory, audience: string) {
    const ends = new Map(eventsOf(history.events, "groupWasReset").map((end) => [end.id, end]));
    this.#history = history;
    this.#resets = eventsOf(history.events, "groupReset")
      .filter((start) => start.audience === audience)
      .map((start) => ({ start, end: ends.get(start.id) }));
  }

  get last(): Event | undefined {
    return this.#resets.at(-1)?.end;
  }

  /** Returns the latest pass that a delivery can belong to, and whether it certainly does. */
  of(stored: Stored, delivery: EventOf<"consumed">): { pass: number; certain: boolean } {
    for (const [i, reset] of [...this.#resets.entries()].toReversed()) {
      const place = placeIn(reset, stored);
      if (!this.#history.precedes(reset.start, delivery) || delivery.epoch < (place?.epoch ?? 0)) continue;
      // A queue that the reset did not list was added since, or at about the same time.
      const certain = place !== undefined || this.#history.precedes(reset.end, this.#history.writes.get(stored.value));
      return {
        pass: i + 1,
        certain:
          certain &&
          this.#resets.every(({ start, end }) => end !== undefined || !this.#history.precedes(start, delivery)),
      };
    }
    return { pass: 0, certain: true };
  }

  /** Whether the reset that began this pass, or a later one before `now`, moved past a message. */
  skips(stored: Stored, pass: number, now: Event): boolean {
    return this.#resets
      .slice(Math.max(0, pass - 1))
      .some(
        (reset) => this.#history.precedes(reset.start, now) && stored.offset < (placeIn(reset, stored)?.offset ?? 0),
      );
  }

  /** Whether a message that was last handled in this pass, or never if it is -1, had to be handled again. */
  requires(stored: Stored, handledIn: number): boolean {
    if (this.#resets.some(({ end }) => end === undefined)) return false;
    const last = this.#resets.findLastIndex((reset) => placeIn(reset, stored) !== undefined);
    const reset = this.#resets[last];
    return handledIn <= last && stored.offset >= ((reset && placeIn(reset, stored))?.offset ?? 0);
  }
}

function placeIn({ end }: Reset, { queue }: Stored): EventOf<"groupWasReset">["queues"][number] | undefined {
  return end?.queues.find((place) => place.queue === queue);
}
