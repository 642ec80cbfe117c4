/** Checks what the consumers of a feature workload received against what its topics contain. */
import { type EventOf, eventsOf } from "../../history/events.js";
import { type Anomaly, grouped, placeOf } from "../indexed-history.js";
import type { FeatureHistory } from "./feature-history.js";

type Handle = EventOf<"handle">;

/** A paused consumer can continue after its successor has begun, so only the epochs give the true order. */
function byEpoch(handles: readonly Handle[]): Handle[] {
  return handles.toSorted((a, b) => a.epoch - b.epoch);
}

function deliveryOf(event: EventOf<"handle" | "aborted">): string {
  return `${event.audience} ${placeOf(event)} ${event.epoch} ${event.attempt}`;
}

/**
 * Each consumer group, or broadcasting instance, must handle every message that passes its filter, unless the message
 * was dead-lettered or a reset skipped it.
 */
export function* missedOrUnwanted(history: FeatureHistory): Iterable<Anomaly> {
  const stored = new Map(history.contents.map((content) => [placeOf(content), content]));
  for (const handle of history.handles) {
    const { value } = handle;
    const content = stored.get(placeOf(handle));
    if (history.sends.get(value)?.wanted !== true) {
      yield history.anomaly(
        history.sends.has(value) ? "filter ignored" : "corrupt message",
        value,
        "should have reached no consumer",
        handle,
      );
    } else if (content !== undefined && content.value !== value) {
      yield history.anomaly(
        "inconsistent offsets",
        value,
        `was delivered from ${placeOf(handle)}, which holds another`,
        handle,
        content,
      );
    }
  }
  const resets = eventsOf(history.events, "reset");
  const skippedBeforeMs = Math.max(0, ...resets.map(({ toMs }) => (history.clockUnreliable ? Infinity : toMs)));
  const handled = new Set(
    history.handles.filter(({ succeeds }) => succeeds).map((handle) => `${handle.audience} ${placeOf(handle)}`),
  );
  // A workload with a retry limit redrives every dead letter, so none is exempt.
  const exempt = history.settings.maxRetries === null ? history.deadLetters : new Map();
  for (const audience of history.audited ? history.settings.audiences : []) {
    for (const content of history.contents) {
      const { value, storedAtMs } = content;
      if (handled.has(`${audience} ${placeOf(content)}`) || exempt.has(value) || storedAtMs < skippedBeforeMs) continue;
      if (history.sends.get(value)?.wanted)
        yield history.anomaly("never delivered", value, `was never handled by ${audience}`, content);
    }
  }
}

/** A handler may begin only once every earlier message of its queue, or key, has been handled or dead-lettered. */
export function* handledOutOfOrder(history: FeatureHistory): Iterable<Anomaly> {
  const { ordering } = history.settings;
  if (ordering === "none" || !history.audited) return;
  const orderingGroupOf = ({ queue, value }: { queue: number; value: number | null }): string =>
    `${queue}/${ordering === "key" ? history.sends.get(value)?.key : ""}`;
  const due = history.contents.filter(
    ({ value }) => history.sends.get(value)?.wanted && !history.deadLetters.has(value),
  );
  const orderingGroups = new Map(
    grouped(due, orderingGroupOf).map((contents) => [contents[0] && orderingGroupOf(contents[0]), contents]),
  );
  for (const handles of grouped(history.handles, (handle) => `${handle.audience}/${orderingGroupOf(handle)}`)) {
    let done = 0;
    for (const handle of byEpoch(handles)) {
      const next = orderingGroups.get(orderingGroupOf(handle))?.[done];
      if (next !== undefined && next.offset < handle.offset) {
        yield history.anomaly("reordering", handle.value, `was handled before message ${next.value}`, next, handle);
        break;
      }
      if (handle.succeeds && next?.offset === handle.offset) done++;
    }
  }
}

/**
 * The attempt number must rise by one with each failure, even across a failover. A retry must wait for its delay, and
 * the retry limit must hold.
 *
 * A consumer that must give up a queue aborts its slow handlers of unordered messages. If a failover then undoes the move,
 * it gets each of those messages again with the same epoch and attempt.
 */
export function* wrongRetries(history: FeatureHistory): Iterable<Anomaly> {
  const { maxRetries, retryDelayMs } = history.settings;
  const kind = "wrong retry";
  const hasResets = history.events.some(({ type }) => type === "reset");
  const pulled = retryDelayMs === 0;
  const aborted = history.settings.ordering === "none" ? eventsOf(history.events, "aborted").map(deliveryOf) : [];
  const counted = history.settings.pop ? [] : history.handles;
  for (const handles of grouped(counted, (handle) => `${handle.audience} ${placeOf(handle)}`)) {
    const sorted = byEpoch(handles);
    const failures = handles.filter(({ succeeds }) => !succeeds).length;
    for (const [i, handle] of sorted.entries()) {
      const { value, attempt, epoch } = handle;
      const last = sorted[i - 1];
      // A pull consumer's lease on a message can also expire while the consumer is paused.
      if (attempt > Math.min(maxRetries ?? Infinity, pulled ? handles.length - 1 : failures) + 1) {
        yield history.anomaly(kind, value, `was delivered as attempt ${attempt}, after ${failures} failures`, handle);
      }
      const redriven = maxRetries !== null && attempt === 1 && (history.deadLetters.has(value) || !history.audited);
      if (last === undefined || hasResets || redriven) continue;
      if (deliveryOf(last) === deliveryOf(handle) && aborted.includes(deliveryOf(last))) {
        aborted.splice(aborted.indexOf(deliveryOf(last)), 1);
        continue;
      }
      if (attempt < last.attempt + Number(epoch === last.epoch)) {
        yield history.anomaly(
          kind,
          value,
          `was delivered as attempt ${attempt} after attempt ${last.attempt}`,
          last,
          handle,
        );
      } else if (epoch === last.epoch && handle.wallMs - last.wallMs < retryDelayMs - 1 && !history.clockUnreliable) {
        yield history.anomaly(
          "delivered early",
          value,
          `was retried after ${handle.wallMs - last.wallMs} ms`,
          last,
          handle,
        );
      }
    }
  }
  for (const letter of eventsOf(history.events, "deadLetter")) {
    const { value, attempts } = letter;
    const first = history.deadLetters.get(value);
    if (first !== letter) yield history.anomaly("duplicate", value, "is a dead letter twice", first, letter);
    const content = history.contentOf.get(value);
    if (
      content === undefined ||
      placeOf(content) !== placeOf(letter) ||
      attempts !== (maxRetries ?? attempts - 1) + 1
    ) {
      yield history.anomaly(
        "wrong dead letter",
        value,
        `is a dead letter from ${placeOf(letter)} after ${attempts} attempts`,
        content,
        letter,
      );
    }
  }
}

export function* deliveredAfterItsAck(history: FeatureHistory): Iterable<Anomaly> {
  const confirmed = new Map<number | null, EventOf<"confirmed">>();
  for (const event of eventsOf(history.events, "confirmed", "handle")) {
    const ack = confirmed.get(event.value);
    if (event.type === "confirmed") confirmed.set(event.value, event);
    else if (ack !== undefined && event.epoch >= ack.epoch) {
      yield history.anomaly(
        "progress moved backwards",
        event.value,
        "was redelivered after its ack was committed",
        ack,
        event,
      );
    }
  }
}

/**
 * A reset must move each queue to the first message stored at or after the requested time. Every message from there on
 * must be handled after the reset.
 */
export function* wrongResets(history: FeatureHistory): Iterable<Anomaly> {
  const events =
    history.audited && !history.clockUnreliable ? eventsOf(history.events, "reset", "wasReset", "handle") : [];
  const resets = eventsOf(events, "reset");
  const answers = new Map(eventsOf(events, "wasReset").map((answer) => [answer.id, answer]));
  const lastHandled = new Map(events.flatMap((event, i) => (event.type === "handle" ? [[placeOf(event), i]] : [])));
  for (const reset of resets) {
    const answer = answers.get(reset.id);
    const beganAt = events.indexOf(reset);
    // A later reset, or one whose outcome is unknown, may have skipped ahead.
    const fromMs = Math.max(...resets.filter(({ id }) => id >= reset.id || !answers.has(id)).map(({ toMs }) => toMs));
    for (const { queue, offset } of answer?.places ?? []) {
      const wrong = history.contents.find((content) => {
        if (content.queue !== queue) return false;
        if (content.storedAtMs >= reset.toMs !== content.offset >= offset) return true;
        return content.storedAtMs >= fromMs && (lastHandled.get(placeOf(content)) ?? -1) < beganAt;
      });
      if (wrong)
        yield history.anomaly(
          "wrong reset",
          wrong.value,
          "is on the wrong side of a reset, or was not redelivered",
          reset,
          answer,
          wrong,
        );
    }
  }
}
