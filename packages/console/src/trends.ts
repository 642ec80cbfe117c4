const SAMPLE_EVERY_MS = 2000;
/** How far back a trend goes, and how long it is kept up after it was last asked for. */
const SPAN_MS = 15 * 60_000;
const MAX_TRENDS = 100;

/** The value is null where the cluster did not answer. */
export type Sample = readonly [atMs: number, value: number | null];

interface Trend {
  readonly measure: () => Promise<number>;
  samples: Sample[];
  askedAtMs: number;
  measuring: boolean;
}

/** The recent past of the numbers that a user has looked at. The brokers keep none. */
export class Trends {
  /** The one that was asked for longest ago comes first. */
  readonly #trends = new Map<string, Trend>();
  readonly #timer = setInterval(() => this.#sample(), SAMPLE_EVERY_MS);

  /** `now` is the first sample of a trend that is new. */
  of(name: string, now: number, measure: () => Promise<number>): readonly Sample[] {
    const trend = this.#trends.get(name) ?? { measure, samples: [[Date.now(), now]], askedAtMs: 0, measuring: false };
    trend.askedAtMs = Date.now();
    this.#trends.delete(name);
    this.#trends.set(name, trend);
    const [oldest = ""] = this.#trends.keys();
    if (this.#trends.size > MAX_TRENDS) this.#trends.delete(oldest);
    return trend.samples;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #sample(): void {
    for (const [name, trend] of this.#trends) {
      if (Date.now() - trend.askedAtMs > SPAN_MS) this.#trends.delete(name);
      // Two samples close together would give a wild rate.
      else if (!trend.measuring && Math.abs(Date.now() - (trend.samples.at(-1)?.[0] ?? 0)) >= SAMPLE_EVERY_MS / 2)
        void extend(trend);
    }
  }
}

async function extend(trend: Trend): Promise<void> {
  trend.measuring = true;
  const value = await trend.measure().catch(() => null);
  const nowMs = Date.now();
  trend.samples = [...trend.samples.filter(([atMs]) => atMs > nowMs - SPAN_MS && atMs < nowMs), [nowMs, value]];
  trend.measuring = false;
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
