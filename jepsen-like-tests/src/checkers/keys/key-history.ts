import { type Event, type EventOf, eventsOf } from "../../history/events.js";
import { type Anomaly, grouped } from "../indexed-history.js";

export type Stored = EventOf<"stored">;

export interface Read {
  readonly start: EventOf<"keyRead">;
  readonly end: EventOf<"keyReadEnd">;
}

/** Indexes the events of a key workload whose topics were read back. A key's history is its messages by position. */
export class KeyHistory {
  readonly events: readonly Event[];
  readonly settings: EventOf<"keyWorkload">;
  readonly writes: ReadonlyMap<number | null, EventOf<"write">>;
  /** The receipt of each acknowledged write. */
  readonly receipts: ReadonlyMap<number | null, EventOf<"written">>;
  readonly stored: readonly Stored[];
  readonly histories: readonly (readonly Stored[])[];
  readonly reads: readonly Read[];
  readonly #places = new Map<number | null, { readonly history: readonly Stored[]; readonly index: number }>();
  readonly #serials: ReadonlyMap<Event, number>;

  constructor(events: readonly Event[], settings: EventOf<"keyWorkload">) {
    this.events = events;
    this.settings = settings;
    this.#serials = new Map(events.map((event, serial) => [event, serial]));
    this.writes = new Map(eventsOf(events, "write").map((write) => [write.value, write]));
    const receipts = eventsOf(events, "written").filter(({ outcome }) => outcome === "done");
    this.receipts = new Map(receipts.map((receipt) => [receipt.value, receipt]));
    this.stored = eventsOf(events, "stored");
    this.histories = grouped(this.stored, ({ topic, key }) => `${topic} ${key}`).map((messages) =>
      messages.toSorted((a, b) => Number(a.position > b.position) - Number(a.position < b.position)),
    );
    for (const history of this.histories) {
      for (const [index, { value }] of history.entries())
        if (value !== null && !this.#places.has(value)) this.#places.set(value, { history, index });
    }
    const starts = new Map(eventsOf(events, "keyRead").map((start) => [start.id, start]));
    this.reads = eventsOf(events, "keyReadEnd").flatMap((end) => {
      const start = starts.get(end.id);
      return start === undefined ? [] : { start, end };
    });
  }

  /** Returns the first stored copy of a message. */
  storedOf(value: number | null | undefined): Stored | undefined {
    const place = this.#places.get(value ?? null);
    return place?.history[place.index];
  }

  /** Returns how many messages of its key are stored before this one, or -1 if it is not stored. */
  indexOf(value: number | null): number {
    return this.#places.get(value)?.index ?? -1;
  }

  /** Returns the messages of its key that are stored before this one, the nearest first. */
  *before(value: number | null): Iterable<Stored> {
    const { history = [], index = 0 } = this.#places.get(value) ?? {};
    for (let i = index - 1; i >= 0; i--) yield* history.slice(i, i + 1);
  }

  /** Whether both events happened, and in this order. Times cannot tell, since many events share one. */
  precedes(earlier: Event | undefined, later: Event | undefined): boolean {
    if (earlier === undefined || later === undefined) return false;
    return (this.#serials.get(earlier) ?? Infinity) < (this.#serials.get(later) ?? -1);
  }

  /** Builds an anomaly about a message. The evidence begins with its send, and with where it is stored. */
  anomaly(kind: string, value: number | null, problem: string, ...evidence: (Event | undefined)[]): Anomaly {
    const [write, stored] = [this.writes.get(value), this.storedOf(value)];
    const key = (stored ?? write)?.key;
    return {
      kind,
      summary: `message ${value}${key === undefined ? "" : ` of key ${key}`} ${problem}`,
      evidence: [...new Set([write, stored, ...evidence].flatMap((event) => event ?? []))],
    };
  }
}

export type KeyChecker = (history: KeyHistory) => Iterable<Anomaly>;
