import {
  BrokerDefinition,
  type ChangeTopic,
  isHostedBy,
  OperatorDefinition,
  OrdoError,
  sameSettings,
  shardOf,
  type Topic,
} from "@ordomq/protocol";
import { type BrokerGroup, type Cluster, type LeaderTopicCopies, partlyDoneError } from "@ordomq/routing";
import { type AdminCall, beforeWriting } from "./admin-call.js";

const { methods } = OperatorDefinition;

type SafetyOverrides = Omit<ChangeTopic, "topic">;

export const NO_OVERRIDES = { force: false, allowReorder: false };

/**
 * Each broker group's copy of one topic's metadata. It carries out the steps of a topic change (check, pause, write,
 * reopen), and keeps the copies up to date as it does.
 */
export class TopicMetadataByGroup {
  readonly #cluster: Cluster;
  readonly #byGroup = new Map<BrokerGroup, Topic>();
  /** The broker groups that have accepted a write. */
  readonly #reached = new Set<string>();
  readonly #unregistered: readonly string[];
  #newest: Topic | undefined;
  /** The highest revision that any broker group has, or may have. */
  #revision: number;

  private constructor(cluster: Cluster, { topic, groups }: LeaderTopicCopies) {
    this.#cluster = cluster;
    this.#newest = topic;
    this.#unregistered = (topic?.shards ?? [])
      .map(({ brokerName }) => brokerName)
      .filter((name) => !groups.some(({ group }) => group.name === name));
    this.#revision = Math.max(0, ...groups.map((each) => each.topic?.revision ?? 0));
    for (const { group, topic: copy } of groups) if (copy !== undefined) this.#byGroup.set(group, copy);
  }

  static async fetch({ cluster, deadlineAtMs }: AdminCall, name: string): Promise<TopicMetadataByGroup> {
    return new TopicMetadataByGroup(cluster, await beforeWriting(cluster.topics.askLeaders(name, deadlineAtMs)));
  }

  get hosts(): [BrokerGroup, Topic][] {
    return [...this.#byGroup].filter(([group]) => this.#isHost(group));
  }

  get revision(): number {
    return this.#revision;
  }

  get newest(): Topic | undefined {
    return this.#newest;
  }

  /** Whether every broker group that hosts the topic has this queue map. */
  haveQueueMap({ queueMapId }: Topic): boolean {
    return this.hosts.every(([, copy]) => copy.queueMapId === queueMapId);
  }

  /** A dry run: rejects unless every affected broker group would accept the change at present. */
  async check(call: AdminCall, wanted: Topic, overrides: SafetyOverrides): Promise<void> {
    const change = { topic: this.#revised(wanted), ...overrides };
    await beforeWriting(
      call.callEachLeader(this.#targetsOf(wanted), methods.updateTopic, (header) => ({ header, change, dryRun: true })),
    );
  }

  async change(call: AdminCall, wanted: Topic, overrides: SafetyOverrides): Promise<Topic> {
    const targets = this.#targetsOf(wanted);
    const agrees = (copy: Topic | undefined): boolean => copy?.open === true && sameSettings(copy, wanted);
    if (targets.every((group) => agrees(this.#byGroup.get(group)))) return wanted;
    const topic = this.#revised(wanted);
    await this.subscribeOnNewHosts(call, topic);
    for (const group of targets) await this.#write(call, group, { topic, ...overrides });
    return (this.#newest = this.#cluster.topics.cacheFromLeader(topic));
  }

  /**
   * Throws if a broker group that hosts the topic is not registered, unless `isGone` says that the caller has chosen to
   * go ahead without that broker group.
   */
  checkHosts(isGone: (brokerName: string) => boolean): void {
    const unregistered = this.#unregistered.find((name) => !isGone(name));
    if (unregistered === undefined) return;
    const remedy =
      "start it; if it is gone for good, use force to delete the topic, or to set its read and write queues there to 0";
    throw new OrdoError(
      "UNAVAILABLE",
      `topic ${this.#newest?.name} is on ${unregistered}, which is not registered; ${remedy}`,
      { outcome: "refused" },
    );
  }

  /** Pauses sends on every host. Each broker group keeps its current queue map. */
  async pause(call: AdminCall): Promise<void> {
    const writes = this.hosts.map(([group, copy]) => ({ group, topic: this.#revised({ ...copy, paused: true }) }));
    const results = await Promise.allSettled(
      writes.map(({ group, topic }) => this.#write(call, group, { topic, ...NO_OVERRIDES })),
    );
    for (const result of results) if (result.status === "rejected") throw result.reason;
  }

  /**
   * Undoes the pause and nothing else, since a concurrent call may have changed the topic. Resolves with the broker
   * groups that may still be paused.
   */
  async reopen(call: AdminCall, { name, queueMapId }: Topic): Promise<string[]> {
    const revision = this.#revision;
    const reopenOn = async (group: BrokerGroup): Promise<string[]> => {
      const { topic: copy } = await call.callLeader(group, BrokerDefinition.methods.getTopic, {
        header: group.header,
        topic: name,
      });
      // If the revision is lower, this call's pause may still be in flight, and a higher revision must supersede it.
      if (copy === undefined || (!copy.paused && copy.revision >= revision)) return [];
      if (copy.queueMapId !== queueMapId) return [group.name];
      await this.#write(call, group, {
        topic: { ...copy, paused: false, revision: Math.max(revision, copy.revision) + 1 },
        ...NO_OVERRIDES,
      });
      return [];
    };
    return (await Promise.all(this.hosts.map(([group]) => reopenOn(group).catch(() => group.name)))).flat();
  }

  async #write(call: AdminCall, group: BrokerGroup, change: ChangeTopic & { topic: Topic }): Promise<void> {
    const { topic } = change;
    this.#revision = Math.max(this.#revision, topic.revision);
    try {
      await call.callLeader(group, methods.updateTopic, { header: group.header, change, dryRun: false });
    } catch (cause) {
      throw partlyDoneError(`changing topic ${topic.name}`, [...this.#reached], [group.name], cause);
    }
    this.#byGroup.set(group, topic);
    this.#reached.add(group.name);
  }

  /**
   * Subscribes the topic's consumer groups on its new broker groups before any message is sent there, so that the
   * consumer groups miss none.
   */
  subscribeOnNewHosts(call: AdminCall, wanted: Topic): Promise<void> {
    return beforeWriting(this.#subscribeOnNewHosts(call, wanted, this.#targetsOf(wanted)));
  }

  async #subscribeOnNewHosts(call: AdminCall, wanted: Topic, targets: readonly BrokerGroup[]): Promise<void> {
    const { name: topic } = wanted;
    const hosts = targets.filter((group) => this.#isHost(group));
    const newHosts = targets.filter((group) => !this.#isHost(group) && isHostedBy(wanted, group.name));
    if (newHosts.length === 0) return;
    const answers = await call.callEachLeader(hosts, methods.getTopicStatus, (header) => ({ header, topic }));
    const readers = new Map(
      answers.flatMap(({ subscribers }) =>
        subscribers.map((each) => [`${each.group}/${each.instance}`, each] as const),
      ),
    );
    for (const reader of readers.values()) {
      await call.callEachLeader(newHosts, BrokerDefinition.methods.awaitTopic, (header) => ({
        header,
        topic,
        ...reader,
      }));
    }
  }

  /**
   * The broker groups to write to. New hosts come first, so that no producer is routed to one that lacks the topic.
   * Broker groups that are not involved learn of the change from the name servers.
   */
  #targetsOf(wanted: Topic): BrokerGroup[] {
    const hosts = wanted.shards.map(({ brokerName }) => this.#cluster.directory.group(brokerName));
    const involved = [...this.#byGroup.keys()].filter(
      (group) => this.#isHost(group) || this.#byGroup.get(group)?.paused === true,
    );
    return [...new Set([...hosts.filter((group) => !this.#isHost(group)), ...involved, ...hosts])];
  }

  #isHost(group: BrokerGroup): boolean {
    return shardOf(this.#byGroup.get(group), group.name) !== undefined;
  }

  #revised(topic: Topic): Topic {
    return { ...topic, open: true, revision: this.#revision + 1 };
  }
}
