import { type Event, type EventOf, eventsOf } from "../../history/events.js";
import { isClockUnreliable } from "../clocks.js";
import type { Anomaly } from "../indexed-history.js";

/** Indexes the events of a feature workload for its checkers. They come from one process, so they are in true order. */
export class FeatureHistory {
  readonly events: readonly Event[];
  readonly settings: EventOf<"exercise">;
  /** Whether the final phase read the workload's topics. Without that, their content is unknown. */
  readonly audited: boolean;
  readonly clockUnreliable: boolean;
  readonly sends: ReadonlyMap<number | null, EventOf<"offer">>;
  readonly contents: readonly EventOf<"content">[];
  readonly contentOf: ReadonlyMap<number | null, EventOf<"content">>;
  readonly handles: readonly EventOf<"handle">[];
  readonly deadLetters: ReadonlyMap<number | null, EventOf<"deadLetter">>;

  constructor(events: readonly Event[], settings: EventOf<"exercise">) {
    this.events = events;
    this.settings = settings;
    this.audited = events.some(({ type }) => type === "audited");
    this.clockUnreliable = isClockUnreliable(events);
    this.sends = byValue(eventsOf(events, "offer"));
    this.contents = eventsOf(events, "content");
    this.contentOf = byValue(this.contents);
    this.handles = eventsOf(events, "handle");
    this.deadLetters = byValue(eventsOf(events, "deadLetter"));
  }

  /** Builds an anomaly about a message. The evidence begins with the message's send. */
  anomaly(kind: string, value: number | null, problem: string, ...evidence: (Event | undefined)[]): Anomaly {
    const events = [this.sends.get(value), ...evidence].flatMap((event) => event ?? []);
    return { kind, summary: `message ${value} of the feature workload ${problem}`, evidence: events };
  }
}

export type FeatureChecker = (history: FeatureHistory) => Iterable<Anomaly>;

/** Maps each value to its first event. */
function byValue<T extends { readonly value: number | null }>(events: readonly T[]): Map<number | null, T> {
  return new Map(events.toReversed().map((event) => [event.value, event]));
}
