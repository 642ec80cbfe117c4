/** Copies RocketMQ's dead letters. Each points at the copy of its original, so that it can be redriven. */
import { deadLetterGroup, LIMITS } from "@ordomq/protocol";
import type { StoredMessage } from "@ordomq/rocketmq";
import { mapConcurrently } from "../concurrently.js";
import type { SourceQueue } from "../source/broker-state.js";
import { readQueue } from "../source/read-queue.js";
import type { Comparison } from "../target/journal-entries.js";
import type { MigrationContext } from "./context.js";
import { DeadLetterTopic } from "./dead-letter-topic.js";
import { findOriginal, type Original } from "./find-original.js";
import type { TopicCopy } from "./topic-copy.js";

const LOOKUPS_AT_ONCE = 16;
const REASONS = { letter: "a dead letter on RocketMQ", retry: "a pending retry on RocketMQ" } as const;
/** No topic has this queue, so a redrive leaves a letter that names it. */
const NO_QUEUE = LIMITS.queuesPerShard;

/** A retry or a dead letter, as RocketMQ stores it. */
export interface Repeat {
  readonly queue: SourceQueue;
  readonly message: StoredMessage;
  /** It is undefined if RocketMQ no longer has the topic. */
  readonly topic: TopicCopy | undefined;
  readonly original: Original | null;
}

/** Finds a topic of the migration. It gives "left out" for one that this run does not take. */
export type TopicFinder = (name: string) => TopicCopy | "left out" | undefined;

export class DeadLetters {
  readonly #context: MigrationContext;
  readonly #topicOf: TopicFinder;
  readonly #byGroup = new Map<string, DeadLetterTopic>();
  readonly #nextOffsets = new Map<string, number>();

  constructor(context: MigrationContext, topicOf: TopicFinder) {
    this.#context = context;
    this.#topicOf = topicOf;
  }

  get topics(): DeadLetterTopic[] {
    return [...this.#byGroup.values()];
  }

  /** The originals of the letters before `end` must have been copied. */
  async copy(queue: SourceQueue, end: number): Promise<void> {
    const name = seriesPrefixOf(queue);
    const from = this.#nextOffsets.get(name) ?? 0;
    for await (const messages of readQueue(this.#context.source, queue, from, end)) {
      for (const repeat of await this.resolve(queue, messages))
        await this.add(deadLetterGroup(queue.topic), repeat, "letter");
    }
    await this.flush();
    this.#nextOffsets.set(name, Math.max(from, end));
  }

  /** Finds the originals, and leaves out the messages of topics that this run does not take. */
  async resolve(queue: SourceQueue, messages: readonly StoredMessage[], topicName: string = ""): Promise<Repeat[]> {
    const repeats = await mapConcurrently(messages, LOOKUPS_AT_ONCE, async (message): Promise<Repeat[]> => {
      const topic = this.#topicOf(message.properties.get("RETRY_TOPIC") ?? topicName);
      if (topic === "left out") return [];
      const original = topic === undefined ? null : await findOriginal(this.#context, topic, queue.brokerName, message);
      return [{ queue, message, topic, original }];
    });
    return repeats.flat();
  }

  /** The caller makes one call at a time, and ends with `flush`. */
  async add(group: string, { queue, message, topic, original }: Repeat, kind: keyof typeof REASONS): Promise<void> {
    const { translator, journal } = this.#context;
    const source = {
      series: `${seriesPrefixOf(queue)}${kind}/${topic?.entry.creationId ?? ""}`,
      offset: message.queueOffset,
    };
    const record = await translator.recordOf(queue, message, { source });
    if (record === null) return;
    const origin = {
      topic: topic?.entry.name ?? "",
      instance: "",
      queueId: original?.queueId ?? NO_QUEUE,
      offset: original?.offset ?? 0,
      attempts: Math.max(1, message.reconsumeTimes),
      reason: original === null ? `${REASONS[kind]}, whose original has expired` : REASONS[kind],
    };
    const letters = this.#byGroup.get(group) ?? new DeadLetterTopic(this.#context, group);
    this.#byGroup.set(group, letters);
    await letters.add({
      ...source,
      host: original?.brokerName ?? topic?.hosts[0] ?? journal.hosts[0] ?? "",
      origin,
      record,
    });
  }

  async flush(): Promise<void> {
    for (const letters of this.#byGroup.values()) await letters.flush();
  }

  compare(): Promise<Comparison[]> {
    return mapConcurrently(this.topics, 8, (letters) => letters.compare());
  }
}

export function seriesPrefixOf({ brokerName, topic, queueId }: SourceQueue): string {
  return `${topic}/${brokerName}/${queueId}/`;
}
