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
  type Topic,
  toOrdoError,
} from "@ordomq/protocol";
import { z } from "zod";
import type { Cluster } from "../cluster/cluster.js";
import * as option from "../options.js";
import { asWrite, writeError } from "../trouble.js";
import { begin, Errand, type Placement } from "./calls.js";
import { Copies, NO_WAIVERS } from "./topic-copies.js";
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
   * The number of queues that consumers use. `writeQueues` follows it if that is higher, or if the two were equal. 0
   * removes the topic from a broker group.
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

type Wishes = Pick<UpdateTopicOptions, "writeQueues" | "readQueues" | "perm" | "order">;

export function updateTopic(cluster: Cluster, options: UpdateTopicOptions): Promise<TopicInfo> {
  return asWrite(async () => {
    const [errand, settings] = begin(cluster, "updateTopic", updateSchema, options);
    const { topic: name, force, allowReorder } = settings;
    checkWritableTopic(name);
    const copies = await Copies.survey(errand, name);
    const wanted = plan(name, copies.newest, await chooseHosts(errand, settings, copies.newest), settings);
    if (copies.newest === undefined) return infoOf(await cluster.topics.create(wanted, errand.deadlineAtMs, false));
    copies.checkHosts((brokerName) => force && !isHostedBy(wanted, brokerName));
    await copies.check(errand, wanted, { force, allowReorder });
    return infoOf(await copies.change(errand, wanted, { force, allowReorder }));
  });
}

export function resizeTopic(cluster: Cluster, options: ResizeTopicOptions): Promise<TopicInfo> {
  return asWrite(async () => {
    const [errand, settings] = begin(cluster, "resizeTopic", resizeSchema, options);
    const { topic: name, queues, deadlineMs, drainTimeoutMs, signal } = settings;
    checkWritableTopic(name);
    const copies = await Copies.survey(errand, name);
    const before = copies.newest;
    if (before === undefined) throw new OrdoError("TOPIC_NOT_FOUND", `topic ${name} does not exist`);
    const hosts = await chooseHosts(errand, settings, before);
    const rewritten = plan(name, before, hosts, { writeQueues: queues });
    const step = (): Errand => new Errand(cluster, deadlineMs);
    copies.checkHosts(() => false);
    if (before.order === "strict" && !copies.haveLayout(rewritten)) {
      await copies.bringReaders(errand, rewritten);
      const untilMs = cluster.clock.now() + drainTimeoutMs;
      const whilePaused = (): Errand =>
        new Errand(cluster, Math.min(deadlineMs, Math.max(DRAIN_ANSWER_MS, untilMs - cluster.clock.now())));
      try {
        await copies.pause(whilePaused());
        for (; ; await cluster.lifetime.pause(DRAIN_POLL_MS)) {
          const error = await copies.check(whilePaused(), rewritten, NO_WAIVERS).catch(toOrdoError);
          if (error === undefined) break;
          if (error.code !== "NOT_DRAINED" || cluster.clock.now() >= untilMs || signal?.aborted === true) throw error;
        }
        await copies.change(step(), { ...rewritten, paused: true }, NO_WAIVERS);
      } catch (cause) {
        // If only some broker groups have the new queue map, the topic must stay paused.
        const mayReopen = copies.haveLayout(before) && !cluster.lifetime.closed;
        throw failedResize(
          name,
          cause,
          mayReopen ? await copies.reopen(step(), before) : copies.hosts.map(([group]) => group.name),
        );
      }
    }
    const shrunk = plan(name, await copies.change(step(), rewritten, NO_WAIVERS), hosts, { readQueues: queues });
    // Queues that take no more sends stay readable while any consumer group still needs them.
    const objection = await copies.check(step(), shrunk, NO_WAIVERS).catch(toOrdoError);
    return infoOf(objection?.code === "NOT_DRAINED" ? rewritten : await copies.change(step(), shrunk, NO_WAIVERS));
  });
}

function failedResize(topic: string, failure: unknown, pausedOn: readonly string[]): OrdoError {
  const error = toOrdoError(failure);
  const cause = toOrdoError(error.cause instanceof OrdoError ? error.cause : error);
  if (pausedOn.length === 0) return writeError(cause, "refused");
  const problem = `resizing topic ${topic} failed, and it may still be paused on ${pausedOn.join(", ")}: ${cause.message}`;
  return new OrdoError("PARTLY_DONE", `${problem}. Run it again to complete it`, { outcome: "unknown", cause });
}

function plan(name: string, before: Topic | undefined, hosts: readonly string[], wishes: Wishes): Topic {
  const { writeQueues, readQueues, order = before?.order ?? "normal", perm = before?.perm ?? 6 } = wishes;
  const resized = (brokerName: string): Shard => {
    const usual =
      writeQueues ??
      readQueues ??
      (Math.max(0, ...(before?.shards ?? []).map((each) => each.queues)) || DEFAULT_QUEUES);
    const old = shardOf(before, brokerName) ?? { queues: usual, readQueues: usual };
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
    `topic ${name} needs a write queue in some group; to stop sends, set its perm to 4`,
  );
}
