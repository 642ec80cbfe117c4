import {
  type DeadLetter,
  deadLetterTopic,
  FIELD,
  fieldOf,
  type Held,
  type HostedTopic,
  isDeadLetterTopic,
  type PostponeChecks,
  type Redrive,
  type ReleaseHeld,
  Snapshot,
  splitRecords,
  type StoreBatch,
} from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { COMMAND_FORMAT_VERSION, type DecodedCommand } from "./command.js";
import { Groups } from "./groups.js";
import type { StateObserver } from "./observer.js";
import { Producers } from "./producers.js";
import { DONE, type Refused, refused, type Result } from "./result.js";
import { notSubscribed, rememberRequest, Subscriptions } from "./subscriptions.js";
import { Topics } from "./topics.js";

/** Redriving some dead letters and not others leaves gaps, and each is remembered. */
const MAX_REDRIVEN_RANGES = 100_000;

/** The entry that is being applied. */
interface Step {
  readonly index: LogIndex;
  readonly records: Buffer;
  readonly observe: StateObserver;
}

/**
 * What the log adds up to. Applying is synchronous and deterministic: it reads no index, clock or setting that can
 * differ between replicas, and no command that a leader proposes can make it throw.
 *
 * Held messages are too many to keep here. The leader finds them in its index, and its word on them is taken.
 */
export class StateMachine {
  readonly topics: Topics;
  readonly producers: Producers;
  readonly subscriptions: Subscriptions;
  readonly groups: Groups;
  #timeMs: number;
  #heldMessages: number;

  /** `saved` is what `save` returned, or null for the state before the first entry. */
  constructor(brokerName: string, saved: Uint8Array | null) {
    if (saved !== null && saved[0] !== COMMAND_FORMAT_VERSION) {
      throw new Error("the checkpoint is from a newer OrdoMQ; upgrade this node");
    }
    const snapshot = Snapshot.decode(saved?.subarray(1) ?? new Uint8Array(0));
    this.#timeMs = snapshot.timeMs;
    this.#heldMessages = snapshot.heldMessages;
    this.topics = new Topics(brokerName, snapshot.topics);
    this.producers = new Producers(snapshot.producers);
    this.subscriptions = new Subscriptions(snapshot.subscriptions, snapshot.lastEpoch);
    this.groups = new Groups(snapshot.groups);
  }

  /** The log time of the last command. */
  get timeMs(): number {
    return this.#timeMs;
  }

  /** Delayed and half messages that are neither released nor discarded. */
  get heldMessages(): number {
    return this.#heldMessages;
  }

  save(): Uint8Array {
    const snapshot = Snapshot.encode({
      timeMs: this.#timeMs,
      topics: this.topics.all(),
      producers: this.producers.all(),
      subscriptions: this.subscriptions.save(),
      groups: this.groups.save(),
      lastEpoch: this.subscriptions.lastEpoch,
      heldMessages: this.#heldMessages,
    });
    return Buffer.concat([Uint8Array.of(COMMAND_FORMAT_VERSION), snapshot.finish()]);
  }

  apply(index: LogIndex, { timeMs, change, records }: DecodedCommand, observe: StateObserver): Result {
    this.#timeMs = Math.max(this.#timeMs, timeMs);
    const step = { index, records, observe };
    switch (change.$case) {
      case "createTopic": {
        const result = this.topics.create(change.value, index);
        observe({ kind: "topics" });
        return result;
      }
      case "openProducer":
        this.producers.open(change.value.sessionId);
        return DONE;
      case "closeProducers":
        for (const sessionId of change.value.sessionIds) this.producers.close(sessionId);
        return DONE;
      case "storeBatch":
        return this.producers.admit(change.value, () => this.#store(change.value, step));
      case "sealLane":
        return this.producers.seal(change.value);
      case "releaseHeld":
        return this.#release(change.value, step);
      case "discardHeld":
        for (const held of change.value.held) this.#decide(held, null, step);
        return DONE;
      case "postponeChecks":
        return this.#postpone(change.value, step);
      case "subscribe":
        if (isDeadLetterTopic(change.value.topic)) this.topics.ensureLocal(change.value.topic, index);
        this.subscriptions.subscribe(change.value, this.topics.endsOf(change.value.topic), this.#timeMs);
        return DONE;
      case "assignQueues":
        this.subscriptions.assign(change.value, this.#timeMs);
        return DONE;
      case "acknowledge":
        this.subscriptions.acknowledge(change.value, this.topics.endsOf(change.value.topic), this.#timeMs);
        return DONE;
      case "resetProgress":
        return this.subscriptions.reset(change.value, this.topics.endsOf(change.value.topic));
      case "expireInstance":
        this.subscriptions.expire(change.value);
        return DONE;
      case "updateGroup":
        this.groups.ensure(change.value.group).settings = change.value;
        return DONE;
      case "deadLetter":
        return this.#deadLetter(change.value, step);
      case "redrive":
        return this.#redrive(change.value);
    }
  }

  #store(batch: StoreBatch, step: Step): number | Refused {
    const { topic, layoutId, queueId, count, duplicates, transactionGroup } = batch;
    const hosted = this.topics.writable(topic, layoutId, queueId);
    if ("kind" in hosted) return hosted;
    if (batch.dueAtMs.length === 0) return this.#enqueue(hosted, queueId, count - duplicates.length, step, true);
    splitRecords(step.records).forEach((record, position) => {
      const messageId = fieldOf(record, 0, FIELD.messageId)?.toString() ?? "";
      const dueAtMs = batch.dueAtMs[position] ?? 0;
      const held = {
        topic,
        queueId,
        messageId,
        entryIndex: step.index,
        position,
        dueAtMs,
        transactionGroup,
        checks: 0,
      };
      this.#heldMessages++;
      step.observe({ kind: "held", topicId: hosted.id, held, record, timeMs: this.#timeMs });
    });
    return 0;
  }

  /** Adds the entry's records to the queue, which must exist, and returns the offset of the first. */
  #enqueue(
    hosted: HostedTopic,
    queueId: number,
    count: number,
    { index, records, observe }: Step,
    fresh = false,
  ): number {
    const offset = hosted.queueEnds[queueId] ?? 0;
    if (count === 0) return offset;
    hosted.queueEnds[queueId] = offset + count;
    const queue = { topic: hosted.topic?.name ?? "", topicId: hosted.id, queueId };
    const run = { offset, count, bytes: records.length, entryIndex: index, timeMs: this.#timeMs };
    observe({ kind: "stored", queue, run, records, fresh });
    return offset;
  }

  #release({ topic, queueId, held }: ReleaseHeld, step: Step): Result {
    const hosted = this.topics.get(topic);
    if (hosted?.queueEnds[queueId] === undefined) return this.topics.notFound(topic);
    const offset = this.#enqueue(hosted, queueId, held.length, step);
    held.forEach((each, i) => this.#decide(each, offset + i, step));
    return DONE;
  }

  #decide(held: Held, offset: number | null, { observe }: Step): void {
    this.#heldMessages--;
    observe({ kind: "decided", topicId: this.topics.get(held.topic)?.id ?? 0, held, offset });
  }

  #postpone({ held, dueAtMs, counted }: PostponeChecks, { observe }: Step): Result {
    for (const before of held) {
      const topicId = this.topics.get(before.topic)?.id ?? 0;
      observe({
        kind: "postponed",
        topicId,
        before,
        held: { ...before, dueAtMs, checks: before.checks + Number(counted) },
      });
    }
    return DONE;
  }

  #deadLetter({ group, origin, consumerId, epoch, requestId }: DeadLetter, step: Step): Result {
    if (origin === undefined) return DONE;
    const { topic, instance, queueId, offset, attempts } = origin;
    const subscription = this.subscriptions.get({ group, topic, instance });
    const progress = subscription?.queues[queueId];
    if (subscription === undefined || progress === undefined) return notSubscribed({ group, topic, instance });
    if (requestId === "") {
      if (!progress.isHeldBy(consumerId, epoch) || attempts !== progress.attemptOf(offset)) return DONE;
    } else if (subscription.requestIds.includes(requestId)) {
      return DONE;
    }
    if (!progress.isOpen(offset)) {
      return refused("ALREADY_DECIDED", `group ${group} has acknowledged offset ${offset} of queue ${queueId} already`);
    }
    const letters = this.topics.ensureLocal(deadLetterTopic(group), step.index);
    if (letters.queueEnds.length === 0) return this.topics.notFound(deadLetterTopic(group));
    if (requestId !== "") rememberRequest(subscription, requestId);
    progress.settle(offset, offset + 1);
    this.#enqueue(letters, 0, 1, step);
    return DONE;
  }

  #redrive({ group, letters }: Redrive): Result {
    const { redriven } = this.groups.ensure(group);
    const revived = letters.filter(({ offset, origin, keyHash }) => {
      if (origin === undefined || redriven.has(offset)) return false;
      if (redriven.ranges >= MAX_REDRIVEN_RANGES && redriven.nextMissing(0) !== offset) return false;
      const progress = this.subscriptions.queues({ group, ...origin })[origin.queueId];
      if (progress?.revive(origin.offset, keyHash) !== true) return false;
      redriven.add(offset);
      return true;
    });
    return { kind: "redriven", letters: revived };
  }
}
