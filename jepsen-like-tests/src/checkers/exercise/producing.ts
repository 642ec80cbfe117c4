/** What an exercise's topics must hold, given what its producers were told. */
import { eventsOf } from "../../history/events.js";
import { type Anomaly, grouped, placeOf } from "../facts.js";
import type { ExerciseFacts } from "./facts.js";

/** With dedup keys a message is offered several times. It is stored once, and every receipt says where. */
export function* storedOnce(facts: ExerciseFacts): Iterable<Anomaly> {
  for (const content of facts.contents) {
    const first = facts.contentOf.get(content.value);
    if (!facts.offers.has(content.value)) {
      yield facts.anomaly("corrupt message", content.value, `at ${placeOf(content)} was never sent`, content);
    } else if (first !== content && !(facts.timeInDoubt && timesOffered(facts, content.value) > 1)) {
      yield facts.anomaly("duplicate", content.value, `is stored again at ${placeOf(content)}`, first, content);
    }
  }
  if (!facts.audited) return;
  const places = new Set(facts.contents.map((content) => `${content.value} ${placeOf(content)}`));
  for (const told of eventsOf(facts.events, "offered")) {
    const { value, queue, offset, outcome } = told;
    const content = facts.contentOf.get(value);
    if (queue !== undefined && offset !== undefined && !places.has(`${value} ${placeOf({ queue, offset })}`)) {
      const kind = content === undefined ? "lost write" : "inconsistent offsets";
      yield facts.anomaly(kind, value, `is not at ${placeOf({ queue, offset })}, as its receipt says`, told, content);
    } else if (outcome === "refused" && content !== undefined && timesOffered(facts, value) === 1) {
      yield facts.anomaly("refused write seen", value, `was refused, and is at ${placeOf(content)}`, told, content);
    }
  }
}

function timesOffered({ events }: ExerciseFacts, value: number | null): number {
  return events.filter((event) => event.type === "offer" && event.value === value).length;
}

export function* brokenBatches(facts: ExerciseFacts): Iterable<Anomaly> {
  const batched = [...facts.offers.values()].filter(({ batch }) => batch !== undefined);
  for (const offers of facts.audited ? grouped(batched, ({ batch = 0 }) => batch) : []) {
    const first = facts.contentOf.get(offers[0]?.batch ?? null);
    for (const { value, batch = 0, queue } of offers) {
      const content = facts.contentOf.get(value);
      const fits =
        first === undefined
          ? content === undefined
          : content?.queue === queue && content?.offset === first.offset + value - batch;
      if (!fits)
        yield facts.anomaly(
          "broken batch",
          value,
          `is not stored together with its batch on queue ${queue}`,
          first,
          content,
        );
    }
  }
}

/** The first decision stands, the loser is told, and whatever is held is decided in the end. */
export function* decisionsThatDidNotStand(facts: ExerciseFacts): Iterable<Anomaly> {
  if (!facts.audited) return;
  const kind = "decision did not stand";
  for (const events of grouped(eventsOf(facts.events, "offered", "decide", "decided"), ({ value }) => value)) {
    const offer = facts.offers.get(events[0]?.value ?? null);
    if (offer === undefined || (offer.dueAtMs === undefined && !offer.half)) continue;
    const { value } = offer;
    const content = facts.contentOf.get(value);
    const state = content === undefined ? "is in no queue" : `is at ${placeOf(content)}`;
    const asked = (release: boolean): boolean => eventsOf(events, "decide").some((event) => event.release === release);
    for (const answer of eventsOf(events, "decided")) {
      if ((answer.release === answer.won) === (content !== undefined)) continue;
      yield facts.anomaly(kind, value, `${state}, and its producer was told otherwise`, answer, content);
    }
    if (offer.half && content !== undefined && !asked(true))
      yield facts.anomaly(kind, value, `${state}, and was never committed`, content);
    const acknowledged = eventsOf(events, "offered").find(({ outcome }) => outcome === "done");
    if (acknowledged !== undefined && content === undefined && !asked(false) && !facts.timeInDoubt) {
      yield facts.anomaly("lost write", value, "was held, and never entered its queue", acknowledged);
    }
  }
}

export function* earlyDeliveries(facts: ExerciseFacts): Iterable<Anomaly> {
  for (const handle of facts.timeInDoubt ? [] : facts.handles) {
    const earlyMs = (facts.offers.get(handle.value)?.dueAtMs ?? 0) - handle.wallMs;
    if (earlyMs > 0) yield facts.anomaly("delivered early", handle.value, `came ${earlyMs} ms before its time`, handle);
  }
}

export function* wrongLookUps(facts: ExerciseFacts): Iterable<Anomaly> {
  const queues = new Map(
    grouped(facts.contents, ({ queue }) => queue).map((contents) => [contents[0]?.queue, contents]),
  );
  for (const found of facts.audited ? eventsOf(facts.events, "found") : []) {
    const { value, by, atMs = 0, places } = found;
    const content = facts.contentOf.get(value);
    // Dedup keys are forgotten by the clock.
    if (facts.timeInDoubt && timesOffered(facts, value) > 1) continue;
    const right = by === "time" ? queues.get(content?.queue)?.find(({ storedAtMs }) => storedAtMs >= atMs) : content;
    const [place, other] = places;
    if (right && place && !other && placeOf(place) === placeOf(right) && place.value === right.value) continue;
    yield facts.anomaly("wrong look-up", value, `was not found by ${by}, once and in its place`, right, found);
  }
}
