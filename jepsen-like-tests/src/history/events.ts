/**
 * Defines the events of a history. Neither this file nor the checkers import the product.
 *
 * Each message is identified by its `value`, a number that rises with each send of the run. `t` is milliseconds since
 * the run began. Events of one process are in their true order; those of different processes may not be.
 *
 * The events from `exercise` to `audited` belong to a feature workload. Their `audience` is a consumer group, or one
 * instance of a broadcasting consumer group. Their queues are numbered across the workload's topics.
 */
import { z } from "zod";
import { BACKLOG_EVENTS } from "./backlog-events.js";
import { count, outcome, place, t, text } from "./fields.js";
import { KEY_EVENTS } from "./key-events.js";
import { REMOTING_EVENTS } from "./remoting-events.js";

export const HISTORY_FORMAT = "ordomq-history";
export const HISTORY_VERSION = 1;

const stored = { value: count, queue: count, offset: count };
const assignment = { consumer: text, queue: count, epoch: count, offset: count };

export const headerSchema = z.object({
  format: z.literal(HISTORY_FORMAT),
  version: z.literal(HISTORY_VERSION),
  runner: text,
  seed: z.number(),
  nodes: z.array(text),
  workload: text,
});

export const eventSchema = z.discriminatedUnion("type", [
  /**
   * The run's producers and consumers are RocketMQ's. They have no queue assignments, so the `epoch` of a delivery is
   * its attempt, from 1. The deliveries of all consumers are in their true order.
   */
  z.object({ type: z.literal("rocketmq"), t }),
  /** A producer sends a message. `key` is its order key, or null if it has none. */
  z.object({ type: z.literal("send"), t, producer: text, key: text.nullable(), value: count }),
  z.object({ type: z.literal("ack"), t, ...stored }),
  z.object({ type: z.literal("fail"), t, value: count, outcome: z.enum(["refused", "unknown"]), code: text }),
  /** `resume` has resolved a key's sends of unknown outcome, and unblocked the key. */
  z.object({
    type: z.literal("resumed"),
    t,
    producer: text,
    key: text,
    stored: z.array(z.object(stored)),
    notStored: z.array(count),
  }),
  /** A consumer was assigned a queue, to start at `offset`. */
  z.object({ type: z.literal("grant"), t, ...assignment }),
  /** A handler ran. `value` is null when the message is not intact. */
  z.object({ type: z.literal("deliver"), t, ...assignment, value: count.nullable() }),
  /** The answer to a consumer's ack: the committed offset, and whether the ack was ignored. */
  z.object({ type: z.literal("progress"), t, ...assignment, fenced: z.boolean() }),
  /** The faults are over. Nodes are restarted from here on, so that each can be read. */
  z.object({ type: z.literal("readingBegins"), t }),
  /** Messages at consecutive offsets, read from the start of the topic. */
  z.object({
    type: z.literal("read"),
    t,
    source: text,
    queue: count,
    offset: count,
    values: z.array(count.nullable()),
    bodyBytes: count.optional(),
  }),
  /**
   * The `read` events from this source cover one whole replica, and were made after the last send. `starts` lists the
   * queues of the replica's broker group, each with its first offset. If `starts` is absent, the replica has every
   * queue, from offset 0.
   */
  z.object({ type: z.literal("readBack"), t, source: text, starts: z.array(z.object(place)).optional() }),
  /** The size that a replica gave for the messages of a queue from `offset` to just before `end`. */
  z.object({ type: z.literal("size"), t, source: text, ...place, end: count, bytes: count }),
  /** Messages may expire once they are this old. With `holds`, they must also have been acknowledged. */
  z.object({ type: z.literal("retention"), t, keepMs: count, holds: z.boolean().optional() }),
  /** The main topic is kept for ever, while its messages move to archives, and with `bucket` on to a bucket. */
  z.object({ type: z.literal("archiving"), t, topic: text, bucket: z.boolean() }),
  /** A leader has written this many archives, or uploaded them. */
  z.object({ type: z.literal("archives"), t, node: text, step: z.enum(["written", "uploaded"]), count }),
  /** What a topic had in one broker group's archives, before the final phase read it. */
  z.object({
    type: z.literal("archived"),
    t,
    group: count,
    topic: text,
    messages: count,
    archives: count,
    uploaded: count,
  }),
  /** An administrator was told that the queue begins at this offset. */
  z.object({ type: z.literal("start"), t, ...place }),
  /** A consumer was told that `count` messages before `offset` expired unconsumed. */
  z.object({ type: z.literal("missed"), t, consumer: text, ...place, count }),
  /** A node that was behind retention has installed its leader's snapshot. */
  z.object({ type: z.literal("checkpoint"), t, node: text }),
  z.object({ type: z.literal("member"), t, node: text, change: z.enum(["added", "removed"]) }),
  /**
   * `created` says that the creation of a topic, a consumer group or a dedup key was acknowledged. `lookedUp` says
   * whether it still existed at the end.
   */
  z.object({ type: z.literal("created"), t, name: text }),
  z.object({ type: z.literal("lookedUp"), t, name: text, found: z.boolean(), expires: z.boolean().optional() }),
  /** A feature workload begins. The fields are the settings of its clients. */
  z.object({
    type: z.literal("exercise"),
    t,
    audiences: z.array(text),
    ordering: z.enum(["none", "queue", "key"]),
    maxRetries: count.nullable(),
    /** This is 0 for pull consumers, since a message whose lease expires is redelivered at once. */
    retryDelayMs: count,
    /** Each key's messages are sent in the order of their values, and must be stored in that order. */
    strict: z.boolean().optional(),
    /** The consumers receive by POP, where a delivery uses up an attempt even if it is lost or comes late. */
    pop: z.boolean().optional(),
  }),
  /** A message is sent, perhaps not for the first time. `wanted` is false if the filter must reject it. */
  z.object({
    type: z.literal("offer"),
    t,
    value: count,
    key: text.optional(),
    wanted: z.boolean(),
    /** When a delayed message is due, by the sender's clock. */
    dueAtMs: z.number().optional(),
    /** The time of the send, by the sender's clock. It is set only after the faults, when every clock is right. */
    sentAtMs: z.number().optional(),
    half: z.boolean().optional(),
    /**
     * For a message of an atomic batch, the value of the batch's first message, and the queue that the sender chose.
     */
    batch: count.optional(),
    queue: count.optional(),
    /** A classic client's send has the number of its connection, and the queue that the client chose. */
    connection: count.optional(),
  }),
  /** The send has ended. A scheduled message has no offset. */
  z.object({ type: z.literal("offered"), t, value: count, outcome, queue: count.optional(), offset: count.optional() }),
  /**
   * `decide` says that a commit (`release` is true), a rollback or a cancellation was requested. `decided` says whether
   * it took effect (`won`).
   */
  z.object({ type: z.literal("decide"), t, value: count, release: z.boolean() }),
  z.object({ type: z.literal("decided"), t, value: count, release: z.boolean(), won: z.boolean() }),
  /** A consumer begins to handle a message, and has planned to succeed or to fail. */
  z.object({
    type: z.literal("handle"),
    t,
    audience: text,
    ...assignment,
    value: count.nullable(),
    attempt: count,
    succeeds: z.boolean(),
    wallMs: z.number(),
  }),
  /** A consumer has told a running handler that its result will be ignored. */
  z.object({ type: z.literal("aborted"), t, audience: text, ...assignment, attempt: count }),
  /** A pull consumer's ack has resolved. */
  z.object({ type: z.literal("confirmed"), t, value: count, epoch: count }),
  /**
   * `reset` says that a reset of the consumer group to a time was requested. `wasReset` gives the resulting offsets.
   */
  z.object({ type: z.literal("reset"), t, id: count, toMs: z.number() }),
  z.object({ type: z.literal("wasReset"), t, id: count, places: z.array(z.object(place)) }),
  /** A stored message was looked up. In a look-up by time, `atMs` is the requested time. */
  z.object({
    type: z.literal("found"),
    t,
    value: count,
    by: z.enum(["id", "key", "offset", "time"]),
    atMs: z.number().optional(),
    places: z.array(z.object({ ...place, value: count.nullable() })),
  }),
  /**
   * The final phase read a message of the workload's topics, or a dead letter. A dead letter has the queue and offset
   * of its original message.
   */
  z.object({ type: z.literal("content"), t, ...place, value: count.nullable(), storedAtMs: z.number() }),
  z.object({ type: z.literal("deadLetter"), t, ...place, value: count.nullable(), attempts: count }),
  /** The workload's consumer group has no lag, and the content of its topics has been recorded. */
  z.object({ type: z.literal("audited"), t }),
  ...KEY_EVENTS,
  ...BACKLOG_EVENTS,
  ...REMOTING_EVENTS,
  /** `group` is left out for the first broker group. */
  z.object({ type: z.literal("leader"), t, node: text, term: count, group: count.optional() }),
  /** A node has found corruption, or that its store is new. */
  z.object({ type: z.literal("repair"), t, node: text, cause: text }),
  z.object({ type: z.literal("fault"), t, id: count, kind: text, detail: text }),
  z.object({ type: z.literal("faultEnd"), t, id: count }),
  /** An anomaly that only the runner can see, such as a crash or a lack of progress. */
  z.object({ type: z.literal("trouble"), t, kind: text, detail: text }),
  /** The user ended the faults early. */
  z.object({ type: z.literal("interrupted"), t }),
  /** The run was finished, and its consumers were given the time to catch up. */
  z.object({ type: z.literal("end"), t }),
]);

export type Header = z.infer<typeof headerSchema>;
export type Event = z.infer<typeof eventSchema>;
export type EventOf<Type extends Event["type"]> = Extract<Event, { type: Type }>;

type Untimed<E> = E extends Event ? Omit<E, "t"> : never;

/** Stamps an event with the time and adds it to the history. */
export type Recorder = (event: Untimed<Event>) => void;

export interface History {
  readonly header: Header;
  readonly events: readonly Event[];
}

export function headerOf(run: Omit<Header, "format" | "version">): Header {
  return { format: HISTORY_FORMAT, version: HISTORY_VERSION, ...run };
}

export function recorder(nowMs: () => number, sink: (event: Event) => void): Recorder {
  return (event): void => sink({ t: Math.max(0, Math.round(nowMs() * 100) / 100), ...event });
}

export function eventsOf<Type extends Event["type"]>(events: readonly Event[], ...types: Type[]): EventOf<Type>[] {
  const wanted: readonly string[] = types;
  return events.filter((event): event is EventOf<Type> => wanted.includes(event.type));
}
