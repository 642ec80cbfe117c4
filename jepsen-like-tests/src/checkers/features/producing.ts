/** Checks the content of a feature workload's topics against the answers that its producers got. */
import { eventsOf } from "../../history/events.js";
import { clockFaultsOf } from "../clocks.js";
import { type Anomaly, grouped, placeOf } from "../indexed-history.js";
import type { FeatureHistory } from "./feature-history.js";

/**
 * How far a message's timestamp may be from the time of its send. Readings of the peers' clocks take time to arrive,
 * and the brokers ignore a clock that steps back by a few seconds.
 */
const STAMP_SLACK_MS = { early: 100, late: 60_000 } as const;

/**
 * A message with a dedup key may be sent several times. It must be stored once, at the queue and offset that every
 * receipt gives.
 */
export function* storedOnce(history: FeatureHistory): Iterable<Anomaly> {
  for (const content of history.contents) {
    const first = history.contentOf.get(content.value);
    if (!history.sends.has(content.value)) {
      yield history.anomaly("corrupt message", content.value, `at ${placeOf(content)} was never sent`, content);
    } else if (first !== content && !(history.clockUnreliable && timesSent(history, content.value) > 1)) {
      yield history.anomaly("duplicate", content.value, `is stored again at ${placeOf(content)}`, first, content);
    }
  }
  if (!history.audited) return;
  const places = new Set(history.contents.map((content) => `${content.value} ${placeOf(content)}`));
  for (const answer of eventsOf(history.events, "offered")) {
    const { value, queue, offset, outcome } = answer;
    const content = history.contentOf.get(value);
    if (queue !== undefined && offset !== undefined && !places.has(`${value} ${placeOf({ queue, offset })}`)) {
      const kind = content === undefined ? "lost write" : "inconsistent offsets";
      yield history.anomaly(
        kind,
        value,
        `is not at ${placeOf({ queue, offset })}, as its receipt says`,
        answer,
        content,
      );
    } else if (outcome === "refused" && content !== undefined && timesSent(history, value) === 1) {
      yield history.anomaly("refused write seen", value, `was refused, and is at ${placeOf(content)}`, answer, content);
    }
  }
}

function timesSent({ events }: FeatureHistory, value: number | null): number {
  return events.filter((event) => event.type === "offer" && event.value === value).length;
}

/** A message that is sent again after a failure must still be stored before the later messages of its key. */
export function* storedOutOfOrder(history: FeatureHistory): Iterable<Anomaly> {
  const firstCopies = history.contents.filter((content) => history.contentOf.get(content.value) === content);
  for (const contents of history.settings.strict
    ? grouped(firstCopies, ({ value }) => history.sends.get(value)?.key ?? "")
    : []) {
    const early = contents.find(({ value }, i) => (value ?? 0) > (contents[i + 1]?.value ?? Infinity));
    if (early)
      yield history.anomaly("reordering", early.value, "is stored before an earlier message of its key", early);
  }
}

/** A message that is sent while the clocks are right must get the right timestamp, whatever the clocks did before. */
export function* wrongTimes(history: FeatureHistory): Iterable<Anomaly> {
  for (const content of history.contents) {
    const lateMs = content.storedAtMs - (history.sends.get(content.value)?.sentAtMs ?? content.storedAtMs);
    if (lateMs < -STAMP_SLACK_MS.early || lateMs > STAMP_SLACK_MS.late)
      yield history.anomaly("wrong time", content.value, `is stamped ${lateMs} ms after it was sent`, content);
  }
}

export function* brokenBatches(history: FeatureHistory): Iterable<Anomaly> {
  const batched = [...history.sends.values()].filter(({ batch }) => batch !== undefined);
  for (const sends of history.audited ? grouped(batched, ({ batch = 0 }) => batch) : []) {
    const first = history.contentOf.get(sends[0]?.batch ?? null);
    for (const { value, batch = 0, queue } of sends) {
      const content = history.contentOf.get(value);
      const fits =
        first === undefined
          ? content === undefined
          : content?.queue === queue && content?.offset === first.offset + value - batch;
      if (!fits)
        yield history.anomaly(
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
 * The first decision on a scheduled message must be final, a later one must be refused, and every scheduled message
 * must be decided in the end.
 */
export function* overriddenDecisions(history: FeatureHistory): Iterable<Anomaly> {
  if (!history.audited) return;
  const kind = "decision did not stand";
  for (const events of grouped(eventsOf(history.events, "offered", "decide", "decided"), ({ value }) => value)) {
    const send = history.sends.get(events[0]?.value ?? null);
    if (send === undefined || (send.dueAtMs === undefined && !send.half)) continue;
    const { value } = send;
    const content = history.contentOf.get(value);
    const state = content === undefined ? "is in no queue" : `is at ${placeOf(content)}`;
    const asked = (release: boolean): boolean => eventsOf(events, "decide").some((event) => event.release === release);
    for (const answer of eventsOf(events, "decided")) {
      if ((answer.release === answer.won) === (content !== undefined)) continue;
      yield history.anomaly(kind, value, `${state}, and its producer was told otherwise`, answer, content);
    }
    if (send.half && content !== undefined && !asked(true))
      yield history.anomaly(kind, value, `${state}, and was never committed`, content);
    const acknowledged = eventsOf(events, "offered").find(({ outcome }) => outcome === "done");
    if (acknowledged !== undefined && content === undefined && !asked(false) && !history.clockUnreliable) {
      yield history.anomaly("lost write", value, "was scheduled, and never entered its queue", acknowledged);
    }
  }
}

export function* earlyDeliveries(history: FeatureHistory): Iterable<Anomaly> {
  for (const handle of history.clockUnreliable ? [] : history.handles) {
    const earlyMs = (history.sends.get(handle.value)?.dueAtMs ?? 0) - handle.wallMs;
    if (earlyMs > 0)
      yield history.anomaly("delivered early", handle.value, `was delivered ${earlyMs} ms before it was due`, handle);
  }
}

export function* wrongLookUps(history: FeatureHistory): Iterable<Anomaly> {
  const queues = new Map(
    grouped(history.contents, ({ queue }) => queue).map((contents) => [contents[0]?.queue, contents]),
  );
  for (const found of history.audited ? eventsOf(history.events, "found") : []) {
    const { value, by, atMs = 0, places } = found;
    const content = history.contentOf.get(value);
    // Dedup keys expire by the clock.
    if (history.clockUnreliable && timesSent(history, value) > 1) continue;
    // After a single clock fault, look-up by time is guaranteed only for messages that were stored after it.
    const afterFault = clockFaultsOf(history.events).length === 1 && history.sends.get(value)?.sentAtMs !== undefined;
    if (by === "time" && history.clockUnreliable && !afterFault) continue;
    const isOfThatTime = ({ storedAtMs }: { storedAtMs: number }): boolean =>
      history.clockUnreliable ? storedAtMs === atMs : storedAtMs >= atMs;
    const right = by === "time" ? queues.get(content?.queue)?.find(isOfThatTime) : content;
    const [place, other] = places;
    if (right && place && !other && placeOf(place) === placeOf(right) && place.value === right.value) continue;
    yield history.anomaly("wrong look-up", value, `was not found by ${by}, once and in its place`, right, found);
  }
}
