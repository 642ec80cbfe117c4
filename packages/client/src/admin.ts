import {
  checkName,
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
  toOrdoError,
} from "@ordomq/protocol";
import { z } from "zod";
import type { Cluster } from "./cluster/cluster.js";
import type { Survey } from "./cluster/topic-catalog.js";
import { DEFAULT_DEADLINE_MS, milliseconds, parseOptions } from "./options.js";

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
      checkName("topic", topic);
      planned = plan(topic, order, queues, placement, await topics.survey(topic, deadlineAtMs));
    } catch (cause) {
      const { code, message } = toOrdoError(cause);
      throw new OrdoError(code, message, { outcome: "refused" });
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
function plan(name: string, order: Order, queues: number, placement: Placement, { topic, groups }: Survey): Topic {
  const brokerNames =
    topic !== undefined && placement.brokerNames === undefined
      ? topic.shards.map(({ brokerName }) => brokerName)
      : chooseGroups(placement, groups);
  const planned = planTopic(
    name,
    order,
    brokerNames.map((brokerName) => ({ brokerName, queues })),
  );
  if (topic === undefined || topic.layoutId === planned.layoutId) return topic ?? planned;
  throw new OrdoError("TOPIC_CONFLICT", `topic ${name} exists with other settings: ${describeLayout(topic)}`);
}

function chooseGroups({ cluster, brokerNames }: Placement, surveyed: Survey["groups"]): string[] {
  const groups = surveyed.map(({ group }) => group);
  const clusters = [...new Set(groups.map(({ clusterName }) => clusterName))];
  if (cluster !== undefined && !clusters.includes(cluster)) throw unknown("cluster", cluster, clusters);
  const names = groups.filter(({ clusterName }) => clusterName === (cluster ?? clusterName)).map(({ name }) => name);
  const missing = brokerNames?.find((name) => !names.includes(name));
  if (missing !== undefined) throw unknown("broker group", missing, names);
  if (brokerNames !== undefined) return [...new Set(brokerNames)];
  if (cluster !== undefined || clusters.length === 1) return names;
  throw new OrdoError("INVALID_ARGUMENT", `say which cluster the topic is for: ${clusters.join(", ")}`);
}

function unknown(what: string, name: string, known: readonly string[]): OrdoError {
  return new OrdoError("INVALID_ARGUMENT", `no ${what} ${quoted(name)} is registered; there is ${known.join(", ")}`);
}
