import {
  type AdoptTopic,
  type ChangeTopic,
  type ConfirmHost,
  type HostedTopic,
  isHostedBy,
  predecessorsOf,
  queuesOf,
  shardOf,
  type Subscriber,
  type Topic,
  unrecordedVersionOf,
  versionOf,
} from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { beginGeneration, currentGeneration, GENERATIONS_FORMAT } from "./generations.js";
import { DONE, refused, type Result } from "./result.js";
import type { Subscriptions } from "./subscriptions.js";
import { refusalOfChange } from "./topic-change.js";
import type { Topics } from "./topics.js";

/** Stands among the awaited hosts of a restored topic for any host that the restored store does not know of. */
export const UNKNOWN_HOSTS = "the name servers";

/** Applies the commands that create a topic, change it, or begin a generation of it. */
export class TopicCommands {
  readonly #topics: Topics;
  readonly #subscriptions: Subscriptions;

  constructor(topics: Topics, subscriptions: Subscriptions) {
    this.#topics = topics;
    this.#subscriptions = subscriptions;
  }

  /** The first generation is numbered by the time, so positions rise even if a topic is deleted and created again. */
  create(topic: Topic, index: LogIndex, format: number, logMs: number): Result {
    const isNew = this.#topics.get(topic.name) === undefined;
    const result = this.#topics.create(topic, index);
    const hosted = this.#topics.get(topic.name);
    if (hosted === undefined) return result;
    this.#subscriptions.grow(hosted);
    if (isNew && format >= GENERATIONS_FORMAT && isHostedBy(topic, this.#topics.brokerName)) {
      hosted.versions = [versionOf(topic, 0)];
      beginGeneration(hosted, logMs, 0);
    }
    return result;
  }

  change(change: ChangeTopic, index: LogIndex, format: number): Result {
    const name = change.topic?.name ?? "";
    if (format >= GENERATIONS_FORMAT && this.#topics.shardOf(name) !== undefined)
      return refused("UNAVAILABLE", `the log format has risen during a change of topic ${name}`);
    const refusal = refusalOfChange({ topics: this.#topics, subscriptions: this.#subscriptions }, change);
    if (refusal === null && change.topic !== undefined) this.#subscriptions.grow(this.#topics.put(change.topic, index));
    return refusal ?? DONE;
  }

  /** A copy that is not newer changes nothing, so the hosts may repeat their copies to each other in any order. */
  adopt({ copy, coordinates }: AdoptTopic, index: LogIndex, logMs: number): Result {
    const { topic, versions = [], subscribers = [] } = copy ?? {};
    if (topic === undefined) return DONE;
    const { brokerName } = this.#topics;
    const before = this.#topics.get(topic.name)?.topic;
    if (this.#topics.wasDeleted(topic) || (coordinates && before === undefined))
      return this.#topics.notFound(topic.name);
    if (topic.revision <= (before?.revision ?? -1)) return DONE;
    const known = this.#topics.get(topic.name);
    if (
      known !== undefined &&
      known.queueEnds.length > 0 &&
      isHostedBy(topic, brokerName) &&
      !shardOf(before, brokerName)
    )
      known.rejoinedAfter = { ...currentGeneration(known), offsets: [...known.queueEnds] };
    const hosted = this.#topics.put(topic, index);
    const version = versions.at(-1)?.generation ?? 0;
    // A host that has no record of the topic has lost its store, and must not give out the positions of that again.
    const wasLost = before === undefined;
    const begins = wasLost || version !== currentGeneration(hosted).version;
    hosted.versions = versions;
    if (begins) beginGeneration(hosted, wasLost ? Math.max(version, logMs) : version, version);
    const awaited = new Set(hosted.awaitedHosts);
    for (const queue of begins
      ? queuesOf({ shards: topic.shards.filter((each) => each.brokerName === brokerName) })
      : [])
      for (const predecessor of predecessorsOf(versions.slice(-2), queue)) awaited.add(predecessor.brokerName);
    hosted.awaitedHosts = topic.shards
      .map((shard) => shard.brokerName)
      .filter((name) => name !== brokerName && (coordinates || awaited.has(name)));
    hosted.restored = false;
    this.#subscriptions.grow(hosted);
    if (wasLost || (begins && this.#isNewHost(hosted))) this.#subscribe(hosted, subscribers, logMs);
    return DONE;
  }

  confirmHost({ topic, revision, brokerName, subscribers }: ConfirmHost, logMs: number): Result {
    const hosted = this.#topics.get(topic);
    if (hosted?.topic?.revision !== revision || !hosted.awaitedHosts.includes(brokerName)) return DONE;
    hosted.awaitedHosts = hosted.awaitedHosts.filter((name) => name !== brokerName);
    if (!hosted.restored) hosted.confirmedAtMs = logMs;
    if (!hosted.restored && this.#isNewHost(hosted)) this.#subscribe(hosted, subscribers, logMs);
    hosted.restored &&= hosted.awaitedHosts.length > 0;
    return DONE;
  }

  /**
   * Records the first version of each topic, as the log format that has them begins. A topic that may have been resized
   * before also begins a generation, so that its keys' new positions are above those in their earlier queues.
   */
  recordVersions(logMs: number): void {
    for (const hosted of this.#topics.all()) {
      if (hosted.topic === undefined || !isHostedBy(hosted.topic, this.#topics.brokerName)) continue;
      hosted.versions = [unrecordedVersionOf(hosted.topic)];
      if (hosted.topic.revision > 0) beginGeneration(hosted, logMs, 0);
    }
  }

  /**
   * A restored store gives out offsets again that its lost entries had, and positions must not repeat with them. It may
   * also have lost a resize, even one that spread the topic, so a strict topic takes no sends until its other
   * hosts and the name servers have answered.
   */
  beginAfterRestore(clusterEpoch: number): void {
    const { brokerName } = this.#topics;
    for (const hosted of this.#topics.all()) {
      beginGeneration(hosted, clusterEpoch, currentGeneration(hosted).version);
      if (hosted.topic?.order !== "strict" || !isHostedBy(hosted.topic, brokerName)) continue;
      const hosts = hosted.topic.shards.map((shard) => shard.brokerName).filter((name) => name !== brokerName);
      hosted.awaitedHosts = [...hosts, UNKNOWN_HOSTS];
      hosted.restored = true;
    }
  }

  #isNewHost({ versions }: HostedTopic): boolean {
    const [before, now] = [versions.at(-2), versions.at(-1)].map((version) =>
      version?.shards.some((shard) => shard.brokerName === this.#topics.brokerName),
    );
    return before === false && now === true;
  }

  /** Consumer groups that consume the topic elsewhere must miss nothing in a broker group that has just got queues. */
  #subscribe(hosted: HostedTopic, subscribers: readonly Subscriber[], logMs: number): void {
    const start = { topic: hosted.topic?.name ?? "", offsets: currentGeneration(hosted).offsets, options: undefined };
    for (const { group, instance } of subscribers) {
      const command = { ...start, group, instance, start: "first" } as const;
      if (this.#subscriptions.get(command) === undefined) this.#subscriptions.subscribe(command, hosted, logMs);
    }
  }
}
