/** Checks that each consumer group gets every key in order, across queues, broker groups and resets. */
import { type EventOf, eventsOf } from "../../history/events.js";
import type { Anomaly } from "../indexed-history.js";
import type { KeyHistory, Stored } from "./key-history.js";
import { Passes } from "./passes.js";

type Consumed = EventOf<"consumed">;

export function* consumedOutOfOrder(history: KeyHistory): Iterable<Anomaly> {
  const deliveries = eventsOf(history.events, "consumed");
  for (const audience of history.settings.audiences) {
    const own = deliveries.filter((delivery) => delivery.audience === audience);
    const passes = new Passes(history, audience);
    yield* checkAudience(history, audience, own, passes);
  }
}

function* checkAudience(
  history: KeyHistory,
  audience: string,
  deliveries: readonly Consumed[],
  passes: Passes,
): Iterable<Anomaly> {
  /** For each message, the last pass in which a handler succeeded. */
  const handledIn = new Map<Stored, number>();
  const highestEpochs = new Map<Stored, number>();
  const furthest = new Map<string, { readonly stored: Stored; readonly delivery: Consumed }>();
  for (const delivery of deliveries) {
    const { value, epoch } = delivery;
    const stored = history.storedOf(value);
    // A consumer that was paused can go on after its successor has begun. Its results are ignored.
    if (stored === undefined || epoch < (highestEpochs.get(stored) ?? 0)) continue;
    highestEpochs.set(stored, epoch);
    const { pass, certain } = passes.of(stored, delivery);
    if (delivery.succeeds) handledIn.set(stored, Math.max(pass, handledIn.get(stored) ?? 0));
    if (!certain) continue;

    for (const earlier of history.before(value)) {
      if ((handledIn.get(earlier) ?? -1) >= pass) break;
      if (passes.skips(earlier, pass, delivery)) continue;
      yield history.anomaly(
        "reordering",
        value,
        `reached ${audience} before message ${earlier.value}`,
        earlier,
        delivery,
      );
      break;
    }
    // Within a queue a redelivery goes back. A key leaves a queue only once its messages there are acknowledged.
    const ahead = furthest.get(`${pass} ${stored.key}`);
    if (ahead === undefined || ahead.stored.position < stored.position)
      furthest.set(`${pass} ${stored.key}`, { stored, delivery });
    else if (ahead.stored.queue !== stored.queue) {
      const problem = `reached ${audience} after message ${ahead.stored.value}, which a later queue holds`;
      yield history.anomaly("reordering", value, problem, ahead.stored, ahead.delivery, delivery);
    }
  }
  for (const stored of history.stored) {
    if (passes.requires(stored, handledIn.get(stored) ?? -1))
      yield history.anomaly("never delivered", stored.value, `was not handled by ${audience}`, passes.last);
  }
}
