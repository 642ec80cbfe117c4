/**
 * The admin calls that update and resize a topic. Each broker group checks for itself that a change loses and reorders
 * no message.
 */
import {
  checkWritableTopic,
  isHostedBy,
  LIMITS,
  OrdoError,
  planTopic,
  type Shard,
  shardOf,
  toOrdoError,
  type Topic,
} from "@ordomq/protocol";
import { type Cluster, toWriteError, withWriteOutcome } from "@ordomq/routing";
import { z } from "zod";
import * as option from "../options.js";
import { AdminCall, type Placement, startCall } from "./admin-call.js";
import { NO_OVERRIDES, TopicMetadataByGroup } from "./topic-metadata.js";
import { chooseHosts, DEFAULT_QUEUES, infoOf, type TopicInfo, type TopicOptions, topicSchema } from "./topics.js";

/** The least time that a broker group gets to answer whether the topic is drained. */
const DRAIN_ANSWER_MS = 2000;
const DRAIN_POLL_MS = 100;

/**
 * A setting that is left out keeps its value. The queue counts apply to each selected broker group, and by default to
 * all that host the topic.
 */
export interface UpdateTopicOptions extends TopicOptions, Placement {
  /** The number of queues that producers use. A lower `readQueues` is raised to match. */
  writeQueues?: number | undefined;
  /**
   * The number of queues that consumers use. If `writeQueues` is left out, it is set to this number too when it was
   * higher than this, or equal to the old `readQueues`. A value of 0 removes the topic from a broker group.
   */
  readQueues?: number | undefined;
  /** 2 allows only sending, 4 only consuming, and 6 both. */
  perm?: 2 | 4 | 6 | undefined;
  order?: "strict" | "normal" | undefined;
  /** Lowers `readQueues` even if that hides unconsumed messages, or the broker group is gone. */
  force?: boolean | undefined;
  /** Changes a strict topic's queues even while it accepts sends or is not drained, which can reorder a key. */
  allowReorder?: boolean | undefined;
}

export interface ResizeTopicOptions extends TopicOptions, Placement {
  /** The number of queues in each selected broker group, and by default in each that hosts the topic. */
  queues: number;
  /**
   * The longest that sends stay paused while the orderly consumer groups drain the topic. Default 20,000, which is
   * within a send's default deadline.
   */
  drainTimeoutMs?: number | undefined;
  /** Ends the wait for the consumer groups early, which fails the resize. */
  signal?: AbortSignal | undefined;
}

const count = z.int().min(0).max(LIMITS.queuesPerShard);
const updateSchema = topicSchema.extend({
  writeQueues: count.optional(),
  readQueues: count.optional(),
  perm: z.literal([2, 4, 6]).optional(),
  order: z.enum(["strict", "normal"]).optional(),
  force: z.boolean().default(false),
  allowReorder: z.boolean().default(false),
});
const resizeSchema = topicSchema.extend({
  queues: count,
  drainTimeoutMs: option.milliseconds.default(20_000),
  signal: z.instanceof(AbortSignal).optional(),
});

type TopicChanges = Pick<UpdateTopicOptions, "writeQueues" | "readQueues" | "perm" | "order">;

export function updateTopic(cluster: Cluster, options: UpdateTopicOptions): Promise<TopicInfo> {
  return withWriteOutcome(async () => {
    const [call, settings] = startCall(cluster, "updateTopic", updateSchema, options);
    const { topic: name, force, allowReorder } = settings;
    checkWritableTopic(name);
    const metadata = await TopicMetadataByGroup.fetch(call, name);
    const wanted = plan(name, metadata.newest, await chooseHosts(call, settings, metadata.newest), settings);
    if (metadata.newest === undefined) return infoOf(await cluster.topics.create(wanted, call.deadlineAtMs, false));
    metadata.checkHosts((brokerName) => force && !isHostedBy(wanted, brokerName));
    await metadata.check(call, wanted, { force, allowReorder });
    return infoOf(await metadata.change(call, wanted, { force, allowReorder }));
  });
}

export function resizeTopic(cluster: Cluster, options: ResizeTopicOptions): Promise<TopicInfo> {
  return withWriteOutcome(async () => {
    const [call, settings] = startCall(cluster, "resizeTopic", resizeSchema, options);
    const { topic: name, queues, deadlineMs, drainTimeoutMs, signal } = settings;
    checkWritableTopic(name);
    const metadata = await TopicMetadataByGroup.fetch(call, name);
    const before = metadata.newest;
    if (before === undefined) throw new OrdoError("TOPIC_NOT_FOUND", `topic ${name} does not exist`);
    const hosts = await chooseHosts(call, settings, before);
    const writeResized = plan(name, before, hosts, { writeQueues: queues });
    const step = (): AdminCall => new AdminCall(cluster, deadlineMs);
    metadata.checkHosts(() => false);
    if (before.order === "strict" && !metadata.haveQueueMap(writeResized)) {
      await metadata.subscribeOnNewHosts(call, writeResized);
      const untilMs = cluster.clock.now() + drainTimeoutMs;
      const whilePaused = (): AdminCall =>
        new AdminCall(cluster, Math.min(deadlineMs, Math.max(DRAIN_ANSWER_MS, untilMs - cluster.clock.now())));
      try {
        await metadata.pause(whilePaused());
        for (; ; await cluster.lifetime.sleep(DRAIN_POLL_MS)) {
          const error = await metadata.check(whilePaused(), writeResized, NO_OVERRIDES).catch(toOrdoError);
          if (error === undefined) break;
          if (error.code !== "NOT_DRAINED" || cluster.clock.now() >= untilMs || signal?.aborted === true) throw error;
        }
        await metadata.change(step(), { ...writeResized, paused: true }, NO_OVERRIDES);
      } catch (cause) {
        // If only some broker groups have the new queue map, the topic must stay paused.
        const mayReopen = metadata.haveQueueMap(before) && !cluster.lifetime.closed;
        throw failedResize(
          name,
          cause,
          mayReopen ? await metadata.reopen(step(), before) : metadata.hosts.map(([group]) => group.name),
        );
      }
    }
    const fullyResized = plan(name, await metadata.change(step(), writeResized, NO_OVERRIDES), hosts, {
      readQueues: queues,
    });
    // Queues that take no more sends stay readable while any consumer group still needs them.
    const refusal = await metadata.check(step(), fullyResized, NO_OVERRIDES).catch(toOrdoError);
    return infoOf(
      refusal?.code === "NOT_DRAINED" ? writeResized : await metadata.change(step(), fullyResized, NO_OVERRIDES),
    );
  });
}

function failedResize(topic: string, failure: unknown, pausedOn: readonly string[]): OrdoError {
  const error = toOrdoError(failure);
  const cause = toOrdoError(error.cause instanceof OrdoError ? error.cause : error);
  if (pausedOn.length === 0) return toWriteError(cause, "refused");
  const problem = `resizing topic ${topic} failed, and it may still be paused on ${pausedOn.join(", ")}: ${cause.message}`;
  return new OrdoError("PARTLY_DONE", `${problem}. Run it again to complete it`, { outcome: "unknown", cause });
}

function plan(name: string, before: Topic | undefined, hosts: readonly string[], changes: TopicChanges): Topic {
  const { writeQueues, readQueues, order = before?.order ?? "normal", perm = before?.perm ?? 6 } = changes;
  const resized = (brokerName: string): Shard => {
    const defaultCount =
      writeQueues ??
      readQueues ??
      (Math.max(0, ...(before?.shards ?? []).map((each) => each.queues)) || DEFAULT_QUEUES);
    const old = shardOf(before, brokerName) ?? { queues: defaultCount, readQueues: defaultCount };
    const queues =
      writeQueues ??
      (readQueues !== undefined && old.queues === old.readQueues
        ? readQueues
        : Math.min(old.queues, readQueues ?? Infinity));
    return { brokerName, queues, readQueues: readQueues ?? Math.max(old.readQueues, queues) };
  };
  const kept = before?.shards.filter(({ brokerName }) => !hosts.includes(brokerName)) ?? [];
  const shards = [...kept, ...hosts.map(resized)].filter((shard) => shard.queues > 0 || shard.readQueues > 0);
  if (shards.some(({ queues }) => queues > 0))
    return { ...planTopic(name, order, shards), perm, open: before !== undefined };
  throw new OrdoError(
    "INVALID_ARGUMENT",
    `topic ${name} needs a write queue in at least one broker group; to stop sends, set its perm to 4`,
  );
}
