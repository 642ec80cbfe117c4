/** Defines the Raft state machine, which routes each committed command to the part of the state that it changes. */
import {
  type Ack,
  type ArchiveNumber,
  type BucketFolder,
  type DeleteTopic,
  isDeadLetterTopic,
  LOG_FORMAT,
  type NameServerChanges,
  StateSnapshot,
  type StoreBatch,
  type Subscribe,
} from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import type { ApplyContext } from "./apply-context.js";
import { ClientCommands } from "./client-commands.js";
import { ClientGroups } from "./client-groups.js";
import { ClientMembership } from "./client-membership.js";
import { type Change, decodeStored, FormatTooNew } from "./command.js";
import { ConsumerCommands } from "./consumer-commands.js";
import { ConsumerGroups } from "./consumer-groups.js";
import { EmitCommands } from "./emit-commands.js";
import type { DecodedEntry } from "./entry-data.js";
import { GENERATIONS_FORMAT } from "./generations.js";
import { importLetter } from "./import-letter.js";
import { LogTime } from "./log-time.js";
import { MessageCommands } from "./message-commands.js";
import type { StateObserver } from "./observer.js";
import { Outbox } from "./outbox.js";
import { isOutboxSession, Producers } from "./producers.js";
import { DONE, type Refused, refused, type Result } from "./result.js";
import { RetentionCommands } from "./retention-commands.js";
import { LETTERS_FORMAT, SettledLetters } from "./settled-letters.js";
import { type SubscriptionName, Subscriptions } from "./subscriptions.js";
import { TopicCommands } from "./topic-commands.js";
import { Topics } from "./topics.js";

export const MAX_NAME_SERVER_CHANGES = 64;
const STATE_FORMAT_VERSION = 1;

const ROUTE_CHANGES = new Set<Change["$case"]>([
  "createTopic",
  "changeTopic",
  "adoptTopic",
  "confirmHost",
  "deleteTopic",
  "deleteGroup",
  "setWritable",
  "changeNameServers",
]);

/**
 * The replicated state of a broker group: its topics, producer sessions, subscriptions and settings. It is built by
 * applying the log's commands in order, and is saved in checkpoints.
 *
 * Applying is synchronous and deterministic. It reads no index, clock or setting that can differ between replicas, and
 * no command that a leader proposes can make it throw.
 */
export class StateMachine {
  readonly topics: Topics;
  readonly producers: Producers;
  readonly subscriptions: Subscriptions;
  readonly groups: ConsumerGroups;
  readonly clientGroups: ClientGroups;
  readonly settledLetters: SettledLetters;
  readonly outbox: Outbox;
  readonly time: LogTime;
  readonly #topicCommands: TopicCommands;
  readonly #messages: MessageCommands;
  readonly #consumers: ConsumerCommands;
  readonly #clients: ClientCommands;
  readonly #clientMembership: ClientMembership;
  readonly #emits: EmitCommands;
  readonly #retention: RetentionCommands;
  #format: number;
  #writeProtected: boolean;
  #nameServers: NameServerChanges;

  /** `saved` is what `save` returned, or null for the state before the first entry. */
  constructor(brokerName: string, saved: Uint8Array | null) {
    const known = saved === null || saved[0] === STATE_FORMAT_VERSION;
    const snapshot = decodeStored("the checkpoint", () =>
      StateSnapshot.decode((known && saved?.subarray(1)) || new Uint8Array(0)),
    );
    if (!known || snapshot.format > LOG_FORMAT) throw new FormatTooNew("checkpoint");
    this.time = new LogTime(snapshot);
    this.#format = Math.max(1, snapshot.format);
    this.#writeProtected = snapshot.writeProtected;
    this.#nameServers = snapshot.nameServers ?? { added: [], removed: [] };
    this.topics = new Topics(brokerName, snapshot.topics, snapshot.deletedTopics);
    this.producers = new Producers(snapshot.producers);
    this.subscriptions = new Subscriptions(snapshot.subscriptions, snapshot.lastEpoch);
    this.groups = new ConsumerGroups(snapshot.groups);
    this.clientGroups = new ClientGroups(snapshot.clientGroups);
    this.settledLetters = new SettledLetters(this.topics, this.subscriptions, snapshot.settledLetters);
    this.#topicCommands = new TopicCommands(this.topics, this.subscriptions);
    this.#messages = new MessageCommands(this.topics, snapshot.scheduledMessages);
    this.#consumers = new ConsumerCommands(this, this.groups, this.settledLetters);
    this.#clients = new ClientCommands(this, (name, apply) => this.#consume(name, apply));
    this.#clientMembership = new ClientMembership(this);
    this.outbox = new Outbox(snapshot.outboxes, snapshot.outboxSequence);
    this.#emits = new EmitCommands(this.topics, this.subscriptions, this.outbox);
    this.#retention = new RetentionCommands(this, snapshot);
  }

  /** The number of delayed and half messages that are neither released nor discarded. */
  get scheduledMessages(): number {
    return this.#messages.scheduledCount;
  }

  /** Retention has deleted the entries through this index. */
  get logStart(): LogIndex {
    return this.#retention.logStart;
  }

  /** No archive with this number or a lower one can be added any more. */
  get lastArchive(): ArchiveNumber {
    return this.#retention.lastArchive;
  }

  get bucketFolder(): BucketFolder {
    return this.#retention.bucketFolder;
  }

  /** A running total of the bytes of all messages. Only differences have a meaning. */
  get storedBytes(): number {
    return this.#retention.storedBytes;
  }

  /** Rises whenever messages may have left the place where a reader has found them. */
  get moves(): number {
    return this.#retention.moves;
  }

  /** The newest log format that every node of the broker group can apply. */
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
      ...this.outbox.save(),
      ...this.#retention.save(),
      topics: this.topics.all(),
      producers: this.producers.all(),
      subscriptions: this.subscriptions.save(),
      groups: this.groups.save(),
      clientGroups: this.clientGroups.save(),
      settledLetters: this.settledLetters.save(),
      lastEpoch: this.subscriptions.lastEpoch,
      scheduledMessages: this.#messages.scheduledCount,
      format: this.#format,
      writeProtected: this.#writeProtected,
      nameServers: this.#nameServers,
      deletedTopics: this.topics.deleted,
    });
    return Buffer.concat([Uint8Array.of(STATE_FORMAT_VERSION), snapshot.finish()]);
  }

  /** Applies the entry's operations in order, and calls `onResult` after each, before the next is applied. */
  apply(index: LogIndex, entry: DecodedEntry, observe: StateObserver, onResult?: (result: Result) => void): void {
    const byMs = this.time.advance(index, entry);
    if (byMs > 0) observe({ kind: "clocksSetBack", byMs });
    const [timeMs, latestMs] = [this.time.clockMs, this.time.logMs + entry.clockUncertaintyMs];
    for (const { change, records, position, checksum } of entry.operations) {
      const result = this.#applyChange(change, { index, timeMs, latestMs, records, position, checksum, observe });
      onResult?.(result);
    }
  }

  #applyChange(change: Change, entry: ApplyContext): Result {
    const { index, observe } = entry;
    if (ROUTE_CHANGES.has(change.$case)) observe({ kind: "routes" });
    switch (change.$case) {
      case "createTopic":
        return this.#topicCommands.create(change.value, index, this.#format, this.time.logMs);
      case "changeTopic":
        return this.#topicCommands.change(change.value, index, this.#format);
      case "adoptTopic":
        return this.#topicCommands.adopt(change.value, index, this.time.logMs);
      case "confirmHost":
        return this.#topicCommands.confirmHost(change.value, this.time.logMs);
      case "deleteTopic":
        return this.#deleteTopic(change.value, entry);
      case "deleteGroup":
        this.#consumers.deleteGroup(change.value);
        return this.#clientMembership.forget(change.value.group);
      case "setWritable":
        this.#writeProtected = !change.value;
        return DONE;
      case "changeNameServers":
        return this.#changeNameServers(change.value);
      case "raiseFormat":
        if (this.#format < GENERATIONS_FORMAT && change.value >= GENERATIONS_FORMAT)
          this.#topicCommands.recordVersions(this.time.logMs);
        this.#format = Math.max(this.#format, change.value);
        return DONE;
      case "tick":
        return DONE;
      case "recover":
        // The session of another broker group's outbox tells it exactly which of its messages the restored store has.
        for (const sessionId of this.producers.ids()) if (!isOutboxSession(sessionId)) this.producers.close(sessionId);
        this.subscriptions.raiseEpochs(change.value.epoch);
        this.#clientMembership.fenceAfterRestore();
        if (this.#format >= GENERATIONS_FORMAT) this.#topicCommands.beginAfterRestore(change.value.epoch);
        return DONE;
      case "truncatePrefix":
        return this.#retention.truncatePrefix(change.value, entry);
      case "expireMessages":
        return this.#retention.expire(change.value);
      case "trimLog":
        return this.#retention.trimLog(change.value, entry);
      case "changeArchives":
        return this.#retention.changeArchives(change.value, entry);
      case "markUploaded":
        return this.#retention.markUploaded(change.value, entry);
      case "claimFolder":
        return this.#retention.claimFolder(change.value, entry);
      case "rewritePending":
        return this.#messages.rewritePending(change.value, entry);
      case "keepDedupKeys":
        observe({ kind: "dedupKeysKept", keys: change.value.keys });
        return DONE;
      case "keepDecisions":
        return this.#messages.keepDecisions(change.value, entry);
      case "openProducer":
        this.producers.open(change.value.sessionId);
        return DONE;
      case "closeProducers":
        for (const sessionId of change.value.sessionIds) this.producers.close(sessionId);
        return DONE;
      case "storeBatch":
        return this.producers.storeInSequence(change.value, () => this.#store(change.value, entry));
      case "fenceQueue":
        return this.producers.fence(change.value);
      case "releaseScheduled":
        return this.#messages.release(change.value, entry);
      case "discardScheduled":
        return this.#messages.discard(change.value, entry);
      case "postponeChecks":
        return this.#messages.postponeChecks(change.value, entry);
      case "subscribe":
        return this.#subscribe(change.value, entry);
      case "assignQueues":
        this.subscriptions.assign(change.value, this.time.logMs);
        return DONE;
      case "acknowledge":
        return this.#consume(change.value, () => this.#consumers.acknowledge(change.value, entry), change.value.acks);
      case "ackAndEmit": {
        const name = { group: "", instance: "", ...change.value.subscriber, topic: change.value.sourceTopic };
        return this.#consume(name, () => this.#emits.acknowledge(change.value, this.#writeProtected));
      }
      case "storeEmitted":
        return this.#emits.store(change.value, entry);
      case "addToOutbox":
        return this.#emits.addToOutbox(change.value, entry);
      case "advanceOutbox":
        this.outbox.advance(change.value);
        return DONE;
      case "resetProgress":
        return this.#clientMembership.reset(change.value, entry);
      case "confirmReset":
        this.subscriptions.confirmReset(change.value);
        return DONE;
      case "clearPredecessors":
        this.subscriptions.clearPredecessors(change.value);
        return DONE;
      case "expireInstance":
        this.subscriptions.expire(change.value);
        return DONE;
      case "updateGroup":
        this.groups.update(change.value);
        return DONE;
      case "deadLetter":
        if (change.value.imported === undefined) return this.#consumers.deadLetter(change.value, entry);
        return importLetter(this, change.value.group, change.value.imported, entry);
      case "redrive":
        return this.#consumers.redrive(change.value, entry);
      case "discardDeadLetters":
        return this.settledLetters.discard(change.value);
      case "joinGroup":
        return this.#clientMembership.join(change.value, entry);
      case "leaveGroup":
        return this.#clientMembership.leave(change.value, entry);
      case "forgetClients":
        return this.#clientMembership.forget(change.value);
      case "commitClientOffset":
        return this.#clients.commit(change.value, entry);
      case "passFence":
        return this.#clients.passFence(change.value, entry);
      case "changeLock":
        return this.#clients.changeLock(change.value, entry);
      case "recordSendBack":
        return this.#clients.sendBack(change.value, entry);
      case "listRetries":
        return this.#clients.listRetries(change.value, entry);
      case "setProgress":
        return this.#clients.setProgress(change.value, entry);
      case "popDeliver":
        return this.#consumers.popDeliver(change.value, entry);
      case "updateInFlight":
        return this.#consume({ ...change.value, instance: "" }, () =>
          this.#consumers.updateInFlight(change.value, entry),
        );
    }
  }

  /** Applies a command by which a consumer may acknowledge dead letters. */
  #consume(name: SubscriptionName, apply: () => Result, acks: readonly Ack[] = []): Result {
    if (this.#format < LETTERS_FORMAT || !isDeadLetterTopic(name.topic)) return apply();
    const filtered = acks.flatMap((ack) => (ack.filtered === true ? ack.ranges : []));
    return this.settledLetters.consume(name, filtered, apply);
  }

  #deleteTopic(command: DeleteTopic, entry: ApplyContext): Result {
    const { topic } = command;
    this.#retention.forgetTopic(topic, entry);
    this.topics.delete({ ...command, atMs: this.#format >= GENERATIONS_FORMAT ? this.time.clockMs : undefined });
    this.subscriptions.forgetTopic(topic, (group) => this.clientGroups.consumes(group, topic));
    if (isDeadLetterTopic(topic)) {
      this.groups.ofDeadLetterTopic(topic)?.redriven.take();
      this.#retention.forgetLettersBefore(topic, Infinity);
    }
    // A round that the leader is storing now must not reach a new topic of this name.
    for (const sessionId of this.producers.outboxSessionsOf(topic)) this.producers.close(sessionId);
    this.outbox.drop(topic);
    return DONE;
  }

  #subscribe(command: Subscribe, entry: ApplyContext): Result {
    const { index, observe } = entry;
    const { topic } = command;
    if (isDeadLetterTopic(topic)) this.topics.ensureLocal(topic, index);
    if (this.subscriptions.get(command) === undefined) observe({ kind: "routes" });
    // Before log format 4, some node may not know `defaultOrdering`. All nodes drop it, so that their states agree.
    const options =
      this.#format >= 4 ? command.options : command.options && { ...command.options, defaultOrdering: undefined };
    return this.#clientMembership.subscribe({ ...command, options }, entry, this.time.logMs);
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

  #store(batch: StoreBatch, entry: ApplyContext): number | Refused {
    if (this.#writeProtected)
      return refused("NOT_WRITABLE", `broker group ${this.topics.brokerName} is write-protected`);
    return this.#messages.store(batch, entry, this.#format);
  }
}
