/** The options that push and pull consumers share, and their validation. */
import {
  checkInstance,
  checkName,
  compileFilter,
  defaultOrderingOf,
  type Filter,
  invalid,
  LIMITS,
  type Ordering,
  type OrdoError,
  type Topic,
} from "@ordomq/protocol";
import { z } from "zod";
import type { ErrorReporter } from "../error-reporter.js";
import { callback, deadlineMs, delayMs, type Place, place, retries } from "../options.js";

const MAX_TOPICS = 256;

/** Selects which of a topic's messages the consumer group receives. The brokers apply the filter. */
export interface TopicFilter {
  /** Only messages with one of these tags: `"A || B"`. */
  tags?: string | undefined;
  /** Only messages for which this SQL92 condition on their properties and `TAGS` is true. */
  sql?: string | undefined;
}

/** The options that push and pull consumers have in common. */
export interface ConsumerOptions extends TopicFilter {
  /** The consumer group. Its consumers share the topic's queues, and the brokers keep its progress. */
  group: string;
  /** The topic to consume. Give this or `topics`. */
  topic?: string;
  /** Several topics, each with its own filter, in place of `topic`. */
  topics?: readonly (string | (TopicFilter & { topic: string }))[];
  /**
   * `true` handles each queue's messages one at a time, in order. `"key"` does so for each `orderKey`, and handles
   * different keys concurrently. `false` keeps no order.
   *
   * By default the consumer group keeps the ordering that it was last given. If it has none, the default is `"key"` on
   * a strict topic and `false` on any other.
   */
  orderly?: boolean | "key" | undefined;
  /**
   * If true, every instance of the consumer group receives every message and has its own progress. It needs `instance`.
   */
  broadcast?: boolean | undefined;
  /** This consumer's name in its consumer group. */
  instance?: string | undefined;
  /** Where the consumer group starts the first time that it consumes a topic. Default `"first"`. */
  from?: Place;
  /** The most unacknowledged messages of one queue that this consumer holds. Default 4,000. */
  prefetch?: number;
  /**
   * How often a failed message is retried before it becomes a dead letter. A limit set with `admin.updateGroup`
   * overrides this. Default 16, and no limit if orderly.
   */
  maxRetries?: number;
  /** The wait before each retry. By default it grows from 10 s to 2 h, or is 1 s if orderly. */
  retryDelayMs?: number;
  /** How long subscribing, and closing, may take. Default 30,000. */
  deadlineMs?: number;
  /**
   * Called with errors that the consumer recovers from by itself, such as a handler that threw. By default each becomes
   * a process warning.
   */
  onError?: (error: OrdoError) => void;
}

const expression = z.string().min(1, "expected a non-empty expression").optional();
const filter = { tags: expression, sql: expression };

export const consumerSchema = z.strictObject({
  group: z.string(),
  topic: z.string().optional(),
  ...filter,
  topics: z
    .array(
      z.union(
        [z.string(), z.strictObject({ topic: z.string(), ...filter })],
        "expected a name, or { topic, tags } or { topic, sql }",
      ),
    )
    .min(1)
    .max(MAX_TOPICS)
    .optional(),
  orderly: z.union([z.boolean(), z.literal("key")], 'expected true, false or "key"').optional(),
  broadcast: z.boolean().default(false),
  instance: z.string().optional(),
  from: place.default("first"),
  prefetch: z.int().min(1).max(LIMITS.prefetch).default(4000),
  maxRetries: retries.optional(),
  retryDelayMs: delayMs.optional(),
  deadlineMs,
  onError: callback<ErrorReporter>().optional(),
});

export type ConsumerSettings = z.infer<typeof consumerSchema>;

export function orderingOf({ orderly }: ConsumerSettings, topic: Topic): Ordering {
  if (orderly === undefined) return defaultOrderingOf(topic);
  if (orderly === "key") return "by_key";
  return orderly ? "by_queue" : "concurrent";
}

/** Checks what the schema cannot, and returns each topic's filter. */
export function filtersOf({
  group,
  topic,
  tags,
  sql,
  topics,
  broadcast,
  instance,
}: ConsumerSettings): Map<string, Filter> {
  checkName("group", group);
  if (broadcast && instance === undefined) {
    throw invalid("a broadcasting consumer needs an instance name, under which the brokers keep its progress");
  }
  if (instance !== undefined) checkInstance(instance);
  if (topics !== undefined && (topic ?? tags ?? sql) !== undefined) {
    throw invalid("topics cannot be combined with topic, tags or sql; put each topic's filter inside topics");
  }
  const filters = new Map<string, Filter>();
  for (const each of topics ?? [{ topic, tags, sql }]) {
    const wanted: TopicFilter & { topic: string | undefined } = typeof each === "string" ? { topic: each } : each;
    checkName("topic", wanted.topic);
    if (filters.has(wanted.topic)) throw invalid(`topics lists ${wanted.topic} twice`);
    filters.set(wanted.topic, { tags: wanted.tags ?? "", sql: wanted.sql ?? "" });
    compileFilter(filters.get(wanted.topic));
  }
  return filters;
}
