/** Finds out which faults had a visible effect, since a run in which the faults changed nothing proves nothing. */
import { eventsOf } from "../history/events.js";
import type { IndexedHistory } from "./indexed-history.js";

/** The effects of a fault can show this long after it has ended. */
const EFFECT_WINDOW_MS = 1000;
/** A send counts as slow if it took `factor` times the run's first quartile, and at least `ms`. */
const SLOW_SEND = { factor: 10, ms: 100 } as const;

export interface FaultSpan {
  readonly kind: string;
  readonly detail: string;
  readonly fromMs: number;
  readonly toMs: number;
  /** What happened during the fault, or just after it. The list is empty if the fault had no effect. */
  readonly effects: readonly string[];
}

export interface Latency {
  readonly sentAtMs: number;
  readonly ms: number;
}

export function latenciesOf({ events, sends }: IndexedHistory): Latency[] {
  return eventsOf(events, "ack").flatMap(({ t, value }) => {
    const send = sends.get(value);
    return send === undefined ? [] : { sentAtMs: send.t, ms: t - send.t };
  });
}

/** Returns the quantile `share`, from 0 to 1, or null if there are no numbers. */
export function quantile(numbers: readonly number[], share: number): number | null {
  return Float64Array.from(numbers).toSorted()[Math.max(0, Math.ceil(share * numbers.length) - 1)] ?? null;
}

export function faultSpansOf(history: IndexedHistory, endMs: number): FaultSpan[] {
  const { events } = history;
  const latencies = latenciesOf(history);
  const usualMs =
    quantile(
      latencies.map(({ ms }) => ms),
      0.25,
    ) ?? 0;
  const limitMs = Math.max(SLOW_SEND.ms, SLOW_SEND.factor * usualMs);
  const candidates: [effect: string, timesMs: number[]][] = [
    ["new leader", eventsOf(events, "leader").map(({ t }) => t)],
    ["slow sends", latencies.filter(({ ms }) => ms > limitMs).map(({ sentAtMs }) => sentAtMs + limitMs)],
    ["sends failed", eventsOf(events, "fail").map(({ t }) => t)],
    ["queues reassigned", eventsOf(events, "grant").map(({ t }) => t)],
    ["membership changed", eventsOf(events, "member").map(({ t }) => t)],
    ["snapshot installed", eventsOf(events, "checkpoint").map(({ t }) => t)],
    ["store repaired", eventsOf(events, "repair").map(({ t }) => t)],
  ];
  const readBackFromMs = eventsOf(events, "readingBegins")[0]?.t ?? Infinity;
  const ends = new Map(eventsOf(events, "faultEnd").map(({ id, t }) => [id, t]));
  return eventsOf(events, "fault").map(({ id, kind, detail, t: fromMs }) => {
    const toMs = ends.get(id) ?? endMs;
    const during = (atMs: number): boolean =>
      atMs >= fromMs && atMs <= Math.min(toMs + EFFECT_WINDOW_MS, readBackFromMs);
    return {
      kind,
      detail,
      fromMs,
      toMs,
      effects: candidates.flatMap(([effect, timesMs]) => (timesMs.some(during) ? effect : [])),
    };
  });
}
