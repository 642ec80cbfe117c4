import {
  checkWritableTopic,
  describeLayout,
  type GroupRoute,
  LIMITS,
  type Member,
  type Order,
  OrdoError,
  planTopic,
  quoted,
  type Role,
  type Topic,
} from "@ordomq/protocol";
import { z } from "zod";
import type { Cluster } from "../cluster/cluster.js";
import type { Survey } from "../cluster/topic-catalog.js";
import { DEFAULT_DEADLINE_MS, milliseconds, parseOptions } from "../options.js";
import { writeError } from "../trouble.js";
import * as groups from "./groups.js";
import * as messages from "./messages.js";

export interface CreateTopicOptions {
  topic: string;
  /** Queues in each broker group. Default 8. */
  queues?: number;
  /** Default `"normal"`. */
  order?: "strict" | "normal";
  /** Use every group of this cluster. Needed only when the name servers know several clusters. */
  cluster?: string;
  /** Use only these groups. */
  brokerNames?: readonly string[];
  /** Default 30,000. */
  deadlineMs?: number;
}

export interface TopicInfo {
  topic: string;
  order: "strict" | "normal";
  shards: { brokerName: string; queues: number }[];
}

export interface NodeInfo {
  clusterName: string;
  brokerName: string;
  nodeId: string;
  /** As in RocketMQ: 0 for the leader, K + 1 for follower nK. */
  brokerId: number;
  /** Empty for a node that has never been heard from. */
  address: string;
  role: Role | "unreachable";
  /** Null when the node is unreachable, as is `commitIndex`. */
  term: number | null;
  commitIndex: number | null;
}

const createTopicSchema = z.strictObject({
  topic: z.string(),
  queues: z.int().min(1).max(LIMITS.queuesPerShard).default(8),
  order: z.enum(["strict", "normal"]).default("normal"),
  cluster: z.string().optional(),
  brokerNames: z.array(z.string()).min(1).optional(),
  deadlineMs: milliseconds.default(DEFAULT_DEADLINE_MS),
});

type Placement = Pick<CreateTopicOptions, "cluster" | "brokerNames">;

export class Admin {
  readonly #cluster: Cluster;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /**
   * Resolves once the topic is durable on a majority of each of its groups.
   * Calling it again with the same settings is harmless; other settings are refused with `TOPIC_CONFLICT`.
   */
  async createTopic(options: CreateTopicOptions): Promise<TopicInfo> {
    const { topic, queues, order, deadlineMs, ...placement } = parseOptions(
      "createTopic",
      createTopicSchema,
      options,
      "refused",
    );
    const { clock, topics, lifetime } = this.#cluster;
    const deadlineAtMs = clock.now() + deadlineMs;
    let planned: Topic;
    try {
      lifetime.check();
      checkWritableTopic(topic);
      planned = plan(topic, order, queues, placement, await topics.survey(topic, deadlineAtMs));
    } catch (cause) {
      throw writeError(cause, "refused");
    }
    const { shards } = await topics.create(planned, deadlineAtMs, false);
    return { topic, order, shards: shards.map((shard) => ({ ...shard })) };
  }

  /** A row for each node of each registered group, as that node describes itself now. */
  async clusterList(): Promise<NodeInfo[]> {
    this.#cluster.lifetime.check();
    const routes = await this.#cluster.directory.refresh();
    return Promise.all(routes.flatMap((route) => route.members.map((member, i) => this.#describe(route, member, i))));
  }

  /** Creates a consumer group, or changes its limit of retries, on every broker group. */
  updateGroup(options: groups.UpdateGroupOptions): Promise<void> {
    return groups.updateGroup(this.#cluster, options);
  }

  /** A row for each queue that the group consumes, and in a broadcasting group for each instance. */
  consumerProgress(options: groups.ProgressOptions): Promise<groups.QueueProgress[]> {
    return groups.consumerProgress(this.#cluster, options);
  }

  /** The consumers and producers with this group name that are connected now. */
  connections(options: groups.GroupOptions): Promise<groups.Connections> {
    return groups.connections(this.#cluster, options);
  }

  /** Moves a group's progress, while it runs or not. Its consumers go on from there, and their earlier acks no longer count. */
  resetOffset(options: groups.ResetOptions): Promise<groups.QueuePosition[]> {
    return groups.resetOffset(this.#cluster, options);
  }

  /** Moves one unacknowledged message to the group's dead letters, so that what it holds up goes on. */
  deadLetter(options: groups.DeadLetterOptions): Promise<groups.QueuePosition> {
    return groups.deadLetter(this.#cluster, options);
  }

  /** Has the group, and no other, get its dead letters again. Each is redriven once, however often this is called. */
  redrive(options: groups.RedriveOptions): Promise<groups.RedriveResult> {
    return groups.redrive(this.#cluster, options);
  }

  /** The message with this id, even if it is delayed, cancelled or part of a transaction; or null. */
  findMessage(options: messages.FindMessageOptions): Promise<messages.FoundMessage | null> {
    return messages.findMessage(this.#cluster, options);
  }

  /** The messages that have this among their `keys`, oldest first. */
  findMessages(options: messages.FindMessagesOptions): Promise<messages.FoundMessage[]> {
    return messages.findMessages(this.#cluster, options);
  }

  /** Consecutive messages of one queue, from an offset or a time. No group's progress changes. */
  readMessages(options: messages.ReadMessagesOptions): Promise<messages.FoundMessage[]> {
    return messages.readMessages(this.#cluster, options);
  }

  async #describe(
    { clusterName, brokerName }: GroupRoute,
    { nodeId, address }: Member,
    position: number,
  ): Promise<NodeInfo> {
    const answer = await this.#cluster.directory
      .group(brokerName)
      .statusOf(address)
      .catch(() => null);
    const { role, term, commitIndex } = answer?.nodeId === nodeId ? answer : UNREACHABLE;
    const brokerId = role === "leader" ? 0 : Number(/^n(\d{1,9})$/.exec(nodeId)?.[1] ?? position) + 1;
    return { clusterName, brokerName, nodeId, brokerId, address, role, term, commitIndex };
  }
}

const UNREACHABLE = { role: "unreachable", term: null, commitIndex: null } as const;

/** An existing topic keeps its groups, even if others have joined the cluster since. */
function plan(
  name: string,
  order: Order,
  queues: number,
  placement: Placement,
  { topic, groups: surveyed }: Survey,
): Topic {
  const brokerNames =
    topic !== undefined && placement.brokerNames === undefined
      ? topic.shards.map(({ brokerName }) => brokerName)
      : chooseGroups(placement, surveyed);
  const planned = planTopic(
    name,
    order,
    brokerNames.map((brokerName) => ({ brokerName, queues })),
  );
  if (topic === undefined || topic.layoutId === planned.layoutId) return topic ?? planned;
  throw new OrdoError("TOPIC_CONFLICT", `topic ${name} exists with other settings: ${describeLayout(topic)}`);
}

function chooseGroups({ cluster, brokerNames }: Placement, surveyed: Survey["groups"]): string[] {
  const registered = surveyed.map(({ group }) => group);
  const clusters = [...new Set(registered.map(({ clusterName }) => clusterName))];
  if (cluster !== undefined && !clusters.includes(cluster)) throw unknown("cluster", cluster, clusters);
  const names = registered
    .filter(({ clusterName }) => clusterName === (cluster ?? clusterName))
    .map(({ name }) => name);
  const missing = brokerNames?.find((name) => !names.includes(name));
  if (missing !== undefined) throw unknown("broker group", missing, names);
  if (brokerNames !== undefined) return [...new Set(brokerNames)];
  if (cluster !== undefined || clusters.length === 1) return names;
  throw new OrdoError("INVALID_ARGUMENT", `say which cluster the topic is for: ${clusters.join(", ")}`);
}

function unknown(what: string, name: string, known: readonly string[]): OrdoError {
  return new OrdoError("INVALID_ARGUMENT", `no ${what} ${quoted(name)} is registered; there is ${known.join(", ")}`);
}
