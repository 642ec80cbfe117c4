/** The admin calls that update and resize a topic. They plan the new settings, and the brokers carry the change out. */
import { checkWritableTopic, isHostedBy, LIMITS, OrdoError, type Topic } from "@ordomq/protocol";
import {
  type AdminCall,
  changeTopic,
  checkRegistered,
  type Cluster,
  findHosts,
  planTopicChange,
  withWriteOutcome,
} from "@ordomq/routing";
import { z } from "zod";
import * as option from "../options.js";
import { type Placement, startCall } from "./admin-call.js";
import { checkRetentionSupport, planRetention, type RetentionOptions, retentionShape } from "./topic-retention.js";
import { chooseHosts, createOnHosts, infoOf, type TopicInfo, type TopicOptions, topicSchema } from "./topics.js";

/**
 * A setting that is left out keeps its value. The queue counts apply to each selected broker group, and by default to
 * all that host the topic.
 */
export interface UpdateTopicOptions extends TopicOptions, Placement, RetentionOptions {
  /** The number of queues that producers use. A lower `readQueues` is raised to match. */
  writeQueues?: number | undefined;
  /**
   * The number of queues that consumers use. If `writeQueues` is left out, it is set to this number too when it was
   * higher than this, or equal to the old `readQueues`. A value of 0 removes the topic from a broker group. In
   * a strict topic, queues that hold messages stay readable.
   */
  readQueues?: number | undefined;
  /** 2 allows only sending, 4 only consuming, and 6 both. */
  perm?: 2 | 4 | 6 | undefined;
  order?: "strict" | "normal" | undefined;
  /** Lowers `readQueues` even if that hides messages, or the broker group is gone. */
  force?: boolean | undefined;
  /**
   * Allows two changes that can reorder a key: making a strict topic normal while it accepts sends or is not drained, and
   * changing the write queues of one that RocketMQ's classic clients have sent to.
   */
  allowReorder?: boolean | undefined;
}

export interface ResizeTopicOptions extends TopicOptions, Placement {
  /**
   * The number of write queues in each selected broker group, and by default in each that has some. With 0, the topic
   * withdraws from the selected broker groups.
   */
  queues: number;
  /** Resizes a strict topic even though RocketMQ's classic clients have sent to it, which can reorder their keys. */
  allowReorder?: boolean | undefined;
  /** This has no effect, since a resize waits for no consumer group. */
  drainTimeoutMs?: number | undefined;
  /** Cancels the resize, unless the brokers have been asked to carry it out already. */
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
  ...retentionShape,
});
const resizeSchema = topicSchema.extend({
  queues: count,
  allowReorder: z.boolean().default(false),
  drainTimeoutMs: option.milliseconds.optional(),
  signal: z.instanceof(AbortSignal).optional(),
});

export function updateTopic(cluster: Cluster, options: UpdateTopicOptions): Promise<TopicInfo> {
  return withWriteOutcome(async () => {
    const [call, settings] = startCall(cluster, "updateTopic", updateSchema, options);
    const { topic: name, force, allowReorder } = settings;
    checkWritableTopic(name);
    const found = await findHosts(call, name);
    const hosts = await selectedHosts(call, settings, found?.newest);
    const retention = planRetention(found?.newest, settings);
    const topic = planTopicChange(name, found?.newest, hosts, { ...settings, retention });
    if (found === null) return createOnHosts(call, topic);
    checkRegistered(found, (brokerName) => force && !isHostedBy(topic, brokerName));
    await checkRetentionSupport(call, topic);
    return infoOf(await changeTopic(call, found, { topic, force, allowReorder }, { keepHistory: false }));
  });
}

export function resizeTopic(cluster: Cluster, options: ResizeTopicOptions): Promise<TopicInfo> {
  return withWriteOutcome(async () => {
    const [call, settings] = startCall(cluster, "resizeTopic", resizeSchema, options);
    const { topic: name, queues, allowReorder, signal } = settings;
    checkWritableTopic(name);
    const found = await findHosts(call, name);
    if (found === null) throw new OrdoError("TOPIC_NOT_FOUND", `topic ${name} does not exist`);
    const hosts = await chooseHosts(call, settings, found.newest);
    const resized = planTopicChange(name, found.newest, hosts, { writeQueues: queues, readQueues: queues });
    // A broker group that was withdrawn earlier leaves the topic, once it has no message of it left.
    const topic = { ...resized, shards: resized.shards.filter((shard) => shard.queues > 0) };
    checkRegistered(found, () => false);
    return infoOf(await changeTopic(call, found, { topic, force: false, allowReorder }, { keepHistory: true, signal }));
  });
}

/** By default, a lower `readQueues` also applies to the broker groups that have no write queues left. */
function selectedHosts(call: AdminCall, settings: UpdateTopicOptions, topic: Topic | undefined): Promise<string[]> {
  const onlyReads = (settings.writeQueues ?? settings.cluster ?? settings.brokerNames) === undefined;
  if (topic === undefined || !onlyReads) return chooseHosts(call, settings, topic);
  return Promise.resolve(topic.shards.map(({ brokerName }) => brokerName));
}
