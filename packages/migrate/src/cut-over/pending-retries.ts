/** Gathers the retries that wait in RocketMQ's retry topics and delay queues, and finds the original of each. */
import { deadLetterGroup, type ImportedRetry, isDeadLetterTopic } from "@ordomq/protocol";
import type { StoredMessage } from "@ordomq/rocketmq";
import type { MigrationContext } from "../copy/context.js";
import type { Follower } from "../copy/follower.js";
import { boundsOfQueue, type SourceQueue } from "../source/broker-state.js";
import { isSystemGroup, RETRY_PREFIX } from "../source/names.js";
import { readQueue } from "../source/read-queue.js";
import { type DelayLine, readPending } from "./delay-queues.js";

/** OrdoMQ holds this many pending retries of one consumer group in a queue, and this many in a broker group. */
export const MAX_RETRIES = { queue: 10_000, all: 500_000 } as const;

/** The retries of one consumer group in one topic and broker group, by queue id and offset. */
export interface SubscriptionRetries {
  readonly group: string;
  readonly topic: string;
  readonly host: string;
  readonly queues: Map<number, Map<number, ImportedRetry>>;
}

export class PendingRetries {
  count = 0;
  /** A retry becomes a dead letter if it has no original to stay on, or its queue has no room for it. */
  deadLettered = 0;
  readonly #context: MigrationContext;
  readonly #follower: Follower;
  readonly #knownGroups: ReadonlySet<string>;
  readonly #subscriptions = new Map<string, SubscriptionRetries>();

  private constructor(context: MigrationContext, follower: Follower) {
    this.#context = context;
    this.#follower = follower;
    this.#knownGroups = new Set(follower.survey.brokers.flatMap(({ groups }) => [...groups.keys()]));
  }

  /** The retry topics are read after the line was drawn, so a retry that has left its delay queue is in one of them. */
  static async gather(context: MigrationContext, follower: Follower, line: DelayLine): Promise<PendingRetries> {
    const retries = new PendingRetries(context, follower);
    await retries.#readRetryTopics();
    await retries.#readDelayQueues(line);
    await follower.deadLetters.flush();
    return retries;
  }

  get subscriptions(): SubscriptionRetries[] {
    return [...this.#subscriptions.values()];
  }

  of(group: string, topic: string, host: string): ImportedRetry[] {
    const queues = this.#subscriptions.get(`${group}/${topic}/${host}`)?.queues.values() ?? [];
    return [...queues].flatMap((byOffset) => [...byOffset.values()]);
  }

  async #readRetryTopics(): Promise<void> {
    const { source } = this.#context;
    const { survey } = this.#follower;
    for (const queue of survey.queuesOf((topic) => topic.startsWith(RETRY_PREFIX))) {
      const [group] = this.#ownerOf(queue.topic);
      const { progress = [] } = survey.brokers.find(({ name }) => name === queue.brokerName) ?? {};
      const from = progress
        .find((each) => each.topic === queue.topic && each.group === group)
        ?.offsets.get(queue.queueId);
      const { end } = await source.onMaster(queue.brokerName, (call) => boundsOfQueue(call, queue));
      for await (const messages of readQueue(source, queue, from ?? 0, end))
        await this.#add(queue, queue.topic, messages, 0);
    }
  }

  async #readDelayQueues(line: DelayLine): Promise<void> {
    const { deadLetters, survey } = this.#follower;
    for await (const { queue, delayMs, messages } of readPending(this.#context.source, line)) {
      const byTopic = new Map<string, StoredMessage[]>();
      for (const message of messages) {
        const topic = message.properties.get("REAL_TOPIC") ?? "";
        if (byTopic.get(topic)?.push(message) === undefined) byTopic.set(topic, [message]);
      }
      for (const [topic, some] of byTopic) {
        if (topic.startsWith(RETRY_PREFIX)) await this.#add(queue, topic, some, delayMs);
        if (!isDeadLetterTopic(topic) || !survey.selects(topic)) continue;
        // The dead letters of an orderly consumer pass through a delay queue.
        for (const repeat of await deadLetters.resolve(queue, some))
          await deadLetters.add(deadLetterGroup(topic), repeat, "letter");
      }
    }
  }

  async #add(
    queue: SourceQueue,
    retryTopic: string,
    messages: readonly StoredMessage[],
    delayMs: number,
  ): Promise<void> {
    const [group, topicName] = this.#ownerOf(retryTopic);
    if (isSystemGroup(group)) return;
    const { deadLetters } = this.#follower;
    for (const repeat of await deadLetters.resolve(queue, messages, topicName)) {
      const { original, message } = repeat;
      if (original !== null) {
        const { brokerName: host, topic, queueId, offset } = original;
        const retry = {
          queueId,
          offset,
          failures: Math.max(1, message.reconsumeTimes),
          dueAtMs: message.storedAtMs + delayMs,
        };
        if (this.#keep(group, topic, host, retry)) continue;
      }
      this.deadLettered++;
      await deadLetters.add(group, repeat, "retry");
    }
  }

  #keep(group: string, topic: string, host: string, retry: ImportedRetry): boolean {
    const key = `${group}/${topic}/${host}`;
    const subscription = this.#subscriptions.get(key) ?? {
      group,
      topic,
      host,
      queues: new Map<number, Map<number, ImportedRetry>>(),
    };
    const byOffset = subscription.queues.get(retry.queueId) ?? new Map<number, ImportedRetry>();
    const known = byOffset.get(retry.offset);
    if (known === undefined && (byOffset.size === MAX_RETRIES.queue || this.count === MAX_RETRIES.all)) return false;
    if (known === undefined) this.count++;
    if (retry.failures > (known?.failures ?? 0)) byOffset.set(retry.offset, retry);
    subscription.queues.set(retry.queueId, byOffset);
    this.#subscriptions.set(key, subscription);
    return true;
  }

  /** For POP, RocketMQ 5 has a retry topic for each consumer group and topic, with "_" or "+" between their names. */
  #ownerOf(retryTopic: string): [group: string, topic?: string] {
    const name = retryTopic.slice(RETRY_PREFIX.length);
    if (this.#knownGroups.has(name)) return [name];
    for (const { index } of name.matchAll(/[_+]/g)) {
      const [group, topic] = [name.slice(0, index), name.slice(index + 1)];
      if (this.#knownGroups.has(group) && this.#follower.survey.brokers.some(({ topics }) => topics.has(topic)))
        return [group, topic];
    }
    return [name];
  }
}
