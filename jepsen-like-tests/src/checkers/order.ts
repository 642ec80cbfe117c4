/** Checks strict order: within a key, across producers, and with no gap until the key is resumed. */
import type { Event, EventOf } from "../history/events.js";
import { type Anomaly, type IndexedHistory, type Observation, placeOf } from "./indexed-history.js";

function placesOf(history: IndexedHistory): Map<number | null, Observation> {
  const places = new Map<number | null, Observation>();
  for (const seen of history.observations()) if (!places.has(seen.value)) places.set(seen.value, seen);
  return places;
}

function producerKeyOf({ producer, key }: EventOf<"send" | "resumed">): string {
  return JSON.stringify([producer, key]);
}

/**
 * A message must be stored after every message of its key that was already acknowledged, and after its producer's
 * earlier ones. RocketMQ's clients have only the first guarantee, since a send that failed may be stored later.
 */
export function* reorderings(history: IndexedHistory): Iterable<Anomaly> {
  const places = placesOf(history);
  const lastOfProducerKey = new Map<string, Observation>();
  const furthestAcked = new Map<string | null | undefined, Observation>();
  for (const event of history.events) {
    const place = "value" in event ? places.get(event.value) : undefined;
    if (place === undefined) continue;
    if (event.type === "ack") {
      const key = history.sends.get(event.value)?.key;
      if (place.offset > (furthestAcked.get(key)?.offset ?? -1)) furthestAcked.set(key, place);
    }
    if (event.type !== "send" || event.key === null) continue;
    const earlier = [lastOfProducerKey.get(producerKeyOf(event)), furthestAcked.get(event.key)].find(
      (other) => other !== undefined && (other.queue !== place.queue || other.offset > place.offset),
    );
    if (!history.rocketMq) lastOfProducerKey.set(producerKeyOf(event), place);
    if (earlier === undefined) continue;
    yield {
      kind: "reordering",
      summary: `on key ${event.key}, message ${earlier.value} came first and is at ${placeOf(earlier)}, but message ${event.value} is at ${placeOf(place)}`,
      evidence: [...history.evidenceOf(earlier.value, earlier), ...history.evidenceOf(event.value, place)],
    };
  }
}

/**
 * Finds a stored message that follows a missing one of its key. RocketMQ's clients are exempt, since they may continue
 * after a failed send.
 */
export function* gaps(history: IndexedHistory): Iterable<Anomaly> {
  if (history.rocketMq) return;
  const places = placesOf(history);
  const holes = new Map<string, EventOf<"send">>();
  for (const event of history.events) {
    if (event.type === "resumed") holes.delete(producerKeyOf(event));
    if (event.type !== "send" || event.key === null) continue;
    const place = places.get(event.value);
    const hole = holes.get(producerKeyOf(event));
    if (place === undefined) {
      // Only a complete read of a replica shows that a message of unknown outcome is not stored.
      const absent = history.replicas.size > 0 || history.refusals.has(event.value);
      if (absent && hole === undefined) holes.set(producerKeyOf(event), event);
    } else if (hole !== undefined) {
      holes.delete(producerKeyOf(event));
      const refusal: Event[] = [history.refusals.get(hole.value) ?? []].flat();
      yield {
        kind: "gap within a key",
        summary: `on key ${event.key}, message ${event.value} is stored and the earlier message ${hole.value} is not, with no resume between`,
        evidence: [hole, ...refusal, ...history.evidenceOf(event.value, place)],
      };
    }
  }
}
