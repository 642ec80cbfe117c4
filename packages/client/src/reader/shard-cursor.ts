/** What a reader has fetched from one broker group, and which of its queues may be fetched from next. */
import {
  type FetchPosition,
  type FetchQueue,
  type FetchReply,
  predecessorsOf,
  type QueueMapVersion,
  shardOf,
  type Topic,
} from "@ordomq/protocol";

/** Whether all of a queue's messages from before this version are fetched. */
export type HasReached = (brokerName: string, queueId: number, version: number) => boolean;

/** Consecutive queues that must be fetched up to their messages of this version. `count` falls as they get there. */
interface Prerequisite {
  readonly brokerName: string;
  readonly firstQueueId: number;
  readonly version: number;
  count: number;
}

interface QueueCursor extends FetchQueue {
  /** What must be fetched before this queue's messages of its `version`. It is null until it is worked out. */
  prerequisites: Prerequisite[] | null;
}

export const NO_COPY = { topicId: 0, revision: 0, generation: 0 };

export class ShardCursor {
  readonly brokerName: string;
  /** The broker group's own copy of the topic, which may be older or newer than another's. */
  topic: Topic | undefined;
  /** Identifies that copy to the broker group. */
  known = NO_COPY;
  #versions: readonly QueueMapVersion[] = [];
  readonly #follows: boolean;
  /** A queue that has been served goes to the back, so that none starves when the replies are full. */
  readonly #queues = new Map<number, QueueCursor>();

  constructor(brokerName: string, follows: boolean) {
    this.brokerName = brokerName;
    this.#follows = follows;
  }

  /** The queue map version that the broker group is known to have reached. */
  get version(): number {
    return this.#versions.at(-1)?.generation ?? 0;
  }

  /** The queues that may have more for this reader. */
  get openQueues(): number {
    return [...this.#queues.values()].filter((queue) => !isAtEnd(queue)).length;
  }

  /** Takes the reply to `locate`. `startOf` may give a queue another start, whose version the first fetch then finds. */
  begin(reply: FetchReply, startOf: ((queueId: number) => FetchPosition | undefined) | null): void {
    for (const { queueId, next, version, end } of reply.queues) {
      const start = startOf === null ? { next, version } : { next: startOf(queueId), version: 0 };
      this.#queues.set(queueId, { queueId, ...start, end: this.#follows ? undefined : end, prerequisites: null });
    }
    this.#takeTopic(reply, startOf);
  }

  /** Adds a queue that has no end. */
  add(queueId: number, next: FetchPosition | undefined): void {
    this.#queues.set(queueId, { queueId, next, version: 0, end: undefined, prerequisites: null });
  }

  /** Takes the reply to a fetch. */
  advance(reply: FetchReply, startOf: (queueId: number) => FetchPosition | undefined): void {
    for (const { queueId, next, version } of reply.queues) {
      const queue = this.#queues.get(queueId);
      if (queue === undefined) continue;
      this.#queues.delete(queueId);
      const prerequisites = version === queue.version ? queue.prerequisites : null;
      this.#queues.set(queueId, { ...queue, next, version, prerequisites });
    }
    this.#takeTopic(reply, startOf);
  }

  hasReached(queueId: number, version: number): boolean {
    const queue = this.#queues.get(queueId);
    if (queue === undefined) return !this.#follows || this.version >= version;
    return queue.version >= version || isAtEnd(queue);
  }

  /** The open queues whose next messages have no unfetched message of the same key before them. */
  fetchable(hasReached: HasReached): FetchQueue[] {
    return [...this.#queues.values()].filter((queue) => {
      // A version that this copy lacks is newer than the copy, which the next reply brings up to date.
      if (isAtEnd(queue) || queue.version > this.version) return false;
      const prerequisites = (queue.prerequisites ??= this.#prerequisitesOf(queue));
      for (let last; (last = prerequisites.at(-1)) !== undefined;) {
        if (!hasReached(last.brokerName, last.firstQueueId + last.count - 1, last.version)) return false;
        if (--last.count === 0) prerequisites.pop();
      }
      return true;
    });
  }

  #prerequisitesOf({ queueId, version }: QueueCursor): Prerequisite[] {
    const versions = this.#versions.filter(({ generation }) => generation <= version);
    return predecessorsOf(versions, { brokerName: this.brokerName, queueId }).map((predecessor) => ({
      ...predecessor,
      version: versions.find(({ generation }) => generation > predecessor.version)?.generation ?? version,
    }));
  }

  #takeTopic(
    { topicId, topic, versions, generation }: FetchReply,
    startOf: ((queueId: number) => FetchPosition | undefined) | null,
  ): void {
    if (topic === undefined) return;
    this.known = { topicId, revision: topic.revision, generation };
    this.topic = topic;
    this.#versions = versions;
    // A restore can take a resize back, and the queue's version with it.
    for (const queue of this.#queues.values())
      if (!versions.some((each) => each.generation === queue.version))
        Object.assign(queue, { version: 0, prerequisites: null });
    const readQueues = this.#follows ? (shardOf(topic, this.brokerName)?.readQueues ?? 0) : 0;
    for (let queueId = 0; queueId < readQueues; queueId++)
      if (!this.#queues.has(queueId)) this.add(queueId, startOf?.(queueId));
  }
}

function isAtEnd({ next, end }: FetchQueue): boolean {
  return next !== undefined && end !== undefined && (next.generation - end.generation || next.offset - end.offset) >= 0;
}
