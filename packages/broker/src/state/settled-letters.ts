import { type DiscardDeadLetters, type SettledLetters as SavedLetters } from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import type { QueueConsumeState } from "./queue-consume-state.js";
import { refused, type Result } from "./result.js";
import type { SubscriptionName, Subscriptions } from "./subscriptions.js";
import type { Topics } from "./topics.js";

/** From this log format on, the state knows the settled dead letters, and the letter of each redriven message. */
export const LETTERS_FORMAT = 7;
/** Settling some dead letters and not others leaves gaps, and each gap takes space in the state. */
const MAX_RANGES = 100_000;

/**
 * Records which dead letters have been consumed or discarded. Retention may take those, as it may the redriven ones.
 * A subscription's own offsets cannot tell, since they also pass what it has skipped, and go when it is deleted.
 */
export class SettledLetters {
  readonly #topics: Topics;
  readonly #subscriptions: Subscriptions;
  readonly #byTopic: Map<string, RangeSet>;

  constructor(topics: Topics, subscriptions: Subscriptions, saved: readonly SavedLetters[]) {
    this.#topics = topics;
    this.#subscriptions = subscriptions;
    this.#byTopic = new Map(saved.map(({ topic, ranges }) => [topic, new RangeSet(ranges)]));
  }

  save(): SavedLetters[] {
    return [...this.#byTopic].map(([topic, { bounds }]) => ({ topic, ranges: [...bounds] }));
  }

  /** The settled offsets of a dead-letter topic, as pairs of a first offset and the offset after the last. */
  rangesOf(topic: string): readonly number[] {
    return this.#byTopic.get(topic)?.bounds ?? [];
  }

  has(topic: string, offset: number): boolean {
    return this.#byTopic.get(topic)?.has(offset) ?? false;
  }

  /** Applies the acks of a subscription to a dead-letter topic. What they finish is consumed, apart from `filtered`. */
  consume(name: SubscriptionName, filtered: readonly number[], acknowledge: () => Result): Result {
    const [queue] = this.#subscriptions.queues(name);
    if (queue === undefined) return acknowledge();
    const before = finishedIn(queue);
    const result = acknowledge();
    const consumed = finishedIn(queue);
    consumed.deleteAll(before.bounds);
    consumed.deleteAll(filtered);
    this.#add(name.topic, consumed.bounds);
    return result;
  }

  discard({ topic, topicId, ranges }: DiscardDeadLetters): Result {
    const [start] = this.#topics.get(topic, topicId)?.queueStarts ?? [];
    if (start === undefined) return { kind: "discarded", count: 0 };
    const added = new RangeSet(ranges);
    added.delete(0, start);
    added.deleteAll(this.rangesOf(topic));
    if (this.#add(topic, added.bounds)) return { kind: "discarded", count: added.count };
    const problem = `the discarded and consumed letters of ${topic} are scattered over ${MAX_RANGES} ranges`;
    return refused("LIMIT_EXCEEDED", `${problem}; discard or redrive the oldest ones first`);
  }

  /** The topic's letters before `start` have expired, or with Infinity, the topic has been deleted. */
  forgetBefore(topic: string, start: number): void {
    const settled = this.#byTopic.get(topic);
    settled?.delete(0, start);
    if (settled?.empty === true) this.#byTopic.delete(topic);
  }

  /** Returns false if a range was left out for lack of space. Its letters stay held. */
  #add(topic: string, bounds: readonly number[]): boolean {
    const settled = this.#byTopic.get(topic) ?? new RangeSet();
    let complete = true;
    for (const [from, to] of RangeSet.pairs(bounds)) {
      if (settled.ranges < MAX_RANGES || settled.has(from - 1) || settled.has(to)) settled.add(from, to);
      else complete = false;
    }
    if (!settled.empty) this.#byTopic.set(topic, settled);
    return complete;
  }
}

function finishedIn({ acked, pending }: QueueConsumeState): RangeSet {
  const finished = new RangeSet(acked.bounds);
  for (const offset of pending.keys()) finished.delete(offset);
  return finished;
}
