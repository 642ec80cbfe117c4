/** Looks up, caches and creates topics for a client. */
import {
  type AwaitTopicRequest,
  BrokerDefinition,
  checkName,
  isDeadLetterTopic,
  newestTopic,
  OrdoError,
  planTopic,
  toOrdoError,
  type Topic,
} from "@ordomq/protocol";
import type { Clock } from "@ordomq/runtime";
import type { BrokerDirectory } from "./broker-directory.js";
import type { BrokerGroup } from "./broker-group.js";
import { partlyDoneError } from "./errors.js";
import type { NameServers } from "./name-servers.js";

/** How far the name servers may be behind the brokers. */
const NAME_SERVER_LAG_MS = 5000;

/** What the leader of each broker group has stored about one topic. */
export interface LeaderTopicCopies {
  /** The newest copy of the topic, open or not. */
  readonly topic: Topic | undefined;
  readonly groups: readonly {
    readonly group: BrokerGroup;
    readonly topic: Topic | undefined;
    readonly onDemandQueues: number;
  }[];
}

/** Looks topics up, first at the name servers and then at the brokers, caches them, and creates them. */
export class TopicCatalog {
  readonly #clock: Clock;
  readonly #directory: BrokerDirectory;
  readonly #nameServers: NameServers;
  readonly #cached = new Map<
    string,
    { readonly topic: Topic; readonly trustedUntilMs: number; readonly avoid: readonly string[] }
  >();

  constructor(clock: Clock, directory: BrokerDirectory, nameServers: NameServers) {
    this.#clock = clock;
    this.#directory = directory;
    this.#nameServers = nameServers;
  }

  /** The cached copy of the topic, however old. */
  cached(name: string): Topic | undefined {
    return this.#cached.get(name)?.topic;
  }

  /** The broker groups to avoid for messages that may go to any queue, as a name server last reported them. */
  avoidedGroups(name: string): readonly string[] {
    return this.#cached.get(name)?.avoid ?? [];
  }

  /**
   * Finds an open topic. If there is none and the brokers create topics on demand, this calls `shouldCreate`, and then
   * either creates a strict topic or returns null.
   */
  async find(name: string, deadlineAtMs: number, shouldCreate: () => boolean = () => false): Promise<Topic | null> {
    if (isDeadLetterTopic(name)) {
      const groups = await this.#directory.registeredGroups(deadlineAtMs);
      return planTopic(
        name,
        "normal",
        groups.map((group) => ({ brokerName: group.name, queues: 1 })),
      );
    }
    // A name server that lacks a topic proves nothing: it may have just started, or not have heard yet.
    return (await this.refresh(name)) ?? this.#findAtBrokers(name, deadlineAtMs, shouldCreate);
  }

  /** Asks the name servers for the topic. The cached copy stays if they have no route. */
  async refresh(name: string): Promise<Topic | undefined> {
    const route = await this.#nameServers.route(name);
    const known = this.#cached.get(name);
    this.#directory.updateRoutes(route?.groups ?? []);
    if (route?.topic === undefined) return known?.topic;
    const trusted =
      known !== undefined && this.#clock.now() < known.trustedUntilMs && known.topic.revision > route.topic.revision;
    this.#cached.set(name, { ...(trusted ? known : { topic: route.topic, trustedUntilMs: 0 }), avoid: route.avoid });
    return this.cached(name);
  }

  /**
   * Like `find`, but asks this broker group first, and trusts its answer. Use it when the broker group has contradicted
   * the cached copy.
   */
  async findAt(
    group: BrokerGroup,
    name: string,
    deadlineAtMs: number,
    shouldCreate: () => boolean = () => false,
  ): Promise<Topic | null> {
    const { topic } = await group.call(
      BrokerDefinition.methods.getTopic,
      { header: group.header, topic: name },
      deadlineAtMs,
    );
    if (topic?.open === true) return this.cacheFromLeader(topic);
    this.invalidate(name);
    return this.#findAtBrokers(name, deadlineAtMs, shouldCreate);
  }

  async #findAtBrokers(name: string, deadlineAtMs: number, shouldCreate: () => boolean): Promise<Topic | null> {
    const { topic, groups } = await this.askLeaders(name, deadlineAtMs);
    if (topic?.open === true) return this.cacheFromLeader(topic);
    if (topic !== undefined) {
      return this.create(topic, deadlineAtMs, false).catch((error: unknown) => {
        // Only a producer may complete a half-created topic. For other callers it does not exist yet.
        if (toOrdoError(error).code === "PERMISSION_DENIED" && !shouldCreate()) return null;
        throw error;
      });
    }
    const autoCreating = groups.filter(({ onDemandQueues }) => onDemandQueues > 0);
    if (autoCreating.length === 0) {
      const remedy = "create it with admin.createTopic or `ordo admin updateTopic`";
      throw new OrdoError(
        "TOPIC_NOT_FOUND",
        `topic ${name} does not exist, and autoCreateTopicEnable is off; ${remedy}`,
      );
    }
    if (!shouldCreate()) return null;
    const shards = autoCreating
      .filter(({ group }) => group.clusterName === autoCreating[0]?.group.clusterName)
      .map(({ group, onDemandQueues }) => ({ brokerName: group.name, queues: onDemandQueues }));
    try {
      return await this.create(planTopic(name, "strict", shards), deadlineAtMs, true);
    } catch (error) {
      // Another client created the topic first, with other settings. Its settings are kept.
      const existing =
        toOrdoError(error).code === "TOPIC_CONFLICT" ? (await this.askLeaders(name, deadlineAtMs)).topic : undefined;
      if (existing === undefined) throw error;
      return this.create(existing, deadlineAtMs, false);
    }
  }

  /** Like `find`, but it creates nothing, and throws if there is no such topic. */
  async require(name: string, deadlineAtMs: number): Promise<Topic> {
    checkName("topic", name);
    const topic = await this.find(name, deadlineAtMs);
    if (topic === null) throw new OrdoError("TOPIC_NOT_FOUND", `topic ${name} does not exist`);
    return topic;
  }

  /** Asks the leader of every broker group, so the answer is up to date. */
  async askLeaders(name: string, deadlineAtMs: number): Promise<LeaderTopicCopies> {
    const groups = await Promise.all(
      (await this.#directory.registeredGroups(deadlineAtMs)).map(async (group) => ({
        group,
        ...(await group.call(BrokerDefinition.methods.getTopic, { header: group.header, topic: name }, deadlineAtMs)),
      })),
    );
    const copies = groups.flatMap(({ topic }) => topic ?? []);
    return { topic: newestTopic(copies), groups };
  }

  /**
   * Has every broker group accept the queue map, and only then opens the topic. The broker groups are written in order
   * of name, so of two competing queue maps, one fails at the first broker group that they share. Calling this again
   * completes an attempt that was cut short.
   */
  async create(topic: Topic, deadlineAtMs: number, onDemand: boolean): Promise<Topic> {
    const written = new Set<string>();
    let { creationId } = topic;
    for (const open of topic.shards.length > 1 && !topic.open ? [false, true] : [true]) {
      for (const { brokerName } of topic.shards) {
        const group = this.#directory.group(brokerName);
        const request = { header: group.header, topic: { ...topic, open, creationId }, onDemand };
        try {
          const created = await group.call(BrokerDefinition.methods.createTopic, request, deadlineAtMs);
          creationId ??= created.creationId;
        } catch (cause) {
          throw partlyDoneError(`creating topic ${topic.name}`, [...written], [brokerName], cause);
        }
        written.add(brokerName);
      }
    }
    return this.cacheFromLeader({ ...topic, open: true, creationId });
  }

  /**
   * Subscribes a consumer group to a topic that does not exist yet, so that it gets the topic from its first message,
   * whichever of its consumers finds the topic first.
   */
  async awaitTopic(subscription: Omit<AwaitTopicRequest, "header">, deadlineAtMs: number): Promise<void> {
    const brokerGroups = await this.#directory.registeredGroups(deadlineAtMs);
    const { awaitTopic } = BrokerDefinition.methods;
    await Promise.all(
      brokerGroups.map((each) => each.call(awaitTopic, { header: each.header, ...subscription }, deadlineAtMs)),
    );
  }

  invalidate(name: string): void {
    this.#cached.delete(name);
  }

  /** Caches a leader's copy. For a few seconds an older copy from a name server does not replace it. */
  cacheFromLeader(topic: Topic): Topic {
    this.#cached.set(topic.name, {
      topic,
      trustedUntilMs: this.#clock.now() + NAME_SERVER_LAG_MS,
      avoid: this.avoidedGroups(topic.name),
    });
    return topic;
  }
}
