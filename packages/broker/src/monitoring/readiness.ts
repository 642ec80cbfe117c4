import type { Context } from "../context.js";
import type { Office } from "../leader/office.js";
import type { Peers } from "../peers/peers.js";
import type { Applier } from "../replica/applier.js";
import type { DiskWatch } from "../replica/disk-watch.js";
import type { Replica } from "../replica/replica.js";
import { Pace } from "./pace.js";

const STEADY_HEARTBEATS = 5;

/**
 * Decides whether the broker group can rely on this node, so that an operator may take another node down. `/readyz`
 * reports the answer.
 */
export class Readiness {
  readonly #context: Context;
  readonly #applier: Applier;
  readonly #peers: Peers;
  readonly #disk: DiskWatch;
  readonly #pace: Pace;
  #calledBack = false;

  constructor(context: Context, applier: Applier, peers: Peers, disk: DiskWatch) {
    this.#context = context;
    this.#applier = applier;
    this.#peers = peers;
    this.#disk = disk;
    this.#pace = new Pace(context.clock, STEADY_HEARTBEATS * context.config.heartbeatMs);
  }

  onProgress(replica: Replica, term: number): void {
    this.#pace.observe(term, replica.leaderIndex, this.#applier.appliedIndex);
    // On a peer channel, the receiving node dials the sender. A node that restarts at a new address therefore hears the
    // others at once, but they cannot hear its votes until they have found it. The flag is never reset, or the restart
    // of any other node would make this one unready.
    this.#calledBack ||= this.#pace.keepsUp && this.#peers.heardByVoters;
  }

  /**
   * Returns null if the node is ready. The reason is served without authentication, so it must reveal nothing private.
   */
  whyNot(replica: Replica | null, office: Office | null): string | null {
    const { nodeId, mode } = this.#context.config;
    if (replica === null) return "waiting to form or join its group";
    const { leader, role } = replica.status;
    const seat = replica.members.find(({ id }) => id === nodeId)?.seat;
    const { full, brimming } = this.#disk.level;
    if (!replica.whole) return "being refilled";
    if (leader === null) return mode === "slave" ? "no master in reach" : "no leader known";
    // The leader sends no entries to a node whose disk is this full, so the node cannot measure its lag.
    if (full && brimming) return "no room on its disk";
    if (!this.#pace.keepsUp) return "catching up";
    if (seat === undefined || seat === "joining") return "not yet a full member";
    if (!this.#calledBack) return "not yet reached by the other members";
    if (role === "leader" && office === null) return "taking or handing over leadership";
    return office?.steward.lacksSlave === true ? "no slave in reach" : null;
  }
}
