import { type CommitLog, StoreError } from "@ordomq/commitlog";
import {
  coalesced,
  type Environment,
  isDeadLetterTopic,
  messageOf,
  type NodeStatus,
  PROTOCOL_VERSION,
  type Registration,
  type Router,
  type Topic,
} from "@ordomq/protocol";
import type { LogIndex, RaftStatus } from "@ordomq/raft";
import type { Logger } from "pino";
import { type BrokerConfig, membersOf } from "./config.js";
import type { Context } from "./context.js";
import type { IndexStore } from "./indexes/index-store.js";
import { serveClients, type ServingNode } from "./leader/client-services.js";
import { Office } from "./leader/office.js";
import { Tenure } from "./leader/tenure.js";
import { noteForeignTopics } from "./leader/topic-admin.js";
import { joinGroup } from "./peers/joining.js";
import { Peers } from "./peers/peers.js";
import { QueueReader } from "./reading/queue-reader.js";
import { Registrar } from "./registrar.js";
import { Applier } from "./replica/applier.js";
import { Replica } from "./replica/replica.js";

export interface BrokerParts extends Environment {
  readonly config: BrokerConfig;
  readonly log: Logger;
  readonly store: CommitLog;
  readonly indexStore: IndexStore;
  readonly clientRouter: Router;
  readonly peerRouter: Router;
  /** The node has stopped taking part, for good. Called at most once. */
  readonly onHalt: (cause: unknown) => void;
}

/** One node of a broker group. It reaches the world only through the parts that it is given. */
export class Broker implements ServingNode {
  readonly #context: Context;
  readonly #store: CommitLog;
  readonly #applier: Applier;
  readonly #peers: Peers;
  readonly #reregister: () => void;
  #registrars: Registrar[] = [];
  #replica: Replica | null = null;
  #reader: QueueReader | null = null;
  #office: Office | null = null;
  #knownCommitIndex: LogIndex = 0;
  /** While leading but not yet serving: how far the log must be applied first. */
  #serveFrom: { readonly term: number; readonly index: LogIndex; readonly sinceMs: number } | null = null;
  #lastSeen: Pick<RaftStatus, "role" | "term" | "leader"> | null = null;
  #notingTopics = false;
  #starting: Promise<void> | null = null;
  #phase: "running" | "leaving" | "stopped" | "halted" = "running";

  private constructor(parts: BrokerParts) {
    const { config, log, clock, random, network, store, indexStore, onHalt } = parts;
    const halt = (cause: unknown): void => {
      if (this.#phase === "halted") return;
      this.#fallSilent("halted");
      onHalt(cause);
    };
    this.#context = { config, log, clock, random, network, halt };
    this.#store = store;
    this.#reregister = coalesced(clock, () => this.#registrars.forEach((registrar) => registrar.register()));
    this.#applier = new Applier(this.#context, store, indexStore);
    this.#peers = new Peers(this.#context, store, this.#reregister);
    this.#peers.serve(parts.peerRouter);
    serveClients(parts.clientRouter, this.#context, this);
  }

  /** Loads the node's state and registers its handlers. It stays passive until `start`. */
  static async open(parts: BrokerParts): Promise<Broker> {
    const stored = parts.store.identity.founding?.founders
      .map(({ nodeId }) => nodeId)
      .toSorted()
      .join(", ");
    const configured = membersOf(parts.config).join(", ");
    if (stored !== undefined && stored !== configured) {
      const problem = `the store ${parts.config.storeDirectory} belongs to a group of ${stored}, but the conf lists ${configured}`;
      throw new StoreError("STORE_FOREIGN", `${problem}; editing dLegerPeers cannot change a group's members`);
    }
    for (const { message } of parts.store.damage) parts.log.error({ cause: message }, "repairing the store");
    const broker = new Broker(parts);
    broker.#knownCommitIndex = await broker.#applier.open();
    return broker;
  }

  get office(): Office | null {
    return this.#office?.tenure.ended === false ? this.#office : null;
  }

  get reader(): QueueReader | null {
    return this.#phase === "running" || this.#phase === "leaving" ? this.#reader : null;
  }

  get status(): NodeStatus {
    const { brokerName, nodeId } = this.#context.config;
    const { role = "follower", term = 0, commitIndex = 0 } = this.#replica?.status ?? {};
    return { brokerName, nodeId, role, term, commitIndex, serving: this.office !== null, members: this.#peers.members };
  }

  start(): void {
    const context = this.#context;
    this.#registrars = context.config.nameServers.map(
      (address) =>
        new Registrar(context, address, {
          describe: () => this.#describe(),
          onForeignTopics: (topics) => this.#noteForeignTopics(topics),
        }),
    );
    this.#starting = this.#joinAndRun().catch(context.halt);
  }

  /** Hands leadership over if it can, says goodbye to the name servers, and leaves the stores ready to be closed. */
  async stop(): Promise<void> {
    if (this.#phase === "running") {
      this.#phase = "leaving";
      await this.#replica?.handOver();
    }
    if (this.#phase === "leaving") this.#fallSilent("stopped");
    await this.#starting;
    await this.#replica?.stop();
    await Promise.all(this.#registrars.splice(0).map((registrar) => registrar.stop()));
    await this.#applier.stop(this.#phase === "stopped");
  }

  async #joinAndRun(): Promise<void> {
    const stopped = (): boolean => this.#phase !== "running";
    if (this.#store.identity.founding === null) await joinGroup(this.#context, this.#store, stopped);
    if (stopped()) return;
    const onProgress = (): void => this.#onProgress(replica);
    const replica: Replica = new Replica(this.#context, this.#store, this.#knownCommitIndex, {
      send: (message): void => this.#peers.send(message),
      onReadReady: (id, index): void => this.office?.tenure.onReadReady(id, index),
      onProgress,
    });
    this.#replica = replica;
    this.#reader = new QueueReader(this.#context, replica, this.#applier);
    this.#peers.connect(replica);
    this.#applier.start(replica, {
      onApplied: (entry, result): void => this.office?.tenure.onApplied(entry, result),
      onEvent: (event): void => (event.kind === "topics" ? this.#reregister() : this.office?.onEvent(event)),
      onRebuild: (): void => {
        this.office?.tenure.end();
        replica.transferLeadership();
      },
      onProgress,
    });
  }

  #onProgress(replica: Replica): void {
    if (this.#phase === "stopped" || this.#phase === "halted") return;
    const status = replica.status;
    this.#noteRole(status);
    if (status.leadsFrom === null || this.office?.tenure.term !== status.term) this.office?.tenure.end();
    this.#openOfficeWhenReady(replica, status);
    this.office?.tenure.releaseReads();
    this.#applier.wake();
  }

  #openOfficeWhenReady(replica: Replica, { leadsFrom, term, lastIndex, commitIndex, durableIndex }: RaftStatus): void {
    if (leadsFrom === null || this.office !== null || this.#phase !== "running") {
      this.#serveFrom = null;
      return;
    }
    const context = this.#context;
    const nowMs = context.clock.now();
    if (this.#serveFrom?.term !== term) this.#serveFrom = { term, index: lastIndex, sinceMs: nowMs };
    const { index, sinceMs } = this.#serveFrom;
    if (this.#applier.appliedIndex < index) {
      // A node that is rebuilding its index has a whole log, and so can win an election long before it can serve.
      if (Math.min(commitIndex, durableIndex) < index) this.#serveFrom = { term, index, sinceMs: nowMs };
      else if (nowMs - sinceMs > context.config.electionTimeoutMs) replica.transferLeadership();
      return;
    }
    this.#serveFrom = null;
    const tenure = new Tenure(replica, this.#applier, this.#peers.clock);
    this.#office = new Office(context, tenure, new QueueReader(context, replica, this.#applier));
    context.log.info({ term }, "serving as leader");
    this.#reregister();
  }

  #noteRole({ role, term, leader }: RaftStatus): void {
    const last = this.#lastSeen;
    if (last?.role === role && last.term === term && last.leader === leader) return;
    if (last?.role === "learner" && role !== "learner") this.#context.log.info("the store is whole again");
    this.#lastSeen = { role, term, leader };
    this.#context.log.info(this.#lastSeen, "raft role");
    this.#reregister();
  }

  #fallSilent(phase: "stopped" | "halted"): void {
    this.#phase = phase;
    this.office?.tenure.end();
    void this.#replica?.stop();
    this.#peers.close();
  }

  /** Whatever is not recorded now is offered again at the next registration. */
  #noteForeignTopics(topics: readonly Topic[]): void {
    const tenure = this.office?.tenure;
    if (tenure === undefined || this.#notingTopics) return;
    this.#notingTopics = true;
    noteForeignTopics(tenure, topics)
      .catch((error: unknown) =>
        this.#context.log.warn({ cause: messageOf(error) }, "cannot record another group's topic"),
      )
      .finally(() => (this.#notingTopics = false));
  }

  #describe(): Omit<Registration, "leaving"> {
    const { clusterName, advertisedAddress: address } = this.#context.config;
    const { brokerName, nodeId, role, term, members } = this.status;
    return {
      protocolVersion: PROTOCOL_VERSION,
      clusterName,
      brokerName,
      nodeId,
      address,
      incarnation: this.#store.identity.founding?.incarnation ?? 0,
      term,
      leads: role === "leader",
      appliedIndex: this.#applier.appliedIndex,
      members,
      topics: this.#applier.state.topics
        .all()
        .flatMap(({ topic }) => (topic && !isDeadLetterTopic(topic.name) ? topic : [])),
    };
  }
}
