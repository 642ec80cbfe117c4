import {
  type Ack,
  type AckResult,
  type ConsumerHello,
  type Failure,
  isDeadLetterTopic,
  LIMITS,
  orderingGroupOf,
  type QueueAssignment,
  RETRY_DEFAULTS,
} from "@ordomq/protocol";
import { RangeSet } from "@ordomq/runtime";
import type { LeaderContext } from "../../leader/leader-context.js";
import { inBackground } from "../../leader/leadership.js";
import { delayOfLevel } from "../../produce/validate-batch.js";
import type { QueueConsumeState } from "../../state/queue-consume-state.js";
import type { SubscriptionName } from "../../state/subscriptions.js";
import { nullIfDeleted } from "../../storage/message-reader.js";
import { subscriptionOf } from "../membership/subscribe.js";

const FAILURES_PER_ENTRY = 1000;
export const DEAD_LETTER_BYTES_IN_FLIGHT = 1024 * 1024;

/** Each is called as the entry is applied, before any later one. */
export interface AckListener {
  onAcked(assignment: QueueAssignment, result: AckResult): void;
  onFailed(failure: Failure): void;
}

/**
 * Commits what one consumer reports, and decides when a failed message comes again or becomes a dead letter.
 * Reports gather while the last ones commit, so a consumer has one round in flight however fast it works.
 */
export class AckCommitter {
  readonly #leader: LeaderContext;
  readonly #hello: ConsumerHello;
  readonly #name: SubscriptionName;
  readonly #listener: AckListener;
  readonly #defaultOrdering: boolean;
  readonly #acks = new Map<string, QueueAssignment & { readonly offsets: RangeSet }>();
  readonly #failures: Failure[] = [];
  #waitingRanges = 0;
  #running = false;

  /** `defaultOrdering` says that the consumer itself chose no ordering, whatever its group has inherited. */
  constructor(leader: LeaderContext, hello: ConsumerHello, listener: AckListener, defaultOrdering: boolean = true) {
    this.#defaultOrdering = defaultOrdering;
    this.#leader = leader;
    this.#hello = hello;
    this.#name = subscriptionOf(hello);
    this.#listener = listener;
  }

  /** The ranges and failures that wait for the next round. */
  get backlog(): number {
    return this.#acks.size + this.#waitingRanges + this.#failures.length;
  }

  acknowledge({ queueId, epoch }: QueueAssignment, ranges: readonly number[]): void {
    const key = `${queueId}/${epoch}`;
    const waiting = this.#acks.get(key) ?? { queueId, epoch, offsets: new RangeSet() };
    this.#acks.set(key, waiting);
    this.#waitingRanges -= waiting.offsets.ranges;
    waiting.offsets.addAll(ranges);
    this.#waitingRanges += waiting.offsets.ranges;
    this.#wake();
  }

  fail(failure: Failure): void {
    const delayMs = Math.min(LIMITS.delayMs, failure.delayMs ?? this.#defaultDelayMs(failure));
    this.#failures.push({ ...failure, delayMs, reason: failure.reason.slice(0, LIMITS.reasonLength) });
    this.#wake();
  }

  /** A group that did not ask for order is orderly only for the messages that have one. */
  #isOrderly({ keyHash }: Failure): boolean {
    const ordering = this.#hello.options?.ordering ?? "concurrent";
    const asked =
      !this.#defaultOrdering || this.#leader.leadership.state.groups.get(this.#name.group)?.settings.orderly === true;
    return asked ? ordering !== "concurrent" : orderingGroupOf(ordering, keyHash) !== 0;
  }

  /** A dead letter does not become one again, or a group that fails on them would copy them for ever. */
  #maxRetries(failure: Failure): number {
    if (isDeadLetterTopic(this.#name.topic)) return Infinity;
    const { settings } = this.#leader.leadership.state.groups.get(this.#name.group) ?? {};
    const usual = this.#isOrderly(failure) ? Infinity : RETRY_DEFAULTS.maxRetries;
    return settings?.maxRetries ?? this.#hello.maxRetries ?? usual;
  }

  #defaultDelayMs(failure: Failure): number {
    const { delayLevelsMs } = this.#leader.context.config;
    return this.#isOrderly(failure)
      ? RETRY_DEFAULTS.orderlyRetryMs
      : delayOfLevel(RETRY_DEFAULTS.firstRetryLevel + failure.attempt - 1, delayLevelsMs);
  }

  #wake(): void {
    if (this.#running) return;
    this.#running = true;
    inBackground(this.#run(), this.#leader.context.halt);
  }

  async #run(): Promise<void> {
    // The rest of the request joins this round.
    await Promise.resolve();
    while (this.backlog > 0) {
      const acks = [...this.#acks.values()].map(({ offsets, ...assignment }) => ({
        ...assignment,
        nextOffset: 0,
        ranges: offsets.take(),
      }));
      const failures = this.#failures.splice(0, FAILURES_PER_ENTRY);
      this.#acks.clear();
      this.#waitingRanges = 0;
      const exhausted = new Set(failures.filter((failure) => failure.attempt > this.#maxRetries(failure)));
      await this.#commit(
        acks,
        failures.filter((failure) => !exhausted.has(failure)),
      );
      await this.#deadLetter([...exhausted]);
    }
    this.#running = false;
  }

  async #commit(acks: Ack[], failures: Failure[]): Promise<void> {
    if (acks.length + failures.length === 0) return;
    const value = { ...this.#name, consumerId: this.#hello.consumerId, acks, failures };
    await this.#leader.leadership.commitThen({ $case: "acknowledge", value }, () => {
      for (const ack of acks) this.#reportAck(ack, ack.ranges);
      for (const failure of failures) this.#reportFailure(failure);
    });
  }

  async #deadLetter(failures: readonly Failure[]): Promise<void> {
    const { leadership, reader } = this.#leader;
    const { group, topic, instance } = this.#name;
    const letters: [Failure, Buffer][] = [];
    const commit = ([failure, record]: [Failure, Buffer]): Promise<void> => {
      const { queueId, epoch, offset, attempt: attempts, reason } = failure;
      const origin = { topic, instance, queueId, offset, attempts, reason };
      const value = { group, origin, consumerId: this.#hello.consumerId, epoch, requestId: "" };
      return leadership.commitThen({ $case: "deadLetter", value }, () => this.#reportFailure(failure), record);
    };
    let bytes = 0;
    const read = async ({ queueId, offset }: Failure): Promise<Buffer> =>
      (await reader.message(reader.queue(topic, queueId), offset)).records;
    for (const failure of failures) {
      // The topic may have been made anew since the report. A read beyond its end would pass for damage to the index.
      const exists = this.#owns(failure) && failure.offset < reader.endOf({ topic, queueId: failure.queueId });
      const records = exists ? await read(failure).catch(nullIfDeleted) : null;
      if (records === null) this.#reportFailure(failure);
      else letters.push([failure, Buffer.from(records)]);
      if ((bytes += records?.length ?? 0) < DEAD_LETTER_BYTES_IN_FLIGHT && failure !== failures.at(-1)) continue;
      await Promise.all(letters.splice(0).map(commit));
      bytes = 0;
    }
  }

  #reportAck(assignment: QueueAssignment, ranges: number[]): void {
    const fenced = !this.#owns(assignment);
    this.#listener.onAcked(assignment, {
      committedOffset: this.#progressOf(assignment)?.committedOffset ?? 0,
      ranges: fenced ? [] : ranges,
      fenced,
    });
  }

  #reportFailure(failure: Failure): void {
    if (this.#owns(failure)) this.#listener.onFailed(failure);
    else this.#reportAck(failure, []);
  }

  #owns(assignment: QueueAssignment): boolean {
    return this.#progressOf(assignment)?.isOwnedBy(this.#hello.consumerId, assignment.epoch) === true;
  }

  #progressOf({ queueId }: QueueAssignment): QueueConsumeState | undefined {
    return this.#leader.leadership.state.subscriptions.queues(this.#name)[queueId];
  }
}
