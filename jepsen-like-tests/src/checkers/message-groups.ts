/** Checks ordered delivery to RocketMQ's push consumers, which receive single messages (POP) and own no queues. */
import { type EventOf, eventsOf } from "../history/events.js";
import { type Anomaly, grouped, type IndexedHistory, type Observation, placeOf } from "./indexed-history.js";

type Delivery = EventOf<"deliver">;

/**
 * No message may be handled before the previous one of its message group. An earlier message may be handled again only
 * if it was redelivered, as when its consumer has died. The history has the deliveries of all consumers in true order.
 */
export function* messageGroupsHandledOutOfOrder(history: IndexedHistory): Iterable<Anomaly> {
  if (!history.rocketMq) return;
  const keyOf = ({ value }: Pick<Observation, "value">): string => history.sends.get(value ?? -1)?.key ?? "";
  const stored = new Map([...history.observations()].map((seen) => [placeOf(seen), seen]));
  const predecessors = new Map<string, Observation | undefined>();
  for (const group of grouped(stored.values(), keyOf)) {
    const inOrder = group.toSorted((a, b) => a.offset - b.offset);
    for (const [i, seen] of inOrder.entries()) predecessors.set(placeOf(seen), inOrder[i - 1]);
  }
  const deliveries = eventsOf(history.events, "deliver").filter((delivery) => keyOf(delivery) !== "");
  const redelivered = new Set(deliveries.filter(({ epoch }) => epoch > 1).map(placeOf));
  const handled = new Set<string>();
  for (const group of grouped(deliveries, keyOf)) {
    let furthest: Delivery | undefined;
    for (const delivery of group) {
      const place = placeOf(delivery);
      const previous = predecessors.get(place);
      const what = `on key ${keyOf(delivery)}, ${delivery.consumer} handled message ${delivery.value}`;
      if (previous !== undefined && !handled.has(placeOf(previous))) {
        const summary = `${what} when nobody had handled message ${previous.value}, which is stored before it`;
        yield { kind: "reordering", summary, evidence: [...history.evidenceOf(previous.value, previous), delivery] };
      } else if (furthest && delivery.offset < furthest.offset && handled.has(place) && !redelivered.has(place)) {
        const summary = `${what} again after message ${furthest.value}, though it was not redelivered`;
        yield { kind: "reordering", summary, evidence: [furthest, delivery] };
      }
      handled.add(place);
      if (delivery.offset > (furthest?.offset ?? -1)) furthest = delivery;
    }
  }
}
