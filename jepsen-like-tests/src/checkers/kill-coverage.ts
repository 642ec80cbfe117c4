/**
 * A run whose only fault is `kill-each` is meant to show that clients survive the loss of any node. This file lists
 * what such a run failed to cover.
 */
import { eventsOf } from "../history/events.js";
import type { FaultSpan } from "./fault-effects.js";
import type { IndexedHistory } from "./indexed-history.js";

export function killCoverageGaps(
  history: IndexedHistory,
  nodes: readonly string[],
  kills: readonly FaultSpan[],
): string[] {
  if (kills.length === 0 || kills.some(({ kind }) => kind !== "kill-each")) return [];
  const firstKills = new Map(kills.toReversed().map(({ detail, fromMs }) => [detail, fromMs]));
  const notKilled = nodes.filter((node) => !firstKills.has(node));
  if (notKilled.length > 0) return [`not every node was killed: ${notKilled.join(", ")}`];
  const coverageGaps = kills.some(({ effects }) => effects.includes("new leader"))
    ? []
    : ["no kill caused an election"];
  const producers = new Set([...history.sends.values()].map(({ producer }) => producer));
  const acked = history.receipts.flatMap(({ value }) => history.sends.get(value ?? -1) ?? []);
  const deliveries = eventsOf(history.events, "deliver");
  for (const [i, { detail, fromMs }] of kills.entries()) {
    const isAfterKill = ({ t }: { t: number }): boolean => t > fromMs && t < (kills[i + 1]?.fromMs ?? Infinity);
    const served = new Set(acked.filter(isAfterKill).map(({ producer }) => producer));
    const idle = [...producers].filter((producer) => !served.has(producer));
    if (!deliveries.some(isAfterKill)) idle.push("the consumers");
    if (idle.length > 0) coverageGaps.push(`${idle.join(", ")} made no progress after kill ${i + 1}, of ${detail}`);
  }
  // One consumer can do the work of both, and hide that the other is stuck on a node that has died.
  const allKilledAtMs = Math.max(...firstKills.values());
  const survivors = new Set(deliveries.filter(({ t }) => t > allKilledAtMs).map(({ consumer }) => consumer));
  if (survivors.size < 2)
    coverageGaps.push("fewer than two consumers handled messages once every node had been killed");
  return coverageGaps;
}
