/**
 * The whole cluster, as a front end on any node uses it: topics, the broker API of each broker group, sends that pick
 * their own queue, and transactions. It starts no timer and opens no connection until it is first used.
 */
import {
  isDeadLetterTopic,
  type NodeReport,
  OrdoError,
  quoted,
  type ScheduledOutcome,
  type Topic,
} from "@ordomq/protocol";
import { closeCluster, type Cluster, type Decision, decideOnAnyBrokerGroup, openCluster } from "@ordomq/routing";
import { withTimeout } from "@ordomq/runtime";
import type { Environment } from "@ordomq/transport";
import type { BrokerConfig } from "../../config.js";
import type { LocalBrokerApi } from "../broker-api.js";
import { BrokerGroupChanges } from "./broker-group-changes.js";
import type { CheckSubscription, ClassicCheckSubscription } from "./broker-group-producer.js";
import { type ForwardingBrokerApi, forwardingBrokerApi } from "./forwarding-broker-api.js";
import { DEFAULT_PRODUCER_LIMITS, ForwardingProducer, type ProducerLimits } from "./forwarding-producer.js";
import { LocalFirstNetwork } from "./local-first-network.js";
import type { ForwardedSend, SendReceipt } from "./pending-send.js";

/** How long `freshTopic` waits for the name servers, if it has a cached copy to fall back on. */
const REFRESH_TIMEOUT_MS = 500;

type NodeConfig = Pick<BrokerConfig, "clusterName" | "brokerName" | "nodeId" | "advertisedAddress" | "maxBodyBytes">;

/** The broker in whose process the front end runs. */
export interface LocalNode {
  readonly api: LocalBrokerApi;
  readonly nameServers: readonly string[];
  readonly leaderless: boolean;
  /** The topic, as far as this node has applied the log. */
  topic(name: string): Topic | undefined;
  /** The topics that have delayed or half messages waiting, likewise. */
  topicsWithScheduled(): string[];
}

interface Running {
  readonly routing: Cluster;
  readonly producer: ForwardingProducer;
}

export class ClusterApi {
  readonly #environment: Environment;
  readonly #config: NodeConfig;
  readonly #node: LocalNode;
  readonly #limits: ProducerLimits;
  readonly #brokerGroupApis = new Map<string, ForwardingBrokerApi>();
  #running: Running | null = null;
  #closed = false;

  constructor(environment: Environment, config: NodeConfig, node: LocalNode, limits: Partial<ProducerLimits> = {}) {
    this.#environment = environment;
    this.#config = config;
    this.#node = node;
    // A message of the largest size must fit beside a full buffer of others.
    const maxBufferedBytes = DEFAULT_PRODUCER_LIMITS.maxBufferedBytes + config.maxBodyBytes;
    this.#limits = { ...DEFAULT_PRODUCER_LIMITS, maxBufferedBytes, ...limits };
  }

  /** Whether this node is a member of a Raft group, and knows of no leader. */
  get leaderless(): boolean {
    return this.#node.leaderless;
  }

  get ownBrokerGroup(): ForwardingBrokerApi {
    return this.#apiOf(this.#config.brokerName);
  }

  get ownChanges(): BrokerGroupChanges {
    return new BrokerGroupChanges(this.#start().routing, this.#config.brokerName);
  }

  get nodeReport(): NodeReport {
    return this.#node.api.getReport();
  }

  /** This node's broker group, and those that the name servers last listed. */
  get knownBrokerGroups(): ForwardingBrokerApi[] {
    const names = this.#start().routing.directory.registered.map(({ name }) => name);
    return [...new Set([this.#config.brokerName, ...names])].map((name) => this.#apiOf(name));
  }

  /** The known broker groups stay if the name servers do not answer soon. */
  async refreshBrokerGroups(): Promise<void> {
    const { clock, directory } = this.#start().routing;
    await withTimeout(clock, REFRESH_TIMEOUT_MS, directory.refresh()).catch(() => {});
  }

  /** The name may come from a client, so one that is not registered is refused, and not remembered. */
  async brokerGroup(brokerName: string): Promise<ForwardingBrokerApi> {
    const { directory } = this.#start().routing;
    if (!directory.knows(brokerName)) await directory.refresh().catch(() => {});
    if (directory.knows(brokerName)) return this.#apiOf(brokerName);
    throw new OrdoError("UNAVAILABLE", `no broker group is registered under the name ${quoted(brokerName)}`);
  }

  /** The broker groups that hold the topic's queues. */
  async brokerGroupsOf(topic: string, deadlineAtMs: number): Promise<ForwardingBrokerApi[]> {
    const { shards } = await this.topic(topic, deadlineAtMs);
    return shards.map(({ brokerName }) => this.#apiOf(brokerName));
  }

  /** May return a stale copy. If that matters for a call, the leader refuses the call. */
  async topic(name: string, deadlineAtMs: number): Promise<Topic> {
    return this.#cachedTopic(name) ?? this.#start().routing.topics.require(name, deadlineAtMs);
  }

  /**
   * Refreshes the topic from the name servers, and falls back on the cached copy if they do not answer soon. It also
   * refreshes the member list of this node's broker group.
   */
  async freshTopic(name: string, deadlineAtMs: number): Promise<Topic> {
    const { routing } = this.#start();
    this.#updateOwnGroup(routing);
    if (this.#cachedTopic(name) !== undefined)
      await withTimeout(routing.clock, REFRESH_TIMEOUT_MS, routing.topics.refresh(name));
    return this.topic(name, deadlineAtMs);
  }

  /** This node's own copy of the topic, as far as it has applied the log. A change of the topic gives a new object. */
  localTopic(name: string): Topic | undefined {
    return this.#node.topic(name);
  }

  /** The topics of this broker group that have delayed or half messages waiting, as far as this node knows. */
  topicsWithScheduled(): string[] {
    return this.#node.topicsWithScheduled();
  }

  /**
   * Asks this node's leader for the topic. If no broker group has it, it is created on demand just as for a producer of
   * the SDK, so the caller must check that its client may send to it.
   */
  async findOrCreateTopic(name: string, deadlineAtMs: number): Promise<Topic> {
    const { topics, directory } = this.#start().routing;
    const topic = await topics.findAt(directory.group(this.#config.brokerName), name, deadlineAtMs, () => true);
    if (topic === null) throw new OrdoError("TOPIC_NOT_FOUND", `topic ${name} does not exist`);
    return topic;
  }

  /** Call this when a leader has said that the topic does not exist. */
  invalidateTopic(name: string): void {
    this.#running?.routing.topics.invalidate(name);
  }

  /** Stores the messages in their chosen queue, or in that of their order key or first id. See `ForwardingProducer.send`. */
  async send(request: ForwardedSend, deadlineAtMs: number): Promise<SendReceipt[]> {
    const { producer } = this.#start();
    this.#cachedTopic(request.topic);
    return producer.send(request, deadlineAtMs);
  }

  /** Decides a delayed or half message in whichever broker group has it. Resolves with undefined if none has. */
  async decide(decision: Decision, deadlineAtMs: number): Promise<ScheduledOutcome | undefined> {
    await this.topic(decision.topic, deadlineAtMs);
    return decideOnAnyBrokerGroup(this.#start().routing, decision, deadlineAtMs);
  }

  /**
   * Asks the leaders to send this node the checks of these topics' forwarded transactions. Each call replaces the
   * previous list of topics.
   */
  answerChecks(checks: CheckSubscription): void {
    this.#start().producer.answerChecks(checks);
  }

  /** Like `answerChecks`, for classic clients. They connect to every broker group, so only this node's own asks here. */
  answerClassicChecks(checks: ClassicCheckSubscription): void {
    this.#start().producer.answerClassicChecks(this.#config.brokerName, checks);
  }

  /** Waits for the sends that are under way, and ends every other call's retries. */
  async close(): Promise<void> {
    this.#closed = true;
    if (this.#running === null) return;
    await this.#running.producer.close();
    closeCluster(this.#running.routing);
  }

  #start(): Running {
    if (this.#running !== null) return this.#running;
    if (this.#closed) throw new OrdoError("CLOSED", "this node is stopping", { outcome: "refused" });
    const { advertisedAddress, nodeId } = this.#config;
    const network = new LocalFirstNetwork(this.#environment, advertisedAddress, this.#node.api);
    const routing = openCluster({ ...this.#environment, network }, this.#node.nameServers);
    const options = { ...this.#limits, instance: `gateway-${nodeId}` };
    this.#updateOwnGroup(routing);
    routing.directory.refresh().catch(() => {});
    const producer = new ForwardingProducer(routing, (brokerName) => this.#apiOf(brokerName), options);
    return (this.#running = { routing, producer });
  }

  #apiOf(brokerName: string): ForwardingBrokerApi {
    const api =
      this.#brokerGroupApis.get(brokerName) ??
      forwardingBrokerApi(this.#start().routing, brokerName, {
        address: this.#config.advertisedAddress,
        api: this.#node.api,
      });
    this.#brokerGroupApis.set(brokerName, api);
    return api;
  }

  /** Caches this node's own copy of the topic if that is newer, so that locally hosted topics need no name server. */
  #cachedTopic(name: string): Topic | undefined {
    if (isDeadLetterTopic(name)) return undefined;
    const { topics } = this.#start().routing;
    const [cached, own] = [topics.cached(name), this.#node.topic(name)];
    return own?.open === true && own.revision > (cached?.revision ?? -1) ? topics.cacheFromLeader(own) : cached;
  }

  #updateOwnGroup({ directory }: Cluster): void {
    directory.updateOwnGroup({ ...this.#node.api.getStatus(), clusterName: this.#config.clusterName, leaderId: "" });
  }
}
