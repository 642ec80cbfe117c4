/** This module collects a server's metrics, and renders them for Prometheus. */
import { Counter, Gauge, Histogram, Registry } from "prom-client";

export type Labels = Readonly<Record<string, string>>;
export type Sample = readonly [labels: Labels, value: number | boolean];

/** The current values of all series of one metric. */
export interface MetricFamily {
  readonly kind: "gauge" | "counter";
  readonly name: string;
  readonly help: string;
  readonly samples: readonly Sample[];
}

export const CONTENT_TYPE: string = Registry.PROMETHEUS_CONTENT_TYPE;
const BUCKETS_SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];
/** Observations are recorded this many at a time. prom-client takes several times as long for each one that comes alone. */
const OBSERVATIONS_PER_BATCH = 128;
/** Each probe wakes the process, and an idle server does little else. */
const LOOP_PROBE_MS = 200;

export function gauge(name: string, help: string, samples: readonly Sample[]): MetricFamily {
  return { kind: "gauge", name, help, samples };
}

export function counter(name: string, help: string, samples: readonly Sample[]): MetricFamily {
  return { kind: "counter", name, help, samples };
}

/**
 * A server's metrics, including those of its process. Only histograms are kept between scrapes, so a series disappears
 * with the thing that it describes, and no scrape changes what another sees. prom-client's default metrics are not
 * used, because each scrape resets them.
 */
export class Metrics {
  readonly #histograms = new Registry();
  readonly #labels: Labels;
  readonly #version: string;
  readonly #loopProbe: NodeJS.Timeout;

  /** `labels` identify the server. They are added to its histograms and to its process metrics. */
  constructor(labels: Labels, version: string) {
    this.#labels = labels;
    this.#version = version;
    this.#histograms.setDefaultLabels(labels);
    const observe = this.latency("ordomq_event_loop_delay_seconds", "How late the event loop ran a timer");
    let dueAtMs = performance.now() + LOOP_PROBE_MS;
    this.#loopProbe = setInterval(() => {
      const nowMs = performance.now();
      observe(Math.max(0, nowMs - dueAtMs));
      dueAtMs = nowMs + LOOP_PROBE_MS;
    }, LOOP_PROBE_MS).unref();
  }

  /** Adds a histogram, and returns the function that records an observation in it. */
  latency(name: string, help: string): (elapsedMs: number) => void {
    const unrecordedMs: number[] = [];
    const collect = (): void => {
      for (const ms of unrecordedMs.splice(0)) histogram.observe(ms / 1000);
    };
    const histogram = new Histogram({ name, help, buckets: BUCKETS_SECONDS, registers: [this.#histograms], collect });
    return (elapsedMs): void => {
      if (unrecordedMs.push(elapsedMs) === OBSERVATIONS_PER_BATCH) collect();
    };
  }

  /** Renders `families`, the process metrics and the histograms in Prometheus's text format. */
  async render(families: readonly MetricFamily[], ready: boolean): Promise<string> {
    const registry = new Registry();
    for (const { kind, name, help, samples } of [...families, ...this.#processFamilies(ready)]) {
      const options = { name, help, labelNames: Object.keys(samples[0]?.[0] ?? {}), registers: [registry] };
      const metric = kind === "gauge" ? new Gauge(options) : new Counter(options);
      // Without label names, prom-client would create one series with the value 0.
      if (samples.length === 0) metric.remove();
      for (const [labels, value] of samples) metric.inc(labels, Number(value));
    }
    return `${await registry.metrics()}\n${await this.#histograms.metrics()}`;
  }

  close(): void {
    clearInterval(this.#loopProbe);
  }

  #processFamilies(ready: boolean): MetricFamily[] {
    const labels = this.#labels;
    const { user, system } = process.cpuUsage();
    const { rss, heapUsed } = process.memoryUsage();
    return [
      gauge("ordomq_build_info", "Always 1", [[{ ...labels, version: this.#version }, 1]]),
      gauge("ordomq_ready", "1 while /readyz answers 200", [[labels, ready]]),
      counter("process_cpu_seconds_total", "User and system CPU time", [[labels, (user + system) / 1e6]]),
      gauge("process_resident_memory_bytes", "Resident memory", [[labels, rss]]),
      gauge("process_start_time_seconds", "When the process started", [[labels, performance.timeOrigin / 1000]]),
      gauge("nodejs_heap_size_used_bytes", "JavaScript heap in use", [[labels, heapUsed]]),
    ];
  }
}
