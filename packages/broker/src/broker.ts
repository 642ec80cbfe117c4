/** The top-level object of a broker node. It connects the store, the Raft replica, the state machine and the API. */
import { type Ballast, type CommitLog, lastKnownMembers, StoreError } from "@ordomq/commitlog";
import {
  applyNameServerChanges,
  type DiskUsage,
  messageOf,
  type NodeReport,
  type NodeStatus,
  PERM,
  PROTOCOL_VERSION,
  type Registration,
  type Topic,
} from "@ordomq/protocol";
import { type LogIndex, type RaftStatus, votersOf } from "@ordomq/raft";
import { coalesced } from "@ordomq/runtime";
import type { Environment, Router } from "@ordomq/transport";
import type { Logger } from "pino";
import type { LocalBrokerApi } from "./api/broker-api.js";
import { createLocalBrokerApi, type ServingNode } from "./api/local-broker-api.js";
import type { BrokerConfig } from "./config.js";
import { LeaderLifecycle } from "./leader-lifecycle.js";
import type { LeaderServices } from "./leader-services.js";
import { Readiness } from "./monitoring/readiness.js";
import type { MonitoredLeader } from "./monitoring/sources.js";
import type { NodeContext } from "./node-context.js";
import type { AppliedRoutes, Routes } from "./registered-routes.js";
import { type RegisteredNode, Registrars } from "./registrar.js";
import { Applier } from "./replication/applier.js";
import { ArchiveReplica } from "./replication/archives/archive-replica.js";
import { DiskMonitor } from "./replication/disk-monitor.js";
import { joinGroup } from "./replication/peers/join-group.js";
import { discoverMaster, type DiscoveryHost, MASTER_ID } from "./replication/peers/peer-discovery.js";
import { Peers, type PeersHost } from "./replication/peers/peers.js";
import { Replica } from "./replication/replica.js";
import type { StateEvent } from "./state/observer.js";
import { BrokerStats } from "./stats.js";
import { ArchiveFolder } from "./storage/archive/archive-folder.js";
import type { ObjectStore } from "./storage/archive/object-store.js";
import type { IndexStore } from "./storage/indexes/index-store.js";
import { MessageReader } from "./storage/message-reader.js";

export interface BrokerParts extends Environment {
  readonly config: BrokerConfig;
  readonly log: Logger;
  readonly version: string;
  readonly store: CommitLog;
  /** The store must use the ballast's disk. */
  readonly ballast: Ballast;
  readonly indexStore: IndexStore;
  /** Null unless the conf has a bucket for archives. */
  readonly objectStore: ObjectStore | null;
  readonly peerRouter: Router;
  /** Called at most once, when the node has stopped itself for good. */
  readonly onHalt: (cause: unknown) => void;
}

/**
 * One node of a broker group. It owns the node's replica, peers and state, and starts the leader's services whenever
 * the node becomes the leader. It is handed its clock, network and disk, so the simulator runs this same class.
 */
export class Broker implements ServingNode, PeersHost, RegisteredNode, DiscoveryHost {
  /** What the front ends call. It is valid for the whole life of the node. */
  readonly api: LocalBrokerApi;
  readonly archives: ArchiveReplica;
  readonly #context: NodeContext;
  readonly #store: CommitLog;
  readonly #applier: Applier;
  readonly #peers: Peers;
  readonly #reregister: () => void;
  readonly #registerRoutes: () => void;
  readonly #registrars: Registrars;
  readonly #disk: DiskMonitor;
  readonly #readiness: Readiness;
  readonly #openedAtMs: number;
  /** The last term counted in `stats.elections`. It starts at the stored term, so earlier elections are left out. */
  #countedTerm: number;
  #replica: Replica | null = null;
  #reader: MessageReader | null = null;
  #leader: LeaderLifecycle | null = null;
  #knownCommitIndex: LogIndex = 0;
  #lastSeen: Pick<RaftStatus, "role" | "term" | "leader"> | null = null;
  #recordingTopics = false;
  /** Null while the node knows a leader. */
  #leaderlessSinceMs: number | null = -Infinity;
  #steppedDown = false;
  #starting: Promise<void> | null = null;
  #phase: "running" | "leaving" | "stopped" | "halted" = "running";

  private constructor(parts: BrokerParts, folder: ArchiveFolder) {
    const { config, log, version, clock, random, network, store, indexStore, onHalt } = parts;
    const halt = (cause: unknown): void => {
      if (this.#phase === "halted") return;
      this.#shutDown("halted");
      onHalt(cause);
    };
    this.#context = { config, log, version, clock, random, network, halt, stats: new BrokerStats(clock) };
    this.#countedTerm = store.hardState.term;
    this.#store = store;
    this.#openedAtMs = clock.now();
    this.#registrars = new Registrars(this.#context, this);
    this.#reregister = coalesced(clock, () => this.#registrars.register("full"));
    this.#registerRoutes = coalesced(clock, () => this.#registrars.register("increment"));
    this.#disk = new DiskMonitor(this.#context, parts.ballast);
    this.#applier = new Applier(this.#context, store, indexStore);
    this.#peers = new Peers(this.#context, store, this);
    const node = { applier: this.#applier, peers: this.#peers, disk: this.#disk };
    this.archives = new ArchiveReplica(this.#context, {
      ...node,
      folder,
      objectStore: parts.objectStore,
      logBytes: () => store.logBytes,
      messages: () => this.reader,
    });
    this.#readiness = new Readiness(this.#context, { ...node, archives: this.archives });
    this.#peers.serve(parts.peerRouter);
    this.archives.serve(parts.peerRouter);
    this.api = createLocalBrokerApi(config, this);
  }

  /** Loads the node's state and registers the handlers for its peers. The node stays passive until `start`. */
  static async open(parts: BrokerParts): Promise<Broker> {
    const { mode, nodeId, storeDirectory } = parts.config;
    const voters = votersOf(lastKnownMembers(parts.store.identity));
    if (mode !== "raft" && voters.some((id) => id !== MASTER_ID)) {
      const problem = `the store ${storeDirectory} is that of ${nodeId} in a Raft group of ${voters.join(", ")}`;
      throw new StoreError("STORE_FOREIGN", `${problem}, but the conf does not have enableDLegerCommitLog=true`);
    }
    for (const { message } of parts.store.corruption) parts.log.error({ cause: message }, "repairing the store");
    const folder = await ArchiveFolder.open(parts.ballast.disk, parts.config.logDirectory);
    await folder.removeUnfinished();
    const broker = new Broker(parts, folder);
    if (parts.store.corruption.length > 0) broker.stats.repairs.log++;
    broker.#knownCommitIndex = await broker.#applier.open();
    return broker;
  }

  get leaderServices(): LeaderServices | null {
    return this.#leader?.services ?? null;
  }

  get reader(): MessageReader | null {
    return this.#phase === "running" || this.#phase === "leaving" ? this.#reader : null;
  }

  get stopped(): boolean {
    return this.#phase !== "running";
  }

  get stopping(): boolean {
    return this.stopped || this.#steppedDown;
  }

  /** Whether the node has known no leader for longer than an election takes, or has yet to hear of one. */
  get cutOff(): boolean {
    const { clock, config } = this.#context;
    return this.#leaderlessSinceMs !== null && clock.now() - this.#leaderlessSinceMs > 2 * config.electionTimeoutMs;
  }

  get halted(): boolean {
    return this.#phase === "halted";
  }

  /** Why another node of the broker group must not be taken down yet, or null. */
  get notReadyReason(): string | null {
    if (this.stopping) return this.halted ? "halted" : "stopping";
    return this.#readiness.notReadyReason(this.#replica, this.monitoredLeader);
  }

  get monitoredLeader(): MonitoredLeader | null {
    return this.leaderServices?.monitored ?? null;
  }

  get stats(): BrokerStats {
    return this.#context.stats;
  }

  get groupFormat(): number {
    return this.#applier.state.format;
  }

  get disk(): DiskUsage {
    return this.#disk.usage;
  }

  get nameServers(): string[] {
    return applyNameServerChanges(this.#context.config.nameServers, this.#applier.state.nameServers);
  }

  get applied(): AppliedRoutes {
    return this.#applier;
  }

  get status(): NodeStatus {
    const { brokerName, nodeId, mode, joins } = this.#context.config;
    const { role = joins ? "learner" : "follower", term = 0, commitIndex = 0 } = this.#replica?.status ?? {};
    return {
      brokerName,
      nodeId,
      role,
      term,
      commitIndex,
      serving: this.leaderServices !== null,
      members: this.#peers.members,
      clusterEpoch: this.#store.identity.clusterIdentity?.clusterEpoch ?? 0,
      protocolVersion: PROTOCOL_VERSION,
      slave: mode === "slave",
      nameServers: this.#applier.state.nameServers,
    };
  }

  get leaderless(): boolean {
    return this.#context.config.mode === "raft" && (this.#replica?.status.leader ?? null) === null;
  }

  get report(): NodeReport {
    const { version, clock, config } = this.#context;
    const { state, appliedIndex } = this.#applier;
    const { snapshot, lastIndex, logBytes } = this.#store;
    return {
      status: this.status,
      version,
      uptimeMs: Math.round(clock.now() - this.#openedAtMs),
      snapshotIndex: snapshot?.index ?? 0,
      lastIndex,
      appliedIndex,
      logBytes,
      disk: this.disk,
      topics: state.topics.size,
      scheduledMessages: state.scheduledMessages,
      writeProtected: this.#writeProtected,
      settings: [...config.settings],
    };
  }

  topic(name: string): Topic | undefined {
    return this.#applier.state.topics.get(name)?.topic;
  }

  topicsWithScheduled(): string[] {
    const waiting = this.#applier.state.topics.all().filter(({ queueScheduled }) => queueScheduled.some(Boolean));
    return waiting.flatMap(({ topic }) => topic?.name ?? []);
  }

  start(): void {
    this.#starting = this.#joinAndRun().catch(this.#context.halt);
  }

  /**
   * Announces that the node will stop, and transfers leadership if it has it. The node still votes and forwards calls.
   * Resolves with false if no other node can take its place.
   */
  async stepDown(): Promise<boolean> {
    this.#steppedDown = true;
    await this.#replica?.transferLeadershipAndWait();
    return !this.stopped && !this.cutOff && this.#replica?.status.role !== "leader";
  }

  /** Transfers leadership if it can, unregisters from the name servers, and leaves the stores ready to be closed. */
  async stop(): Promise<void> {
    if (this.#phase === "running") {
      this.#phase = "leaving";
      await this.#replica?.transferLeadershipAndWait();
    }
    if (this.#phase === "leaving") this.#shutDown("stopped");
    await this.#starting;
    await this.#replica?.stop();
    await this.#registrars.stop();
    await this.#applier.stop(this.#phase === "stopped");
  }

  onMembersChanged(): void {
    this.#reregister();
  }

  get #writeProtected(): boolean {
    return this.#applier.state.writeProtected || (this.#context.config.permission & PERM.write) === 0;
  }

  async #joinAndRun(): Promise<void> {
    const context = this.#context;
    const { mode } = context.config;
    const isNew = this.#store.identity.clusterIdentity === null;
    if (mode === "slave") {
      const lost = (): boolean => (this.#replica?.status.leader ?? null) === null;
      discoverMaster(context, this, lost, (address) =>
        this.#peers.addressBook.configured.set(MASTER_ID, address),
      ).catch(context.halt);
    }
    this.#registrars.start();
    await this.#disk.start();
    if (isNew) await joinGroup(context, this.#store, this.#peers, this);
    if (this.stopped) return;
    const onProgress = (): void => this.#onProgress(replica);
    const replica: Replica = new Replica(this.#context, this.#store, this.#knownCommitIndex, {
      beforeEffects: (): void => this.leaderServices?.leadership.closeEntry(),
      send: (message): void => this.#peers.send(message),
      onReadReady: (id, index): void => this.leaderServices?.leadership.onReadReady(id, index),
      mayPromote: (id): boolean => this.leaderServices?.retention.quorum.mayPromote(id) ?? false,
      onProgress,
    });
    this.#replica = replica;
    this.#reader = new MessageReader(this.#context, replica, this.#applier, this.archives.reader);
    this.#leader = new LeaderLifecycle(context, this.#applier, {
      store: this.#store,
      replica,
      peers: this.#peers,
      disk: this.#disk,
      archives: this.archives,
    });
    this.#peers.connect(replica);
    this.archives.start();
    this.#applier.start(replica, {
      onApplied: (entry, result): void => this.leaderServices?.leadership.onApplied(entry, result),
      onEvent: (event): void => this.#onEvent(replica, event),
      onRebuild: (): void => {
        this.#leader?.end();
        replica.transferLeadership();
      },
      onProgress: (): void => {
        replica.onApplied(this.#applier.appliedIndex);
        onProgress();
      },
    });
  }

  #onEvent(replica: Replica, event: StateEvent): void {
    if (event.kind === "routes") this.#registerRoutes();
    else if (event.kind === "trimmed") replica.compact(event.start);
    else if (event.kind === "archives") this.archives.wake();
    else this.leaderServices?.onEvent(event);
  }

  #onProgress(replica: Replica): void {
    if (this.#phase === "stopped" || this.#phase === "halted") return;
    const status = replica.status;
    this.#logRoleChange(status);
    this.#leaderlessSinceMs = status.leader === null ? (this.#leaderlessSinceMs ?? this.#context.clock.now()) : null;
    this.#peers.refreshMembers();
    if (this.#leader?.update(status, this.#phase === "running")) this.#reregister();
    this.#readiness.onProgress(replica, status.term);
    // A node that knows no leader may be about to lead, and must then have applied everything.
    const follows = status.leader !== null && status.role !== "leader";
    if (!follows) this.#applier.wake();
    else if (this.#applier.appliedIndex < replica.readableIndex) this.#applier.wakeSoon();
  }

  #logRoleChange({ role, term, leader }: RaftStatus): void {
    const last = this.#lastSeen;
    if (last?.role === role && last.term === term && last.leader === leader) return;
    if (last?.role === "learner" && role !== "learner") this.#context.log.info("the store is whole again");
    if (leader !== null && term > this.#countedTerm) {
      this.#countedTerm = term;
      this.stats.elections++;
    }
    this.#lastSeen = { role, term, leader };
    this.#context.log.info(this.#lastSeen, "raft role");
    this.#reregister();
  }

  #shutDown(phase: "stopped" | "halted"): void {
    this.#phase = phase;
    this.#leader?.end();
    void this.#replica?.stop();
    this.#peers.close();
    this.#disk.stop();
    this.archives.stop();
  }

  /** Topics that are not recorded now are not lost: the name server sends them again at the next full registration. */
  onForeignTopics(topics: readonly Topic[]): void {
    const { leaderServices } = this;
    if (leaderServices === null || this.#recordingTopics) return;
    this.#recordingTopics = true;
    leaderServices.topics
      .recordForeign(topics)
      .catch((error: unknown) =>
        this.#context.log.warn({ cause: messageOf(error) }, "cannot record another broker group's topic"),
      )
      .finally(() => (this.#recordingTopics = false));
  }

  describe(): Omit<Registration, "leaving" | keyof Routes> {
    const { clusterName, advertisedAddress: address, httpPort, hostname } = this.#context.config;
    const { stableAddress, autoCreateQueues } = this.#context.config;
    const { brokerName, nodeId, role, term, members, clusterEpoch, nameServers, slave } = this.status;
    return {
      protocolVersion: PROTOCOL_VERSION,
      clusterName,
      brokerName,
      nodeId,
      address,
      httpPort: httpPort ?? 0,
      hostname,
      version: this.#context.version,
      writeProtected: this.#writeProtected,
      nameServers,
      clusterEpoch,
      term,
      isLeader: role === "leader",
      members,
      stableAddress: stableAddress ?? "",
      autoCreateQueues,
      slave,
    };
  }
}
