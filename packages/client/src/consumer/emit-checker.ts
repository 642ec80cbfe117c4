/** Finds out, before their ack is sent, whether emitted messages can be stored. */
import { BrokerDefinition, checkEmitted, isTransient, OrdoError, toOrdoError, type Topic } from "@ordomq/protocol";
import { type BrokerGroup, type Cluster, resolveQueue } from "@ordomq/routing";
import type { Emitted, EncodedMessage } from "./emitted-messages.js";

const CACHE_MS = 5000;
const MAX_CACHED = 10_000;
const ANSWER_WAIT_MS = 5000;

interface Target {
  readonly topic: Topic;
  readonly maxBodyBytes: number;
  readonly untilMs: number;
}

/**
 * Asks the leader of a consumer's broker group about the topics that the consumer emits to, and creates those that a
 * send would. The leader checks every message again, so a check that gets no answer lets its messages pass.
 */
export class EmitChecker {
  /** Whether the leader that last welcomed the consumer knows of emitted messages. */
  leaderTakesEmits = true;
  readonly #cluster: Cluster;
  readonly #brokerGroup: BrokerGroup;
  readonly #cached = new Map<string, Target>();
  readonly #lookUps = new Map<string, Promise<Target | OrdoError | null>>();

  constructor(cluster: Cluster, brokerGroup: BrokerGroup) {
    this.#cluster = cluster;
    this.#brokerGroup = brokerGroup;
  }

  get unsupported(): OrdoError {
    const problem = `the leader of ${this.#brokerGroup.name} runs a release without emit; upgrade its broker group`;
    return new OrdoError("UNSUPPORTED_VERSION", problem);
  }

  /** Whether the messages can be stored, by what the leader has said lately. */
  isKnownToPass({ messages }: Emitted): boolean {
    const nowMs = this.#cluster.clock.now();
    for (const message of messages) {
      const target = this.#cached.get(message.topic);
      if (target === undefined || nowMs >= target.untilMs || refusalOf(target, message) !== null) return false;
    }
    return this.leaderTakesEmits;
  }

  /** Asks the leader, and resolves with the reason if a message cannot be stored. */
  async check({ messages }: Emitted): Promise<OrdoError | null> {
    if (!this.leaderTakesEmits) return this.unsupported;
    const targets = new Map<string, Target | OrdoError | null>();
    for (const message of messages) {
      const { topic } = message;
      if (!targets.has(topic)) targets.set(topic, await this.#lookUp(topic));
      const target = targets.get(topic) ?? null;
      const refusal = target === null || target instanceof OrdoError ? target : refusalOf(target, message);
      if (refusal !== null) return refusal;
    }
    return null;
  }

  /** Call it when the leader has refused a message for this topic. */
  forget(topic: string): void {
    this.#cached.delete(topic);
  }

  /** Creates the topic if a send would. Resolves with whether it exists now, or with null if that cannot be told. */
  async ensureTopic(topic: string): Promise<OrdoError | true | null> {
    const target = await this.#lookUp(topic);
    return target === null || target instanceof OrdoError ? target : true;
  }

  #lookUp(topic: string): Promise<Target | OrdoError | null> {
    let lookUp = this.#lookUps.get(topic);
    if (lookUp === undefined) {
      this.#cached.delete(topic);
      lookUp = this.#findOrCreate(topic)
        .catch((cause: unknown) => (isUndecided(toOrdoError(cause)) ? null : toOrdoError(cause)))
        .finally(() => this.#lookUps.delete(topic));
      this.#lookUps.set(topic, lookUp);
    }
    return lookUp;
  }

  async #findOrCreate(name: string): Promise<Target | null> {
    const { clock, topics } = this.#cluster;
    try {
      return await this.#ask(name);
    } catch (error) {
      if (toOrdoError(error).code !== "TOPIC_NOT_FOUND") throw error;
    }
    // A name server may still list a topic that was just deleted, so the brokers are asked.
    await topics.findAt(this.#brokerGroup, name, clock.now() + ANSWER_WAIT_MS, () => true);
    return this.#ask(name);
  }

  async #ask(name: string): Promise<Target | null> {
    const { clock } = this.#cluster;
    const request = { header: this.#brokerGroup.header, topic: name };
    const { checkEmit } = BrokerDefinition.methods;
    const { topic, maxBodyBytes } = await this.#brokerGroup.call(checkEmit, request, clock.now() + ANSWER_WAIT_MS);
    if (topic === undefined) return null;
    const target = { topic, maxBodyBytes, untilMs: clock.now() + CACHE_MS };
    this.#cached.set(name, target);
    const [oldest = ""] = this.#cached.keys();
    if (this.#cached.size > MAX_CACHED) this.#cached.delete(oldest);
    return target;
  }
}

function isUndecided(error: OrdoError): boolean {
  return isTransient(error) || error.code === "DEADLINE_EXCEEDED" || error.code === "PARTLY_DONE";
}

function refusalOf({ topic, maxBodyBytes }: Target, { record, options }: EncodedMessage): OrdoError | null {
  try {
    checkEmitted(topic, maxBodyBytes, record, options);
    if (options?.queueId !== undefined) resolveQueue(topic, { ...options, queueId: options.queueId }, "write");
    return null;
  } catch (error) {
    return toOrdoError(error);
  }
}
