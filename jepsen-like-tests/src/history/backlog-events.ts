/** Defines the events of the workload `backlogs`. They all come from one process, so they are in their true order. */
import { z } from "zod";
import { count, place, t, text } from "./fields.js";

export const BACKLOG_EVENTS = [
  /** A topic is created with one limit. Each consumer group in `audiences` subscribes before its first message. */
  z.object({
    type: z.literal("limited"),
    t,
    topic: text,
    keepMs: count.optional(),
    keepBytes: count.optional(),
    audiences: z.array(text),
  }),
  /** A message with a body of this size is sent. */
  z.object({ type: z.literal("publish"), t, topic: text, value: count, bytes: count }),
  z.object({ type: z.literal("published"), t, value: count, ...place }),
  /** A handler has run. With `deadLettered`, it has failed its only attempt. `value` is null for a corrupt message. */
  z.object({
    type: z.literal("processed"),
    t,
    audience: text,
    value: count.nullable(),
    result: z.enum(["done", "deadLettered", "redriven"]),
  }),
  /** An administrator was told that the topic's queue begins at this offset. */
  z.object({ type: z.literal("expired"), t, topic: text, ...place }),
] as const;
