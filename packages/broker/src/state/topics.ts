import {
  type DeleteTopic,
  describeQueueMap,
  type HostedTopic,
  isDeadLetterTopic,
  PERM,
  planTopic,
  predecessorsOf,
  type Shard,
  shardOf,
  type Topic,
} from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { generationAt } from "./generations.js";
import { RecentChanges } from "./recent-changes.js";
import { clipped, DONE, type Refused, refused, type Result } from "./result.js";

const REMEMBERED_DELETIONS = 10_000;

/** The sums that the limits of a broker group apply to. Dead-letter topics are left out. */
export interface TopicTotals {
  topics: number;
  shards: number;
  queues: number;
}

/**
 * The topics that this broker group knows, and the offsets of their queues. Another broker group's topic has no queues
 * here. A queue that a topic no longer uses keeps its offsets, and goes on from them if it is used again.
 */
export class Topics {
  readonly brokerName: string;
  /** The names of the topics that were created, changed or deleted. */
  readonly changes = new RecentChanges<string>();
  readonly #totals: TopicTotals = { topics: 0, shards: 0, queues: 0 };
  readonly #byName: Map<string, HostedTopic>;
  /** The last deletion of each topic, so that a late copy from another broker group cannot bring it back. */
  readonly #deleted: Map<string, DeleteTopic>;

  constructor(brokerName: string, topics: readonly HostedTopic[], deleted: readonly DeleteTopic[]) {
    this.brokerName = brokerName;
    this.#byName = new Map(topics.map((hosted) => [hosted.topic?.name ?? "", hosted]));
    this.#deleted = new Map(deleted.map((deletion) => [deletion.topic, deletion]));
    for (const hosted of topics) {
      padQueues(hosted, hosted.queueEnds.length);
      this.#count(hosted, 1);
    }
  }

  get totals(): Readonly<TopicTotals> {
    return this.#totals;
  }

  get size(): number {
    return this.#byName.size;
  }

  get deleted(): DeleteTopic[] {
    return [...this.#deleted.values()];
  }

  /** With an id, returns the topic only if it has not been deleted and recreated since. */
  get(name: string, id?: number): HostedTopic | undefined {
    const hosted = this.#byName.get(name);
    return id === undefined || hosted?.id === id ? hosted : undefined;
  }

  shardOf(name: string): Shard | undefined {
    return shardOf(this.get(name)?.topic, this.brokerName);
  }

  /** The next offset of each of the topic's queues here. */
  endsOf(name: string): readonly number[] {
    return this.get(name)?.queueEnds ?? [];
  }

  /** The number of the generation of the message at this offset. */
  generationOf(name: string, queueId: number, offset: number): number {
    return generationAt(this.get(name), queueId, offset).number;
  }

  wasDeleted({ name, revision }: Topic): boolean {
    return revision <= (this.deletionOf(name)?.revision ?? -1);
  }

  deletionOf(name: string): Readonly<DeleteTopic> | undefined {
    return this.#deleted.get(name);
  }

  all(): HostedTopic[] {
    return [...this.#byName.values()];
  }

  /** Creating a topic again with the same queue map changes nothing, except that it can set the topic's `open` flag. */
  create(topic: Topic, index: LogIndex): Result {
    const existing = this.#byName.get(topic.name)?.topic;
    if (existing === undefined) {
      const deleted = this.deletionOf(topic.name)?.revision ?? -1;
      this.put({ ...topic, revision: Math.max(topic.revision, deleted + 1) }, index);
    } else if (existing.queueMapId === topic.queueMapId) {
      existing.open ||= topic.open;
      this.changes.record(topic.name);
    } else {
      return refused(
        "TOPIC_CONFLICT",
        `topic ${topic.name} exists with other settings: ${clipped(describeQueueMap(existing))}`,
      );
    }
    return DONE;
  }

  put(topic: Topic, index: LogIndex): HostedTopic {
    this.#count(this.get(topic.name), -1);
    const hosted = this.get(topic.name) ?? emptyTopic(index);
    const queues = shardOf(topic, this.brokerName)?.readQueues ?? 0;
    hosted.topic = topic;
    padQueues(hosted, queues);
    this.#byName.set(topic.name, hosted);
    this.#count(hosted, 1);
    this.changes.record(topic.name);
    return hosted;
  }

  delete({ topic, revision, atMs }: DeleteTopic): void {
    const last = Math.max(revision, this.get(topic)?.topic?.revision ?? 0, this.deletionOf(topic)?.revision ?? 0);
    this.#count(this.get(topic), -1);
    this.#byName.delete(topic);
    this.changes.record(topic);
    this.#deleted.delete(topic);
    this.#deleted.set(topic, { topic, revision: last, atMs });
    const [oldest = ""] = this.#deleted.keys();
    if (this.#deleted.size > REMEMBERED_DELETIONS) this.#deleted.delete(oldest);
  }

  /** Creates a topic of one queue that belongs to this broker group alone, and that no name server learns of. */
  ensureLocal(name: string, index: LogIndex): HostedTopic {
    const shards = [{ brokerName: this.brokerName, queues: 1 }];
    return this.get(name) ?? this.put({ ...planTopic(name, "normal", shards), open: true }, index);
  }

  /**
   * Returns the topic if it accepts a send to this queue. The topic's `open` flag need not be set here, since clients
   * use a queue map once any broker group has opened it. Only a strict topic requires the current queue map, so a
   * normal one accepts sends throughout a change.
   */
  writable(name: string, queueMapId: string, queueId: number): HostedTopic | Refused {
    const hosted = this.#byName.get(name);
    if (hosted?.topic === undefined) return this.notFound(name);
    const { order, perm, paused } = hosted.topic;
    if (paused) return refused("TOPIC_PAUSED", `topic ${name} is paused by an unfinished resize; run that again`);
    if ((perm & PERM.write) === 0) return refused("NOT_WRITABLE", `topic ${name} is write-protected`);
    const exists = queueId < (this.shardOf(name)?.queues ?? 0);
    if (hosted.topic.queueMapId !== queueMapId && (order === "strict" || !exists)) {
      return refused("LAYOUT_CHANGED", `topic ${name} has another queue map now`);
    }
    if (!exists) return this.noQueue(name, queueId);
    if (hosted.awaitedHosts.length === 0) return hosted;
    if (hosted.restored) {
      const hosts = clipped(hosted.awaitedHosts.join(", "));
      return refused(
        "TOPIC_PAUSED",
        `${this.brokerName} was restored, and must ask ${hosts} whether ${name} has changed`,
      );
    }
    // A broker group that has not confirmed the new queue map may still store this queue's keys under the old one.
    const awaited = predecessorsOf(hosted.versions.slice(-2), { brokerName: this.brokerName, queueId }).find(
      ({ brokerName }) => hosted.awaitedHosts.includes(brokerName),
    );
    if (awaited === undefined) return hosted;
    return refused("TOPIC_PAUSED", `a resize of topic ${name} waits for ${awaited.brokerName} to hand over its keys`);
  }

  noQueue(name: string, queueId: number): Refused {
    return refused("INVALID_ARGUMENT", `topic ${name} has no queue ${queueId} on ${this.brokerName}`);
  }

  notFound(name: string): Refused {
    return refused("TOPIC_NOT_FOUND", `topic ${name} does not exist on ${this.brokerName}`);
  }

  /** Adds a topic to the totals, or takes it out of them. */
  #count(hosted: HostedTopic | undefined, sign: 1 | -1): void {
    if (hosted?.topic === undefined || isDeadLetterTopic(hosted.topic.name)) return;
    this.#totals.topics += sign;
    this.#totals.shards += sign * hosted.topic.shards.length;
    this.#totals.queues += sign * hosted.queueEnds.length;
  }
}

/** The last log entry of which a message of the topic has expired. */
export function expiredThroughOf({ queueExpiredThrough }: HostedTopic): LogIndex {
  return Math.max(0, ...queueExpiredThrough);
}

function padQueues(hosted: HostedTopic, count: number): void {
  const { queueEnds, queueStarts, queueScheduled, queueLogStarts, queueBytes, queueExpiredThrough } = hosted;
  for (const numbers of [queueEnds, queueStarts, queueScheduled, queueLogStarts, queueBytes, queueExpiredThrough]) {
    while (numbers.length < count) numbers.push(0);
  }
}

function emptyTopic(id: LogIndex): HostedTopic {
  const queues = {
    queueEnds: [],
    queueStarts: [],
    queueScheduled: [],
    queueLogStarts: [],
    queueBytes: [],
    queueExpiredThrough: [],
  };
  return {
    id,
    topic: undefined,
    ...queues,
    versions: [],
    generations: [],
    awaitedHosts: [],
    confirmedAtMs: 0,
    restored: false,
    archives: [],
    forciblyDeleted: 0,
  };
}
