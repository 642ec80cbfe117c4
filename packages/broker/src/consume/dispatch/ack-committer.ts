import type { Ack, AckResult, Failure, QueueAssignment } from "@ordomq/protocol";
import { RangeSet, type Timer } from "@ordomq/runtime";
import type { LeaderContext } from "../../leader/leader-context.js";
import { inBackground } from "../../leader/leadership.js";
import type { ClientId } from "../../leader/work-scheduler.js";
import type { QueueConsumeState } from "../../state/queue-consume-state.js";
import type { SubscriptionName } from "../../state/subscriptions.js";
import { nullIfDeleted } from "../../storage/message-reader.js";

const FAILURES_PER_ENTRY = 1000;
/**
 * While an owner's window is still being filled, its acks are committed only this often. The owner does not need their
 * room yet, and an entry costs the three nodes as much as delivering a few hundred messages does.
 */
const GATHER_MS = 10;
/** The work of proposing and applying each part of a batch, in the scheduler's units. */
const WORK = { batch: 30, ack: 5, range: 1, failure: 10, deadLetter: 100 } as const;
export const DEAD_LETTER_BYTES_IN_FLIGHT = 1024 * 1024;

/** Each method is called while the log entry that it reports is applied, before any later entry. */
export interface AckListener {
  /** Whether messages are being read for the owner. Call the committer's `wake` when this turns false. */
  readonly reading: boolean;
  onAcked(assignment: QueueAssignment, result: AckResult): void;
  /** The message awaits its retry, or has become a dead letter. */
  onFailed(failure: Failure): void;
}

/**
 * Commits the acks, failures and dead letters of one queue owner to the log. New ones accumulate while the previous
 * batch commits, so an owner has at most one batch in flight, however fast it works.
 */
export class AckCommitter {
  readonly #leader: LeaderContext;
  readonly #client: ClientId;
  readonly #name: SubscriptionName;
  readonly #consumerId: string;
  readonly #listener: AckListener | undefined;
  readonly #acks = new Map<string, QueueAssignment & { readonly offsets: RangeSet }>();
  readonly #failures: { readonly failure: Failure; readonly next: "retry" | "deadLetter" }[] = [];
  #waitingRanges = 0;
  #running = false;
  #lastBatchAtMs = -Infinity;
  #gatherTimer: Timer | null = null;

  constructor(
    leader: LeaderContext,
    client: ClientId,
    name: SubscriptionName,
    consumerId: string,
    listener?: AckListener,
  ) {
    this.#leader = leader;
    this.#client = client;
    this.#name = name;
    this.#consumerId = consumerId;
    this.#listener = listener;
  }

  /** The number of ranges and failures that wait for the next batch. */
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
    this.wake();
  }

  fail(failure: Failure, next: "retry" | "deadLetter"): void {
    this.#failures.push({ failure, next });
    this.wake();
  }

  /** Starts the next batch, unless one is in flight or the acks may gather for longer. */
  wake(): void {
    if (this.#running || this.backlog === 0) return;
    const { clock } = this.#leader.context;
    const waitMs = this.#lastBatchAtMs + GATHER_MS - clock.now();
    if (waitMs > 0 && this.#failures.length === 0 && this.#listener?.reading === true) {
      this.#gatherTimer ??= clock.after(waitMs, () => this.#startBatch());
    } else {
      this.#startBatch();
    }
  }

  #startBatch(): void {
    this.#gatherTimer?.cancel();
    this.#gatherTimer = null;
    this.#lastBatchAtMs = this.#leader.context.clock.now();
    this.#running = true;
    // The task never runs at once, so the other acks and failures of the caller's request join this batch.
    this.#leader.scheduler.enqueue("consume", this.#client, () => {
      const failures = Math.min(FAILURES_PER_ENTRY, this.#failures.length);
      const work = WORK.batch + WORK.ack * this.#acks.size + WORK.range * this.#waitingRanges + WORK.failure * failures;
      inBackground(this.#commitBatch(), this.#leader.context.halt);
      return work;
    });
  }

  async #commitBatch(): Promise<void> {
    const acks = [...this.#acks.values()].map(({ queueId, epoch, offsets }) => ({
      queueId,
      epoch,
      nextOffset: 0,
      ranges: offsets.take(),
    }));
    const failures = this.#failures.splice(0, FAILURES_PER_ENTRY);
    this.#acks.clear();
    this.#waitingRanges = 0;
    const retries = failures.flatMap(({ failure, next }) => (next === "retry" ? failure : []));
    const deadLetters = failures.flatMap(({ failure, next }) => (next === "deadLetter" ? failure : []));
    await this.#commit(acks, retries);
    if (deadLetters.length > 0) await this.#deadLetter(deadLetters);
    this.#running = false;
    this.wake();
  }

  async #commit(acks: Ack[], failures: Failure[]): Promise<void> {
    if (acks.length + failures.length === 0) return;
    const value = { ...this.#name, consumerId: this.#consumerId, acks, failures };
    await this.#leader.leadership.commitThen({ $case: "acknowledge", value }, () => {
      for (const ack of acks) this.#reportAck(ack, ack.ranges);
      for (const failure of failures) this.#reportFailure(failure);
    });
  }

  async #deadLetter(failures: readonly Failure[]): Promise<void> {
    const { leadership, reader, scheduler } = this.#leader;
    const { group, topic, instance } = this.#name;
    const letters: [Failure, Buffer][] = [];
    const commit = ([failure, record]: [Failure, Buffer]): Promise<void> => {
      const { queueId, epoch, offset, attempt: attempts, reason } = failure;
      const origin = { topic, instance, queueId, offset, attempts, reason };
      const value = { group, origin, consumerId: this.#consumerId, epoch, requestId: "" };
      return leadership.commitThen({ $case: "deadLetter", value }, () => this.#reportFailure(failure), record);
    };
    let bytes = 0;
    const read = async ({ queueId, offset }: Failure): Promise<Buffer> =>
      (await reader.message(reader.queue(topic, queueId), offset)).records;
    for (const failure of failures) {
      await scheduler.turn("consume", this.#client, WORK.deadLetter);
      // The topic may have been recreated since the failure. A read beyond its end would look like index corruption.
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
    const committedOffset = this.#queueOf(assignment)?.committedOffset ?? 0;
    this.#listener?.onAcked(assignment, { committedOffset, ranges: fenced ? [] : ranges, fenced });
  }

  #reportFailure(failure: Failure): void {
    if (this.#owns(failure)) this.#listener?.onFailed(failure);
    else this.#reportAck(failure, []);
  }

  #owns(assignment: QueueAssignment): boolean {
    return this.#queueOf(assignment)?.isOwnedBy(this.#consumerId, assignment.epoch) === true;
  }

  #queueOf({ queueId }: QueueAssignment): QueueConsumeState | undefined {
    return this.#leader.leadership.state.subscriptions.queues(this.#name)[queueId];
  }
}
