/** Runs the checkers of the feature workloads, if the history has such a workload. */
import { eventsOf } from "../../history/events.js";
import type { Anomaly, IndexedHistory } from "../indexed-history.js";
import { deliveredAfterItsAck, handledOutOfOrder, missedOrUnwanted, wrongResets, wrongRetries } from "./consuming.js";
import { type FeatureChecker, FeatureHistory } from "./feature-history.js";
import {
  brokenBatches,
  earlyDeliveries,
  overriddenDecisions,
  storedOnce,
  storedOutOfOrder,
  wrongLookUps,
  wrongTimes,
} from "./producing.js";

const CHECKERS: readonly FeatureChecker[] = [
  storedOnce,
  storedOutOfOrder,
  wrongTimes,
  brokenBatches,
  overriddenDecisions,
  earlyDeliveries,
  wrongLookUps,
  missedOrUnwanted,
  handledOutOfOrder,
  wrongRetries,
  deliveredAfterItsAck,
  wrongResets,
];
const ENOUGH_HANDLED = 10;

export function* featureAnomalies({ events }: IndexedHistory): Iterable<Anomaly> {
  const [settings] = eventsOf(events, "exercise");
  if (settings === undefined) return;
  const history = new FeatureHistory(events, settings);
  for (const checker of CHECKERS) yield* checker(history);
}

export function featureCoverageGaps({ events }: IndexedHistory): string[] {
  if (eventsOf(events, "exercise").length === 0) return [];
  if (eventsOf(events, "audited").length === 0) return ["the feature workload's topics were not read back"];
  const handled = eventsOf(events, "handle").length;
  return handled < ENOUGH_HANDLED ? [`the feature workload's consumers handled only ${handled} messages`] : [];
}
