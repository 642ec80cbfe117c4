/**
 * Checks retention: only messages that are old enough and acknowledged expire, they stay deleted, and a consumer group is not told that
 * more has expired than really has.
 */
import { type Event, eventsOf } from "../history/events.js";
import { CLOCK_SLACK_MS, isClockUnreliable } from "./clocks.js";
import { type Anomaly, grouped, type IndexedHistory, placeOf } from "./indexed-history.js";

interface Start {
  readonly queue: number;
  readonly offset: number;
  readonly event: Event;
}

/** Returns every report of a queue's first offset. */
function startsOf({ events }: IndexedHistory): Start[] {
  return eventsOf(events, "start", "missed", "readBack").flatMap((event): Start[] =>
    (event.type === "readBack" ? (event.starts ?? []) : [event]).map(({ queue, offset }) => ({ queue, offset, event })),
  );
}

/**
 * Finds messages that expired too soon. A run is skipped if several clocks jumped, since a majority may then have
 * agreed on a wrong time.
 */
export function* earlyExpiries(history: IndexedHistory): Iterable<Anomaly> {
  const keepMs = eventsOf(history.events, "retention")[0]?.keepMs ?? Infinity;
  if (keepMs < Infinity && isClockUnreliable(history.events)) return;
  for (const starts of grouped(startsOf(history), ({ queue }) => queue)) {
    const byTime = starts.toSorted((a, b) => a.event.t - b.event.t);
    const receipts = history.receipts.filter(({ queue }) => queue === starts[0]?.queue);
    let expiredCount = 0;
    const byOffset = receipts.toSorted((a, b) => a.offset - b.offset);
    for (const { offset, event } of byTime) {
      for (
        let next = byOffset[expiredCount];
        next !== undefined && next.offset < offset;
        next = byOffset[++expiredCount]
      ) {
        const ageMs = event.t - (history.sends.get(next.value ?? -1)?.t ?? -Infinity);
        if (ageMs + CLOCK_SLACK_MS >= keepMs) continue;
        const summary = `message ${next.value}, at ${placeOf(next)}, had expired ${Math.round(ageMs)} ms after it was sent`;
        yield { kind: "expired early", summary, evidence: history.evidenceOf(next.value, next, event) };
      }
    }
  }
}

/** Unless the topic waives that, nothing expires that the consumer group has not handled, whatever the clocks do. */
export function* unacknowledgedExpiries({ events }: IndexedHistory): Iterable<Anomaly> {
  const [retention] = eventsOf(events, "retention");
  if (retention !== undefined && retention.holds !== true) return;
  for (const event of eventsOf(events, "missed")) {
    const summary = `${event.count} messages before ${placeOf(event)} expired before they were acknowledged`;
    yield { kind: "expired unacknowledged", summary, evidence: [event] };
  }
}

export function* startsMovingBackwards(history: IndexedHistory): Iterable<Anomaly> {
  const reported = eventsOf(history.events, "start", "missed");
  for (const [name, starts] of history.starts) {
    for (const [queue, start] of starts) {
      const event = reported.find((each) => each.queue === queue && each.offset > start);
      if (event === undefined) continue;
      const summary = `queue ${queue} was reported to begin at offset ${event.offset}, and ${name} has it from offset ${start}`;
      yield { kind: "false expiry", summary, evidence: [event] };
    }
  }
}
