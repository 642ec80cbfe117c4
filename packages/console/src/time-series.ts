const SAMPLE_EVERY_MS = 2000;
/** How far back a trend goes, and how long it is kept up after it was last asked for. */
const WINDOW_MS = 15 * 60_000;
const MAX_SERIES = 100;

/** The value is null where the cluster did not answer. */
export type Sample = readonly [atMs: number, value: number | null];

interface TimeSeries {
  readonly measure: () => Promise<number>;
  samples: Sample[];
  readAtMs: number;
  measuring: boolean;
}

/** The recent past of the numbers that a user has looked at. The brokers keep none. */
export class TimeSeriesCache {
  /** The one that was asked for longest ago comes first. */
  readonly #timeSeries = new Map<string, TimeSeries>();
  readonly #timer = setInterval(() => this.#sample(), SAMPLE_EVERY_MS);

  /** `now` is the first sample of a trend that is new. */
  of(name: string, now: number, measure: () => Promise<number>): readonly Sample[] {
    const series = this.#timeSeries.get(name) ?? {
      measure,
      samples: [[Date.now(), now]],
      readAtMs: 0,
      measuring: false,
    };
    series.readAtMs = Date.now();
    this.#timeSeries.delete(name);
    this.#timeSeries.set(name, series);
    const [oldest = ""] = this.#timeSeries.keys();
    if (this.#timeSeries.size > MAX_SERIES) this.#timeSeries.delete(oldest);
    return series.samples;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #sample(): void {
    for (const [name, series] of this.#timeSeries) {
      if (Date.now() - series.readAtMs > WINDOW_MS) this.#timeSeries.delete(name);
      // Two samples close together would give a wild rate.
      else if (!series.measuring && Math.abs(Date.now() - (series.samples.at(-1)?.[0] ?? 0)) >= SAMPLE_EVERY_MS / 2)
        void extend(series);
    }
  }
}

async function extend(series: TimeSeries): Promise<void> {
  series.measuring = true;
  const value = await series.measure().catch(() => null);
  const nowMs = Date.now();
  series.samples = [...series.samples.filter(([atMs]) => atMs > nowMs - WINDOW_MS && atMs < nowMs), [nowMs, value]];
  series.measuring = false;
}

/** How fast a count has grown, per second. A count that falls belongs to a topic that was made anew. */
export function ratesOf(samples: readonly Sample[]): Sample[] {
  return samples.slice(1).map(([atMs, count], i) => {
    const [beforeMs = 0, before = null] = samples[i] ?? [];
    return [
      atMs,
      count === null || before === null || count < before ? null : ((count - before) * 1000) / (atMs - beforeMs),
    ];
  });
}
