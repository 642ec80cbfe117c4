import type { NodeContext } from "../node-context.js";
import type { Applier } from "../replication/applier.js";
import type { ArchiveReplica } from "../replication/archives/archive-replica.js";
import type { DiskMonitor } from "../replication/disk-monitor.js";
import type { Peers } from "../replication/peers/peers.js";
import type { Replica } from "../replication/replica.js";
import { ReplicationLagTracker } from "./replication-lag.js";
import type { MonitoredLeader } from "./sources.js";

const STEADY_HEARTBEATS = 5;

interface NodeParts {
  readonly applier: Applier;
  readonly peers: Peers;
  readonly disk: DiskMonitor;
  readonly archives: ArchiveReplica;
}

/**
 * Decides whether the broker group can rely on this node, so that an operator may take another node down. `/readyz`
 * reports the answer.
 */
export class Readiness {
  readonly #context: NodeContext;
  readonly #applier: Applier;
  readonly #peers: Peers;
  readonly #disk: DiskMonitor;
  readonly #archives: ArchiveReplica;
  readonly #lag: ReplicationLagTracker;
  #reachedByVoters = false;

  constructor(context: NodeContext, { applier, peers, disk, archives }: NodeParts) {
    this.#archives = archives;
    this.#context = context;
    this.#applier = applier;
    this.#peers = peers;
    this.#disk = disk;
    this.#lag = new ReplicationLagTracker(context.clock, STEADY_HEARTBEATS * context.config.heartbeatMs);
  }

  onProgress(replica: Replica, term: number): void {
    this.#lag.observe(term, replica.leaderIndex, this.#applier.appliedIndex);
    // On a peer channel, the receiving node dials the sender. A node that restarts at a new address therefore hears the
    // others at once, but they cannot hear its votes until they have found it. The flag is never reset, or the restart
    // of any other node would make this one unready.
    this.#reachedByVoters ||= this.#lag.keepsUp && this.#peers.linkedToVoters;
  }

  /**
   * Returns null if the node is ready. The reason is served without authentication, so it must reveal nothing private.
   */
  notReadyReason(replica: Replica | null, serving: Pick<MonitoredLeader, "lacksSlave"> | null): string | null {
    const { nodeId, mode } = this.#context.config;
    if (replica === null) return "waiting to form or join its group";
    const { leader, role } = replica.status;
    const memberRole = replica.members.find(({ id }) => id === nodeId)?.role;
    const { full, critical } = this.#disk.usage;
    if (!replica.fullyRecovered) return "being refilled";
    if (leader === null) return mode === "slave" ? "no master in reach" : "no leader known";
    // The leader sends no entries to a node whose disk is this full, so the node cannot measure its lag.
    if (full && critical) return "no room on its disk";
    if (!this.#lag.keepsUp) return "catching up";
    if (this.#archives.missingFiles > 0) return "copying archives";
    if (memberRole === undefined || memberRole === "joining") return "not yet a full member";
    if (!this.#reachedByVoters) return "not yet reached by the other members";
    if (role === "leader" && serving === null) return "taking or handing over leadership";
    return serving?.lacksSlave === true ? "no slave in reach" : null;
  }
}
