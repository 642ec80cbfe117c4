/** Lists what a key workload failed to exercise. Such a run proves nothing about its feature. */
import { eventsOf } from "../../history/events.js";
import type { KeyWorkloadName } from "../../history/key-events.js";
import { groupOfQueue } from "../../history/numbering.js";
import { effectiveAttemptsOf } from "./emitting.js";
import type { KeyHistory, Stored } from "./key-history.js";

/** Whether the run did something, and what to say if it did not. */
type Requirement = readonly [met: boolean, gap: string];

const ENOUGH = 10;

const REQUIREMENTS: Readonly<Record<KeyWorkloadName, (history: KeyHistory) => Requirement[]>> = {
  resize: (history) => [
    [history.settings.groups < 2 || someKeyMoved(history, brokerGroupOf), "no key moved to another broker group"],
    [eventsOf(history.events, "groupWasReset").length > 0, "no consumer group was reset"],
    ...(["readKey", "readTopic"] as const).map((by): Requirement => [
      completeReadsOf(history, by) > 0,
      `no ${by} came to its end`,
    ]),
  ],
  pipeline: (history) => {
    const effective = [...effectiveAttemptsOf(history).values()].flat();
    const emitted = new Set<number | null>(effective.flatMap(({ outputs }) => outputs));
    const crosses = effective.some(({ input, outputs }) =>
      outputs.some((value) => brokerGroupOf(history.storedOf(value)) !== brokerGroupOf(history.storedOf(input))),
    );
    const refused = new Set(
      eventsOf(history.events, "emitted").flatMap(({ id, outcome }) => (outcome === "done" ? [] : id)),
    );
    const failed = eventsOf(history.events, "emit").filter(({ id, succeeds }) => !succeeds || refused.has(id));
    return [
      [
        effective.filter(({ input }) => emitted.has(input)).length >= ENOUGH,
        `fewer than ${ENOUGH} messages passed both stages`,
      ],
      [failed.some(({ outputs }) => outputs.length > 0), "no attempt failed after it had emitted"],
      [history.settings.groups < 2 || crosses, "nothing was emitted to another broker group"],
    ];
  },
  conditional: (history) => {
    const wins = [...history.writes.values()].filter(
      ({ value, expects }) => expects !== undefined && history.receipts.has(value),
    );
    return [
      [wins.length >= ENOUGH, `fewer than ${ENOUGH} conditional sends won`],
      [eventsOf(history.events, "written").some(({ code }) => code === "POSITION_CONFLICT"), "no send lost a conflict"],
      [completeReadsOf(history, "lastMessage") > 0, "no lastMessage was answered"],
    ];
  },
};

export function unmetRequirements(history: KeyHistory): string[] {
  const requirements: Requirement[] = [
    [someKeyMoved(history, ({ queue }) => queue), "no resize moved a key to another queue"],
    ...REQUIREMENTS[history.settings.name](history),
  ];
  return requirements.flatMap(([met, gap]) => (met ? [] : gap));
}

function brokerGroupOf(stored: Stored | undefined): number {
  return groupOfQueue(stored?.queue ?? 0);
}

function someKeyMoved({ histories }: KeyHistory, homeOf: (stored: Stored) => number): boolean {
  return histories.some((messages) => new Set(messages.map(homeOf)).size > 1);
}

function completeReadsOf({ reads }: KeyHistory, by: string): number {
  return reads.filter(({ start, end }) => start.by === by && end.complete).length;
}
