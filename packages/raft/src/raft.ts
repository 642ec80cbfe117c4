/**
 * One member of a Raft group, as a pure state machine.
 *
 * The host feeds it ticks, messages and completions, then calls `takeEffects` and carries out what it returns.
 * Nothing here reads a clock, and no safety rests on how ticks are timed.
 */
import { invariant } from "./invariant.js";
import { Leader } from "./leader.js";
import { comparePoints, RaftLog } from "./log.js";
import { initialMembers, votersOf } from "./members.js";
import type {
  Effect,
  Entry,
  FollowerStatus,
  HardState,
  LogIndex,
  LogPoint,
  Member,
  Message,
  MessageBody,
  MessageOf,
  NodeId,
  RaftConfig,
  RaftStatus,
  RestoredState,
  Snapshot,
  Term,
  VoteDecision,
} from "./types.js";
import { VoteTracker } from "./vote-tracker.js";
import { supersedes, WriteQueue } from "./write-queue.js";

type Role =
  | { readonly kind: "follower"; readonly leader: NodeId | null }
  | { readonly kind: "preCandidate"; readonly votes: VoteTracker; readonly fastRounds: number }
  | { readonly kind: "candidate"; readonly votes: VoteTracker }
  | { readonly kind: "leader"; readonly leader: Leader };

/** How many fast pre-vote rounds follow the known death of a leader, before the ordinary timer takes over. */
const FAST_PRE_VOTE_ROUNDS = 10;
const FAST_TIMEOUT_MAX_TICKS = 3;
const MAX_ELECTION_DOUBLINGS = 3;
/** A write that takes this many election timeouts means a hung disk. */
const HUNG_WRITE_TIMEOUTS = 5;

export class Raft {
  readonly #config: RaftConfig;
  readonly #log: RaftLog;
  readonly #hasEntriesPastCorruption: boolean;
  readonly #writes = new WriteQueue();
  /** Peers whose process is known to be down. */
  readonly #downPeers = new Set<NodeId>();
  readonly #pausedPeers = new Set<NodeId>();
  #hardState: HardState;
  #role: Role = { kind: "follower", leader: null };
  #effects: Effect[] = [];
  #ticks = 0;
  #electionElapsedTicks = 0;
  #electionTimeoutTicks = 0;
  #electionsSinceLeader = 0;
  /** Since the last leader, a candidate with a worse log has asked this node for a vote, which it cannot give. */
  #blocksElection = false;
  /**
   * The end of this node's recovery is not durable yet. If the leader heard of it early, it might count on a node that
   * a restart would put back into recovery.
   */
  #savingReadmission = false;
  /** The furthest that an append has shown the leader's log to reach. Heartbeats tell only what this node holds. */
  #leaderLastPoint: LogPoint | null = null;

  constructor(config: RaftConfig, restored: RestoredState) {
    this.#config = config;
    this.#log = new RaftLog(restored, initialMembers(config.voters), config.cacheBytes);
    this.#hardState = restored.hardState;
    this.#hasEntriesPastCorruption = restored.hasEntriesPastCorruption;
    this.#clearRepairTarget();
    this.#restartTimer();
    if (this.#voters.length === 1) this.#startPreVote(0);
  }

  get status(): RaftStatus {
    const role = this.#role;
    const { lastIndex, durableIndex, commitIndex } = this.#log;
    const isLearner = !this.#fullyRecovered || !this.#voters.includes(this.#config.id);
    return {
      role: isLearner && role.kind !== "leader" ? "learner" : role.kind === "preCandidate" ? "candidate" : role.kind,
      term: this.#hardState.term,
      leader: role.kind === "leader" ? this.#config.id : role.kind === "follower" ? role.leader : null,
      lastIndex,
      durableIndex,
      commitIndex,
      leaderStartIndex: role.kind === "leader" && !role.leader.transferring ? role.leader.firstIndex : null,
    };
  }

  /** False while the node has lost its vote or a part of its log. */
  get fullyRecovered(): boolean {
    return this.#fullyRecovered;
  }

  /** How far the current leader's log is known to reach, or null. The core bases no decision on it. */
  get leaderIndex(): LogIndex | null {
    const role = this.#role;
    if (role.kind === "leader") return this.#log.lastIndex;
    const hasLeader = role.kind === "follower" && role.leader !== null;
    return hasLeader && this.#leaderLastPoint?.term === this.#hardState.term ? this.#leaderLastPoint.index : null;
  }

  /** The newest membership in the log, committed or not. It is the same object until it changes. */
  get members(): readonly Member[] {
    return this.#log.membership.members;
  }

  /** Whether this node leads, and no change of members is under way. */
  get mayChangeMembers(): boolean {
    return this.#role.kind === "leader" && this.#role.leader.mayChangeMembers;
  }

  /** Empty unless this node leads. */
  get followers(): FollowerStatus[] {
    return this.#role.kind === "leader" ? this.#role.leader.followers : [];
  }

  /** Entries from `from` on, if they are still in memory. Otherwise they are durable, and the store has them. */
  recentEntries(from: LogIndex, maxBytes: number, through: LogIndex = Infinity): Entry[] | null {
    return this.#log.recent(from, maxBytes, through);
  }

  /** Returns the entry's index, or null on a node that takes no proposals. The entry can be lost until it commits. */
  propose(data: Uint8Array): LogIndex | null {
    if (this.#role.kind !== "leader" || this.#role.leader.transferring) return null;
    return this.#appendOwn("command", data);
  }

  /** Returns the entry's index, or null unless `mayChangeMembers`. At most one voter may come or go, and not this one. */
  changeMembers(members: readonly Member[]): LogIndex | null {
    if (this.#role.kind !== "leader" || !this.mayChangeMembers) return null;
    const [before, after] = [this.#voters, votersOf(members)];
    const changed = [...before, ...after].filter((id) => before.includes(id) !== after.includes(id));
    invariant(changed.length <= 1 && after.includes(this.#config.id), "an unsafe change of voters", { changed });
    return this.#role.leader.changeMembers(members);
  }

  /** Replaces the entries through the snapshot's index. It does nothing unless they are committed and durable here. */
  compact(snapshot: Omit<Snapshot, "members">): void {
    const log = this.#log;
    if (snapshot.index <= log.snapshotIndex || snapshot.index > Math.min(log.commitIndex, log.durableIndex)) return;
    invariant(log.holds(snapshot.index, snapshot.term), "a start that is not in the log", { index: snapshot.index });
    this.#applySnapshot({ ...snapshot, members: log.membersAt(snapshot.index) });
  }

  /** While this node leads, it sends these peers snapshots, but no entries unless a majority needs them. */
  pauseReplication(ids: readonly NodeId[]): void {
    this.#pausedPeers.clear();
    for (const id of ids) this.#pausedPeers.add(id);
  }

  /** Asks for a `readReady` effect. It never comes if leadership ends first. Returns false on a non-leader. */
  readIndex(id: number): boolean {
    if (this.#role.kind !== "leader") return false;
    this.#role.leader.read(id);
    return true;
  }

  /**
   * Stops taking proposals and transfers leadership to `to`, or to the best follower. If that has not worked within an
   * election timeout, the leader carries on. Returns false when no follower can take over.
   */
  transferLeadership(to?: NodeId): boolean {
    return this.#role.kind === "leader" && this.#role.leader.transfer(to, this.#downPeers);
  }

  /** The peer's connection closed and a redial failed. This only speeds up an election, so it may be wrong. */
  peerDown(id: NodeId): void {
    this.#downPeers.add(id);
    if (this.#role.kind === "follower" && this.#role.leader === id) this.#startPreVote(FAST_PRE_VOTE_ROUNDS);
  }

  /** A new connection leads to the peer. */
  peerConnected(id: NodeId): void {
    this.#downPeers.delete(id);
    if (this.#role.kind === "leader") this.#role.leader.reconnected(id);
  }

  /** Every write up to `id` is durable. */
  persisted(id: number): void {
    const { durableIndex, released } = this.#writes.complete(id);
    this.#log.markDurable(durableIndex);
    this.#savingReadmission &&= this.#writes.savingState;
    for (const message of released) if (message.term === this.#hardState.term) this.#deliver(message);
    this.#clearRepairTarget();
  }

  loaded(peer: NodeId, term: Term, entries: Entry[]): void {
    if (this.#role.kind === "leader" && term === this.#hardState.term) this.#role.leader.loaded(peer, entries);
  }

  tick(): void {
    this.#ticks++;
    const role = this.#role;
    if (role.kind === "leader") {
      const hung = this.#diskHung && this.#voters.length > 1;
      if (!role.leader.tick() || hung) this.#becomeFollower(null);
      else if (role.leader.diskLagging && !role.leader.transferring) this.transferLeadership();
      return;
    }
    // The timer pauses while the vote is being saved. On slow disks, elections would otherwise restart for ever.
    if (this.#writes.savingState && this.status.leader === null) return;
    if (++this.#electionElapsedTicks < this.#electionTimeoutTicks) return;
    this.#startPreVote(role.kind === "preCandidate" ? Math.max(0, role.fastRounds - 1) : 0);
  }

  step(message: Message): void {
    // The sender need not be a member by this node's log, which may be behind.
    if (message.to !== this.#config.id) return;
    // A pre-vote and its grant name a term that has not begun.
    const namesFutureTerm =
      message.kind === "preVote" || (message.kind === "preVoteReply" && message.decision !== "refused");
    if (!namesFutureTerm && message.term > this.#hardState.term) {
      this.#saveHardState({ term: message.term, vote: null });
      // Only a leader or a granted vote restarts a follower's timer. Otherwise a candidate that cannot win could keep
      // the follower from campaigning.
      if (this.#role.kind === "follower") this.#role = { kind: "follower", leader: null };
      else this.#becomeFollower(null);
    }
    if (!namesFutureTerm && message.term < this.#hardState.term) {
      // This node's higher term keeps it from following the sender, and pre-vote keeps it from deposing the sender.
      // Unless it answers with its term, it stays cut off for ever.
      if (message.kind === "append" || message.kind === "heartbeat" || message.kind === "vote") {
        this.#send(message.from, { kind: "voteReply", decision: "refused" });
      }
      return;
    }
    switch (message.kind) {
      case "preVote":
        return this.#onPreVote(message);
      case "preVoteReply":
        return this.#onPreVoteReply(message);
      case "vote":
        return this.#onVote(message);
      case "voteReply":
        return this.#onVoteReply(message);
      case "append":
        return this.#onAppend(message);
      case "install":
        return this.#onInstallSnapshot(message);
      case "heartbeat":
        return this.#onHeartbeat(message);
      case "timeoutNow":
        if (this.#role.kind !== "leader" && this.#fullyRecovered && this.#canCampaign) this.#startElection();
        return;
      case "appendAccepted":
      case "appendRefused":
      case "heartbeatReply":
        if (this.#role.kind === "leader") this.#role.leader.onReply(message);
        return;
    }
  }

  takeEffects(): Effect[] {
    if (this.#role.kind === "leader") this.#role.leader.flush();
    const effects = this.#effects;
    this.#effects = [];
    const persist = this.#writes.take(this.#log.lastIndex, this.#ticks);
    if (persist !== null) effects.push(persist);
    return effects;
  }

  // Elections

  #startPreVote(fastRounds: number): void {
    // A shortened log can win only when every voter answers, and a fast round means that one is down.
    if (!this.#canCampaign || (fastRounds > 0 && !this.#fullyRecovered)) return this.#becomeFollower(null);
    this.#role = { kind: "preCandidate", votes: new VoteTracker(this.#voters, this.#config.id), fastRounds };
    if (fastRounds > 0) this.#startFastTimer();
    else this.#restartTimer();
    for (const id of this.#voters) this.#requestPreVote(id);
  }

  #requestPreVote(id: NodeId): void {
    const { index: lastIndex, term: lastTerm } = this.#log.last;
    const term = this.#hardState.term + 1;
    if (id === this.#config.id)
      this.#send(id, { kind: "preVoteReply", decision: this.#decideVote(this.#log.last) }, term);
    else this.#send(id, { kind: "preVote", lastIndex, lastTerm }, term);
  }

  #onPreVote(request: MessageOf<"preVote">): void {
    const role = this.#role;
    const last = { index: request.lastIndex, term: request.lastTerm };
    const hasRecentLeader =
      role.kind === "leader" ||
      (role.kind === "follower" && role.leader !== null && this.#electionElapsedTicks < this.#config.electionTicks);
    let decision = request.term > this.#hardState.term && !hasRecentLeader ? this.#decideVote(last) : "refused";
    if (!hasRecentLeader && comparePoints(last, this.#log.last) < 0) this.#blocksElection = true;
    if (role.kind === "preCandidate" && role.fastRounds > 0 && request.term === this.#hardState.term + 1) {
      // Followers learn of a leader's death at the same instant, and would split the vote. The one with the worse log,
      // or else the greater id, withdraws.
      const comparison = comparePoints(last, this.#log.last);
      const outranked = comparison > 0 || (comparison === 0 && request.from < this.#config.id);
      if (!outranked) decision = "refused";
      if (outranked) this.#becomeFollower(null);
      else this.#requestPreVote(request.from);
    }
    this.#send(
      request.from,
      { kind: "preVoteReply", decision },
      decision === "refused" ? this.#hardState.term : request.term,
    );
  }

  #onPreVoteReply(reply: MessageOf<"preVoteReply">): void {
    if (this.#role.kind !== "preCandidate" || reply.decision === "refused" || reply.term !== this.#hardState.term + 1)
      return;
    if (this.#role.votes.record(reply.from, reply.decision)) this.#startElection();
  }

  #startElection(): void {
    const self = this.#config.id;
    const voters = this.#voters;
    this.#saveHardState({ term: this.#hardState.term + 1, vote: self });
    this.#role = { kind: "candidate", votes: new VoteTracker(voters, self) };
    this.#restartTimer();
    // The voters' disks may be slower than the timeout, so each try waits longer.
    this.#electionTimeoutTicks *= 2 ** Math.min(this.#electionsSinceLeader++, MAX_ELECTION_DOUBLINGS);
    const { index: lastIndex, term: lastTerm } = this.#log.last;
    const decision = this.#decideVote(this.#log.last);
    for (const id of voters) {
      this.#sendAfterPersist(id, id === self ? { kind: "voteReply", decision } : { kind: "vote", lastIndex, lastTerm });
    }
  }

  #onVote(request: MessageOf<"vote">): void {
    const { vote } = this.#hardState;
    const canVote = vote === null || vote === request.from;
    const decision = canVote ? this.#decideVote({ index: request.lastIndex, term: request.lastTerm }) : "refused";
    if (decision !== "refused" && vote === null) {
      this.#saveHardState({ vote: request.from });
      this.#becomeFollower(this.#role.kind === "follower" ? this.#role.leader : null);
    }
    this.#sendAfterPersist(request.from, { kind: "voteReply", decision });
  }

  /** Grants only if a candidate whose log ends at `last` is sure to hold all that this node has acknowledged. */
  #decideVote(last: LogPoint): VoteDecision {
    const { recovering, repairTarget } = this.#hardState;
    if (recovering || comparePoints(last, this.#log.last) < 0) return "refused";
    if (repairTarget === null || comparePoints(last, repairTarget) >= 0) return "granted";
    return this.#hasEntriesPastCorruption ? "refused" : "conceded";
  }

  #onVoteReply(reply: MessageOf<"voteReply">): void {
    const role = this.#role;
    if (role.kind !== "candidate") return;
    if (role.votes.record(reply.from, reply.decision)) this.#becomeLeader(role.votes);
    else if (role.votes.isLost(this.#downPeers)) this.#startFastTimer();
  }

  #becomeLeader(votes: VoteTracker): void {
    if (!votes.grantedByMajority) this.#effects.push({ kind: "lastResort" });
    const leader = new Leader({
      config: this.#config,
      term: this.#hardState.term,
      log: this.#log,
      paused: this.#pausedPeers,
      append: (kind, data) => this.#appendOwn(kind, data),
      send: (to, body) => this.#send(to, body),
      emit: (effect) => this.#effects.push(effect),
    });
    this.#role = { kind: "leader", leader };
    this.#electionsSinceLeader = 0;
  }

  // Following

  #becomeFollower(leader: NodeId | null): void {
    invariant(leader === null || this.#role.kind !== "leader", "two leaders in one term", { leader });
    this.#role = { kind: "follower", leader };
    if (leader !== null) this.#electionsSinceLeader = 0;
    if (leader !== null) this.#blocksElection = false;
    this.#restartTimer();
  }

  #onAppend({ from, previousIndex, previousTerm, commitIndex, entries }: MessageOf<"append">): void {
    this.#becomeFollower(from);
    const index = Math.max(this.leaderIndex ?? 0, commitIndex, previousIndex + entries.length);
    this.#leaderLastPoint = { index, term: this.#hardState.term };
    const recoveryId = this.#recoveryId;
    if (!this.#log.holds(previousIndex, previousTerm)) {
      const hintIndex = this.#log.lastPossibleMatch(previousIndex, previousTerm);
      const hintTerm = this.#log.termAt(hintIndex);
      return this.#send(from, { kind: "appendRefused", previousIndex, hintIndex, hintTerm, recoveryId });
    }
    for (const entry of entries) {
      if (this.#log.holds(entry.index, entry.term)) continue;
      if (entry.index <= this.#log.lastIndex) {
        this.#log.truncateFrom(entry.index);
        this.#writes.truncateFrom(entry.index);
      }
      this.#append(entry);
    }
    const matchIndex = previousIndex + entries.length;
    this.#log.commitThrough(Math.min(commitIndex, matchIndex));
    this.#sendAfterPersist(from, { kind: "appendAccepted", matchIndex, recoveryId });
  }

  #onInstallSnapshot({ from, snapshot }: MessageOf<"install">): void {
    this.#becomeFollower(from);
    if (snapshot === undefined) return;
    if (this.#log.holds(snapshot.index, snapshot.term)) this.compact(snapshot);
    else this.#applySnapshot(snapshot);
    this.#sendAfterPersist(from, { kind: "appendAccepted", matchIndex: snapshot.index, recoveryId: this.#recoveryId });
  }

  #onHeartbeat({ from, commitIndex, commitTerm, round, readmittedId }: MessageOf<"heartbeat">): void {
    this.#becomeFollower(from);
    // The leader's view of this log is stale if the node has lost its store since, so the term is checked too.
    const holdsCommit = this.#log.holds(commitIndex, commitTerm);
    if (holdsCommit) this.#log.commitThrough(commitIndex);
    if (this.#hardState.recovering && readmittedId === this.#config.recoveryId) {
      // The lost store may have voted in this term. Recording the leader rules out a second vote.
      this.#saveHardState({ vote: from, recovering: false });
      this.#savingReadmission = true;
    }
    this.#send(from, { kind: "heartbeatReply", round, holdsCommit, recoveryId: this.#recoveryId });
  }

  // State and output

  get #voters(): readonly NodeId[] {
    return this.#log.membership.voters;
  }

  get #fullyRecovered(): boolean {
    return !this.#hardState.recovering && this.#hardState.repairTarget === null;
  }

  get #recoveryId(): string {
    return this.#hardState.recovering || this.#savingReadmission ? this.#config.recoveryId : "";
  }

  get #diskHung(): boolean {
    const started = this.#writes.oldestStartedTick ?? this.#ticks;
    return this.#ticks - started > HUNG_WRITE_TIMEOUTS * this.#config.electionTicks;
  }

  /**
   * Whether this node may campaign. A joining node can have the best log while only others hold its promotion. They
   * then need its vote and cannot get it, so it campaigns itself, though its own vote does not count.
   */
  get #canCampaign(): boolean {
    const { last, snapshot } = this.#log;
    const ownRole = this.members.find(({ id }) => id === this.#config.id)?.role;
    const hasEligibleRole =
      ownRole === "voter" || (ownRole === "joining" && this.#blocksElection && this.#fullyRecovered);
    const eligible = hasEligibleRole && last.index >= (snapshot?.decidedAt ?? 0);
    return eligible && this.#decideVote(last) !== "refused" && !this.#diskHung;
  }

  /**
   * Clears the repair target once the durable log reaches it. A log that ends in a later term also qualifies, since it
   * holds every entry up to the target that was committed.
   */
  #clearRepairTarget(): void {
    const { repairTarget } = this.#hardState;
    const index = this.#log.durableIndex;
    if (repairTarget !== null && comparePoints({ index, term: this.#log.termAt(index) }, repairTarget) >= 0)
      this.#saveHardState({ repairTarget: null });
  }

  #restartTimer(): void {
    const { electionTicks, random } = this.#config;
    this.#electionElapsedTicks = 0;
    this.#electionTimeoutTicks = electionTicks + Math.floor(random() * (electionTicks / 2 + 1));
  }

  #startFastTimer(): void {
    this.#electionElapsedTicks = 0;
    this.#electionTimeoutTicks = 1 + Math.floor(this.#config.random() * FAST_TIMEOUT_MAX_TICKS);
  }

  #saveHardState(change: Partial<HardState>): void {
    this.#hardState = { ...this.#hardState, ...change };
    this.#writes.save(this.#hardState);
  }

  #applySnapshot(snapshot: Snapshot): void {
    this.#writes.saveSnapshot(snapshot, !this.#log.holds(snapshot.index, snapshot.term));
    this.#log.applySnapshot(snapshot);
  }

  #appendOwn(kind: Entry["kind"], data: Uint8Array): LogIndex {
    const index = this.#log.lastIndex + 1;
    this.#append({ index, term: this.#hardState.term, kind, data });
    return index;
  }

  #append(entry: Entry): void {
    this.#log.append(entry);
    this.#writes.append(entry);
  }

  #send(to: NodeId, body: MessageBody, term: Term = this.#hardState.term): void {
    this.#deliver({ ...body, from: this.#config.id, to, term });
  }

  /** Sends a message that asserts this node's term, vote or log, once those are durable. */
  #sendAfterPersist(to: NodeId, body: MessageBody): void {
    const message: Message = { ...body, from: this.#config.id, to, term: this.#hardState.term };
    if (this.#writes.idle) this.#deliver(message);
    else this.#writes.holdUntilDurable(message);
  }

  #deliver(message: Message): void {
    if (message.to === this.#config.id) return this.step(message);
    // One fsync completes many writes. Only the reply with the highest index needs to be sent.
    const last = this.#effects.at(-1);
    if (last?.kind === "send" && supersedes(message, last.message)) this.#effects.pop();
    this.#effects.push({ kind: "send", message });
  }
}
