import { Snapshot, type StoreBatch } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { COMMAND_FORMAT_VERSION, type DecodedCommand } from "./command.js";
import { Producers } from "./producers.js";
import { DONE, type Refused, refused, type Result } from "./result.js";
import { Subscriptions } from "./subscriptions.js";
import { Topics } from "./topics.js";

/** Messages that lie next to each other in a queue, and in one log entry. */
export interface Run {
  readonly offset: number;
  readonly count: number;
  readonly bytes: number;
  readonly entryIndex: LogIndex;
}

export interface QueueId {
  readonly topic: string;
  readonly topicId: number;
  readonly queueId: number;
}

/** Hears of what the indexes, consumers and name servers need to know. It cannot affect the state. */
export interface StateObserver {
  onStored(queue: QueueId, run: Run): void;
  onTopicsChanged(): void;
}

/**
 * What the log adds up to. Applying is synchronous and deterministic: it reads no index, clock or setting that can
 * differ between replicas, and no command that a leader proposes can make it throw.
 */
export class StateMachine {
  readonly topics: Topics;
  readonly producers: Producers;
  readonly subscriptions: Subscriptions;
  #timeMs: number;

  /** `saved` is what `save` returned, or null for the state before the first entry. */
  constructor(brokerName: string, saved: Uint8Array | null) {
    if (saved !== null && saved[0] !== COMMAND_FORMAT_VERSION) {
      throw new Error("the checkpoint is from a newer OrdoMQ; upgrade this node");
    }
    const snapshot = Snapshot.decode(saved?.subarray(1) ?? new Uint8Array(0));
    this.#timeMs = snapshot.timeMs;
    this.topics = new Topics(brokerName, snapshot.topics);
    this.producers = new Producers(snapshot.producers);
    this.subscriptions = new Subscriptions(snapshot.subscriptions);
  }

  /** The log time of the last command. */
  get timeMs(): number {
    return this.#timeMs;
  }

  save(): Uint8Array {
    const snapshot = Snapshot.encode({
      timeMs: this.#timeMs,
      topics: this.topics.all(),
      producers: this.producers.all(),
      subscriptions: this.subscriptions.all(),
    });
    return Buffer.concat([Uint8Array.of(COMMAND_FORMAT_VERSION), snapshot.finish()]);
  }

  apply(index: LogIndex, { timeMs, change, records }: DecodedCommand, observer: StateObserver): Result {
    this.#timeMs = Math.max(this.#timeMs, timeMs);
    switch (change.$case) {
      case "createTopic": {
        const result = this.topics.create(change.value, index);
        observer.onTopicsChanged();
        return result;
      }
      case "openProducer":
        this.producers.open(change.value.sessionId);
        return DONE;
      case "closeProducers":
        for (const sessionId of change.value.sessionIds) this.producers.close(sessionId);
        return DONE;
      case "storeBatch":
        return this.producers.admit(change.value, () => this.#enqueue(change.value, index, records.length, observer));
      case "sealLane":
        return this.producers.seal(change.value);
      case "subscribe":
        this.subscriptions.subscribe(change.value, this.topics.get(change.value.topic)?.queueEnds ?? []);
        return DONE;
      case "assignQueues":
        this.subscriptions.assign(change.value);
        return DONE;
      case "acknowledge": {
        const queueEnds = this.topics.get(change.value.topic)?.queueEnds ?? [];
        return { kind: "acknowledged", results: this.subscriptions.acknowledge(change.value, queueEnds) };
      }
    }
  }

  #enqueue(batch: StoreBatch, entryIndex: LogIndex, bytes: number, observer: StateObserver): number | Refused {
    const { topic, layoutId, queueId, count } = batch;
    const hosted = this.topics.writable(topic, layoutId);
    if ("kind" in hosted) return hosted;
    const offset = hosted.queueEnds[queueId];
    if (offset === undefined) return refused("INVALID_ARGUMENT", `topic ${topic} has no queue ${queueId} here`);
    hosted.queueEnds[queueId] = offset + count;
    observer.onStored({ topic, topicId: hosted.id, queueId }, { offset, count, bytes, entryIndex });
    return offset;
  }
}
