/** Runs the checkers of the feature workloads, if the history has such a workload. */
import { eventsOf } from "../../history/events.js";
import type { Anomaly, Facts } from "../facts.js";
import { deliveredAfterItsAck, handledOutOfOrder, missedOrUnwanted, wrongResets, wrongRetries } from "./consuming.js";
import { type ExerciseChecker, ExerciseFacts } from "./facts.js";
import {
  brokenBatches,
  decisionsThatDidNotStand,
  earlyDeliveries,
  storedOnce,
  storedOutOfOrder,
  wrongLookUps,
  wrongTimes,
} from "./producing.js";

const CHECKERS: readonly ExerciseChecker[] = [
  storedOnce,
  storedOutOfOrder,
  wrongTimes,
  brokenBatches,
  decisionsThatDidNotStand,
  earlyDeliveries,
  wrongLookUps,
  missedOrUnwanted,
  handledOutOfOrder,
  wrongRetries,
  deliveredAfterItsAck,
  wrongResets,
];
const ENOUGH_HANDLED = 10;

export function* exerciseAnomalies({ events }: Facts): Iterable<Anomaly> {
  const [settings] = eventsOf(events, "exercise");
  if (settings === undefined) return;
  const facts = new ExerciseFacts(events, settings);
  for (const checker of CHECKERS) yield* checker(facts);
}

export function doubtsAboutExercise({ events }: Facts): string[] {
  if (eventsOf(events, "exercise").length === 0) return [];
  if (eventsOf(events, "audited").length === 0) return ["the exercise was not audited"];
  const handled = eventsOf(events, "handle").length;
  return handled < ENOUGH_HANDLED ? [`the exercise's consumers handled only ${handled} messages`] : [];
}
