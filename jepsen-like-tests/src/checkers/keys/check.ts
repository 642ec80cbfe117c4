/** Runs the checkers of the key workloads, if the history has such a workload. */
import { type Event, eventsOf } from "../../history/events.js";
import type { KeyWorkloadName } from "../../history/key-events.js";
import type { Anomaly, IndexedHistory } from "../indexed-history.js";
import { consumedOutOfOrder } from "./consuming.js";
import { unmetRequirements } from "./coverage.js";
import { emittedOnce, emittedOutOfOrder } from "./emitting.js";
import { type KeyChecker, KeyHistory } from "./key-history.js";
import { notLinearizable } from "./linearizability.js";
import { wrongHistories } from "./reading.js";
import { lostOrRepeated, topicsThatDiffer, writtenOutOfOrder, wrongPositions } from "./storing.js";

const SHARED: readonly KeyChecker[] = [lostOrRepeated, wrongPositions, writtenOutOfOrder, topicsThatDiffer];
const CHECKERS: Readonly<Record<KeyWorkloadName, readonly KeyChecker[]>> = {
  resize: [...SHARED, consumedOutOfOrder, wrongHistories],
  pipeline: [...SHARED, emittedOnce, emittedOutOfOrder],
  conditional: [...SHARED, notLinearizable],
};

/** Every checker needs the stored messages, so a history without them is null too. */
function keyHistoryOf(events: readonly Event[]): KeyHistory | null {
  const [settings] = eventsOf(events, "keyWorkload");
  return settings === undefined || eventsOf(events, "audited").length === 0 ? null : new KeyHistory(events, settings);
}

export function* keyAnomalies({ events }: IndexedHistory): Iterable<Anomaly> {
  const history = keyHistoryOf(events);
  if (history !== null) for (const checker of CHECKERS[history.settings.name]) yield* checker(history);
}

export function keyCoverageGaps({ events }: IndexedHistory): string[] {
  const history = keyHistoryOf(events);
  if (history !== null) return unmetRequirements(history);
  return eventsOf(events, "keyWorkload").length === 0 ? [] : ["the key workload's topics were not read back"];
}
