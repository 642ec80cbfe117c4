/** The entries that migrations write to their journal, as JSON. */
import { z } from "zod";

const version = z.literal(1).default(1);
const count = z.int().min(0);

const topicSchema = z.object({
  name: z.string(),
  /** It tells this topic from a later one of the same name. */
  creationId: z.string(),
  order: z.enum(["strict", "normal"]),
  perm: z.literal([4, 6]),
  /** The topic's queue counts on RocketMQ, which must not change. */
  signature: z.string(),
  shards: z.array(z.object({ brokerName: z.string(), host: z.string(), queues: count, writeQueues: count })),
  /** What the topic gets back at the cut-over. */
  retention: z.object({
    retentionMs: z.union([count, z.literal("forever")]).nullable(),
    retentionBytes: count.nullable(),
  }),
});

const tallySchema = z.object({ count, checksum: count });
const comparisonSchema = z.object({ topic: z.string(), source: tallySchema, target: tallySchema, expired: count });

const cutSchema = z.object({
  /** For each topic, the offsets on RocketMQ up to which its queues are copied, in the order of its layout. */
  topics: z.array(z.object({ creationId: z.string(), ends: z.array(count) })),
  /** Messages from `from` on may be among `released`, and those before `firstPending` are released for certain. */
  delayQueues: z.array(
    z.object({ brokerName: z.string(), queueId: count, delayMs: count, from: count, firstPending: count, end: count }),
  ),
  /** The fingerprints of the delayed messages that RocketMQ released while the cut was taken, and that are copied. */
  released: z.array(z.string()),
  comparisons: z.array(comparisonSchema),
  groups: count,
  retries: count,
  deadLetteredRetries: count,
});

export const entrySchema = z.discriminatedUnion("kind", [
  /** A run has opened this producer session. */
  z.object({ version, kind: z.literal("session"), id: z.string() }),
  /** All sessions before this one have ended. */
  z.object({ version, kind: z.literal("takeover"), id: z.string() }),
  z.object({ version, kind: z.literal("topic"), topic: topicSchema }),
  /** From here on, nothing more is copied from these topics' queues. */
  z.object({ version, kind: z.literal("cut"), cut: cutSchema }),
  /** The delayed messages of the last cut are copied. */
  z.object({ version, kind: z.literal("delayed"), count }),
  z.object({ version, kind: z.literal("finished"), creationIds: z.array(z.string()) }),
]);

export type Entry = z.input<typeof entrySchema>;
export type TopicEntry = z.infer<typeof topicSchema>;
export type Cut = z.infer<typeof cutSchema>;
export type Comparison = z.infer<typeof comparisonSchema>;
export type Tally = z.infer<typeof tallySchema>;
