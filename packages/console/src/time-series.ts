/** This module samples the numbers that the console's charts show, because the brokers keep no history of them. */
import { LRUCache } from "lru-cache";

const SAMPLE_EVERY_MS = 2000;
/** A series covers this much time. It is also dropped once nobody has read it for this long. */
const WINDOW_MS = 15 * 60_000;
const MAX_SERIES = 100;

/** The value is null if the cluster did not answer. */
export type Sample = readonly [atMs: number, value: number | null];

interface TimeSeries {
  readonly measure: () => Promise<number>;
  samples: Sample[];
  measuring: boolean;
}

/** Holds the series that one user has read recently, and adds a sample to each every two seconds. */
export class TimeSeriesCache {
  readonly #series = new LRUCache<string, TimeSeries>({ max: MAX_SERIES, ttl: WINDOW_MS, updateAgeOnGet: true });
  readonly #timer = setInterval(() => this.#sampleAll(), SAMPLE_EVERY_MS);

  /** Returns the samples of a series. A new series starts with `current`, and gets its later samples from `measure`. */
  of(name: string, current: number, measure: () => Promise<number>): readonly Sample[] {
    let series = this.#series.get(name);
    if (series === undefined) {
      series = { measure, samples: [[Date.now(), current]], measuring: false };
      this.#series.set(name, series);
    }
    return series.samples;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #sampleAll(): void {
    this.#series.purgeStale();
    for (const series of this.#series.values()) {
      // Two samples close together would give an erratic rate.
      const sinceLastMs = Math.abs(Date.now() - (series.samples.at(-1)?.[0] ?? 0));
      if (!series.measuring && sinceLastMs >= SAMPLE_EVERY_MS / 2) void addSample(series);
    }
  }
}

async function addSample(series: TimeSeries): Promise<void> {
  series.measuring = true;
  const value = await series.measure().catch(() => null);
  const nowMs = Date.now();
  series.samples = [...series.samples.filter(([atMs]) => atMs > nowMs - WINDOW_MS && atMs < nowMs), [nowMs, value]];
  series.measuring = false;
}

/**
 * Turns samples of a counter into rates per second. The rate is null where the counter fell, as it does when its topic
 * is recreated.
 */
export function ratesOf(samples: readonly Sample[]): Sample[] {
  return samples.slice(1).map(([atMs, count], i) => {
    const [beforeMs = 0, before = null] = samples[i] ?? [];
    return [
      atMs,
      count === null || before === null || count < before ? null : ((count - before) * 1000) / (atMs - beforeMs),
    ];
  });
}
