import {
  checkWritableTopic,
  CLASSIC_SENDS_FORMAT,
  invalid,
  LIMITS,
  OrdoError,
  shardOf,
  type Topic,
} from "@ordomq/protocol";
import { LRUCache } from "lru-cache";
import { AUTO_CREATE_TOPIC } from "../../name-server/topic-route.js";
import type { RemotingContext } from "../context.js";
import type { TopicMessages } from "../messages/topic-messages.js";
import type { SendRequest } from "./send-request.js";

const FRESH_MS = 10_000;

/** What a send needs to know of its topic. */
export interface SendTarget {
  /** The write queues in this broker group. */
  readonly queues: number;
  readonly messages: TopicMessages;
}

interface CachedTarget extends SendTarget {
  /** This node's own copy of the topic when the target was made. */
  readonly local: Topic | undefined;
  readonly staleAtMs: number;
}

/** Looks up the topics of sends, and creates them on demand. */
export class SendTargets {
  readonly #context: RemotingContext;
  readonly #cached = new LRUCache<string, CachedTarget>({ max: LIMITS.producerTopics });
  #hasFormat = false;

  constructor(context: RemotingContext) {
    this.#context = context;
  }

  /** Returns the target if that takes no waiting. */
  known({ topic, queueId }: SendRequest): SendTarget | undefined {
    const { clock, cluster } = this.#context;
    const target = this.#cached.get(topic);
    if (target === undefined || queueId >= target.queues || clock.now() >= target.staleAtMs) return undefined;
    return target.local === cluster.localTopic(topic) ? target : undefined;
  }

  /** Rejects unless this broker group has the send's queue. */
  async find({ topic: name, queueId }: SendRequest, deadlineAtMs: number): Promise<SendTarget> {
    const { config, clock, cluster, messages } = this.#context;
    checkWritableTopic(name);
    if (name === AUTO_CREATE_TOPIC) throw invalid(`${name} only lends its route to new topics, and takes no messages`);
    await this.#requireFormat(name, deadlineAtMs);
    const queuesOf = (topic: Topic | undefined): number => shardOf(topic, config.brokerName)?.queues ?? 0;
    const local = cluster.localTopic(name);
    const isUsable = local?.open === true && Math.max(0, queueId) < queuesOf(local);
    const queues = queuesOf(isUsable ? local : await cluster.findOrCreateTopic(name, deadlineAtMs));
    if (Math.max(0, queueId) >= queues) {
      const problem = `topic ${name} has ${queues} write queues on ${config.brokerName}, so there is no queue ${queueId}`;
      throw new OrdoError(queues === 0 ? "TOPIC_NOT_FOUND" : "INVALID_ARGUMENT", problem);
    }
    const target = {
      queues,
      messages: await messages.of(name, deadlineAtMs),
      local,
      staleAtMs: clock.now() + FRESH_MS,
    };
    this.#cached.set(name, target);
    return target;
  }

  /** An older leader would neither protect these messages' order nor know their producer groups. */
  async #requireFormat(topic: string, deadlineAtMs: number): Promise<void> {
    if (this.#hasFormat) return;
    const { logFormat } = await this.#context.cluster.ownBrokerGroup.getTopic({ topic }, deadlineAtMs);
    this.#hasFormat = logFormat >= CLASSIC_SENDS_FORMAT;
    if (this.#hasFormat) return;
    const problem = `the sends of classic clients need log format ${CLASSIC_SENDS_FORMAT} on every member of the broker group`;
    throw new OrdoError("UNSUPPORTED_VERSION", `${problem}; finish the upgrade, or raise maxLogFormat`);
  }
}
