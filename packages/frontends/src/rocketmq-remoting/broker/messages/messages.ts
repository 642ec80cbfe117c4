/** Translates this broker group's messages for classic clients, and finds the message that a physical offset names. */
import type { BrokerConfig, ClusterApi } from "@ordomq/broker";
import { type Delivery, type ErrorCode, isDeadLetterTopic, OrdoError, shardOf, type Topic } from "@ordomq/protocol";
import type { Host } from "@ordomq/rocketmq";
import type { Clock } from "@ordomq/runtime";
import { LRUCache } from "lru-cache";
import { type HostResolver, StoreHost } from "./hosts.js";
import { PhysicalOffsets } from "./physical-offset.js";
import { TopicMessages } from "./topic-messages.js";

const CACHED_TOPICS = 20_000;

type Cluster = Pick<ClusterApi, "topic" | "ownBrokerGroup">;

interface Parts {
  readonly config: BrokerConfig;
  readonly clock: Clock;
  readonly cluster: Cluster;
  readonly resolver: HostResolver;
}

export interface ResolvedMessage {
  readonly topic: string;
  readonly queueId: number;
  readonly offset: number;
  /** It has this one message. */
  readonly delivery: Delivery;
}

type Candidate = Omit<ResolvedMessage, "delivery">;

/** A topic as far as its physical offsets depend on it. A dead-letter topic has only a name. */
type NumberedTopic = Pick<Topic, "name"> & Partial<Pick<Topic, "creationId" | "shards">>;

export class Messages {
  readonly #config: BrokerConfig;
  readonly #cluster: Cluster;
  readonly #storeHost: StoreHost;
  readonly #offsets = new LRUCache<string, PhysicalOffsets>({ max: CACHED_TOPICS });

  constructor({ config, clock, cluster, resolver }: Parts) {
    this.#config = config;
    this.#cluster = cluster;
    this.#storeHost = new StoreHost(clock, resolver, config.stableAddress ?? config.advertisedAddress);
  }

  storeHost(): Promise<Host> {
    return this.#storeHost.get();
  }

  /** Takes a real topic or a dead-letter topic. Use the result for one request, since a topic can be made anew. */
  async of(topic: string, deadlineAtMs: number): Promise<TopicMessages> {
    const offsets = this.offsetsOf(await this.#topic(topic, deadlineAtMs));
    return new TopicMessages(topic, offsets, await this.#storeHost.get(), this.#config.clusterName);
  }

  offsetsOf({ name, creationId }: NumberedTopic): PhysicalOffsets {
    const key = `${name}/${creationId}`;
    const offsets = this.#offsets.get(key) ?? new PhysicalOffsets(name, creationId);
    this.#offsets.set(key, offsets);
    return offsets;
  }

  /**
   * Resolves with null unless exactly one stored message has the number. It searches the given topics, or else all,
   * which costs a listing. The caller checks the permission on the topic that is found.
   */
  async resolve(
    physicalOffset: number,
    deadlineAtMs: number,
    topicNames?: readonly string[],
  ): Promise<ResolvedMessage | null> {
    const topics = await (topicNames === undefined
      ? this.#allTopics(deadlineAtMs)
      : Promise.all(topicNames.map((name) => this.#topic(name, deadlineAtMs).catch(nullIfAbsent))));
    const found: ResolvedMessage[] = [];
    for (const candidate of topics.flatMap((topic) =>
      topic === null ? [] : this.#candidates(topic, physicalOffset),
    )) {
      const { topic, queueId, offset } = candidate;
      const from = { at: { $case: "offset", value: offset } } as const;
      const request = { topic, queueId, from, maxMessages: 1, fromReplica: false };
      const reply = await this.#cluster.ownBrokerGroup.read(request, deadlineAtMs).catch(nullIfAbsent);
      const delivery = reply?.deliveries[0];
      if (delivery !== undefined) found.push({ ...candidate, delivery });
    }
    return found.length === 1 ? (found[0] ?? null) : null;
  }

  #candidates(topic: NumberedTopic, physicalOffset: number): Candidate[] {
    const { name, shards } = topic;
    const queues = shards === undefined ? 1 : (shardOf({ shards }, this.#config.brokerName)?.readQueues ?? 0);
    const offsets = this.offsetsOf(topic);
    const candidates: Candidate[] = [];
    for (let queueId = 0; queueId < queues; queueId++) {
      const offset = offsets.offsetIn(queueId, physicalOffset);
      if (offset !== null) candidates.push({ topic: name, queueId, offset });
    }
    return candidates;
  }

  async #topic(name: string, deadlineAtMs: number): Promise<NumberedTopic> {
    return isDeadLetterTopic(name) ? { name } : this.#cluster.topic(name, deadlineAtMs);
  }

  async #allTopics(deadlineAtMs: number): Promise<NumberedTopic[]> {
    return (await this.#cluster.ownBrokerGroup.listTopics({}, deadlineAtMs)).topics;
  }
}

/** The topic is gone, the offset lies beyond the queue's end, or its message has expired. */
function nullIfAbsent(error: unknown): null {
  const codes: ErrorCode[] = ["TOPIC_NOT_FOUND", "INVALID_ARGUMENT", "MESSAGES_EXPIRED"];
  if (error instanceof OrdoError && codes.includes(error.code)) return null;
  throw error;
}
