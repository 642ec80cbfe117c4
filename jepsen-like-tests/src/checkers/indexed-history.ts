/** Defines the input of a checker, which is an indexed history, and its output, which is anomalies. */
import type { Event, EventOf } from "../history/events.js";

export interface Anomaly {
  readonly kind: string;
  readonly summary: string;
  /** The events that contradict each other. */
  readonly evidence: readonly Event[];
}

export type Checker = (history: IndexedHistory) => Iterable<Anomaly>;

/** A report, by a receipt, a delivery or a read, that a message is at an offset of a queue. */
export interface Observation {
  readonly value: number | null;
  readonly queue: number;
  readonly offset: number;
  readonly event: Event;
}

/** A history, indexed for the checkers. */
export class IndexedHistory {
  readonly events: readonly Event[];
  readonly sends = new Map<number, EventOf<"send">>();
  /** The messages that producers were told are stored. */
  readonly receipts: Observation[] = [];
  /** The messages that producers were told are not stored, and never will be. */
  readonly refusals = new Map<number, Event>();
  readonly deliveries: Observation[] = [];
  readonly reads: Observation[] = [];
  /** The messages of each replica that was read completely. */
  readonly replicas = new Map<string, Observation[]>();
  /** The first offset of each queue, for each replica that reports it. */
  readonly starts = new Map<string, Map<number, number>>();
  readonly ended: boolean;
  /** Whether the clients were RocketMQ's, which have weaker guarantees than the SDK. */
  readonly rocketMq: boolean;
  readonly #missed: EventOf<"missed">[] = [];

  constructor(events: readonly Event[]) {
    this.events = events;
    this.ended = events.some(({ type }) => type === "end");
    this.rocketMq = events.some(({ type }) => type === "rocketmq");
    for (const event of events) if (event.type === "readBack") this.replicas.set(event.source, []);
    for (const event of events) this.#index(event);
    this.#missed.sort((a, b) => a.offset - a.count - (b.offset - b.count));
  }

  *observations(): Iterable<Observation> {
    yield* this.reads;
    yield* this.receipts;
    yield* this.deliveries;
  }

  /** Returns the queue's first offset on a replica, or null if the queue belongs to another broker group. */
  startOf(replica: string, queue: number): number | null {
    const starts = this.starts.get(replica);
    return starts === undefined ? 0 : (starts.get(queue) ?? null);
  }

  /** Returns the first offset, at or after `from`, that was not reported to the consumer group as expired. */
  firstNotMissed(queue: number, from: number): number {
    return this.#missed
      .filter((report) => report.queue === queue)
      .reduce((next, { offset, count }) => (offset - count <= next ? Math.max(next, offset) : next), from);
  }

  /** Returns the evidence about a message: its send, then the given events. */
  evidenceOf(value: number | null, ...events: (Event | Observation)[]): Event[] {
    const send = value === null ? undefined : this.sends.get(value);
    return [...(send ? [send] : []), ...events.map((each) => ("event" in each ? excerpt(each) : each))];
  }

  #index(event: Event): void {
    if (event.type === "send") this.sends.set(event.value, event);
    else if (event.type === "ack") this.receipts.push(observation(event, event));
    else if (event.type === "deliver") this.deliveries.push(observation(event, event));
    else if (event.type === "fail" && event.outcome === "refused") this.refusals.set(event.value, event);
    else if (event.type === "missed") this.#missed.push(event);
    else if (event.type === "readBack" && event.starts !== undefined) {
      this.starts.set(event.source, new Map(event.starts.map(({ queue, offset }) => [queue, offset])));
    } else if (event.type === "resumed") {
      for (const receipt of event.stored) this.receipts.push(observation(receipt, event));
      for (const value of event.notStored) this.refusals.set(value, event);
    } else if (event.type === "read") {
      event.values.forEach((value, i) => {
        const seen = { value, queue: event.queue, offset: event.offset + i, event };
        this.reads.push(seen);
        this.replicas.get(event.source)?.push(seen);
      });
    }
  }
}

export function placeOf({ queue, offset }: Pick<Observation, "queue" | "offset">): string {
  return `queue ${queue} offset ${offset}`;
}

export function grouped<T>(items: Iterable<T>, keyOf: (item: T) => string | number): T[][] {
  const groups = new Map<string | number, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group === undefined) groups.set(key, [item]);
    else group.push(item);
  }
  return [...groups.values()];
}

function observation({ value, queue, offset }: Omit<Observation, "event">, event: Event): Observation {
  return { value, queue, offset, event };
}

/** Narrows a read event, which lists many messages, to the one that was observed. */
function excerpt({ value, offset, event }: Observation): Event {
  return event.type === "read" ? { ...event, offset, values: [value] } : event;
}
