import type { Clock, Timer } from "@ordomq/runtime";
import { logUniform, oneOf, type Random } from "../util/random.js";
import { eventually } from "../util/waiting.js";
import type { Workload } from "./workloads.js";

const MARKER_BYTES = 40;

/** For each queue, the offset of a stored marker: a message without a key, sent to show that the queue takes writes. */
export type MarkerOffsets = ReadonlyMap<number, number>;

export interface Place {
  readonly queue: number;
  readonly offset: number;
}

/** A producer that records what it does. */
export interface TrafficSender {
  /** Whether every send has ended. */
  readonly idle: boolean;
  /** Resolves with where the message is stored, or with null if that is not known. */
  send(value: number, key: string | undefined, bytes: number): Promise<Place | null>;
}

/** Generates the main traffic of a run: it decides which sender sends what, and when. */
export class Traffic {
  readonly #workload: Workload;
  readonly #senders: readonly TrafficSender[];
  readonly #clock: Clock;
  readonly #random: Random;
  #nextValue = 1;
  #timer: Timer | null = null;

  constructor(workload: Workload, senders: readonly TrafficSender[], clock: Clock, random: Random) {
    this.#workload = workload;
    this.#senders = senders;
    this.#clock = clock;
    this.#random = random;
  }

  get idle(): boolean {
    return this.#senders.every((sender) => sender.idle);
  }

  /** Sends `rate` messages a second, about `burstSize` at a time, whether or not they are answered. */
  start(rate: number, burstSize: number): void {
    const startedAtMs = this.#clock.now();
    let sent = 0;
    const tick = (): void => {
      const due = Math.floor(((this.#clock.now() - startedAtMs) * rate) / 1000);
      // After a stall of this process, at most one second of sends is made up.
      this.burst(Math.min(rate, due - sent));
      sent = due;
      this.#timer = this.#clock.after((2000 * burstSize * this.#random()) / rate, tick);
    };
    tick();
  }

  stop(): void {
    this.#timer?.cancel();
  }

  burst(count: number): void {
    const { keys, bodyBytes } = this.#workload;
    const sender = oneOf(this.#random, this.#senders);
    for (let i = 0; i < count; i++) {
      const key = keys === 0 ? undefined : `k${Math.floor(this.#random() * keys)}`;
      void sender.send(this.#nextValue++, key, logUniform(this.#random, ...bodyBytes));
    }
  }

  /** Sends markers without a key until each queue has stored one. Returns null if that takes longer than `limitMs`. */
  async sendMarkers(limitMs: number): Promise<MarkerOffsets | null> {
    const { queues } = this.#workload;
    const markers = new Map<number, number>();
    const round = async (): Promise<boolean> => {
      const sender = oneOf(this.#random, this.#senders);
      const sends = Array.from({ length: queues }, () => sender.send(this.#nextValue++, undefined, MARKER_BYTES));
      for (const place of await Promise.all(sends)) {
        if (place !== null) markers.set(place.queue, Math.max(place.offset, markers.get(place.queue) ?? 0));
      }
      return markers.size === queues;
    };
    return (await eventually(this.#clock, limitMs, round)) ? markers : null;
  }
}
