/** Computes the time series that the HTML report draws: latency, throughput and leaders. */
import type { CheckResult } from "../checkers/check.js";
import { latenciesOf, quantile } from "../checkers/fault-effects.js";
import { grouped } from "../checkers/indexed-history.js";
import { eventsOf } from "../history/events.js";

const MAX_POINTS = 800;
const STEPS_MS = [100, 250, 500, 1000, 2000, 5000];

type Points = (number | null)[];

export interface Series {
  readonly seconds: number[];
  /** Latency by the time of the send. A point is null if no send was acknowledged. */
  readonly latency: Record<"median" | "slowest", Points>;
  readonly perSecond: Record<"acknowledged" | "delivered" | "failed", Points>;
  /** The term of each broker group's newest leader, in the row of its node. */
  readonly terms: [node: string, Points][];
  readonly faults: { readonly from: number; readonly to: number; readonly kind: string; readonly detail: string }[];
}

export function seriesOf({ history, faults, endMs }: CheckResult): Series {
  const { events } = history;
  const stepMs = STEPS_MS.find((ms) => endMs / ms <= MAX_POINTS) ?? Math.ceil(endMs / MAX_POINTS / 5000) * 5000;
  const seconds = Array.from({ length: Math.floor(endMs / stepMs) + 1 }, (_, i) => (i * stepMs) / 1000);
  const slotOf = (atMs: number): number => Math.floor(atMs / stepMs);

  const latencies = new Map(
    grouped(latenciesOf(history), ({ sentAtMs }) => slotOf(sentAtMs)).map((group) => [
      slotOf(group[0]?.sentAtMs ?? 0),
      // The axis is logarithmic.
      group.map(({ ms }) => Math.max(0.1, Math.round(ms * 10) / 10)),
    ]),
  );
  const latency = (share: number): Points => seconds.map((_, slot) => quantile(latencies.get(slot) ?? [], share));
  const rate = (type: "ack" | "deliver" | "fail"): Points => {
    const counts = seconds.map(() => 0);
    for (const { t } of eventsOf(events, type)) counts[slotOf(t)] = (counts[slotOf(t)] ?? 0) + 1000 / stepMs;
    return counts;
  };
  const leaders = eventsOf(events, "leader").toSorted((a, b) => a.t - b.t);
  const leadersByGroup = grouped(leaders, ({ group = 0 }) => group);
  const leadersBySlot = seconds.map((_, slot) =>
    leadersByGroup.map((groupLeaders) => groupLeaders.findLast(({ t }) => slotOf(t) <= slot)),
  );
  const nodes = [...new Set(leaders.map(({ node }) => node))].toSorted();
  return {
    seconds,
    latency: { median: latency(0.5), slowest: latency(1) },
    perSecond: { acknowledged: rate("ack"), delivered: rate("deliver"), failed: rate("fail") },
    terms: nodes.map((node) => [
      node,
      leadersBySlot.map((now) => now.find((leader) => leader?.node === node)?.term ?? null),
    ]),
    faults: faults.map(({ fromMs, toMs, kind, detail }) => ({ from: fromMs / 1000, to: toMs / 1000, kind, detail })),
  };
}
