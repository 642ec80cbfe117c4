/** Checks the content of a feature workload's topics against the answers that its producers got. */
import { eventsOf } from "../../history/events.js";
import { clockFaultsOf } from "../clocks.js";
import { type Anomaly, grouped, placeOf } from "../facts.js";
import type { ExerciseFacts } from "./facts.js";

/** Readings of the peers' clocks take time to arrive, and the brokers ignore a step back of a few seconds. */
const STAMP_SLACK_MS = { early: 100, late: 60_000 } as const;

/**
 * A message with a dedup key may be sent several times. It must be stored once, at the place that every receipt gives.
 */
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

/** A message that is sent again after a failure must still be stored before the later messages of its key. */
export function* storedOutOfOrder(facts: ExerciseFacts): Iterable<Anomaly> {
  const firstCopies = facts.contents.filter((content) => facts.contentOf.get(content.value) === content);
  for (const contents of facts.settings.strict
    ? grouped(firstCopies, ({ value }) => facts.offers.get(value)?.key ?? "")
    : []) {
    const early = contents.find(({ value }, i) => (value ?? 0) > (contents[i + 1]?.value ?? Infinity));
    if (early) yield facts.anomaly("reordering", early.value, "is stored before an earlier message of its key", early);
  }
}

/** A message that is sent while the clocks are right must get the right timestamp, whatever the clocks did before. */
export function* wrongTimes(facts: ExerciseFacts): Iterable<Anomaly> {
  for (const content of facts.contents) {
    const lateMs = content.storedAtMs - (facts.offers.get(content.value)?.sentAtMs ?? content.storedAtMs);
    if (lateMs < -STAMP_SLACK_MS.early || lateMs > STAMP_SLACK_MS.late)
      yield facts.anomaly("wrong time", content.value, `is stamped ${lateMs} ms after it was sent`, content);
  }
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

/**
 * The first decision on a scheduled message must stand, a later one must be refused, and every scheduled message must
 * be decided in the end.
 */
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
    // Dedup keys expire by the clock.
    if (facts.timeInDoubt && timesOffered(facts, value) > 1) continue;
    // After a single clock fault, look-up by time is guaranteed only for messages that were stored after it.
    const afterFault = clockFaultsOf(facts.events).length === 1 && facts.offers.get(value)?.sentAtMs !== undefined;
    if (by === "time" && facts.timeInDoubt && !afterFault) continue;
    const isOfThatTime = ({ storedAtMs }: { storedAtMs: number }): boolean =>
      facts.timeInDoubt ? storedAtMs === atMs : storedAtMs >= atMs;
    const right = by === "time" ? queues.get(content?.queue)?.find(isOfThatTime) : content;
    const [place, other] = places;
    if (right && place && !other && placeOf(place) === placeOf(right) && place.value === right.value) continue;
    yield facts.anomaly("wrong look-up", value, `was not found by ${by}, once and in its place`, right, found);
  }
}
