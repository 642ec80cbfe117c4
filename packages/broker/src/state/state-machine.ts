import {
  type Acknowledge,
  type ChangeTopic,
  type DeadLetter,
  deadLetterTopic,
  type DeleteGroup,
  FIELD,
  fieldOf,
  type HostedTopic,
  isDeadLetterTopic,
  LOG_FORMAT,
  type NameServerChanges,
  type PostponeChecks,
  type Redrive,
  type ReleaseScheduled,
  type ScheduledMessage,
  splitRecords,
  StateSnapshot,
  type StoreBatch,
  type Subscribe,
  type Topic,
  type TruncatePrefix,
} from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { COMMAND_FORMAT_VERSION, type DecodedCommand, decodeStored, FormatTooNew } from "./command.js";
import { ConsumerGroups } from "./consumer-groups.js";
import { hasReceipt, InFlightMessages } from "./in-flight-messages.js";
import { LogTime } from "./log-time.js";
import type { StateObserver } from "./observer.js";
import { Producers } from "./producers.js";
import { DONE, type Refused, refused, type Result } from "./result.js";
import { notSubscribed, rememberRequest, Subscriptions } from "./subscriptions.js";
import { refusalOfChange } from "./topic-change.js";
import { Topics } from "./topics.js";

/** Redriving some dead letters and not others leaves gaps, and each is remembered. */
const MAX_REDRIVEN_RANGES = 100_000;
export const MAX_NAME_SERVER_CHANGES = 64;

const ROUTE_CHANGES = new Set<DecodedCommand["change"]["$case"]>([
  "createTopic",
  "changeTopic",
  "deleteTopic",
  "deleteGroup",
  "setWritable",
  "changeNameServers",
]);

/** The entry that is being applied. */
interface ApplyContext {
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
  readonly groups: ConsumerGroups;
  readonly time: LogTime;
  #scheduledMessages: number;
  #logStart: LogIndex;
  #format: number;
  #writeProtected: boolean;
  #nameServers: NameServerChanges;

  /** `saved` is what `save` returned, or null for the state before the first entry. */
  constructor(brokerName: string, saved: Uint8Array | null) {
    const known = saved === null || saved[0] === COMMAND_FORMAT_VERSION;
    const snapshot = decodeStored("the checkpoint", () =>
      StateSnapshot.decode((known && saved?.subarray(1)) || new Uint8Array(0)),
    );
    if (!known || snapshot.format > LOG_FORMAT) throw new FormatTooNew("checkpoint");
    this.time = new LogTime(snapshot);
    this.#scheduledMessages = snapshot.scheduledMessages;
    this.#logStart = snapshot.logStart;
    this.#format = Math.max(1, snapshot.format);
    this.#writeProtected = snapshot.writeProtected;
    this.#nameServers = snapshot.nameServers ?? { added: [], removed: [] };
    this.topics = new Topics(brokerName, snapshot.topics, snapshot.deletedTopics);
    this.producers = new Producers(snapshot.producers);
    this.subscriptions = new Subscriptions(snapshot.subscriptions, snapshot.lastEpoch);
    this.groups = new ConsumerGroups(snapshot.groups);
  }

  /** Delayed and half messages that are neither released nor discarded. */
  get scheduledMessages(): number {
    return this.#scheduledMessages;
  }

  /** The entries through this one have expired. */
  get logStart(): LogIndex {
    return this.#logStart;
  }

  /** The newest log format that every member can apply. */
  get format(): number {
    return this.#format;
  }

  get writeProtected(): boolean {
    return this.#writeProtected;
  }

  get nameServers(): NameServerChanges {
    return this.#nameServers;
  }

  save(): Uint8Array {
    const snapshot = StateSnapshot.encode({
      ...this.time.save(),
      topics: this.topics.all(),
      producers: this.producers.all(),
      subscriptions: this.subscriptions.save(),
      groups: this.groups.save(),
      lastEpoch: this.subscriptions.lastEpoch,
      scheduledMessages: this.#scheduledMessages,
      logStart: this.#logStart,
      format: this.#format,
      writeProtected: this.#writeProtected,
      nameServers: this.#nameServers,
      deletedTopics: this.topics.deleted,
    });
    return Buffer.concat([Uint8Array.of(COMMAND_FORMAT_VERSION), snapshot.finish()]);
  }

  apply(index: LogIndex, command: DecodedCommand, observe: StateObserver): Result {
    const { change, records } = command;
    const byMs = this.time.advance(index, command);
    if (byMs > 0) observe({ kind: "clocksSetBack", byMs });
    const step = { index, records, observe };
    if (ROUTE_CHANGES.has(change.$case)) observe({ kind: "routes" });
    switch (change.$case) {
      case "createTopic":
        return this.#createTopic(change.value, index);
      case "changeTopic":
        return this.#changeTopic(change.value, index);
      case "deleteTopic":
        this.topics.delete(change.value);
        this.subscriptions.forgetTopic(change.value.topic);
        if (isDeadLetterTopic(change.value.topic)) this.groups.ofDeadLetterTopic(change.value.topic)?.redriven.take();
        return DONE;
      case "deleteGroup":
        return this.#deleteGroup(change.value);
      case "setWritable":
        this.#writeProtected = !change.value;
        return DONE;
      case "changeNameServers":
        return this.#changeNameServers(change.value);
      case "raiseFormat":
        this.#format = Math.max(this.#format, change.value);
        return DONE;
      case "tick":
        return DONE;
      case "recover":
        for (const sessionId of this.producers.ids()) this.producers.close(sessionId);
        this.subscriptions.raiseEpochs(change.value.epoch);
        return DONE;
      case "truncatePrefix":
        return this.#truncatePrefix(change.value, step);
      case "rewritePending":
        splitRecords(records).forEach((record, position) => {
          const before = change.value.scheduled[position];
          if (before === undefined) return;
          observe({ kind: "postponed", before, scheduled: { ...before, entryIndex: index, position }, record });
          observe({ kind: "copied", scheduled: before, record, timeMs: this.time.clockMs });
        });
        return DONE;
      case "openProducer":
        this.producers.open(change.value.sessionId);
        return DONE;
      case "closeProducers":
        for (const sessionId of change.value.sessionIds) this.producers.close(sessionId);
        return DONE;
      case "storeBatch":
        return this.producers.storeInSequence(change.value, () => this.#store(change.value, step));
      case "fenceQueue":
        return this.producers.fence(change.value);
      case "releaseScheduled":
        return this.#release(change.value, step);
      case "discardScheduled":
        for (const scheduled of change.value.scheduled) this.#decide(scheduled, null, step);
        return DONE;
      case "postponeChecks":
        return this.#postpone(change.value, step);
      case "subscribe":
        if (isDeadLetterTopic(change.value.topic)) this.topics.ensureLocal(change.value.topic, index);
        if (this.subscriptions.get(change.value) === undefined) observe({ kind: "routes" });
        this.subscriptions.subscribe(
          this.#inFormat(change.value),
          this.topics.get(change.value.topic),
          this.time.logMs,
        );
        return DONE;
      case "assignQueues":
        this.subscriptions.assign(change.value, this.time.logMs);
        return DONE;
      case "acknowledge":
        return this.#acknowledge(change.value, step);
      case "resetProgress":
        return this.subscriptions.reset(change.value, this.topics.get(change.value.topic));
      case "expireInstance":
        this.subscriptions.expire(change.value);
        return DONE;
      case "updateGroup":
        this.groups.update(change.value);
        return DONE;
      case "deadLetter":
        return this.#deadLetter(change.value, step);
      case "redrive":
        return this.#redrive(change.value);
      case "popDeliver":
        this.#inFlightOf(change.value, step)?.deliver(change.value);
        return DONE;
      case "updateInFlight": {
        const inFlight = this.#inFlightOf(change.value, step);
        return { kind: "settled", messages: change.value.updates.map((each) => inFlight?.update(each) ?? []) };
      }
    }
  }

  /** Before log format 4, some member may not know of `defaultOrdering`, and so no member keeps it. */
  #inFormat(command: Subscribe): Subscribe {
    const { options } = command;
    return this.#format >= 4 || options === undefined
      ? command
      : { ...command, options: { ...options, defaultOrdering: undefined } };
  }

  #inFlightOf(
    { group, topic }: { readonly group: string; readonly topic: string },
    { observe }: ApplyContext,
  ): InFlightMessages | undefined {
    const subscription = this.subscriptions.get({ group, topic, instance: "" });
    return subscription && new InFlightMessages(subscription, this.time.clockMs, observe);
  }

  #acknowledge(command: Acknowledge, step: ApplyContext): Result {
    const queues = this.subscriptions.queues(command);
    for (const failure of command.instance === "" ? command.failures : []) {
      if (queues[failure.queueId]?.isOwnedBy(command.consumerId, failure.epoch))
        this.#inFlightOf(command, step)?.releaseSuccessors(failure);
    }
    this.subscriptions.acknowledge(command, this.topics.endsOf(command.topic), this.time.clockMs);
    return DONE;
  }

  #createTopic(topic: Topic, index: LogIndex): Result {
    const result = this.topics.create(topic, index);
    const hosted = this.topics.get(topic.name);
    if (hosted !== undefined) this.subscriptions.grow(hosted);
    return result;
  }

  #changeTopic(change: ChangeTopic, index: LogIndex): Result {
    const refusal = refusalOfChange(this, change);
    if (refusal === null && change.topic !== undefined) this.subscriptions.grow(this.topics.put(change.topic, index));
    return refusal ?? DONE;
  }

  #deleteGroup({ group, progress, topic }: DeleteGroup): Result {
    if (topic === "") this.groups.forgetSettings(group);
    for (const subscription of progress ? this.subscriptions.ofGroup(group) : []) {
      if (topic === "" || topic === subscription.topic) this.subscriptions.delete(subscription);
    }
    return DONE;
  }

  #changeNameServers({ added, removed }: NameServerChanges): Result {
    const merged = (before: readonly string[], more: readonly string[]): string[] => {
      const kept = before.filter((address) => !added.includes(address) && !removed.includes(address));
      return [...kept, ...more].slice(-MAX_NAME_SERVER_CHANGES);
    };
    this.#nameServers = {
      added: merged(this.#nameServers.added, added),
      removed: merged(this.#nameServers.removed, removed),
    };
    return DONE;
  }

  #truncatePrefix(
    { index, term, topics }: TruncatePrefix,
    { index: decidedAt, records, observe }: ApplyContext,
  ): Result {
    if (index <= this.#logStart) return DONE;
    this.#logStart = index;
    this.time.expire(index);
    for (const { topic, topicId, offsets } of topics) {
      const hosted = this.topics.get(topic, topicId);
      if (hosted === undefined) continue;
      offsets.forEach((start, queueId) => (hosted.queueStarts[queueId] = start));
      for (const { queues } of this.subscriptions.ofTopic(topic)) {
        offsets.forEach((start, queueId) => queues[queueId]?.expireBefore(start));
      }
      if (isDeadLetterTopic(topic)) this.groups.ofDeadLetterTopic(topic)?.redriven.add(0, offsets[0] ?? 0);
    }
    observe({ kind: "expired", start: { index, term, decidedAt, state: Buffer.from(records) } });
    return DONE;
  }

  #store(batch: StoreBatch, step: ApplyContext): number | Refused {
    const { topic, queueMapId, queueId, count, duplicates, transactionGroup } = batch;
    if (this.#writeProtected)
      return refused("NOT_WRITABLE", `broker group ${this.topics.brokerName} is write-protected`);
    const hosted = this.topics.writable(topic, queueMapId, queueId);
    if ("kind" in hosted) return hosted;
    if (batch.dueAtMs.length === 0) return this.#enqueue(hosted, queueId, count - duplicates.length, step, true);
    splitRecords(step.records).forEach((record, position) => {
      const messageId = fieldOf(record, 0, FIELD.messageId)?.toString() ?? "";
      const dueAtMs = batch.dueAtMs[position] ?? 0;
      const scheduled = {
        topic,
        queueId,
        messageId,
        entryIndex: step.index,
        position,
        dueAtMs,
        transactionGroup,
        checks: 0,
        topicId: hosted.id,
        storedAtMs: this.time.clockMs,
      };
      this.#countScheduled(scheduled, 1);
      step.observe({ kind: "held", scheduled, record, timeMs: this.time.clockMs });
    });
    return 0;
  }

  /** Adds the entry's records to the queue, which must exist, and returns the offset of the first. */
  #enqueue(
    hosted: HostedTopic,
    queueId: number,
    count: number,
    { index, records, observe }: ApplyContext,
    fresh = false,
  ): number {
    const offset = hosted.queueEnds[queueId] ?? 0;
    if (count === 0) return offset;
    hosted.queueEnds[queueId] = offset + count;
    const queue = { topic: hosted.topic?.name ?? "", topicId: hosted.id, queueId };
    const batch = { offset, count, bytes: records.length, entryIndex: index, timeMs: this.time.clockMs };
    observe({ kind: "stored", queue, batch, records, fresh });
    return offset;
  }

  /** Messages whose topic has been deleted are discarded. */
  #release({ topic, queueId, scheduled }: ReleaseScheduled, step: ApplyContext): Result {
    const hosted = this.topics.get(topic, scheduled[0]?.topicId);
    const offset = hosted === undefined ? null : this.#enqueue(hosted, queueId, scheduled.length, step);
    const records = splitRecords(step.records);
    scheduled.forEach((each, i) => {
      const record = records[i];
      this.#decide(each, offset === null ? null : offset + i, step);
      if (record !== undefined) step.observe({ kind: "copied", scheduled: each, record, timeMs: this.time.clockMs });
    });
    return DONE;
  }

  #decide(scheduled: ScheduledMessage, offset: number | null, { observe }: ApplyContext): void {
    this.#countScheduled(scheduled, -1);
    observe({ kind: "decided", scheduled, offset });
  }

  #countScheduled({ topic, topicId, queueId }: ScheduledMessage, change: number): void {
    const counts = this.topics.get(topic, topicId)?.queueScheduled ?? [];
    counts[queueId] = (counts[queueId] ?? 0) + change;
    this.#scheduledMessages += change;
  }

  #postpone({ scheduled, dueAtMs, counted }: PostponeChecks, { observe }: ApplyContext): Result {
    for (const before of scheduled) {
      observe({
        kind: "postponed",
        before,
        scheduled: { ...before, dueAtMs, checks: before.checks + Number(counted) },
      });
    }
    return DONE;
  }

  #deadLetter(
    { group, origin, consumerId, epoch, requestId, receiptId, dueAtMs }: DeadLetter,
    step: ApplyContext,
  ): Result {
    if (origin === undefined) return DONE;
    const { topic, instance, queueId, offset, attempts } = origin;
    const subscription = this.subscriptions.get({ group, topic, instance });
    const progress = subscription?.queues[queueId];
    if (subscription === undefined || progress === undefined) return notSubscribed({ group, topic, instance });
    if (receiptId !== undefined) {
      const state = progress.pending.get(offset);
      if (!hasReceipt(state, receiptId) || (dueAtMs !== undefined && dueAtMs !== state.dueAtMs)) return DONE;
    } else if (requestId === "") {
      if (!progress.isOwnedBy(consumerId, epoch) || attempts !== progress.attemptOf(offset)) return DONE;
    } else if (subscription.requestIds.includes(requestId)) {
      return DONE;
    }
    if (!progress.needsDelivery(offset)) {
      return refused("ALREADY_DECIDED", `group ${group} has acknowledged offset ${offset} of queue ${queueId} already`);
    }
    const letters = this.topics.ensureLocal(deadLetterTopic(group), step.index);
    if (letters.queueEnds.length === 0) return this.topics.notFound(deadLetterTopic(group));
    if (requestId !== "") rememberRequest(subscription, requestId);
    const inFlight = receiptId === undefined ? undefined : this.#inFlightOf(subscription, step);
    if (consumerId !== "") inFlight?.releaseSuccessors(origin);
    progress.markAcked(offset, offset + 1);
    inFlight?.notify(origin);
    this.#enqueue(letters, 0, 1, step);
    return DONE;
  }

  #redrive({ group, letters }: Redrive): Result {
    const { redriven } = this.groups.ensure(group);
    const accepted = letters.filter(({ offset, origin, keyHash }) => {
      if (origin === undefined || redriven.has(offset)) return false;
      if (redriven.ranges >= MAX_REDRIVEN_RANGES && redriven.nextMissing(0) !== offset) return false;
      if (origin.queueId >= (this.topics.shardOf(origin.topic)?.readQueues ?? 0)) return false;
      const progress = this.subscriptions.queues({ group, ...origin })[origin.queueId];
      if (origin.offset < (this.topics.get(origin.topic)?.queueStarts[origin.queueId] ?? Infinity)) return false;
      if (progress?.redrive(origin.offset, keyHash) !== true) return false;
      redriven.add(offset);
      return true;
    });
    return { kind: "redriven", letters: accepted };
  }
}
