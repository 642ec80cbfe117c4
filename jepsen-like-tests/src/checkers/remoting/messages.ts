/** Checks the order in which classic clients' sends are stored, and what their consumer groups handle. */
import { type Event, type EventOf, eventsOf } from "../../history/events.js";
import { handledOutOfOrder, missedOrUnwanted } from "../features/consuming.js";
import { FeatureHistory } from "../features/feature-history.js";
import { type Anomaly, grouped, placeOf } from "../indexed-history.js";

type Content = EventOf<"content">;

/** In its queue, a message follows those that its connection carried before it, and those that were acknowledged by then. */
export function* sendsOutOfOrder(history: FeatureHistory): Iterable<Anomaly> {
  const latest = new Map<string, Content>();
  const raise = (key: string, content: Content): void => {
    if (content.offset > (latest.get(key)?.offset ?? -1)) latest.set(key, content);
  };
  for (const event of eventsOf(history.events, "offer", "offered")) {
    const [send, content] = [history.sends.get(event.value), history.contentOf.get(event.value)];
    if (content === undefined || send?.connection === undefined) continue;
    const [acknowledged, carried] = [`${content.queue}`, `${content.queue}/${send.connection}`];
    if (event.type === "offered") {
      if (event.outcome === "done") raise(acknowledged, content);
      continue;
    }
    if (content.queue !== send.queue)
      yield history.anomaly(
        "reordering",
        content.value,
        `was sent to queue ${send.queue}, and is at ${placeOf(content)}`,
        content,
      );
    const overtaken = [latest.get(carried), latest.get(acknowledged)].find(
      (other) => other && other.offset > content.offset,
    );
    if (overtaken) {
      const problem = `is stored before the earlier message ${overtaken.value}`;
      yield history.anomaly(
        "reordering",
        content.value,
        problem,
        history.sends.get(overtaken.value),
        content,
        overtaken,
      );
    }
    raise(carried, content);
  }
}

/** Each consumer group is checked as a feature workload of its own. */
export function* handledWrongly(
  whole: FeatureHistory,
  { audiences, maxRetries }: EventOf<"remoting">,
): Iterable<Anomaly> {
  for (const { name, queues, orderly } of audiences) {
    const events = whole.events.flatMap((event): Event[] => {
      if (event.type === "content" || event.type === "deadLetter") return queues.includes(event.queue) ? [event] : [];
      if (event.type !== "handle") return [event];
      // A message from the retry queue counts as handled at its original place.
      const { queue, offset } = queues.includes(event.queue) ? event : (whole.contentOf.get(event.value) ?? event);
      // Two clients may both hold a queue's messages, so the order of the history counts, and not that of the epochs.
      return event.audience === name ? [{ ...event, queue, offset, epoch: 0 }] : [];
    });
    const history = new FeatureHistory(events, {
      ...whole.settings,
      audiences: [name],
      ordering: orderly ? "queue" : "none",
    });
    yield* missedOrUnwanted(history);
    yield* handledOutOfOrder(history);
    yield* earlyDeadLetters(history, maxRetries);
    if (orderly) yield* handledBackwards(whole, name);
  }
  const committed = new Set(eventsOf(whole.events, "decide").flatMap(({ value, release }) => (release ? value : [])));
  for (const handle of whole.handles) {
    if (whole.sends.get(handle.value)?.half && !committed.has(handle.value ?? -1))
      yield whole.anomaly("decision did not stand", handle.value, "was delivered, and never committed", handle);
  }
}

function* earlyDeadLetters(history: FeatureHistory, maxRetries: number): Iterable<Anomaly> {
  for (const [value, letter] of history.deadLetters) {
    const failures = history.handles.filter((handle) => handle.value === value && !handle.succeeds);
    if (failures.length <= maxRetries)
      yield history.anomaly(
        "wrong dead letter",
        value,
        `is a dead letter after ${failures.length} failures`,
        ...failures,
        letter,
      );
  }
}

/** A consumer that has begun a queue never goes back in it. */
function* handledBackwards(history: FeatureHistory, name: string): Iterable<Anomaly> {
  const handles = history.handles.filter(({ audience, consumer }) => audience === name && consumer !== "sdk");
  for (const turn of grouped(handles, ({ queue, epoch }) => `${queue}/${epoch}`)) {
    const at = turn.findIndex(({ offset }, i) => offset < (turn[i - 1]?.offset ?? 0));
    if (at > 0)
      yield history.anomaly(
        "reordering",
        turn[at]?.value ?? null,
        "was handled after a later one",
        turn[at - 1],
        turn[at],
      );
  }
}
