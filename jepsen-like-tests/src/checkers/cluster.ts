/** Checks the cluster itself: each term has one leader, and the runner recorded no crash or lack of progress. */
import { eventsOf } from "../history/events.js";
import { type Anomaly, grouped, type IndexedHistory } from "./indexed-history.js";

export function* twoLeadersInATerm({ events }: IndexedHistory): Iterable<Anomaly> {
  for (const [first, ...rest] of grouped(eventsOf(events, "leader"), ({ group = 0, term }) => `${group}/${term}`)) {
    const other = rest.find(({ node }) => node !== first?.node);
    if (first === undefined || other === undefined) continue;
    const summary = `${first.node} and ${other.node} both led term ${first.term}`;
    yield { kind: "two leaders in a term", summary, evidence: [first, other] };
  }
}

export function runnerAnomalies({ events }: IndexedHistory): Anomaly[] {
  return eventsOf(events, "trouble").map((event) => ({ kind: event.kind, summary: event.detail, evidence: [event] }));
}
