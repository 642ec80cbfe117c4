/** Checks ordered delivery to one orderly consumer group. No check compares the clocks of two processes. */
import { type EventOf, eventsOf } from "../history/events.js";
import { type Anomaly, grouped, type IndexedHistory, placeOf } from "./indexed-history.js";

type Report = EventOf<"grant" | "progress">;

/**
 * Within one assignment, handlers must run on consecutive offsets, starting at the offset that came with the
 * assignment.
 */
export function* pollSkips(history: IndexedHistory): Iterable<Anomaly> {
  if (history.rocketMq) return;
  const events = eventsOf(history.events, "grant", "deliver");
  for (const assignment of grouped(events, ({ queue, epoch }) => `${queue}/${epoch}`)) {
    let last: EventOf<"grant" | "deliver"> | undefined;
    for (const event of assignment) {
      if (last !== undefined && last.consumer !== event.consumer) {
        const summary = `${last.consumer} and ${event.consumer} both owned queue ${event.queue} in epoch ${event.epoch}`;
        yield { kind: "two owners", summary, evidence: [last, event] };
        break;
      }
      // A new leader announces the same assignment again, and the consumer continues where it was.
      if (event.type === "grant" && last !== undefined) continue;
      const expected = last === undefined ? event.offset : last.offset + Number(last.type === "deliver");
      if (last !== undefined && event.offset !== expected) {
        const summary = `${event.consumer} was given ${placeOf(event)} when offset ${expected} was expected`;
        yield { kind: event.offset > expected ? "poll skip" : "reordering", summary, evidence: [last, event] };
      }
      last = event;
    }
  }
}

/**
 * A new assignment must start no later than the first message that no earlier assignment handled, and that was not
 * reported as expired.
 */
export function* skipsBetweenAssignments(history: IndexedHistory): Iterable<Anomaly> {
  if (history.rocketMq) return;
  for (const queue of grouped(eventsOf(history.events, "deliver"), (event) => event.queue)) {
    let furthest: EventOf<"deliver"> | undefined;
    for (const event of queue.toSorted((a, b) => a.epoch - b.epoch)) {
      const next = (furthest?.offset ?? -1) + 1;
      const expected = event.offset > next ? history.firstNotMissed(event.queue, next) : next;
      if (event.offset > expected && event.epoch !== furthest?.epoch) {
        const summary = `${event.consumer} began at ${placeOf(event)}, and no earlier owner had handled offset ${expected}`;
        yield { kind: "poll skip", summary, evidence: furthest ? [furthest, event] : [event] };
      }
      if (event.offset >= next) furthest = event;
    }
  }
}

export function* progressMovingBackwards(history: IndexedHistory): Iterable<Anomaly> {
  const reports = eventsOf(history.events, "grant", "progress");
  for (const ofConsumer of grouped(reports, ({ consumer, queue }) => `${queue}/${consumer}`)) {
    for (const [i, later] of ofConsumer.entries()) {
      const earlier = ofConsumer[i - 1];
      if (earlier !== undefined && later.offset < earlier.offset) yield wentBack(earlier, later);
    }
  }
  // Across consumers, only the epochs tell what came first.
  const committed = reports.filter((report) => report.type === "grant" || !report.fenced);
  for (const queue of grouped(committed, (report) => report.queue)) {
    let furthest: Report | undefined;
    for (const report of queue.toSorted((a, b) => a.epoch - b.epoch)) {
      if (furthest === undefined || report.offset > furthest.offset) furthest = report;
      else if (report.offset < furthest.offset && report.consumer !== furthest.consumer) {
        yield wentBack(furthest, report);
        furthest = report;
      }
    }
  }
}

function wentBack(earlier: Report, later: Report): Anomaly {
  const summary = `the committed offset of queue ${later.queue} went from offset ${earlier.offset} back to ${later.offset}`;
  return { kind: "progress moved backwards", summary, evidence: [earlier, later] };
}

/**
 * Finds acks that were accepted though their consumer already knew of a later epoch, or that the next owner of the
 * queue never saw.
 */
export function* acksFromFencedOwners(history: IndexedHistory): Iterable<Anomaly> {
  for (const queue of grouped(eventsOf(history.events, "grant", "progress"), (report) => report.queue)) {
    const grants = grouped(eventsOf(queue, "grant"), ({ epoch }) => epoch).flatMap(([first]) => first ?? []);
    const lastGrants = new Map<string, Report>();
    for (const report of queue) {
      if (report.type === "grant") lastGrants.set(report.consumer, report);
      if (report.type === "grant" || report.fenced) continue;
      const own = lastGrants.get(report.consumer);
      const successor =
        own !== undefined && own.epoch > report.epoch
          ? own
          : grants.find(({ epoch, offset }) => epoch > report.epoch && offset < report.offset);
      if (successor === undefined) continue;
      yield {
        kind: "ack from a fenced owner",
        summary: `an ack of ${report.consumer} in epoch ${report.epoch} of queue ${report.queue} was accepted, and epoch ${successor.epoch} began without it`,
        evidence: [successor, report],
      };
    }
  }
}

export function* neverDelivered(history: IndexedHistory): Iterable<Anomaly> {
  if (!history.ended) return;
  const accounted = new Set([null, ...history.deliveries.map(({ value }) => value)]);
  for (const seen of history.observations()) {
    if (accounted.has(seen.value) || history.firstNotMissed(seen.queue, seen.offset) > seen.offset) continue;
    accounted.add(seen.value);
    const summary = `message ${seen.value}, at ${placeOf(seen)}, reached no consumer of the consumer group`;
    yield { kind: "never delivered", summary, evidence: history.evidenceOf(seen.value, seen) };
  }
}
