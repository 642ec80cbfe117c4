/** Fetches a topic's messages from all of its broker groups into one buffer, in which every key is in order. */
import {
  BrokerDefinition,
  type FetchedQueue,
  type FetchReply,
  isDeadLetterTopic,
  isHostedBy,
  OrdoError,
  toOrdoError,
  type Topic,
} from "@ordomq/protocol";
import type { Cluster } from "@ordomq/routing";
import { Condition } from "@ordomq/runtime";
import type { ErrorReporter } from "../error-reporter.js";
import { type Locations, newestCopy } from "./locate-topic.js";
import type { ReadSettings } from "./read-options.js";
import type { ReadProgress } from "./read-progress.js";
import { type HasReached, ShardCursor } from "./shard-cursor.js";

/**
 * How long the leader may hold a fetch. A leader that has frozen is noticed only after this time. A call cannot be
 * changed once it is sent, so it is short while it leaves out a queue that waits for another.
 */
const WAIT_MS = { idle: 2000, blocked: 100 } as const;
/** The replies of one broker group that are buffered or asked for, besides the one that the application is reading. */
const PREFETCHED_REPLIES = 1;
const RETRY_MS = 1000;
const REPORT_UNREADABLE_EVERY_MS = 30_000;

export interface Fetched {
  readonly brokerName: string;
  readonly queues: readonly FetchedQueue[];
}

/**
 * It long-polls each broker group with one call at a time. The application gets the replies in the order of their
 * arrival, so a key is in order if a queue is not fetched from before its predecessors have been.
 */
export class TopicFetcher {
  readonly #cluster: Cluster;
  readonly #settings: ReadSettings;
  readonly #progress: ReadProgress;
  readonly #report: ErrorReporter;
  readonly #changed: Condition;
  readonly #shards = new Map<string, ShardCursor>();
  readonly #polled = new Set<ShardCursor>();
  readonly #buffer: Fetched[] = [];
  readonly #hasReached: HasReached = (brokerName, queueId, version) =>
    !this.#hosts(brokerName) || this.#shard(brokerName).hasReached(queueId, version);
  /** By broker group, since when it has said that it cannot read an archive, and when `onError` last heard of that. */
  readonly #unreadable = new Map<string, { readonly sinceMs: number; reportedAtMs: number }>();
  #newest: Topic | undefined;
  #failure: OrdoError | null = null;
  #stopped = false;

  constructor(cluster: Cluster, settings: ReadSettings, progress: ReadProgress, report: ErrorReporter) {
    this.#cluster = cluster;
    this.#settings = settings;
    this.#progress = progress;
    this.#report = report;
    this.#changed = new Condition(cluster.clock);
  }

  /** If the reader `resumes`, it starts at its progress, and otherwise where the broker groups have located it. */
  start(locations: Locations, resumes: boolean): void {
    for (const [brokerName, reply] of locations)
      this.#shard(brokerName).begin(reply, resumes ? (queueId) => this.#progress.get(brokerName, queueId) : null);
    this.#newest = newestCopy(this.#shards.values());
    // A broker group that has left the topic since the cursor was taken can still say what expired there unread.
    for (const [brokerName, queues] of this.#progress.brokerGroups) {
      if (this.#hosts(brokerName) || locations.has(brokerName) || !this.#cluster.directory.knows(brokerName)) continue;
      for (const [queueId, next] of queues) this.#shard(brokerName).add(queueId, next);
    }
    for (const shard of this.#shards.values()) void this.#poll(shard);
  }

  /** Resolves with null at the end, or once it is stopped. A failure comes after all that was fetched before it. */
  async take(): Promise<Fetched | null> {
    const isOver = (): boolean => this.#stopped || this.#failure !== null || this.#polled.size === 0;
    await this.#changed.until(() => this.#buffer.length > 0 || isOver());
    const fetched = this.#buffer.shift() ?? null;
    this.#changed.notifyAll();
    if (fetched === null && this.#failure !== null && !this.#stopped) throw this.#failure;
    return fetched;
  }

  stop(): void {
    this.#stopped = true;
    this.#buffer.length = 0;
    this.#changed.notifyAll();
  }

  get #running(): boolean {
    return !this.#stopped && this.#failure === null;
  }

  #shard(brokerName: string): ShardCursor {
    const shard = this.#shards.get(brokerName) ?? new ShardCursor(brokerName, this.#settings.follow);
    this.#shards.set(brokerName, shard);
    return shard;
  }

  /** A broker group leaves a topic only when it has no message of it. Each has a dead-letter topic of its own. */
  #hosts(brokerName: string): boolean {
    const topic = this.#newest;
    return topic === undefined || isDeadLetterTopic(topic.name) || isHostedBy(topic, brokerName);
  }

  async #poll(shard: ShardCursor): Promise<void> {
    const { brokerName } = shard;
    const hasRoom = (): boolean =>
      this.#buffer.filter((fetched) => fetched.brokerName === brokerName).length < PREFETCHED_REPLIES;
    this.#polled.add(shard);
    for (let wanted = true; wanted && (this.#settings.follow || shard.openQueues > 0);) {
      await this.#changed.until(() => !this.#running || hasRoom());
      if (!this.#running) break;
      try {
        const reply = await this.#fetch(shard);
        if (this.#running) this.#accept(shard, reply);
        if (this.#running) this.#checkReadable(brokerName, reply);
        // A broker group that has left the topic is asked until it has said what expired there unread.
        wanted = this.#hosts(brokerName) || reply.topic !== undefined || reply.queues.length > 0;
      } catch (error) {
        wanted = this.#hosts(brokerName);
        if (wanted && this.#running) await this.#onError(toOrdoError(error));
      }
    }
    this.#polled.delete(shard);
    this.#changed.notifyAll();
  }

  #fetch(shard: ShardCursor): Promise<FetchReply> {
    const { clock, network, directory } = this.#cluster;
    const { topic, filter, deadlineMs } = this.#settings;
    const group = directory.group(shard.brokerName);
    return group.retryOnLeader(async (address, timeoutMs) => {
      if (!this.#running) throw new OrdoError("CLOSED", "the reader is closed");
      const queues = shard.fetchable(this.#hasReached);
      const isComplete = queues.length === shard.openQueues && this.#hosts(shard.brokerName);
      const waitMs = isComplete ? WAIT_MS.idle : WAIT_MS.blocked;
      const request = { header: group.header, topic, locate: undefined, queues, filter, waitMs, ...shard.known };
      return network.call(address, BrokerDefinition.methods.fetch, request, waitMs + timeoutMs);
    }, clock.now() + deadlineMs);
  }

  #accept(shard: ShardCursor, reply: FetchReply): void {
    const { brokerName } = shard;
    const { topic, follow } = this.#settings;
    if (shard.topic !== undefined && reply.topicId !== shard.known.topicId)
      throw new OrdoError("TOPIC_NOT_FOUND", `topic ${topic} was deleted on ${brokerName} while it was being read`);
    shard.advance(reply, (queueId) => this.#progress.get(brokerName, queueId));
    if (reply.queues.length > 0) this.#buffer.push({ brokerName, queues: reply.queues });
    this.#changed.notifyAll();
    if (reply.topic === undefined) return;
    this.#newest = newestCopy(this.#shards.values());
    for (const each of follow ? (this.#newest?.shards ?? []) : []) {
      const host = this.#shard(each.brokerName);
      if (!this.#polled.has(host)) void this.#poll(host);
    }
  }

  /** A reader that does not follow fails once it has got nothing else from the broker group for its deadline. */
  #checkReadable(brokerName: string, { unreadable, queues }: FetchReply): void {
    const { topic, follow, deadlineMs } = this.#settings;
    if (unreadable === undefined || (!follow && queues.length > 0)) {
      // A full reply may have ended before the queue that waits.
      if (!follow || queues.length === 0) this.#unreadable.delete(brokerName);
      return;
    }
    const nowMs = this.#cluster.clock.now();
    const outage = this.#unreadable.get(brokerName) ?? { sinceMs: nowMs, reportedAtMs: -Infinity };
    this.#unreadable.set(brokerName, outage);
    const problem = `${topic} on ${brokerName} waits for an archive that cannot be read: ${unreadable}`;
    if (!follow && nowMs >= outage.sinceMs + deadlineMs) throw new OrdoError("DEADLINE_EXCEEDED", problem);
    if (!follow || nowMs < outage.reportedAtMs + REPORT_UNREADABLE_EVERY_MS) return;
    outage.reportedAtMs = nowMs;
    this.#report(new OrdoError("UNAVAILABLE", problem));
  }

  async #onError(error: OrdoError): Promise<void> {
    if (this.#settings.follow && (error.code === "DEADLINE_EXCEEDED" || error.code === "LIMIT_EXCEEDED")) {
      this.#report(error);
      await this.#changed.until(() => !this.#running, RETRY_MS);
    } else {
      this.#failure = error;
    }
  }
}
