/** Knows which broker groups have had an order key, and asks them. Each reply may bring a newer history of the topic. */
import {
  BrokerDefinition,
  isDeadLetterTopic,
  isHostedBy,
  type KeyPage,
  type KeyPosition,
  newestTopic,
  OrdoError,
  type QueueMapVersion,
  queueOfKey,
  type ReadKeyReply,
  toOrdoError,
  type Topic,
} from "@ordomq/protocol";
import type { Cluster } from "./cluster.js";

const { methods } = BrokerDefinition;
/** A silent broker group may have left the topic for good. That is checked after this time, which then doubles. */
const FIRST_WAIT_MS = 4000;

/** A topic, and the queue maps that it has had, oldest first. */
export interface TopicHistory {
  readonly topic: Topic;
  readonly versions: readonly QueueMapVersion[];
}

/**
 * Whether a key of a strict topic has all its messages of this version, from `after` on, in the queue that it hashes to.
 * The present version of a strict topic lacks `keyed` only if release 0.1.0 changed it, which stored only generation 0.
 */
export function isInOneQueue(
  versions: readonly QueueMapVersion[],
  version: QueueMapVersion,
  after: KeyPosition | undefined,
): boolean {
  return version.keyed || (version === versions.at(-1) && (after?.generation ?? 0) > 0);
}

export class KeyHosts {
  readonly #cluster: Cluster;
  readonly #orderKey: string;
  #topic: Topic;
  /** Empty until a broker group has told them. */
  #versions: readonly QueueMapVersion[];

  constructor(cluster: Cluster, { topic, versions }: TopicHistory, orderKey: string) {
    this.#cluster = cluster;
    this.#orderKey = orderKey;
    this.#topic = topic;
    this.#versions = versions;
  }

  /** Starts from the client's cached copy of the topic, however old, since the first reply corrects it. */
  static async of(cluster: Cluster, name: string, orderKey: string, deadlineAtMs: number): Promise<KeyHosts> {
    if (isDeadLetterTopic(name)) throw notStrict(name);
    const topic = cluster.topics.cached(name) ?? (await cluster.topics.require(name, deadlineAtMs));
    return new KeyHosts(cluster, { topic, versions: [] }, orderKey);
  }

  get versions(): readonly QueueMapVersion[] {
    return this.#versions;
  }

  /** The broker group that takes the key's sends, as far as is known. */
  get home(): string {
    return queueOfKey(this.#topic, this.#orderKey).brokerName;
  }

  /** The broker groups that may have messages of the key from this version. One that has left the topic has none. */
  hostsIn(version: QueueMapVersion): string[] {
    const hosts = this.#topic.shards.map(({ brokerName }) => brokerName);
    const { brokerName } = queueOfKey(version, this.#orderKey);
    return version.keyed ? hosts.filter((name) => name === brokerName) : hosts;
  }

  isHost(brokerName: string): boolean {
    return isHostedBy(this.#topic, brokerName);
  }

  checkStrict(): void {
    if (this.#topic.order !== "strict") throw notStrict(this.#topic.name);
  }

  /** Without a page, it asks for the last message. Returns null if the broker group does not host the topic. */
  async ask(brokerName: string, page: KeyPage | undefined, deadlineAtMs: number): Promise<ReadKeyReply | null> {
    const reply = await this.#call(brokerName, page, deadlineAtMs);
    if (reply?.topic === undefined) {
      // The broker group has yet to get the topic, or has left it, or the topic is deleted. Only others can tell which.
      await this.#askOthers(brokerName, deadlineAtMs);
      return null;
    }
    this.#learn(reply.topic, reply.versions);
    return reply;
  }

  async #call(brokerName: string, page: KeyPage | undefined, deadlineAtMs: number): Promise<ReadKeyReply | null> {
    const { clock, directory, topics } = this.#cluster;
    const group = directory.group(brokerName);
    const request = { header: group.header, topic: this.#topic.name, orderKey: this.#orderKey, page };
    for (let waitMs = FIRST_WAIT_MS; ; waitMs *= 2) {
      try {
        return await group.call(methods.readKey, request, Math.min(deadlineAtMs, clock.now() + waitMs));
      } catch (error) {
        if (toOrdoError(error).code !== "DEADLINE_EXCEEDED" || clock.now() >= deadlineAtMs) throw error;
        const routed = await topics.refresh(request.topic).catch(() => undefined);
        if (routed === undefined || routed.revision <= this.#topic.revision || isHostedBy(routed, brokerName)) continue;
        this.#topic = routed;
        this.#versions = [];
        return null;
      }
    }
  }

  async #askOthers(except: string, deadlineAtMs: number): Promise<void> {
    const { directory, topics } = this.#cluster;
    const { name, shards } = this.#topic;
    const ask = async (brokerName: string): Promise<TopicHistory> => {
      const group = directory.group(brokerName);
      const { topic, versions } = await group.call(
        methods.getTopic,
        { header: group.header, topic: name },
        deadlineAtMs,
      );
      if (topic === undefined || versions.length === 0) throw notFound(name);
      return { topic, versions };
    };
    const others = shards.flatMap(({ brokerName }) => (brokerName === except ? [] : brokerName));
    const known = await Promise.any(others.map(ask)).catch(() => null);
    if (known !== null) return this.#learn(known.topic, known.versions);
    // The topic has moved altogether, or was deleted and perhaps created again.
    const { groups } = await topics.askLeaders(name, deadlineAtMs);
    const copies = groups.flatMap(({ group, topic }) =>
      topic && isHostedBy(topic, group.name) ? { group, topic } : [],
    );
    const newest = newestTopic(copies.map(({ topic }) => topic));
    const host = copies.find(({ topic }) => topic === newest);
    topics.invalidate(name);
    if (host === undefined) throw notFound(name);
    ({ topic: this.#topic, versions: this.#versions } = await ask(host.group.name));
    if (this.#topic.open) topics.cacheFromLeader(this.#topic);
  }

  #learn(topic: Topic, versions: readonly QueueMapVersion[]): void {
    if (this.#versions.length > 0 && topic.revision <= this.#topic.revision) return;
    this.#topic = topic;
    this.#versions = versions;
    const { topics } = this.#cluster;
    if (topic.open && topic.revision > (topics.cached(topic.name)?.revision ?? Infinity)) topics.cacheFromLeader(topic);
  }
}

function notStrict(topic: string): OrdoError {
  return new OrdoError("TOPIC_NOT_STRICT", `topic ${topic} is not strictly ordered, so its keys have no history`);
}

function notFound(topic: string): OrdoError {
  return new OrdoError("TOPIC_NOT_FOUND", `topic ${topic} does not exist`);
}
