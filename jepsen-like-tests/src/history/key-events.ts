/**
 * Defines the events of the key workloads: `resize`, `pipeline` and `conditional`. They all come from one process, so
 * they are in their true order. A `value` is unique across the workload's topics, and is null for a corrupt message.
 */
import { z } from "zod";
import { count, outcome, place, t, text } from "./fields.js";

export const KEY_WORKLOAD_NAMES = ["resize", "pipeline", "conditional"] as const;
export type KeyWorkloadName = (typeof KEY_WORKLOAD_NAMES)[number];

const message = { value: count.nullable(), position: text };

export const KEY_EVENTS = [
  /** A key workload begins. Each consumer group in `audiences` must get every message. A stage of a pipeline has the name of the topic that it consumes. */
  z.object({
    type: z.literal("keyWorkload"),
    t,
    name: z.enum(KEY_WORKLOAD_NAMES),
    groups: count,
    audiences: z.array(text),
  }),
  z.object({
    type: z.literal("write"),
    t,
    value: count,
    key: text,
    /** The send's `expectedPosition`, if it has one. Only the first message of a batch does. */
    expects: text.nullable().optional(),
    /** For a later message of an atomic batch, the value of the message before it. */
    follows: count.optional(),
    /** The previous message of this producer and key, if that was still unanswered. */
    behind: count.optional(),
  }),
  /** A send has ended, or `resume` has told the outcome of one that ended as unknown. */
  z.object({ type: z.literal("written"), t, value: count, outcome, code: text.optional(), position: text.optional() }),
  /** A handler has ended. For a POP receiver, which owns no queue, `epoch` is the attempt. */
  z.object({ type: z.literal("consumed"), t, audience: text, ...message, epoch: count, succeeds: z.boolean() }),
  /** A consumer group is reset. The answer gives the offset and the epoch that the reset began in each queue. */
  z.object({ type: z.literal("groupReset"), t, id: count, audience: text }),
  z.object({ type: z.literal("groupWasReset"), t, id: count, queues: z.array(z.object({ ...place, epoch: count })) }),
  /** A read without a consumer group begins. `readTopic` has no key. */
  z.object({
    type: z.literal("keyRead"),
    t,
    id: count,
    by: z.enum(["readKey", "readTopic", "lastMessage"]),
    key: text.optional(),
    after: text.optional(),
  }),
  /** The read has ended. It is not `complete` if it failed or was stopped before it had reached the end. */
  z.object({
    type: z.literal("keyReadEnd"),
    t,
    id: count,
    messages: z.array(z.object(message)),
    complete: z.boolean(),
  }),
  /** A resize is requested. `resized` gives its outcome, which is unknown if its caller was killed. */
  z.object({
    type: z.literal("resize"),
    t,
    id: count,
    topic: text,
    queues: count,
    brokerNames: z.array(text).optional(),
  }),
  z.object({ type: z.literal("resized"), t, id: count, outcome }),
  /** One attempt at the message `input` has emitted `outputs`, and goes on to succeed or to fail. */
  z.object({
    type: z.literal("emit"),
    t,
    id: count,
    input: count.nullable(),
    outputs: z.array(count),
    succeeds: z.boolean(),
  }),
  /** The ack of a pull consumer, which carried the attempt's outputs, has ended. */
  z.object({ type: z.literal("emitted"), t, id: count, outcome }),
  /** The final phase asked a broker group for its copy of a topic. `shards` is empty if it has none. */
  z.object({
    type: z.literal("topicCopy"),
    t,
    topic: text,
    brokerName: text,
    shards: z.array(z.object({ brokerName: text, queues: count })),
  }),
  /** The final phase read a message. It reads each queue by offset, and so relies on no look-up of keys. */
  z.object({ type: z.literal("stored"), t, topic: text, key: text, ...place, ...message }),
] as const;
