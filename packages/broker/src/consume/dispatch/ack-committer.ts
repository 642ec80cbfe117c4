import { type Ack, type AckResult, type Failure, isDeadLetterTopic, type QueueAssignment } from "@ordomq/protocol";
import { RangeSet, type Timer } from "@ordomq/runtime";
import type { LeaderContext } from "../../leader/leader-context.js";
import { inBackground } from "../../leader/leadership.js";
import type { ClientId } from "../../leader/work-scheduler.js";
import type { QueueConsumeState } from "../../state/queue-consume-state.js";
import type { SubscriptionName } from "../../state/subscriptions.js";
import { ArchiveUnavailable } from "../../storage/archive/archive-files.js";
import type { MessageSlice } from "../../storage/batch-reader.js";
import { nullIfDeleted } from "../../storage/message-reader.js";
import { mayNeedArchive, originIn, readMessage } from "./read-message.js";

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
  readonly #acks = new Map<string, Pick<Ack, "queueId" | "epoch" | "filtered"> & { readonly offsets: RangeSet }>();
  readonly #failures: { readonly failure: Failure; readonly next: "retry" | "deadLetter" }[] = [];
  /** The dead letters whose records are read from archives, apart from the batches. The first ones are under way. */
  readonly #archivedLetters: Failure[] = [];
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

  /** The number of ranges and failures that wait to be committed. */
  get backlog(): number {
    return this.#acks.size + this.#waitingRanges + this.#failures.length + this.#archivedLetters.length;
  }

  /** Acknowledges messages that the filter has rejected. Dead letters among them must not count as consumed. */
  skip(assignment: QueueAssignment, from: number, to: number): void {
    this.acknowledge(assignment, [from, to], isDeadLetterTopic(this.#name.topic) || undefined);
  }

  acknowledge({ queueId, epoch }: QueueAssignment, ranges: readonly number[], filtered?: true): void {
    const key = `${queueId}/${epoch}${filtered ? "/filtered" : ""}`;
    const waiting = this.#acks.get(key) ?? { queueId, epoch, filtered, offsets: new RangeSet() };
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
    if (this.#running || this.#acks.size + this.#failures.length === 0) return;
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
    const acks = [...this.#acks.values()].map(({ queueId, epoch, filtered, offsets }) => ({
      queueId,
      epoch,
      filtered,
      nextOffset: 0,
      ranges: offsets.take(),
    }));
    const failures = this.#failures.splice(0, FAILURES_PER_ENTRY);
    this.#acks.clear();
    this.#waitingRanges = 0;
    const retries = failures.flatMap(({ failure, next }) => (next === "retry" ? failure : []));
    const deadLetters = failures.flatMap(({ failure, next }) => (next === "deadLetter" ? failure : []));
    await this.#commit(acks, retries);
    const { reader, context } = this.#leader;
    const wasIdle = this.#archivedLetters.length === 0;
    const inLog: Failure[] = [];
    for (const each of deadLetters)
      (mayNeedArchive(reader, this.#name.topic, each) ? this.#archivedLetters : inLog).push(each);
    if (wasIdle && this.#archivedLetters.length > 0) inBackground(this.#deadLetterArchived(), context.halt);
    if (inLog.length > 0) await this.#deadLetter(inLog);
    this.#running = false;
    this.wake();
  }

  async #deadLetterArchived(): Promise<void> {
    while (this.#archivedLetters.length > 0) {
      const failures = [...this.#archivedLetters];
      await this.#deadLetter(failures);
      this.#archivedLetters.splice(0, failures.length);
    }
  }

  async #commit(acks: Ack[], failures: Failure[]): Promise<void> {
    if (acks.length + failures.length === 0) return;
    const value = { ...this.#name, consumerId: this.#consumerId, acks, failures };
    await this.#leader.leadership.commitThen({ $case: "acknowledge", value }, () => {
      for (const ack of acks) this.#reportAck(ack, ack.ranges);
      for (const failure of failures) this.#reportFailure(failure);
    });
  }

  /**
   * A message whose archive cannot be read is retried instead, and becomes a dead letter if it fails once more. If its
   * failure waited here, the owner could neither release the queue nor close.
   */
  async #deadLetter(failures: readonly Failure[]): Promise<void> {
    const { leadership, reader, scheduler } = this.#leader;
    const { group, topic, instance } = this.#name;
    const letters: [Failure, MessageSlice][] = [];
    const commit = ([failure, slice]: [Failure, MessageSlice]): Promise<void> => {
      const { queueId, epoch, attempt: attempts, reason } = failure;
      const origin = { topic, instance, queueId, attempts, reason, ...originIn(slice) };
      const value = { group, origin, consumerId: this.#consumerId, epoch, requestId: "" };
      return leadership.commitThen({ $case: "deadLetter", value }, () => this.#reportFailure(failure), slice.records);
    };
    let bytes = 0;
    /** Each read of such a queue could take seconds to fail. */
    const unreadable = new Set<number>();
    const read = async (failure: Failure): Promise<MessageSlice | null> => {
      if (unreadable.has(failure.queueId)) return null;
      try {
        return await readMessage(reader, this.#name, failure);
      } catch (error) {
        if (!(error instanceof ArchiveUnavailable)) return nullIfDeleted(error);
        unreadable.add(failure.queueId);
        return null;
      }
    };
    for (const failure of failures) {
      await scheduler.turn("consume", this.#client, WORK.deadLetter);
      // The topic may have been recreated since the failure. A read beyond its end would look like index corruption.
      const exists = this.#owns(failure) && failure.offset < reader.endOf({ topic, queueId: failure.queueId });
      const slice = exists ? await read(failure) : null;
      if (slice !== null) letters.push([failure, { ...slice, records: Buffer.from(slice.records) }]);
      else if (exists && unreadable.has(failure.queueId)) this.fail(failure, "retry");
      else this.#reportFailure(failure);
      if ((bytes += slice?.records.length ?? 0) < DEAD_LETTER_BYTES_IN_FLIGHT && failure !== failures.at(-1)) continue;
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
