import type { Context } from "../context.js";
import type { Office } from "../leader/office.js";
import type { Peers } from "../peers/peers.js";
import type { Applier } from "../replica/applier.js";
import type { DiskWatch } from "../replica/disk-watch.js";
import type { Replica } from "../replica/replica.js";
import { Pace } from "./pace.js";

const STEADY_HEARTBEATS = 5;

/** Whether the group can count on this node, so that another may be taken down. */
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
    // The receiver dials. A node that has come back at a new address hears the others at once, but has no vote until
    // they have found it. Once is enough, or every other node's restart would show here.
    this.#calledBack ||= this.#pace.keepsUp && this.#peers.heardByVoters;
  }

  /** The reason is for anyone to read. */
  whyNot(replica: Replica | null, office: Office | null): string | null {
    const { nodeId, mode } = this.#context.config;
    if (replica === null) return "waiting to form or join its group";
    const { leader, role } = replica.status;
    const seat = replica.members.find(({ id }) => id === nodeId)?.seat;
    const { full, brimming } = this.#disk.level;
    if (!replica.whole) return "being refilled";
    if (leader === null) return mode === "slave" ? "no master in reach" : "no leader known";
    // The leader sends no entries to such a node, which therefore cannot tell how far behind it is.
    if (full && brimming) return "no room on its disk";
    if (!this.#pace.keepsUp) return "catching up";
    if (seat === undefined || seat === "joining") return "not yet a full member";
    if (!this.#calledBack) return "not yet reached by the other members";
    if (role === "leader" && office === null) return "taking or handing over leadership";
    return office?.steward.lacksSlave === true ? "no slave in reach" : null;
  }
}
