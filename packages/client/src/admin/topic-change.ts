/** The admin calls that change a topic. Each group checks for itself that a change loses and reorders nothing. */
import {
  BrokerDefinition,
  type ChangeTopic,
  checkWritableTopic,
  isHostedBy,
  LIMITS,
  OperatorDefinition,
  OrdoError,
  planTopic,
  sameSettings,
  type Shard,
  shardOf,
  type Topic,
  toOrdoError,
} from "@ordomq/protocol";
import { z } from "zod";
import type { BrokerGroup } from "../cluster/broker-group.js";
import type { Cluster } from "../cluster/cluster.js";
import type { Survey } from "../cluster/topic-catalog.js";
import * as option from "../options.js";
import { asWrite, partlyDone, writeError } from "../trouble.js";
import { beforeWriting, begin, Errand, type Placement } from "./calls.js";
import { chooseHosts, DEFAULT_QUEUES, infoOf, type TopicInfo, type TopicOptions, topicSchema } from "./topics.js";

const { methods } = OperatorDefinition;
const DRAIN_POLL_MS = 100;

/** What is left out stays as it was. The queue counts are for the groups that are named, and by default for all that the topic has. */
export interface UpdateTopicOptions extends TopicOptions, Placement {
  /** Raises the read count with it, if that is lower. */
  writeQueues?: number | undefined;
  /** Takes the write count with it, if that is higher or was the same. 0 takes the topic off a group. */
  readQueues?: number | undefined;
  perm?: 2 | 4 | 6 | undefined;
  order?: "strict" | "normal" | undefined;
  /** Lowers the read count even over messages that are not consumed. */
  force?: boolean | undefined;
  /** Changes a strict topic's layout even while it is written to, or not drained. */
  allowReorder?: boolean | undefined;
}

export interface ResizeTopicOptions extends TopicOptions, Placement {
  /** In each of the groups that are named, and by default in each that the topic has. */
  queues: number;
  /** How long producers are kept waiting for the orderly groups at most. Default 20,000, which is within a send's deadline. */
  drainTimeoutMs?: number | undefined;
  /** Ends that wait early. */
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
type Waivers = Omit<ChangeTopic, "topic">;

const NO_WAIVERS = { force: false, allowReorder: false };

export function updateTopic(cluster: Cluster, options: UpdateTopicOptions): Promise<TopicInfo> {
  return asWrite(async () => {
    const [errand, settings] = begin(cluster, "updateTopic", updateSchema, options);
    const { topic: name, force, allowReorder } = settings;
    checkWritableTopic(name);
    const copies = await Copies.survey(errand, name);
    const wanted = plan(name, copies.newest, await chooseHosts(errand, settings, copies.newest), settings);
    if (copies.newest === undefined) return infoOf(await cluster.topics.create(wanted, errand.deadlineAtMs, false));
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
    const drained = async (): Promise<void> => {
      for (const untilMs = cluster.clock.now() + drainTimeoutMs; ; await cluster.lifetime.pause(DRAIN_POLL_MS)) {
        const error = await copies.check(step(), rewritten, NO_WAIVERS).catch(toOrdoError);
        if (error === undefined) return;
        if (error.code !== "NOT_DRAINED" || cluster.clock.now() >= untilMs || signal?.aborted === true) throw error;
      }
    };
    if (before.order === "strict" && !copies.haveLayout(rewritten)) {
      try {
        await copies.pause(step(), true);
        await drained();
      } catch (cause) {
        // Half of a new layout must stay paused.
        if (copies.haveLayout(before)) await copies.pause(step(), false);
        throw copies.haveLayout(before) ? writeError(toOrdoError(cause).cause ?? cause, "refused") : cause;
      }
      await copies.change(step(), { ...rewritten, paused: true }, NO_WAIVERS);
    }
    const shrunk = plan(name, await copies.change(step(), rewritten, NO_WAIVERS), hosts, { readQueues: queues });
    // The queues that take no more sends stay readable while any group still needs them.
    const needed = await copies.check(step(), shrunk, NO_WAIVERS).then(
      () => false,
      () => true,
    );
    return infoOf(needed ? rewritten : await copies.change(step(), shrunk, NO_WAIVERS));
  });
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

/** What each broker group has of one topic, kept up to date through the steps of a change. */
class Copies {
  readonly #cluster: Cluster;
  readonly #byGroup = new Map<BrokerGroup, Topic>();
  /** The groups that have taken a step. */
  readonly #reached = new Set<string>();
  #newest: Topic | undefined;
  /** The highest that any group has, or may have. */
  #revision: number;

  private constructor(cluster: Cluster, { topic, groups }: Survey) {
    this.#cluster = cluster;
    this.#newest = topic;
    this.#revision = Math.max(0, ...groups.map((each) => each.topic?.revision ?? 0));
    for (const { group, topic: copy } of groups) if (copy !== undefined) this.#byGroup.set(group, copy);
  }

  static async survey({ cluster, deadlineAtMs }: Errand, name: string): Promise<Copies> {
    return new Copies(cluster, await beforeWriting(cluster.topics.survey(name, deadlineAtMs)));
  }

  get newest(): Topic | undefined {
    return this.#newest;
  }

  /** Whether every group that hosts the topic has this layout. */
  haveLayout({ layoutId }: Topic): boolean {
    return [...this.#byGroup].every(([{ name }, copy]) => copy.layoutId === layoutId || !isHostedBy(copy, name));
  }

  /** Rejects unless every group would take the change now. */
  async check(errand: Errand, wanted: Topic, waivers: Waivers): Promise<void> {
    const change = { topic: this.#revised(wanted), ...waivers };
    await beforeWriting(
      errand.askEach(this.#targetsOf(wanted), methods.updateTopic, (greeting) => ({ greeting, change, dryRun: true })),
    );
  }

  async change(errand: Errand, wanted: Topic, waivers: Waivers): Promise<Topic> {
    const targets = this.#targetsOf(wanted);
    const agrees = (copy: Topic | undefined): boolean => copy?.open === true && sameSettings(copy, wanted);
    if (targets.every((group) => agrees(this.#byGroup.get(group)))) return wanted;
    const topic = this.#revised(wanted);
    await beforeWriting(this.#bringReaders(errand, topic, targets));
    for (const group of targets) await this.#write(errand, group, { topic, ...waivers });
    return (this.#newest = this.#cluster.topics.remember(topic));
  }

  /** Each group keeps the layout that it has. */
  async pause(errand: Errand, paused: boolean): Promise<void> {
    const hosts = [...this.#byGroup].filter(([{ name }, copy]) => isHostedBy(copy, name));
    const writes = hosts.map(([group, copy]) => ({ group, topic: this.#revised({ ...copy, paused }) }));
    const results = await Promise.allSettled(
      writes.map(({ group, topic }) => this.#write(errand, group, { topic, ...NO_WAIVERS })),
    );
    for (const result of results) if (result.status === "rejected") throw result.reason;
  }

  async #write(errand: Errand, group: BrokerGroup, change: ChangeTopic & { topic: Topic }): Promise<void> {
    const { topic } = change;
    this.#revision = Math.max(this.#revision, topic.revision);
    try {
      await errand.call(group, methods.updateTopic, { greeting: group.greeting, change, dryRun: false });
    } catch (cause) {
      throw partlyDone(`changing topic ${topic.name}`, [...this.#reached], [group.name], cause);
    }
    this.#byGroup.set(group, topic);
    this.#reached.add(group.name);
  }

  /** A group that is new to the topic must keep all its messages for those who consume it, before it gets any. */
  async #bringReaders(errand: Errand, wanted: Topic, targets: readonly BrokerGroup[]): Promise<void> {
    const { name: topic } = wanted;
    const hosts = targets.filter((group) => this.#hosts(group));
    const newcomers = targets.filter((group) => !this.#hosts(group) && isHostedBy(wanted, group.name));
    if (newcomers.length === 0) return;
    const answers = await errand.askEach(hosts, methods.getTopicStatus, (greeting) => ({ greeting, topic }));
    const readers = new Map(
      answers.flatMap(({ subscribers }) =>
        subscribers.map((each) => [`${each.group}/${each.instance}`, each] as const),
      ),
    );
    for (const reader of readers.values()) {
      await errand.askEach(newcomers, BrokerDefinition.methods.awaitTopic, (greeting) => ({
        greeting,
        topic,
        ...reader,
      }));
    }
  }

  /** Newcomers first, so that no producer is sent to a group that lacks the topic. Others hear from the name servers. */
  #targetsOf(wanted: Topic): BrokerGroup[] {
    const hosts = wanted.shards.map(({ brokerName }) => this.#cluster.directory.group(brokerName));
    const involved = [...this.#byGroup.keys()].filter(
      (group) => this.#hosts(group) || this.#byGroup.get(group)?.paused === true,
    );
    return [...new Set([...hosts.filter((group) => !this.#hosts(group)), ...involved, ...hosts])];
  }

  #hosts(group: BrokerGroup): boolean {
    return shardOf(this.#byGroup.get(group), group.name) !== undefined;
  }

  #revised(topic: Topic): Topic {
    return { ...topic, open: true, revision: this.#revision + 1 };
  }
}
