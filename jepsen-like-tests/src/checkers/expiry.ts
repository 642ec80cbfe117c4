/**
 * Checks retention: only messages that are old enough expire, they stay deleted, and a consumer group is not told that
 * more has expired than really has.
 */
import { type Event, eventsOf } from "../history/events.js";
import { isTimeInDoubt } from "./clocks.js";
import { type Anomaly, type Facts, grouped, placeOf } from "./facts.js";

/** Log time can be this far behind the sender's clock, since readings of the peers' clocks take time to arrive. */
const CLOCK_SLACK_MS = 100;

interface Start {
  readonly queue: number;
  readonly offset: number;
  readonly event: Event;
}

/** Returns every report of a queue's first offset. */
function startsOf({ events }: Facts): Start[] {
  return eventsOf(events, "start", "missed", "readBack").flatMap((event): Start[] =>
    (event.type === "readBack" ? (event.starts ?? []) : [event]).map(({ queue, offset }) => ({ queue, offset, event })),
  );
}

/**
 * Finds messages that expired too soon. A run with several clock jumps is skipped, since a majority may have agreed on
 * any time.
 */
export function* earlyExpiries(facts: Facts): Iterable<Anomaly> {
  const keepMs = eventsOf(facts.events, "retention")[0]?.keepMs ?? Infinity;
  if (keepMs < Infinity && isTimeInDoubt(facts.events)) return;
  for (const starts of grouped(startsOf(facts), ({ queue }) => queue)) {
    const inTurn = starts.toSorted((a, b) => a.event.t - b.event.t);
    const receipts = facts.receipts.filter(({ queue }) => queue === starts[0]?.queue);
    let passed = 0;
    const gone = receipts.toSorted((a, b) => a.offset - b.offset);
    for (const { offset, event } of inTurn) {
      for (let next = gone[passed]; next !== undefined && next.offset < offset; next = gone[++passed]) {
        const ageMs = event.t - (facts.sends.get(next.value ?? -1)?.t ?? -Infinity);
        if (ageMs + CLOCK_SLACK_MS >= keepMs) continue;
        const summary = `message ${next.value}, at ${placeOf(next)}, had expired ${Math.round(ageMs)} ms after it was sent`;
        yield { kind: "expired early", summary, evidence: facts.about(next.value, next, event) };
      }
    }
  }
}

export function* startsMovingBackwards(facts: Facts): Iterable<Anomaly> {
  const told = eventsOf(facts.events, "start", "missed");
  for (const [name, starts] of facts.starts) {
    for (const [queue, start] of starts) {
      const event = told.find((each) => each.queue === queue && each.offset > start);
      if (event === undefined) continue;
      const summary = `queue ${queue} was said to begin at offset ${event.offset}, and ${name} has it from offset ${start}`;
      yield { kind: "false expiry", summary, evidence: [event] };
    }
  }
}
