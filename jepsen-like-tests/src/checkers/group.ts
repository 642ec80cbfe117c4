/** Checks the cluster itself: each term has one leader, and the runner recorded no crash or lack of progress. */
import { eventsOf } from "../history/events.js";
import { type Anomaly, type Facts, grouped } from "./facts.js";

export function* twoLeadersInATerm({ events }: Facts): Iterable<Anomaly> {
  for (const [first, ...rest] of grouped(eventsOf(events, "leader"), ({ group = 0, term }) => `${group}/${term}`)) {
    const rival = rest.find(({ node }) => node !== first?.node);
    if (first === undefined || rival === undefined) continue;
    const summary = `${first.node} and ${rival.node} both led term ${first.term}`;
    yield { kind: "two leaders in a term", summary, evidence: [first, rival] };
  }
}

export function troubles({ events }: Facts): Anomaly[] {
  return eventsOf(events, "trouble").map((event) => ({ kind: event.kind, summary: event.detail, evidence: [event] }));
}
