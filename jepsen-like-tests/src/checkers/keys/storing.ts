/** Checks what a key workload's topics hold against what its producers sent and were told. */
import { type EventOf, eventsOf } from "../../history/events.js";
import { copiesAgree } from "../../history/topic-copies.js";
import { type Anomaly, grouped, placeOf } from "../indexed-history.js";
import type { KeyHistory, Stored } from "./key-history.js";

/** An acknowledged message is stored once, a refused one is not stored, and nothing else is there. */
export function* lostOrRepeated(history: KeyHistory): Iterable<Anomaly> {
  const emitted = new Set<number | null>(eventsOf(history.events, "emit").flatMap(({ outputs }) => outputs));
  for (const stored of history.stored) {
    const { value } = stored;
    if (!history.writes.has(value) && !emitted.has(value))
      yield history.anomaly("corrupt message", value, `at ${placeOf(stored)} was never sent`, stored);
    else if (history.storedOf(value) !== stored)
      yield history.anomaly("duplicate", value, `is stored again at ${placeOf(stored)}`, stored);
  }
  for (const answer of eventsOf(history.events, "written")) {
    const { value, outcome } = answer;
    const isStored = history.storedOf(value) !== undefined;
    if (outcome === "done" && !isStored)
      yield history.anomaly("lost write", value, "was acknowledged, and is in no queue", answer);
    else if (outcome === "refused" && isStored)
      yield history.anomaly("refused write seen", value, "was refused, and is stored", answer);
  }
}

/** No two messages of a key share a position, and receipts, deliveries and reads all give the stored one. */
export function* wrongPositions(history: KeyHistory): Iterable<Anomaly> {
  const kind = "wrong position";
  for (const messages of history.histories) {
    const lastInQueue = new Map<number, Stored>();
    for (const [i, stored] of messages.entries()) {
      const { value, position, queue, offset } = stored;
      const neighbour = lastInQueue.get(queue);
      lastInQueue.set(queue, stored);
      if (position === (messages[i - 1]?.position ?? ""))
        yield history.anomaly(kind, value, "has no position of its own", messages[i - 1]);
      else if (neighbour !== undefined && neighbour.offset > offset)
        yield history.anomaly(kind, value, "has a higher position than a later message of its queue", neighbour);
    }
  }
  for (const event of eventsOf(history.events, "written", "consumed", "keyReadEnd")) {
    for (const { value, position } of event.type === "keyReadEnd" ? event.messages : [event]) {
      const stored = history.storedOf(value);
      if (position === undefined || position === stored?.position) continue;
      if (stored !== undefined)
        yield history.anomaly(kind, value, `was reported at ${position}, and is at ${stored.position}`, event);
      else if (event.type !== "written")
        yield history.anomaly(
          value === null ? "corrupt message" : "lost write",
          value,
          "was read, and is in no queue",
          event,
        );
    }
  }
}

/**
 * A message has a higher position than every message of its key that was acknowledged before it was sent, and than the
 * one that it was queued behind. It is not stored without that one.
 */
export function* writtenOutOfOrder(history: KeyHistory): Iterable<Anomaly> {
  const furthest = new Map<string | undefined, EventOf<"written">>();
  for (const event of eventsOf(history.events, "write", "written")) {
    const { value } = event;
    const index = history.indexOf(value);
    const key = history.writes.get(value)?.key;
    const acknowledged = furthest.get(key);
    const floor = history.indexOf(acknowledged?.value ?? null);
    if (event.type === "written") {
      if (event.outcome === "done" && index > floor) furthest.set(key, event);
      continue;
    }
    const { behind, follows } = event;
    if (follows !== undefined && index !== history.indexOf(follows) + Number(history.storedOf(follows) !== undefined))
      yield history.anomaly(
        "broken batch",
        value,
        `is not stored together with message ${follows}`,
        history.storedOf(follows),
      );
    if (index < 0) continue;
    if (behind !== undefined && history.storedOf(behind) === undefined)
      yield history.anomaly(
        "gap within a key",
        value,
        `is stored, and the earlier ${behind} is not`,
        history.writes.get(behind),
      );
    const earlier = [acknowledged?.value, behind].find((other) => history.indexOf(other ?? null) > index);
    if (earlier !== undefined)
      yield history.anomaly(
        "reordering",
        value,
        `has a lower position than the earlier ${earlier}`,
        history.storedOf(earlier),
      );
  }
}

/** With no help from an administrator, the broker groups must come to agree on each topic. */
export function* topicsThatDiffer({ events }: KeyHistory): Iterable<Anomaly> {
  for (const copies of grouped(eventsOf(events, "topicCopy"), ({ topic }) => topic)) {
    if (copiesAgree(copies)) continue;
    const summary = `the broker groups do not agree on the queues of topic ${copies[0]?.topic}`;
    yield { kind: "unfinished resize", summary, evidence: copies };
  }
}
