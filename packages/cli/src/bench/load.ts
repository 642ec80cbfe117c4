/** This module generates send load against any broker, and measures throughput and latency. */
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "@ordomq/protocol";
import { build, type Histogram } from "hdr-histogram-js";

/** At a fixed rate, a send waits while this many are in flight. The wait counts toward its latency. */
const MAX_IN_FLIGHT = 100_000;

/**
 * Sends message number `n`, which was due at `dueAtMs` on `performance.now()`, and resolves once it is acknowledged.
 */
export type Sender = (n: number, dueAtMs: number) => Promise<unknown>;

/** The load keeps a fixed number of sends in flight (closed loop), or starts `rate` sends per second (open loop). */
export type LoadProfile = { readonly inFlight: number } | { readonly rate: number };

export interface Percentiles {
  readonly p50: number;
  readonly p90: number;
  readonly p99: number;
  readonly p999: number;
  readonly max: number;
}

/** Records latencies to three significant digits. */
export class LatencyHistogram {
  readonly #microseconds: Histogram = build({ numberOfSignificantValueDigits: 3, bitBucketSize: 64 });

  get count(): number {
    return this.#microseconds.totalCount;
  }

  /** The values are in milliseconds. */
  get percentiles(): Percentiles {
    const at = (percent: number): number => this.#microseconds.getValueAtPercentile(percent) / 1000;
    return { p50: at(50), p90: at(90), p99: at(99), p999: at(99.9), max: at(100) };
  }

  record(ms: number): void {
    this.#microseconds.recordValue(Math.max(0, Math.round(ms * 1000)));
  }
}

/** Sends from its construction until `stop` is called, `limit` messages are sent, or a send fails. */
export class LoadGenerator {
  readonly latencies = new LatencyHistogram();
  /** Resolves once sending has stopped and every send has settled. */
  readonly done: Promise<void>;
  /** The longest time between two acknowledgements. The caller may reset it. */
  longestGapMs = 0;
  /** The time at which the most recently acknowledged send was due. */
  lastDueAtMs = 0;
  failed = 0;
  firstFailure: string | null = null;
  readonly #send: Sender;
  readonly #startedAtMs = performance.now();
  #lastAckAtMs = this.#startedAtMs;
  #sent = 0;
  #limit: number;

  constructor(send: Sender, profile: LoadProfile, limit: number = Infinity) {
    this.#send = send;
    this.#limit = limit;
    this.done = "rate" in profile ? this.#atRate(profile.rate) : this.#inLoops(profile.inFlight);
  }

  /** Acknowledged sends per second, from the start of the load to the latest acknowledgement. */
  get rate(): number {
    return (this.latencies.count * 1000) / (this.#lastAckAtMs - this.#startedAtMs) || 0;
  }

  stop(): Promise<void> {
    this.#limit = 0;
    return this.done;
  }

  async #inLoops(count: number): Promise<void> {
    const loop = async (): Promise<void> => {
      while (this.#sent < this.#limit) {
        const dueAtMs = performance.now();
        try {
          await this.#send(this.#sent++, dueAtMs);
          this.#onAck(dueAtMs);
        } catch (error) {
          this.#onFailure(error);
        }
      }
    };
    await Promise.all(Array.from({ length: count }, loop));
  }

  async #atRate(rate: number): Promise<void> {
    const unanswered = (): number => this.#sent - this.latencies.count - this.failed;
    const nextDueAtMs = (): number => this.#startedAtMs + (this.#sent * 1000) / rate;
    for (; this.#sent < this.#limit || unanswered() > 0; await sleep(1)) {
      for (
        const nowMs = performance.now();
        this.#sent < this.#limit && nextDueAtMs() <= nowMs && unanswered() < MAX_IN_FLIGHT;
      ) {
        const dueAtMs = nextDueAtMs();
        this.#send(this.#sent++, dueAtMs).then(
          () => this.#onAck(dueAtMs),
          (error: unknown) => this.#onFailure(error),
        );
      }
    }
  }

  #onAck(dueAtMs: number): void {
    const nowMs = performance.now();
    this.latencies.record(nowMs - dueAtMs);
    this.longestGapMs = Math.max(this.longestGapMs, nowMs - this.#lastAckAtMs);
    this.lastDueAtMs = dueAtMs;
    this.#lastAckAtMs = nowMs;
  }

  #onFailure(error: unknown): void {
    this.failed++;
    this.firstFailure ??= messageOf(error);
    this.#limit = 0;
  }
}
