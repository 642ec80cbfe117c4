import { slotOfKey } from "@ordomq/protocol";
import type { Recorder } from "../../history/events.js";
import type { Place, TrafficSender } from "../traffic.js";
import { ROCKETMQ } from "../workloads.js";
import type { ProducerThread } from "./producer-thread.js";

/** The most sends that may wait in one message group. Further messages are not sent. */
const MAX_WAITING = 8;
const CODE_CHARS = 120;

interface SendChain {
  last: Promise<unknown>;
  length: number;
}

/** Sends as RocketMQ's FIFO messages require: each send of a message group waits for the previous one to end. */
export class FifoSender implements TrafficSender {
  readonly #producer: ProducerThread;
  readonly #record: Recorder;
  readonly #chains = new Map<string, SendChain>();

  constructor(producer: ProducerThread, record: Recorder) {
    this.#producer = producer;
    this.#record = record;
  }

  get idle(): boolean {
    return this.#chains.size === 0;
  }

  /**
   * A receipt names no queue, so the queue is computed from the message group. A message without a key therefore gets a
   * message group of its own.
   */
  async send(value: number, key: string | undefined, bytes: number): Promise<Place | null> {
    const group = key ?? `only-${value}`;
    const chain = this.#chains.get(group) ?? { last: Promise.resolve(), length: 0 };
    if (chain.length >= MAX_WAITING) return null;
    const sent = chain.last.then(() => this.#sendNow(value, group, bytes));
    chain.last = sent;
    chain.length++;
    this.#chains.set(group, chain);
    const place = await sent;
    if (--chain.length === 0) this.#chains.delete(group);
    return place;
  }

  async #sendNow(value: number, key: string, bytes: number): Promise<Place | null> {
    this.#record({ type: "send", producer: this.#producer.name, key, value });
    const outcome = await this.#producer.send({ value, key, bytes });
    if ("error" in outcome) {
      // The error is that of the last attempt, and says nothing of the earlier ones.
      this.#record({ type: "fail", value, outcome: "unknown", code: outcome.error.slice(0, CODE_CHARS) });
      return null;
    }
    const place = { queue: slotOfKey(key, ROCKETMQ.queues), offset: outcome.offset };
    this.#record({ type: "ack", value, ...place });
    return place;
  }
}
