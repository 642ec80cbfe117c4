/** Runs every checker on a history, and decides whether the run passes, fails or is inconclusive. */
import { eventsOf, type History } from "../history/events.js";
import { archiveCoverageGaps } from "./archives.js";
import { backlogAnomalies, backlogCoverageGaps } from "./backlogs.js";
import { runnerAnomalies, twoLeadersInATerm } from "./cluster.js";
import {
  acksFromFencedOwners,
  neverDelivered,
  pollSkips,
  progressMovingBackwards,
  skipsBetweenAssignments,
} from "./delivery.js";
import { earlyExpiries, startsMovingBackwards, unacknowledgedExpiries } from "./expiry.js";
import { type FaultSpan, faultSpansOf } from "./fault-effects.js";
import { featureAnomalies, featureCoverageGaps } from "./features/check.js";
import { type Anomaly, type Checker, IndexedHistory } from "./indexed-history.js";
import { keyAnomalies, keyCoverageGaps } from "./keys/check.js";
import { killCoverageGaps } from "./kill-coverage.js";
import { messageGroupsHandledOutOfOrder } from "./message-groups.js";
import { gaps, reorderings } from "./order.js";
import { remotingAnomalies, remotingCoverageGaps } from "./remoting/check.js";
import {
  corruptMessages,
  duplicates,
  inconsistentOffsets,
  lostTopicsAndGroups,
  lostWrites,
  refusedWritesSeen,
  replicasThatDiffer,
  wrongSizes,
} from "./storage.js";

const CHECKERS: readonly Checker[] = [
  lostWrites,
  lostTopicsAndGroups,
  duplicates,
  refusedWritesSeen,
  corruptMessages,
  inconsistentOffsets,
  replicasThatDiffer,
  wrongSizes,
  reorderings,
  gaps,
  pollSkips,
  skipsBetweenAssignments,
  messageGroupsHandledOutOfOrder,
  progressMovingBackwards,
  acksFromFencedOwners,
  neverDelivered,
  earlyExpiries,
  unacknowledgedExpiries,
  startsMovingBackwards,
  featureAnomalies,
  keyAnomalies,
  backlogAnomalies,
  remotingAnomalies,
  twoLeadersInATerm,
  runnerAnomalies,
];

const EXAMPLES_PER_KIND = 50;
/**
 * Between the start of its first fault and the end of its last, a run needs at least `count` acknowledged sends, and at
 * least `share` of the number of sends made in that time.
 */
const ENOUGH_ACKED = { count: 50, share: 0.05 } as const;

export interface Finding {
  readonly kind: string;
  readonly count: number;
  readonly examples: readonly Anomaly[];
}

export interface CheckResult {
  readonly verdict: "pass" | "fail" | "inconclusive";
  readonly findings: readonly Finding[];
  /** What the run failed to cover. Any gap makes a run without anomalies inconclusive. */
  readonly coverageGaps: readonly string[];
  readonly faults: readonly FaultSpan[];
  readonly endMs: number;
  readonly history: IndexedHistory;
}

export function check({ header, events }: History): CheckResult {
  const history = new IndexedHistory(events);
  const byKind = new Map<string, { kind: string; count: number; examples: Anomaly[] }>();
  for (const checker of CHECKERS) {
    for (const anomaly of checker(history)) {
      const finding = byKind.get(anomaly.kind) ?? { kind: anomaly.kind, count: 0, examples: [] };
      if (++finding.count <= EXAMPLES_PER_KIND) finding.examples.push(anomaly);
      byKind.set(anomaly.kind, finding);
    }
  }
  const endMs = events.reduce((latest, { t }) => Math.max(latest, t), 0);
  const faults = faultSpansOf(history, endMs);
  const coverageGaps = coverageGapsOf(history, header.nodes, faults);
  const verdict = byKind.size > 0 ? "fail" : coverageGaps.length > 0 ? "inconclusive" : "pass";
  return { verdict, findings: [...byKind.values()], coverageGaps, faults, endMs, history };
}

function coverageGapsOf(
  history: IndexedHistory,
  initialMembers: readonly string[],
  faults: readonly FaultSpan[],
): string[] {
  const coverageGaps: string[] = [];
  const fromMs = faults[0]?.fromMs ?? 0;
  const toMs = faults.reduce((latest, fault) => Math.max(latest, fault.toMs), faults.length === 0 ? Infinity : 0);
  const during = ({ t }: { t: number }): boolean => t >= fromMs && t <= toMs;
  const sent = [...history.sends.values()].filter(during).length;
  const acked = history.receipts.filter(({ event }) => during(event)).length;
  if (acked < Math.max(ENOUGH_ACKED.count, ENOUGH_ACKED.share * sent)) {
    coverageGaps.push(`too few sends were acknowledged during the faults: ${acked} of ${sent}`);
  }
  if (faults.every(({ effects }) => effects.length === 0)) coverageGaps.push("no fault had any effect");
  const nodes = new Set(initialMembers);
  for (const { node, change } of eventsOf(history.events, "member")) nodes[change === "added" ? "add" : "delete"](node);
  const unread = [...nodes].filter((node) => !history.replicas.has(node));
  if (!history.ended || history.events.some(({ type }) => type === "interrupted"))
    coverageGaps.push("the run was cut short");
  else if (unread.length > 0 || history.replicas.size === 0)
    coverageGaps.push(`not every replica was read back: ${unread.join(", ")}`);
  return [
    ...coverageGaps,
    ...killCoverageGaps(history, initialMembers, faults),
    ...featureCoverageGaps(history),
    ...keyCoverageGaps(history),
    ...backlogCoverageGaps(history),
    ...remotingCoverageGaps(history),
    ...archiveCoverageGaps(history),
  ];
}
