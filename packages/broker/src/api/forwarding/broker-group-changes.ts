/**
 * The changes of an administrator who asks each broker group in turn, as RocketMQ's tools do. A topic has one queue map
 * for all its broker groups, so each call changes this broker group's part of it, and leaves a whole topic behind.
 */
import {
  isDeadLetterTopic,
  isHostedBy,
  BrokerDefinition,
  OperatorDefinition,
  PERM,
  shardOf,
  type Topic,
} from "@ordomq/protocol";
import {
  AdminCall,
  changeTopic,
  checkRegistered,
  type Cluster,
  findHosts,
  planTopicChange,
  type ProgressReset,
  removeTopic,
  type ResetPosition,
  resetProgress,
  type TopicChanges,
} from "@ordomq/routing";

export class BrokerGroupChanges {
  readonly #routing: Cluster;
  readonly #brokerName: string;

  constructor(routing: Cluster, brokerName: string) {
    this.#routing = routing;
    this.#brokerName = brokerName;
  }

  /** Creates the topic if need be. The queue counts are this broker group's, and the other settings the whole topic's. */
  async updateTopic(name: string, changes: TopicChanges, timeoutMs: number): Promise<Topic> {
    const call = new AdminCall(this.#routing, timeoutMs);
    const found = await findHosts(call, name);
    const topic = planTopicChange(name, found?.newest, [this.#brokerName], changes);
    if (found === null) return this.#routing.topics.create(topic, call.deadlineAtMs, false);
    checkRegistered(found, () => false);
    return changeTopic(call, found, { topic, force: false, allowReorder: false }, { keepHistory: false });
  }

  /** Drops this broker group's queues with their messages. The topic is deleted with those of its last host. */
  async deleteTopic(name: string, timeoutMs: number): Promise<void> {
    const call = new AdminCall(this.#routing, timeoutMs);
    if (isDeadLetterTopic(name)) return this.#deleteDeadLetters(call, name);
    const found = await findHosts(call, name);
    if (found === null || !isHostedBy(found.newest, this.#brokerName)) return;
    checkRegistered(found, () => false);
    const { newest, revision } = found;
    const others = newest.shards.filter(({ brokerName }) => brokerName !== this.#brokerName);
    if (others.length === 0) return removeTopic(call, name, revision);
    const rest = { ...newest, shards: others };
    // The keys of the other hosts would move too, and overtake their unconsumed messages. So sends stop.
    const movesKeys = newest.order === "strict" && (shardOf(newest, this.#brokerName)?.queues ?? 0) > 0;
    // A topic must have a write queue. If the other hosts have none, its perm keeps them from taking sends instead.
    const topic = others.some(({ queues }) => queues > 0)
      ? planTopicChange(name, rest, [], { perm: movesKeys ? PERM.read : undefined })
      : planTopicChange(name, rest, [others[0]?.brokerName ?? ""], { writeQueues: 1, perm: PERM.read });
    await changeTopic(call, found, { topic, force: true, allowReorder: true }, { keepHistory: false });
  }

  /**
   * Resets the consumer group in this broker group. A strict topic's hosts must all be reset as one, or a key that has
   * moved between them would be replayed out of order. So its first host resets them all, and the others do nothing.
   */
  async reset(
    request: Pick<ProgressReset, "group" | "topic" | "to" | "queueId" | "rewindOnly">,
    timeoutMs: number,
  ): Promise<ResetPosition[]> {
    const call = new AdminCall(this.#routing, timeoutMs);
    const settings = { ...request, createGroup: true, deadlineMs: timeoutMs };
    const topic = await this.#topicOn(call, this.#brokerName, request.topic);
    if (topic !== undefined) this.#routing.topics.cacheFromLeader(topic);
    const first = topic?.shards[0]?.brokerName;
    if (topic?.order !== "strict" || first === undefined || request.queueId !== undefined)
      return resetProgress(call, { ...settings, brokerName: this.#brokerName });
    if (first === this.#brokerName) return resetProgress(call, settings);
    // The caller may have passed over a first host that is down, and must then not be told of success.
    await this.#topicOn(call, first, request.topic);
    return [];
  }

  async #topicOn(call: AdminCall, brokerName: string, topic: string): Promise<Topic | undefined> {
    const host = this.#routing.directory.group(brokerName);
    return (await call.callLeader(host, BrokerDefinition.methods.getTopic, { header: host.header, topic })).topic;
  }

  /** Each broker group has a dead-letter topic of its own. */
  async #deleteDeadLetters(call: AdminCall, topic: string): Promise<void> {
    const { revision } = (await this.#topicOn(call, this.#brokerName, topic)) ?? {};
    if (revision === undefined) return;
    const own = this.#routing.directory.group(this.#brokerName);
    await call.callLeader(own, OperatorDefinition.methods.removeTopic, { header: own.header, topic, revision });
  }
}
