/** Runs every checker on a history, and decides whether the run passes, fails or is inconclusive. */
import { eventsOf, type History } from "../history/events.js";
import { type FaultSpan, faultSpansOf } from "./bites.js";
import {
  acksFromFencedOwners,
  neverDelivered,
  pollSkips,
  progressMovingBackwards,
  skipsBetweenLeases,
} from "./delivery.js";
import { doubtsAboutExercise, exerciseAnomalies } from "./exercise/check.js";
import { earlyExpiries, startsMovingBackwards } from "./expiry.js";
import { type Anomaly, type Checker, Facts } from "./facts.js";
import { troubles, twoLeadersInATerm } from "./group.js";
import { doubtsAboutKills } from "./kills.js";
import { groupsHandledOutOfOrder } from "./message-groups.js";
import { gaps, reorderings } from "./order.js";
import {
  corruptMessages,
  duplicates,
  inconsistentOffsets,
  lostTopicsAndGroups,
  lostWrites,
  refusedWritesSeen,
  replicasThatDiffer,
} from "./storage.js";

const CHECKERS: readonly Checker[] = [
  lostWrites,
  lostTopicsAndGroups,
  duplicates,
  refusedWritesSeen,
  corruptMessages,
  inconsistentOffsets,
  replicasThatDiffer,
  reorderings,
  gaps,
  pollSkips,
  skipsBetweenLeases,
  groupsHandledOutOfOrder,
  progressMovingBackwards,
  acksFromFencedOwners,
  neverDelivered,
  earlyExpiries,
  startsMovingBackwards,
  exerciseAnomalies,
  twoLeadersInATerm,
  troubles,
];

const EXAMPLES_PER_KIND = 50;
/**
 * From the start of its first fault to the end of its last, a run needs this many acknowledged sends, and this share of
 * all its sends.
 */
const ENOUGH_ACKED = { count: 50, share: 0.05 } as const;

export interface Finding {
  readonly kind: string;
  readonly count: number;
  readonly examples: readonly Anomaly[];
}

export interface Judgement {
  readonly verdict: "pass" | "fail" | "inconclusive";
  readonly findings: readonly Finding[];
  /** What the run failed to cover. Any gap makes a run without anomalies inconclusive. */
  readonly doubts: readonly string[];
  readonly faults: readonly FaultSpan[];
  readonly endMs: number;
  readonly facts: Facts;
}

export function check({ header, events }: History): Judgement {
  const facts = new Facts(events);
  const byKind = new Map<string, { kind: string; count: number; examples: Anomaly[] }>();
  for (const checker of CHECKERS) {
    for (const anomaly of checker(facts)) {
      const finding = byKind.get(anomaly.kind) ?? { kind: anomaly.kind, count: 0, examples: [] };
      if (++finding.count <= EXAMPLES_PER_KIND) finding.examples.push(anomaly);
      byKind.set(anomaly.kind, finding);
    }
  }
  const endMs = events.reduce((latest, { t }) => Math.max(latest, t), 0);
  const faults = faultSpansOf(facts, endMs);
  const doubts = doubtsAbout(facts, header.nodes, faults);
  const verdict = byKind.size > 0 ? "fail" : doubts.length > 0 ? "inconclusive" : "pass";
  return { verdict, findings: [...byKind.values()], doubts, faults, endMs, facts };
}

function doubtsAbout(facts: Facts, founders: readonly string[], faults: readonly FaultSpan[]): string[] {
  const doubts: string[] = [];
  const fromMs = faults[0]?.fromMs ?? 0;
  const toMs = faults.reduce((latest, fault) => Math.max(latest, fault.toMs), faults.length === 0 ? Infinity : 0);
  const during = ({ t }: { t: number }): boolean => t >= fromMs && t <= toMs;
  const sent = [...facts.sends.values()].filter(during).length;
  const acked = facts.receipts.filter(({ event }) => during(event)).length;
  if (acked < Math.max(ENOUGH_ACKED.count, ENOUGH_ACKED.share * sent)) {
    doubts.push(`too little was acknowledged while the faults went on: ${acked} sends, with ${sent} made`);
  }
  if (faults.every(({ effects }) => effects.length === 0)) doubts.push("no fault had any effect");
  const nodes = new Set(founders);
  for (const { node, change } of eventsOf(facts.events, "member")) nodes[change === "added" ? "add" : "delete"](node);
  const unread = [...nodes].filter((node) => !facts.replicas.has(node));
  if (!facts.ended || facts.events.some(({ type }) => type === "interrupted")) doubts.push("the run was cut short");
  else if (unread.length > 0 || facts.replicas.size === 0)
    doubts.push(`not every replica was read back: ${unread.join(", ")}`);
  return [...doubts, ...doubtsAboutKills(facts, founders, faults), ...doubtsAboutExercise(facts)];
}
