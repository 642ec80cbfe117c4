/**
 * One member of a Raft group, as a pure state machine.
 *
 * The host feeds it ticks, messages and completions, then calls `takeEffects` and carries out what it returns. This
 * class checks each message's term and passes it on to `Election`, `Follower` or `Leader`, which share one `RaftState`.
 * Nothing here reads a clock, and safety does not depend on how ticks are timed.
 */
import { Election } from "./election.js";
import { Follower } from "./follower.js";
import { invariant } from "./invariant.js";
import type { Leader } from "./leader.js";
import { votersOf } from "./members.js";
import { RaftState } from "./raft-state.js";
import type {
  Effect,
  Entry,
  FollowerStatus,
  LogIndex,
  Member,
  Message,
  NodeId,
  RaftConfig,
  RaftStatus,
  RestoredState,
  Snapshot,
  Term,
} from "./types.js";

export class Raft {
  readonly #peers = { down: new Set<NodeId>(), paused: new Set<NodeId>() };
  readonly #state: RaftState;
  readonly #election: Election;
  readonly #follower: Follower;

  constructor(config: RaftConfig, restored: RestoredState) {
    this.#state = new RaftState(config, restored, (message) => this.step(message));
    this.#election = new Election(this.#state, this.#peers);
    this.#follower = new Follower(this.#state);
    this.#election.start();
  }

  get status(): RaftStatus {
    const { role, leaderId } = this.#election;
    const { config, log, term, voters, fullyRecovered } = this.#state;
    const isLearner = !fullyRecovered || !voters.includes(config.id);
    return {
      role: isLearner && role.kind !== "leader" ? "learner" : role.kind === "preCandidate" ? "candidate" : role.kind,
      term,
      leader: leaderId,
      lastIndex: log.lastIndex,
      durableIndex: log.durableIndex,
      commitIndex: log.commitIndex,
      leaderStartIndex: role.kind === "leader" && !role.leader.transferring ? role.leader.firstIndex : null,
    };
  }

  /** The log is committed, and durable on this node, through this index. */
  get readableIndex(): LogIndex {
    const { log } = this.#state;
    return Math.min(log.commitIndex, log.durableIndex);
  }

  /**
   * How many ticks from now the first one comes that cannot wait. The host may sleep until then, if it passes in the
   * ticks that have gone by before any other input.
   */
  get ticksUntilDue(): number {
    return Math.max(1, this.#leader?.ticksUntilDue ?? this.#election.ticksUntilTimeout);
  }

  /** False while the node has lost its vote or a part of its log. */
  get fullyRecovered(): boolean {
    return this.#state.fullyRecovered;
  }

  /** How far the current leader's log is known to reach, or null. The core bases no decision on it. */
  get leaderIndex(): LogIndex | null {
    if (this.#leader !== null) return this.#state.log.lastIndex;
    return this.#election.leaderId === null ? null : this.#follower.leaderIndex;
  }

  /** The newest membership in the log, committed or not. It is the same object until it changes. */
  get members(): readonly Member[] {
    return this.#state.log.membership.members;
  }

  /** Whether this node leads, and no membership change is under way. */
  get mayChangeMembers(): boolean {
    return this.#leader?.mayChangeMembers ?? false;
  }

  /** Empty unless this node leads. */
  get followers(): FollowerStatus[] {
    return this.#leader?.followers ?? [];
  }

  /** Entries from `from` on, if they are still in memory. Otherwise they are durable, and the store has them. */
  recentEntries(from: LogIndex, maxBytes: number, through: LogIndex = Infinity): Entry[] | null {
    return this.#state.log.recent(from, maxBytes, through);
  }

  /** Lets go of the entries before `index` that are in memory, except for the newest `keptBytes` of them. */
  releaseBefore(index: LogIndex, keptBytes: number): void {
    this.#state.log.releaseBefore(index, keptBytes);
  }

  /** One entry, if it is still in memory. */
  recentEntry(index: LogIndex): Entry | null {
    return this.#state.log.recentEntry(index);
  }

  /** Returns the entry's index, or null on a node that takes no proposals. The entry can be lost until it commits. */
  propose(data: Uint8Array): LogIndex | null {
    return this.#leader?.transferring === false ? this.#state.appendOwn("command", data) : null;
  }

  /**
   * Returns the entry's index, or null unless `mayChangeMembers`. A change may add or remove at most one voter, and
   * may not remove this node.
   */
  changeMembers(members: readonly Member[]): LogIndex | null {
    const leader = this.#leader;
    if (leader === null || !leader.mayChangeMembers) return null;
    const [before, after] = [this.#state.voters, votersOf(members)];
    const changed = [...before, ...after].filter((id) => before.includes(id) !== after.includes(id));
    invariant(changed.length <= 1 && after.includes(this.#state.config.id), "an unsafe change of voters", { changed });
    return leader.changeMembers(members);
  }

  /** Replaces the entries through the snapshot's index. It does nothing unless they are committed and durable here. */
  compact(snapshot: Omit<Snapshot, "members">): void {
    this.#state.compact(snapshot);
  }

  /** While this node leads, it sends these peers snapshots, but no entries unless a majority needs them. */
  pauseReplication(ids: readonly NodeId[]): void {
    this.#peers.paused.clear();
    for (const id of ids) this.#peers.paused.add(id);
  }

  /** Asks for a `readReady` effect, which never comes if leadership ends first. Returns false on a non-leader. */
  readIndex(id: number): boolean {
    this.#leader?.read(id);
    return this.#leader !== null;
  }

  /**
   * Stops taking proposals and transfers leadership to `to`, or to the best follower. If that has not worked within an
   * election timeout, the leader carries on. Returns false when no follower can take over.
   */
  transferLeadership(to?: NodeId): boolean {
    return this.#leader?.transfer(to, this.#peers.down) ?? false;
  }

  /** The peer's connection closed and a redial failed. The hint only speeds up an election, so a wrong one is safe. */
  peerDown(id: NodeId): void {
    this.#peers.down.add(id);
    this.#election.onPeerDown(id);
  }

  /** A new connection to the peer is up. */
  peerConnected(id: NodeId): void {
    this.#peers.down.delete(id);
    this.#leader?.reconnected(id);
  }

  /** Every write up to `id` is durable. Call this only for a write whose watermark may trail. */
  synced(id: number): void {
    this.#state.synced(id);
  }

  /** Every write up to `id` is durable, and under the durable watermark. */
  persisted(id: number): void {
    this.#state.persisted(id);
  }

  /** The host has read the entries that a `load` effect asked for. */
  loaded(peer: NodeId, term: Term, entries: Entry[]): void {
    if (term === this.#state.term) this.#leader?.loaded(peer, entries);
  }

  tick(): void {
    this.#state.tick();
    const leader = this.#leader;
    if (leader === null) return this.#election.tick();
    const hung = this.#state.diskHung && this.#state.voters.length > 1;
    if (!leader.tick() || hung) this.#election.becomeFollower(null);
    else if (leader.diskLagging && !leader.transferring) this.transferLeadership();
  }

  step(message: Message): void {
    // Only the recipient is checked. The sender may be a member that this node's log does not list yet.
    if (message.to !== this.#state.config.id) return;
    // A pre-vote and its grant name a term that has not begun.
    const namesFutureTerm =
      message.kind === "preVote" || (message.kind === "preVoteReply" && message.decision !== "refused");
    if (!namesFutureTerm && message.term > this.#state.term) this.#election.onHigherTerm(message.term);
    if (namesFutureTerm || message.term === this.#state.term) return this.#dispatch(message);
    // This node's higher term keeps it from following the sender, and pre-vote keeps it from deposing the sender. So
    // this node answers with its term, or it would stay cut off for ever.
    if (message.kind === "append" || message.kind === "heartbeat" || message.kind === "vote") {
      this.#state.send(message.from, { kind: "voteReply", decision: "refused" });
    }
  }

  takeEffects(): Effect[] {
    this.#leader?.flush();
    return this.#state.takeEffects();
  }

  get #leader(): Leader | null {
    const { role } = this.#election;
    return role.kind === "leader" ? role.leader : null;
  }

  #dispatch(message: Message): void {
    switch (message.kind) {
      case "preVote":
        return this.#election.onPreVote(message);
      case "preVoteReply":
        return this.#election.onPreVoteReply(message);
      case "vote":
        return this.#election.onVote(message);
      case "voteReply":
        return this.#election.onVoteReply(message);
      case "timeoutNow":
        return this.#election.onTimeoutNow();
      case "append":
        this.#election.becomeFollower(message.from);
        return this.#follower.onAppend(message);
      case "installSnapshot":
        this.#election.becomeFollower(message.from);
        return this.#follower.onInstallSnapshot(message);
      case "heartbeat":
        this.#election.becomeFollower(message.from);
        return this.#follower.onHeartbeat(message);
      case "appendSynced":
      case "appendAccepted":
      case "appendRefused":
      case "heartbeatReply":
        return this.#leader?.onReply(message);
    }
  }
}
