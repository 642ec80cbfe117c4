/** Runs the checkers of the workload `remoting`, and says what a run of it has failed to cover. */
import { type Event, eventsOf } from "../../history/events.js";
import { FeatureHistory } from "../features/feature-history.js";
import { overriddenDecisions, storedOnce } from "../features/producing.js";
import type { Anomaly, IndexedHistory } from "../indexed-history.js";
import { lostOffsets, missingMembers, twoLockHolders } from "./coordination.js";
import { handledWrongly, sendsOutOfOrder } from "./messages.js";

const ENOUGH_HANDLED = 5;

export function* remotingAnomalies({ events }: IndexedHistory): Iterable<Anomaly> {
  const [plan] = eventsOf(events, "remoting");
  if (plan === undefined) return;
  const history = new FeatureHistory(events, {
    type: "exercise",
    t: plan.t,
    audiences: [],
    ordering: "none",
    maxRetries: null,
    retryDelayMs: 0,
  });
  yield* storedOnce(history);
  yield* overriddenDecisions(history);
  yield* sendsOutOfOrder(history);
  yield* handledWrongly(history, plan);
  yield* twoLockHolders(events);
  yield* lostOffsets(events);
  yield* missingMembers(events, plan.memberMs);
}

export function remotingCoverageGaps({ events }: IndexedHistory): string[] {
  const [plan] = eventsOf(events, "remoting");
  if (plan === undefined) return [];
  if (eventsOf(events, "audited").length === 0) return ["the classic clients' topics were not read back"];
  const handles = eventsOf(events, "handle").filter(({ consumer }) => consumer !== "sdk");
  const idle = plan.audiences.filter(
    ({ name }) => handles.filter(({ audience }) => audience === name).length < ENOUGH_HANDLED,
  );
  const retried = plan.audiences.some(({ name, queues }) =>
    handles.some(({ audience, queue }) => audience === name && !queues.includes(queue)),
  );
  return [
    ...idle.map(({ name }) => `the classic consumers of ${name} handled fewer than ${ENOUGH_HANDLED} messages`),
    ...(retried ? [] : ["no message came from a retry queue"]),
    ...(committedAny(events) ? [] : ["no transaction of a classic client was committed"]),
  ];
}

function committedAny(events: readonly Event[]): boolean {
  return eventsOf(events, "decide").some(({ release }) => release);
}
