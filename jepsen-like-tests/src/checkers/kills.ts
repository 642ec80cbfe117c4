/**
 * A run whose only fault is `kill-each` is meant to show that clients survive the loss of any node. This file finds the
 * reasons why such a run did not show that.
 */
import { eventsOf } from "../history/events.js";
import type { FaultSpan } from "./bites.js";
import type { Facts } from "./facts.js";

export function doubtsAboutKills(facts: Facts, nodes: readonly string[], kills: readonly FaultSpan[]): string[] {
  if (kills.length === 0 || kills.some(({ kind }) => kind !== "kill-each")) return [];
  const firstKills = new Map(kills.toReversed().map(({ detail, fromMs }) => [detail, fromMs]));
  const spared = nodes.filter((node) => !firstKills.has(node));
  if (spared.length > 0) return [`not every node was killed: ${spared.join(", ")}`];
  const doubts = kills.some(({ effects }) => effects.includes("new leader")) ? [] : ["no kill brought a new leader"];
  const producers = new Set([...facts.sends.values()].map(({ producer }) => producer));
  const acked = facts.receipts.flatMap(({ value }) => facts.sends.get(value ?? -1) ?? []);
  const deliveries = eventsOf(facts.events, "deliver");
  for (const [i, { detail, fromMs }] of kills.entries()) {
    const ensued = ({ t }: { t: number }): boolean => t > fromMs && t < (kills[i + 1]?.fromMs ?? Infinity);
    const served = new Set(acked.filter(ensued).map(({ producer }) => producer));
    const idle = [...producers].filter((producer) => !served.has(producer));
    if (!deliveries.some(ensued)) idle.push("the consumers");
    if (idle.length > 0) doubts.push(`${idle.join(", ")} did not go on after kill ${i + 1}, of ${detail}`);
  }
  // One consumer can do the work of both, and hide that the other is stuck on a node that has died.
  const allKilledAtMs = Math.max(...firstKills.values());
  const survivors = new Set(deliveries.filter(({ t }) => t > allKilledAtMs).map(({ consumer }) => consumer));
  if (survivors.size < 2) doubts.push("fewer than two consumers handled messages once every node had been killed");
  return doubts;
}
