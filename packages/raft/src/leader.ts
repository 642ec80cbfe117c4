import { entryCost, type RaftLog } from "./log.js";
import { encodeMembers } from "./members.js";
import { Progress } from "./progress.js";
import { reachedByQuorum } from "./quorum.js";
import type { RaftState } from "./raft-state.js";
import { TrailingPolicy } from "./trailing-policy.js";
import type { Entry, FollowerStatus, LogIndex, Member, MessageOf, NodeId } from "./types.js";

type Reply = MessageOf<"appendSynced" | "appendAccepted" | "appendRefused" | "heartbeatReply">;

const NO_DATA = new Uint8Array(0);
/** An idle leader skips heartbeats only if an election timeout still has this many. */
const MIN_IDLE_HEARTBEATS = 4;

/**
 * The leader's side of Raft for one term: replication, commitment, read index, promotion of joining members and
 * leadership transfer. The node discards this object when it steps down.
 */
export class Leader {
  /** The index of the no-op that opened this term. */
  readonly firstIndex: LogIndex;
  readonly #state: RaftState;
  /** The peers to which replication is paused. */
  readonly #paused: ReadonlySet<NodeId>;
  readonly #log: RaftLog;
  readonly #trailing: TrailingPolicy;
  readonly #peers = new Map<NodeId, Progress>();
  readonly #reads: { readonly id: number; readonly round: number }[] = [];
  #round = 0;
  #heartbeatDue = false;
  /** The lowest commit index that the last round of heartbeats carried. */
  #announcedCommitIndex = 0;
  #ticks = 0;
  /** The log's `appendedBytes` at the last tick. */
  #appendedBytes: number;
  /** The commit index at the last periodic heartbeat. A joining member must reach it to be promoted. */
  #recentCommitIndex = Infinity;
  /** A commit index that the leader's own disk has not reached yet, and the tick at which it was sampled. */
  #localSyncTarget = { index: 0, sinceTick: 0 };
  #commitIndexAtLastTick = 0;
  #transfer: { readonly to: NodeId; readonly untilTick: number; timeoutNowSent: boolean } | null = null;

  constructor(state: RaftState, paused: ReadonlySet<NodeId>) {
    this.#state = state;
    this.#paused = paused;
    this.#log = state.log;
    this.#trailing = new TrailingPolicy(state.config.electionTicks);
    this.firstIndex = state.appendOwn("noop", NO_DATA);
    this.#appendedBytes = this.#log.appendedBytes;
    this.#trackMembers(this.firstIndex);
  }

  /** A leader that was elected while it was still joining must promote itself before it makes any other change. */
  get mayChangeMembers(): boolean {
    return this.#isVoter && this.#membershipCommitted;
  }

  get followers(): FollowerStatus[] {
    return [...this.#peers].map(([id, peer]) => ({
      id,
      matchIndex: peer.matchIndex,
      reachable: this.#isReachable(peer),
      recovering: peer.recovery !== null,
    }));
  }

  get transferring(): boolean {
    return this.#transfer !== null;
  }

  /** The leader's disk is a whole election timeout behind the majority's, so another node would serve sooner. */
  get diskLagging(): boolean {
    return this.#ticks - this.#localSyncTarget.sinceTick > this.#state.config.electionTicks;
  }

  /** An idle leader has nothing due but its next heartbeat. */
  get ticksUntilDue(): number {
    if (!this.#isIdle) return 1;
    const interval = this.#heartbeatInterval;
    return interval - (this.#ticks % interval);
  }

  /** Returns false when a majority has been silent for a whole election timeout. */
  tick(): boolean {
    const { heartbeatTicks, electionTicks } = this.#state.config;
    this.#ticks++;
    if (this.#log.durableIndex >= this.#localSyncTarget.index)
      this.#localSyncTarget = { index: this.#log.commitIndex, sinceTick: this.#ticks };
    this.#trailing.tick(this.#syncedByEveryVoter() < this.#commitIndexAtLastTick);
    this.#commitIndexAtLastTick = this.#log.commitIndex;
    if (this.#transfer !== null && this.#ticks >= this.#transfer.untilTick) this.#transfer = null;
    this.#grantCatchUpBudgets();
    if (this.#ticks % heartbeatTicks === 0) {
      this.#heartbeatDue ||= this.#ticks % this.#heartbeatInterval === 0;
      this.#promote();
    }
    if (this.#ticks % electionTicks !== 0) return true;
    const quorumActive = this.#reachedByQuorum(1, (peer) => Number(peer.recentlyActive)) === 1;
    for (const peer of this.#peers.values()) peer.recentlyActive = false;
    return quorumActive;
  }

  changeMembers(members: readonly Member[]): LogIndex {
    const index = this.#state.appendOwn("members", encodeMembers(members));
    this.#trackMembers(index);
    return index;
  }

  read(id: number): void {
    this.#reads.push({ id, round: this.#round + 1 });
    this.#heartbeatDue = true;
  }

  /** Starts a leadership transfer to `to`, or to the best follower outside `avoid`. Returns false if there is none. */
  transfer(to: NodeId | undefined, avoid: ReadonlySet<NodeId>): boolean {
    // Ties are broken at random, so that two unfit nodes cannot pass leadership back and forth.
    const [best] = [...this.#peers]
      .filter(([id]) => this.#log.membership.voters.includes(id))
      .filter(([id, peer]) => peer.recovery === null && (to === undefined ? !avoid.has(id) : id === to))
      .map(([id, peer]) => ({
        id,
        round: this.#recencyRank(peer),
        match: peer.watermarkIndex,
        tieBreaker: this.#state.config.random(),
      }))
      .toSorted((a, b) => b.round - a.round || b.match - a.match || a.tieBreaker - b.tieBreaker);
    if (best === undefined) return false;
    this.#transfer = {
      to: best.id,
      untilTick: this.#ticks + this.#state.config.electionTicks,
      timeoutNowSent: false,
    };
    return true;
  }

  /** Probes a peer that has reconnected, because the messages in flight may have been lost with the old connection. */
  reconnected(id: NodeId): void {
    const peer = this.#peers.get(id);
    if (peer !== undefined) {
      peer.sentSnapshotIndex = 0;
      this.#sendAppend(id, peer, []);
    }
    this.#heartbeatDue = true;
  }

  onReply(reply: Reply): void {
    const peer = this.#peers.get(reply.from);
    if (peer === undefined) return;
    this.#trackRecovery(peer, reply.recoveryId);
    peer.recentlyActive = true;
    peer.lastReplyTick = this.#ticks;
    switch (reply.kind) {
      case "appendSynced":
        if (reply.matchIndex <= this.#log.lastIndex) peer.synced(reply.matchIndex);
        break;
      case "appendAccepted":
        if (reply.matchIndex <= this.#log.lastIndex) peer.accepted(reply.matchIndex);
        break;
      case "appendRefused":
        // Once one append of a pipeline is refused, so are the rest. Only the answer to the probe carries new
        // information.
        if (peer.probe === null || reply.previousIndex === peer.nextIndex - 1) {
          peer.probeAt(this.#log.lastPossibleMatch(reply.hintIndex, reply.hintTerm));
        }
        break;
      case "heartbeatReply":
        peer.round = Math.max(peer.round, reply.round);
        if (!reply.holdsCommit) this.#resetMatch(peer);
        // An empty append resends no entries. If earlier appends were lost, the follower refuses it and they are
        // resent.
        else if (peer.checkStalled()) this.#sendAppend(reply.from, peer, []);
        break;
    }
  }

  loaded(id: NodeId, entries: Entry[]): void {
    const peer = this.#peers.get(id);
    if (peer === undefined) return;
    peer.loading = false;
    if (peer.probe !== null || entries[0]?.index !== peer.nextIndex) return;
    const before = peer.inflightBytes;
    this.#sendAppend(id, peer, entries);
    if (peer.catchUpBudgetBytes > 0) peer.catchUpBudgetBytes -= peer.inflightBytes - before;
  }

  /** Advances the commit index, sends what is due and releases reads, for all inputs since the last call. */
  flush(): void {
    this.#advanceCommit();
    this.#state.watermarkMayTrail = this.#trailing.decide(this.#mayCommitBySyncs, this.#log.lastIndex);
    if (this.#heartbeatDue) this.#broadcastHeartbeat();
    for (const [id, peer] of this.#peers) this.#replicate(id, peer);
    this.#releaseReads();
    const transfer = this.#transfer;
    if (transfer?.timeoutNowSent === false && this.#peers.get(transfer.to)?.matchIndex === this.#log.lastIndex) {
      transfer.timeoutNowSent = true;
      this.#state.send(transfer.to, { kind: "timeoutNow" });
    }
  }

  /** Every member has the whole log, and all of it was committed at the last tick. */
  get #isIdle(): boolean {
    const { lastIndex, watermarkIndex } = this.#log;
    if (this.transferring || this.#commitIndexAtLastTick < lastIndex || watermarkIndex < lastIndex) return false;
    for (const peer of this.#peers.values()) if (peer.matchIndex < lastIndex) return false;
    return true;
  }

  /** Heartbeats are most of an idle node's work, so the leader skips every other one while they carry no news. */
  get #heartbeatInterval(): number {
    const { heartbeatTicks, electionTicks } = this.#state.config;
    const maySkip = 2 * heartbeatTicks * MIN_IDLE_HEARTBEATS <= electionTicks;
    const noNews = this.#announcedCommitIndex === this.#log.lastIndex && this.#isIdle;
    return maySkip && noNews ? 2 * heartbeatTicks : heartbeatTicks;
  }

  get #isVoter(): boolean {
    return this.#log.membership.voters.includes(this.#state.config.id);
  }

  /**
   * Membership changes go one at a time, and only after an entry of this term has committed. Otherwise two changes
   * could leave majorities that do not intersect.
   */
  get #membershipCommitted(): boolean {
    return !this.transferring && this.#log.commitIndex >= Math.max(this.firstIndex, this.#log.membership.index);
  }

  /**
   * Whether an entry that every voter has synced is committed. A sole voter has no other copy to make up for a loss. A
   * membership must be under the watermarks of a majority first, or a voter that lost it unawares could form a majority
   * of an earlier membership with nodes that were removed.
   */
  get #mayCommitBySyncs(): boolean {
    const { voters, index } = this.#log.membership;
    return voters.length > 1 && this.#log.commitIndex >= Math.max(this.firstIndex, index);
  }

  /**
   * Keeps one `Progress` for each other member. A removed member is not sent the entry that removes it: with the
   * longest log and no right to campaign, it could block an election.
   */
  #trackMembers(nextIndex: LogIndex): void {
    const ids = this.#log.membership.members.map(({ id }) => id).filter((id) => id !== this.#state.config.id);
    for (const id of this.#peers.keys()) if (!ids.includes(id)) this.#peers.delete(id);
    for (const id of ids) if (!this.#peers.has(id)) this.#peers.set(id, new Progress(nextIndex));
  }

  #promote(): void {
    const { members, index } = this.#log.membership;
    const requiredIndex = Math.max(this.#recentCommitIndex, this.firstIndex, index);
    this.#recentCommitIndex = this.#log.commitIndex;
    const ready = members.find(({ id, role }) => {
      if (!this.#isVoter) return id === this.#state.config.id;
      const peer = role === "joining" ? this.#peers.get(id) : undefined;
      const hasCaughtUp = peer?.recovery === null && peer.matchIndex >= requiredIndex && this.#isReachable(peer);
      return hasCaughtUp && this.#state.config.mayPromote?.(id) !== false;
    });
    if (ready === undefined || !this.#membershipCommitted) return;
    this.changeMembers(members.map((member) => (member === ready ? { ...member, role: "voter" } : member)));
  }

  /** Each budget includes the log's growth since the last tick, so that a follower catches up under any load. */
  #grantCatchUpBudgets(): void {
    const bytes = this.#state.config.catchUpBytesPerTick + this.#log.appendedBytes - this.#appendedBytes;
    this.#appendedBytes = this.#log.appendedBytes;
    for (const peer of this.#peers.values()) peer.catchUpBudgetBytes = Math.min(bytes, peer.catchUpBudgetBytes + bytes);
  }

  #isReachable({ lastReplyTick }: Progress): boolean {
    return this.#ticks - lastReplyTick <= this.#state.config.electionTicks;
  }

  /** Whether this voter is needed to commit, because the voters that are caught up do not form a majority. */
  #isNeeded(id: NodeId): boolean {
    const caughtUp = (peer: Progress): number =>
      Number(this.#isReachable(peer) && peer.matchIndex >= this.#log.commitIndex);
    return this.#log.membership.voters.includes(id) && this.#reachedByQuorum(1, caughtUp) === 0;
  }

  /**
   * An entry is committed once every majority is sure to have a voter that refuses a candidate without it, even after
   * corruption on a minority. That holds if a majority has the entry under its watermarks, since such a voter knows of
   * its loss. It also holds if every voter has synced the entry, since every majority then has an intact copy.
   */
  #advanceCommit(): void {
    const before = this.#log.commitIndex;
    const index = this.#reachedByQuorum(this.#log.watermarkIndex, (peer) => peer.watermarkIndex);
    // An entry of an earlier term can be stored on a majority and still be overwritten by a later leader.
    if (index >= this.firstIndex) this.#log.commitThrough(index);
    if (this.#mayCommitBySyncs) this.#log.commitThrough(this.#syncedByEveryVoter());
    const { commitIndex } = this.#log;
    if (commitIndex > before) this.#trailing.onCommit(commitIndex, commitIndex > this.#syncedByEveryVoter());
  }

  #syncedByEveryVoter(): LogIndex {
    return Math.min(...this.#valuesOfVoters(this.#log.durableIndex, (peer) => peer.matchIndex));
  }

  #releaseReads(): void {
    // Until its no-op commits, a new leader does not know how far earlier leaders committed.
    if (this.#reads.length === 0 || this.#log.commitIndex < this.firstIndex) return;
    const confirmed = this.#reachedByQuorum(this.#round, (peer) => peer.round);
    for (const { id } of this.#reads.splice(0, this.#reads.findLastIndex((read) => read.round <= confirmed) + 1)) {
      this.#state.emit({ kind: "readReady", id, index: this.#log.commitIndex });
    }
  }

  #broadcastHeartbeat(): void {
    this.#heartbeatDue = false;
    this.#round++;
    this.#announcedCommitIndex = this.#log.commitIndex;
    for (const [id, peer] of this.#peers) {
      const commitIndex =
        peer.matchIndex < this.#log.snapshotIndex ? 0 : Math.min(peer.matchIndex, this.#log.commitIndex);
      this.#announcedCommitIndex = Math.min(this.#announcedCommitIndex, commitIndex);
      this.#state.send(id, {
        kind: "heartbeat",
        commitIndex,
        commitTerm: this.#log.termAt(commitIndex),
        round: this.#round,
        readmittedId: this.#readmittedId(peer),
      });
    }
  }

  #replicate(id: NodeId, peer: Progress): void {
    const { config, term } = this.#state;
    if (peer.nextIndex <= this.#log.snapshotIndex)
      return this.#isReachable(peer) ? this.#sendSnapshot(id, peer) : undefined;
    const paused = this.#paused.has(id) && !this.#isNeeded(id);
    // Replication to this follower is paused, so it never sees the retention entry. Send the snapshot so that it can
    // delete old segments.
    if (paused && peer.sentSnapshotIndex < this.#log.snapshotIndex) {
      peer.sentSnapshotIndex = this.#log.snapshotIndex;
      this.#state.send(id, { kind: "installSnapshot", snapshot: this.#log.snapshot ?? undefined });
    }
    if (peer.probe === "due") {
      peer.probe = "sent";
      this.#sendAppend(id, peer, []);
    }
    if (paused) return;
    while (
      peer.probe === null &&
      !peer.loading &&
      peer.nextIndex <= this.#log.lastIndex &&
      peer.inflightBytes < config.maxInflightBytes
    ) {
      const entries = this.#log.recent(peer.nextIndex, config.maxAppendBytes);
      if (entries !== null) {
        this.#sendAppend(id, peer, entries);
      } else {
        if (peer.catchUpBudgetBytes <= 0 && !this.#isNeeded(id)) return;
        peer.loading = true;
        this.#state.emit({ kind: "load", peer: id, term, from: peer.nextIndex, maxBytes: config.maxAppendBytes });
      }
    }
  }

  /** If the snapshot is lost on the way, the follower refuses the next probe, and the snapshot is sent again. */
  #sendSnapshot(id: NodeId, peer: Progress): void {
    this.#state.send(id, { kind: "installSnapshot", snapshot: this.#log.snapshot ?? undefined });
    peer.probeAt(this.#log.snapshotIndex);
    peer.probe = "sent";
  }

  #sendAppend(id: NodeId, peer: Progress, entries: Entry[]): void {
    const previousIndex = peer.nextIndex - 1;
    if (previousIndex < this.#log.snapshotIndex) return;
    const previousTerm = this.#log.termAt(previousIndex);
    this.#state.send(id, {
      kind: "append",
      previousIndex,
      previousTerm,
      commitIndex: this.#log.commitIndex,
      entries,
      watermarkMayTrail: this.#state.watermarkMayTrail && this.#log.membership.voters.includes(id),
    });
    if (entries.length === 0) return;
    const bytes = entries.reduce((sum, entry) => sum + entryCost(entry), 0);
    peer.sent(previousIndex + entries.length, bytes);
  }

  /**
   * Tracks a follower that has lost its store. Before the loss, it may have voted for a newer leader, so re-replicating
   * the log is not enough to readmit it. A barrier entry must also commit without that follower, which proves that
   * there is no newer leader.
   */
  #trackRecovery(peer: Progress, recoveryId: string): void {
    if (recoveryId === "") {
      // A reply from before the store was lost can arrive late, so an empty id does not prove that recovery has ended.
      const readmitted = this.#readmittedId(peer);
      if (readmitted === "") return;
      peer.finishedRecoveryId = readmitted;
      peer.recovery = null;
    } else if (peer.recovery?.recoveryId !== recoveryId && peer.finishedRecoveryId !== recoveryId) {
      // The condition skips a late reply from a finished recovery: by then, a majority may need this follower.
      this.#resetMatch(peer);
      peer.recovery = { recoveryId, barrierIndex: this.#state.appendOwn("noop", NO_DATA) };
    }
  }

  #readmittedId({ recovery, watermarkIndex }: Progress): string {
    if (recovery === null) return "";
    return Math.min(watermarkIndex, this.#log.commitIndex) >= recovery.barrierIndex ? recovery.recoveryId : "";
  }

  #resetMatch(peer: Progress): void {
    peer.probeAt(peer.nextIndex - 1);
    peer.matchIndex = peer.watermarkIndex = 0;
  }

  /** Followers that answered either of the last two heartbeats rank alike, and above the others. */
  #recencyRank(peer: Progress): number {
    return Math.min(peer.round, this.#round - 1);
  }

  #reachedByQuorum(own: number, valueOf: (peer: Progress) => number): number {
    return reachedByQuorum(this.#valuesOfVoters(own, valueOf));
  }

  /** One value for each voter. That of a recovering voter is 0. */
  #valuesOfVoters(own: number, valueOf: (peer: Progress) => number): number[] {
    const values = this.#isVoter ? [own] : [];
    for (const id of this.#log.membership.voters) {
      const peer = this.#peers.get(id);
      if (peer !== undefined) values.push(peer.recovery === null ? valueOf(peer) : 0);
    }
    return values;
  }
}
