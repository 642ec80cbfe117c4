/**
 * Checks the workload `backlogs`: a message expires only once it is past its topic's limit and every consumer group has
 * finished with it, but then it does. A dead letter outlives its original.
 */
import { type Event, type EventOf, eventsOf } from "../history/events.js";
import { CLOCK_SLACK_MS, isClockUnreliable } from "./clocks.js";
import { type Anomaly, grouped, type IndexedHistory } from "./indexed-history.js";
import { OVERHEAD_BYTES } from "./storage.js";

/** An acknowledged message. */
interface Life {
  readonly limits: EventOf<"limited">;
  readonly sent: EventOf<"publish">;
  readonly receipt: EventOf<"published">;
  readonly handlings: readonly EventOf<"processed">[];
  /** The first report that it has expired. */
  readonly expiry: EventOf<"expired"> | undefined;
}

function livesOf(events: readonly Event[]): Life[] {
  const topics = new Map(eventsOf(events, "limited").map((limits) => [limits.topic, limits]));
  const expiries = eventsOf(events, "expired");
  return grouped(eventsOf(events, "publish", "published", "processed"), ({ value }) => value ?? -1).flatMap((ofOne) => {
    const [[sent], [receipt]] = [eventsOf(ofOne, "publish"), eventsOf(ofOne, "published")];
    const limits = topics.get(sent?.topic ?? "");
    if (sent === undefined || receipt === undefined || limits === undefined) return [];
    const expiry = expiries.find(
      ({ topic, queue, offset }) => topic === sent.topic && queue === receipt.queue && offset > receipt.offset,
    );
    return { limits, sent, receipt, handlings: eventsOf(ofOne, "processed"), expiry };
  });
}

function anomaly(kind: string, { sent, receipt }: Life, problem: string, ...evidence: Event[]): Anomaly {
  return { kind, summary: `message ${sent.value} of ${sent.topic} ${problem}`, evidence: [sent, receipt, ...evidence] };
}

export function* backlogAnomalies({ events }: IndexedHistory): Iterable<Anomaly> {
  for (const handling of eventsOf(events, "processed").filter(({ value }) => value === null)) {
    const summary = `${handling.audience} was given a message that was never sent`;
    yield { kind: "corrupt message", summary, evidence: [handling] };
  }
  const lives = livesOf(events);
  yield* expiredWhileHeld(lives);
  yield* expiredWithinLimit(lives, events);
  if (eventsOf(events, "audited").length === 0) return;
  yield* unfinished(lives);
  yield* keptPastLimit(lives, events);
}

function* expiredWhileHeld(lives: readonly Life[]): Iterable<Anomaly> {
  for (const life of lives) {
    const { limits, handlings, expiry } = life;
    if (expiry === undefined) continue;
    const holder = limits.audiences.find((name) => !handlings.some((h) => h.audience === name && h.t <= expiry.t));
    if (holder !== undefined)
      yield anomaly("expired unacknowledged", life, `expired before ${holder} had handled it`, expiry);
  }
}

/** A size limit keeps the newest messages. Any message that was not acknowledged before one was sent may be newer. */
function* expiredWithinLimit(lives: readonly Life[], events: readonly Event[]): Iterable<Anomaly> {
  const sends = eventsOf(events, "publish");
  const acknowledgedAtMs = new Map(lives.map(({ receipt }) => [receipt.value, receipt.t]));
  const clockUnreliable = isClockUnreliable(events);
  for (const life of lives) {
    const { limits, sent, expiry } = life;
    if (expiry === undefined) continue;
    const ageMs = Math.round(expiry.t - sent.t);
    if (ageMs + CLOCK_SLACK_MS < (limits.keepMs ?? 0) && !clockUnreliable)
      yield anomaly("expired early", life, `had expired ${ageMs} ms after it was sent`, expiry);
    if (limits.keepBytes === undefined) continue;
    const bytes = sends
      .filter(
        ({ topic, t, value }) =>
          topic === sent.topic && t <= expiry.t && (acknowledgedAtMs.get(value) ?? Infinity) >= sent.t,
      )
      .reduce((sum, send) => sum + send.bytes + OVERHEAD_BYTES, 0);
    if (bytes <= limits.keepBytes)
      yield anomaly("expired early", life, `expired while it and all later ones took at most ${bytes} bytes`, expiry);
  }
}

function* unfinished(lives: readonly Life[]): Iterable<Anomaly> {
  for (const life of lives) {
    for (const name of life.limits.audiences) {
      const handlings = life.handlings.filter(({ audience }) => audience === name);
      if (handlings.length === 0) yield anomaly("never delivered", life, `was never handled by ${name}`);
      else if (handlings.every(({ result }) => result === "deadLettered"))
        yield anomaly("lost dead letter", life, `was a dead letter of ${name}, and no redrive had it`, ...handlings);
    }
  }
}

function* keptPastLimit(lives: readonly Life[], events: readonly Event[]): Iterable<Anomaly> {
  const kept = lives.filter(({ expiry }) => expiry === undefined);
  for (const ofTopic of grouped(kept, ({ sent }) => sent.topic)) {
    const [oldest] = ofTopic;
    if (oldest === undefined || (oldest.limits.keepMs !== undefined && isClockUnreliable(events))) continue;
    const bytes = ofTopic.reduce((sum, { sent }) => sum + sent.bytes, 0);
    if (bytes > (oldest.limits.keepBytes ?? 0))
      yield anomaly("not expired", oldest, `is among ${bytes} bytes that stayed past the topic's limit`, oldest.limits);
  }
}

function wasHeld({ limits, receipt, handlings }: Life): boolean {
  return handlings.some(({ result, t }) => result === "done" && t > receipt.t + (limits.keepMs ?? Infinity));
}

function outlivedOriginal({ handlings, expiry }: Life): boolean {
  return handlings.some(({ result, t }) => result === "redriven" && t > (expiry?.t ?? Infinity));
}

export function backlogCoverageGaps({ events }: IndexedHistory): string[] {
  if (eventsOf(events, "limited").length === 0) return [];
  if (eventsOf(events, "audited").length === 0)
    return ["the consumer groups with backlogs were not given time to catch up"];
  const lives = livesOf(events);
  return [
    ...(lives.some(wasHeld) ? [] : ["no message was held past its retention time"]),
    ...(lives.some(outlivedOriginal) ? [] : ["no dead letter was redriven after its original had expired"]),
  ];
}
