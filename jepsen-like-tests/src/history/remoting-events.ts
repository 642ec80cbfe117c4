/**
 * Defines the events of the workload `remoting`, which also has those of a feature workload's sends and handlers. They
 * all come from one process, so they are in their true order. No two connections have the same number.
 */
import { z } from "zod";
import { count, outcome, place, t, text } from "./fields.js";

const tookMs = z.number();

export const REMOTING_EVENTS = [
  /** The workload begins. Each consumer group has committed offset 0 in each of its `queues`. */
  z.object({
    type: z.literal("remoting"),
    t,
    audiences: z.array(z.object({ name: text, queues: z.array(count), orderly: z.boolean() })),
    maxRetries: count,
    /** For how long after a heartbeat its sender must stay a member. */
    memberMs: count,
  }),
  /** A push consumer starts. With `left` it shuts down or crashes, and handles nothing more. */
  z.object({ type: z.literal("joined"), t, audience: text, consumer: text }),
  z.object({ type: z.literal("left"), t, consumer: text }),
  /** A heartbeat was acknowledged. */
  z.object({ type: z.literal("heartbeat"), t, consumer: text, connection: count, tookMs }),
  /** A consumer was given the list by which it divides the queues. */
  z.object({ type: z.literal("members"), t, audience: text, consumers: z.array(text), tookMs }),
  /** A client of the orderly consumer group got or renewed a lock, and trusts it for this long from now. */
  z.object({ type: z.literal("locked"), t, consumer: text, queue: count, connection: count, forMs: z.number() }),
  /** `unlock` says that a client gives up its locks, and `unlocked` that the broker has acknowledged that. */
  z.object({ type: z.literal("unlock"), t, id: count, consumer: text, queues: z.array(count), connection: count }),
  z.object({ type: z.literal("unlocked"), t, id: count }),
  /** The only consumer of a consumer group has ended a commit, or was told where to go on. */
  z.object({ type: z.literal("commit"), t, audience: text, ...place, outcome }),
  z.object({ type: z.literal("position"), t, audience: text, ...place }),
] as const;
