import { LIMITS, type MemberReport, OrdoError } from "@ordomq/protocol";
import { type NodeId, quorumOf } from "@ordomq/raft";
import { every, type Timer } from "@ordomq/runtime";
import type { NodeContext } from "../node-context.js";
import { logFormatOf } from "../replication/peers/handshake.js";
import { type Change, formatOf } from "../state/command.js";
import { inBackground, type Leadership, type LeadershipListener } from "./leadership.js";
import type { NodeServices } from "./node-services.js";

const LOOK_EVERY_MS = 250;
/** How long the preferred leader must have kept up before it is handed leadership. */
const STEADY_MS = 5000;

/** The leader's care for its group: who is in it, whose disk is full, who should lead, and which log format all can apply. */
export class Steward implements LeadershipListener {
  readonly #context: NodeContext;
  readonly #leadership: Leadership;
  readonly #node: NodeServices;
  readonly #mayHandBack: () => boolean;
  readonly #timer: Timer;
  #refusal: OrdoError | null = null;
  #raising: Promise<void> | null = null;
  #steadyMs = 0;
  #blockedMs = 0;
  /** As of the last look. */
  #commitIndex = Infinity;

  /** `mayHandBack` counts a handover to the preferred leader, and says no to one that keeps giving leadership up. */
  constructor(context: NodeContext, leadership: Leadership, node: NodeServices, mayHandBack: () => boolean) {
    this.#context = context;
    this.#leadership = leadership;
    this.#node = node;
    this.#mayHandBack = mayHandBack;
    this.#timer = every(context.clock, LOOK_EVERY_MS, () => this.#look());
    leadership.addListener(this);
    this.#weighDisks(this.members);
    // A new group's first clients should find it in the newest format.
    inBackground(this.#raiseFormat(), context.halt);
  }

  /** Until then, a follower that is well may not have answered this leader yet. */
  get settled(): boolean {
    return this.#commitIndex !== Infinity;
  }

  /** This node among them. */
  get members(): MemberReport[] {
    const { replica, peers, disk } = this.#node;
    const followers = new Map(replica.followers.map((follower) => [follower.id, follower]));
    return replica.members.map(({ id, role }) => {
      const { matchIndex = 0, reachable = false, recovering = false } = followers.get(id) ?? {};
      if (id === this.#context.config.nodeId) {
        const member = { id, role, address: this.#context.config.peerAddress };
        const own = { matchIndex: replica.status.durableIndex, reachable: true, recovering };
        return { member, ...own, logFormat: logFormatOf(peers), disk: disk.usage };
      }
      const known = peers.addressBook.get(id);
      const member = { id, role, address: peers.addressBook.peerAddressOf(id, replica.members) };
      return { member, matchIndex, reachable, recovering, logFormat: known?.hello.logFormat ?? 0, disk: known?.disk };
    });
  }

  get lacksSlave(): boolean {
    const { config } = this.#context;
    return config.mode === "syncMaster" && !this.#node.replica.followers.some(({ reachable }) => reachable);
  }

  /** Throws unless a majority has room for sends. */
  checkRoom(): void {
    if (this.#refusal !== null) throw this.#refusal;
  }

  /** A send that reached a SYNC_MASTER without a slave could only end as unknown, so its producer is kept waiting. */
  checkSlave(): void {
    if (!this.lacksSlave) return;
    const { brokerName } = this.#context.config;
    throw new OrdoError("UNAVAILABLE", `${brokerName} is a SYNC_MASTER, and has no slave in reach`);
  }

  /** Resolves once the group may log this kind of change. Rejects if a member is not known to be able to apply it. */
  async require(kind: Change["$case"]): Promise<void> {
    if (this.#leadership.state.format >= formatOf(kind)) return;
    await this.#raiseFormat();
    const behind = this.members.find(({ logFormat }) => logFormat < formatOf(kind));
    if (this.#leadership.state.format >= formatOf(kind) || behind === undefined) return;
    const why = behind.logFormat === 0 ? "has not been heard from" : `applies only format ${behind.logFormat}`;
    const problem = `that needs log format ${formatOf(kind)} on every member, and ${behind.member?.id} ${why}`;
    throw new OrdoError("UNSUPPORTED_VERSION", `${problem}; upgrade it, lift its maxLogFormat, or remove it`);
  }

  onLeadershipEnd(): void {
    this.#timer.cancel();
    this.#node.replica.pauseReplication([]);
  }

  #look(): void {
    const { members } = this;
    inBackground(this.#raiseFormat(), this.#context.halt);
    this.#leadership.tick();
    this.#enrolSlaves();
    this.#weighDisks(members);
    this.#considerHandingOver(members);
    this.#commitIndex = this.#node.replica.status.commitIndex;
  }

  #raiseFormat(): Promise<void> {
    const format = Math.min(...this.members.map(({ logFormat }) => logFormat));
    if (format <= this.#leadership.state.format) return Promise.resolve();
    this.#raising ??= this.#leadership.commit({ $case: "raiseFormat", value: format }).then(() => {
      this.#context.log.info(
        { format },
        "every member can apply a newer log format; no older release can join from now on",
      );
      this.#raising = null;
    });
    return this.#raising;
  }

  #enrolSlaves(): void {
    const { replica, peers } = this.#node;
    const { members } = replica;
    const id = peers.callers.find(
      (each) => peers.addressBook.get(each)?.hello.kind === "slave" && !members.some((member) => member.id === each),
    );
    if (id === undefined || members.length >= LIMITS.members) return;
    const address = peers.addressBook.peerAddressOf(id, members);
    if (replica.changeMembers(this.#leadership.term, [...members, { id, address, role: "reader" }]) === null) return;
    this.#context.log.info({ slave: id, address }, "a slave has joined");
  }

  #weighDisks(members: readonly MemberReport[]): void {
    const voters = members.filter(({ member }) => member?.role === "voter");
    const live = voters.filter(({ reachable, recovering }) => reachable && !recovering);
    const full = live.filter(({ disk }) => disk?.full);
    const refusing = full.length > 0 && live.length - full.length < quorumOf(voters.length);
    const levels = full.map(({ member, disk }) => `${member?.id} at ${Math.floor(disk?.usedPercent ?? 0)}%`).join(", ");
    const problem = `broker group ${this.#context.config.brokerName} takes no sends until there is room on its disks: ${levels}`;
    this.#refusal = refusing ? new OrdoError("DISK_FULL", problem) : null;
    // A node that stops short of its last byte can still take a later start, which frees its disk.
    const needless = members.filter(
      ({ member, disk }) => disk?.critical && disk.full && (!refusing || member?.role !== "voter"),
    );
    this.#node.replica.pauseReplication(idsOf(needless));
  }

  /**
   * A leader that refuses sends may lack a majority with disk space only because a partition hides some voters from it.
   * It then passes leadership to the next fit member in the order of ids, so that each gets a turn.
   */
  #betterConnectedCandidate(members: readonly MemberReport[], fit: readonly NodeId[]): NodeId | undefined {
    const voters = members.filter(({ member }) => member?.role === "voter");
    const mayHaveSpace = voters.filter(({ reachable, disk }) => !reachable || disk?.full !== true);
    const blocked = this.#refusal !== null && mayHaveSpace.length >= quorumOf(voters.length) && fit.length > 0;
    this.#blockedMs = blocked ? this.#blockedMs + LOOK_EVERY_MS : 0;
    if (this.#blockedMs < STEADY_MS) return undefined;
    this.#blockedMs = 0;
    const ids = fit.toSorted();
    return this.#mayHandBack() ? (ids.find((id) => id > this.#context.config.nodeId) ?? ids[0]) : undefined;
  }

  #considerHandingOver(members: readonly MemberReport[]): void {
    const { config, log } = this.#context;
    const fit = idsOf(members.filter((each) => canLead(each) && each.matchIndex >= this.#commitIndex));
    const others = fit.filter((id) => id !== config.nodeId);
    const preferred = others.find((id) => id === config.preferredLeader);
    this.#steadyMs = preferred === undefined ? 0 : this.#steadyMs + LOOK_EVERY_MS;
    const crowded = this.#node.disk.usage.full && this.#refusal === null;
    let successor: NodeId | undefined = crowded ? (preferred ?? others[0]) : undefined;
    if (this.#steadyMs >= STEADY_MS) {
      this.#steadyMs = 0;
      if (this.#mayHandBack()) successor = preferred;
    }
    const better = this.#betterConnectedCandidate(members, others);
    if (better !== undefined) {
      log.info({ successor: better }, "handing over, since another node may reach a majority that has disk space");
      return void this.#node.replica.transferLeadership(better);
    }
    if (successor === undefined) return;
    log.info(
      { successor },
      crowded ? "handing over, since this node's disk is full" : "handing over to the preferred leader",
    );
    this.#node.replica.transferLeadership(successor);
  }
}

/** Whether the member could lead. */
export function canLead({ member, reachable, recovering, disk }: MemberReport): boolean {
  return member?.role === "voter" && reachable && !recovering && disk?.full !== true;
}

function idsOf(members: readonly MemberReport[]): NodeId[] {
  return members.flatMap(({ member }) => member?.id ?? []);
}
