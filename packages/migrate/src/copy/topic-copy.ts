/** The copies of one topic's queues. */
import { OrdoError, type QueueStatus } from "@ordomq/protocol";
import { mapConcurrently } from "../concurrently.js";
import { layoutOf } from "../plan/layout.js";
import { boundsOfTopic, describeQueue } from "../source/broker-state.js";
import type { Comparison, TopicEntry } from "../target/journal-entries.js";
import { START_AGAIN, topicWhileCopying } from "../target/target-topics.js";
import type { MigrationContext } from "./context.js";
import { addTo, emptyTally, QueueComparison } from "./queue-comparison.js";
import { QueueCopy } from "./queue-copy.js";

export class TopicCopy {
  readonly entry: TopicEntry;
  readonly queueMapId: string;
  readonly hosts: readonly string[];
  /** In the order of the topic's layout. */
  readonly queues: readonly QueueCopy[];
  readonly comparisons: readonly QueueComparison[];
  readonly #context: MigrationContext;
  readonly #bySource: ReadonlyMap<string, QueueCopy>;

  constructor(context: MigrationContext, entry: TopicEntry) {
    const { name: topic } = entry;
    const layout = layoutOf(entry.shards);
    this.#context = context;
    this.entry = entry;
    this.queueMapId = topicWhileCopying(entry).queueMapId;
    this.hosts = layout.shards.map(({ brokerName }) => brokerName);
    this.queues = layout.queues.map(
      ({ source, target }) => new QueueCopy(context, { ...source, topic }, { ...target, topic }, this.queueMapId),
    );
    this.comparisons = this.queues.map((queue) => new QueueComparison(context, queue));
    this.#bySource = new Map(this.queues.map((queue) => [`${queue.source.queueId}/${queue.source.brokerName}`, queue]));
  }

  get comparison(): Comparison {
    const sum = { topic: this.entry.name, source: emptyTally(), target: emptyTally(), expired: 0 };
    for (const { source, target, expired } of this.comparisons) {
      addTo(sum.source, source.count, source.checksum);
      addTo(sum.target, target.count, target.checksum);
      sum.expired += expired;
    }
    return sum;
  }

  queueOf(sourceBrokerName: string, sourceQueueId: number): QueueCopy | undefined {
    return this.#bySource.get(`${sourceQueueId}/${sourceBrokerName}`);
  }

  async resume(): Promise<void> {
    await mapConcurrently(await this.#statuses(), 8, ([queue, status]) => queue.resume(status));
  }

  /** Throws if the target has more than the copies, or the source has less, or another last message. */
  async checkEnds(): Promise<void> {
    for (const [queue, status] of await this.#statuses()) {
      queue.checkTarget(status);
      if (queue.bounds.end < queue.next) {
        const problem = `RocketMQ has lost the messages of ${describeQueue(queue.source)} from offset ${queue.bounds.end} on`;
        throw new OrdoError("TOPIC_CONFLICT", `${problem}, and they are copied. ${START_AGAIN}`);
      }
      await queue.checkTail();
    }
  }

  async readBounds(): Promise<void> {
    for (const { brokerName, queues } of this.entry.shards) {
      for (const [queueId, bounds] of (
        await boundsOfTopic(this.#context.source, brokerName, this.entry.name, queues)
      ).entries()) {
        const queue = this.queueOf(brokerName, queueId);
        if (queue !== undefined) queue.bounds = bounds;
      }
    }
  }

  async #statuses(): Promise<[QueueCopy, QueueStatus | undefined][]> {
    const byHost = new Map<string, QueueStatus[]>();
    for (const host of this.hosts) byHost.set(host, await this.#context.target.queues(host, this.entry.name));
    return this.queues.map((queue) => [queue, byHost.get(queue.target.brokerName)?.[queue.target.queueId]]);
  }
}
