/** Checks strict order: within a key, across producers, and with no gap until the key is resumed. */
import type { Event, EventOf } from "../history/events.js";
import { type Anomaly, type Facts, placeOf, type Sighting } from "./facts.js";

function placesOf(facts: Facts): Map<number | null, Sighting> {
  const places = new Map<number | null, Sighting>();
  for (const seen of facts.sightings()) if (!places.has(seen.value)) places.set(seen.value, seen);
  return places;
}

function laneOf({ producer, key }: EventOf<"send" | "resumed">): string {
  return JSON.stringify([producer, key]);
}

/**
 * A message must be stored after every message of its key that was already acknowledged, and after its producer's
 * earlier ones. RocketMQ's clients have only the first guarantee, since a send that failed may be stored later.
 */
export function* reorderings(facts: Facts): Iterable<Anomaly> {
  const places = placesOf(facts);
  const lastOfLane = new Map<string, Sighting>();
  const furthestAcked = new Map<string | null | undefined, Sighting>();
  for (const event of facts.events) {
    const place = "value" in event ? places.get(event.value) : undefined;
    if (place === undefined) continue;
    if (event.type === "ack") {
      const key = facts.sends.get(event.value)?.key;
      if (place.offset > (furthestAcked.get(key)?.offset ?? -1)) furthestAcked.set(key, place);
    }
    if (event.type !== "send" || event.key === null) continue;
    const earlier = [lastOfLane.get(laneOf(event)), furthestAcked.get(event.key)].find(
      (other) => other !== undefined && (other.queue !== place.queue || other.offset > place.offset),
    );
    if (!facts.rocketMq) lastOfLane.set(laneOf(event), place);
    if (earlier === undefined) continue;
    yield {
      kind: "reordering",
      summary: `on key ${event.key}, message ${earlier.value} came first and is at ${placeOf(earlier)}, but message ${event.value} is at ${placeOf(place)}`,
      evidence: [...facts.about(earlier.value, earlier), ...facts.about(event.value, place)],
    };
  }
}

/**
 * Finds a stored message that follows a missing one of its key. RocketMQ's clients may continue after a failed send.
 */
export function* gaps(facts: Facts): Iterable<Anomaly> {
  if (facts.rocketMq) return;
  const places = placesOf(facts);
  const holes = new Map<string, EventOf<"send">>();
  for (const event of facts.events) {
    if (event.type === "resumed") holes.delete(laneOf(event));
    if (event.type !== "send" || event.key === null) continue;
    const place = places.get(event.value);
    const hole = holes.get(laneOf(event));
    if (place === undefined) {
      // Only a complete read of a replica shows that a message of unknown outcome is not stored.
      const absent = facts.replicas.size > 0 || facts.refusals.has(event.value);
      if (absent && hole === undefined) holes.set(laneOf(event), event);
    } else if (hole !== undefined) {
      holes.delete(laneOf(event));
      const refusal: Event[] = [facts.refusals.get(hole.value) ?? []].flat();
      yield {
        kind: "gap within a key",
        summary: `on key ${event.key}, message ${event.value} is stored and the earlier message ${hole.value} is not, with no resume between`,
        evidence: [hole, ...refusal, ...facts.about(event.value, place)],
      };
    }
  }
}
