/**
 * One member of a Raft group, as a pure state machine.
 *
 * The host feeds it ticks, messages and completions, then calls `takeEffects` and carries out what it returns.
 * Nothing here reads a clock, and no safety rests on how ticks are timed.
 */
import { Ballot } from "./ballot.js";
import { invariant } from "./invariant.js";
import { Leader } from "./leader.js";
import { comparePoints, RaftLog } from "./log.js";
import { founders, votersOf } from "./members.js";
import type {
  Effect,
  Entry,
  FollowerStatus,
  HardState,
  LogIndex,
  LogPoint,
  LogStart,
  Member,
  Message,
  MessageBody,
  MessageOf,
  NodeId,
  RaftConfig,
  RaftStatus,
  Restored,
  Term,
  Verdict,
} from "./types.js";
import { saysMore, WriteQueue } from "./write-queue.js";

type Role =
  | { readonly kind: "follower"; readonly leader: NodeId | null }
  | { readonly kind: "preCandidate"; readonly ballot: Ballot; readonly hurriedRounds: number }
  | { readonly kind: "candidate"; readonly ballot: Ballot }
  | { readonly kind: "leader"; readonly leader: Leader };

/** How many fast pre-vote rounds follow the known death of a leader, before the ordinary timer takes over. */
const HURRIED_ROUNDS = 10;
const HURRIED_MAX_TICKS = 3;
const MAX_ELECTION_DOUBLINGS = 3;
/** A write that takes this many election timeouts means a hung disk. */
const HUNG_WRITE_TIMEOUTS = 5;

export class Raft {
  readonly #config: RaftConfig;
  readonly #log: RaftLog;
  readonly #stranded: boolean;
  readonly #writes = new WriteQueue();
  /** Peers whose process is known to be down. */
  readonly #gone = new Set<NodeId>();
  readonly #spared = new Set<NodeId>();
  #state: HardState;
  #role: Role = { kind: "follower", leader: null };
  #effects: Effect[] = [];
  #ticks = 0;
  #quietTicks = 0;
  #timeoutTicks = 0;
  #electionsSinceLeader = 0;
  /** Since the last leader, a candidate with a worse log has asked this node for a vote, which it cannot give. */
  #inTheWay = false;
  /**
   * The end of this node's recovery is not durable yet. If the leader heard of it early, it might count on a node that
   * a restart would put back into recovery.
   */
  #savingReadmission = false;
  /** The furthest that an append has shown the leader's log to reach. Heartbeats tell only what this node holds. */
  #leaderEnd: LogPoint | null = null;

  constructor(config: RaftConfig, restored: Restored) {
    this.#config = config;
    this.#log = new RaftLog(restored, founders(config.voters), config.cacheBytes);
    this.#state = restored.hardState;
    this.#stranded = restored.stranded;
    this.#settleDebt();
    this.#restartTimer();
    if (this.#voters.length === 1) this.#startPreVote(0);
  }

  get status(): RaftStatus {
    const role = this.#role;
    const { lastIndex, durableIndex, commitIndex } = this.#log;
    const learning = !this.#whole || !this.#voters.includes(this.#config.id);
    return {
      role: learning && role.kind !== "leader" ? "learner" : role.kind === "preCandidate" ? "candidate" : role.kind,
      term: this.#state.term,
      leader: role.kind === "leader" ? this.#config.id : role.kind === "follower" ? role.leader : null,
      lastIndex,
      durableIndex,
      commitIndex,
      leadsFrom: role.kind === "leader" && !role.leader.transferring ? role.leader.firstIndex : null,
    };
  }

  /** False while the node has lost its vote or a part of its log. */
  get whole(): boolean {
    return this.#whole;
  }

  /** How far the current leader's log is known to reach, or null. The core bases no decision on it. */
  get leaderIndex(): LogIndex | null {
    const role = this.#role;
    if (role.kind === "leader") return this.#log.lastIndex;
    const led = role.kind === "follower" && role.leader !== null;
    return led && this.#leaderEnd?.term === this.#state.term ? this.#leaderEnd.index : null;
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
  compact(start: Omit<LogStart, "members">): void {
    const log = this.#log;
    if (start.index <= log.startIndex || start.index > Math.min(log.commitIndex, log.durableIndex)) return;
    invariant(log.holds(start.index, start.term), "a start that is not in the log", { index: start.index });
    this.#startAt({ ...start, members: log.membersAt(start.index) });
  }

  /** While this node leads, it sends these peers snapshots, but no entries unless a majority needs them. */
  spare(ids: readonly NodeId[]): void {
    this.#spared.clear();
    for (const id of ids) this.#spared.add(id);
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
    return this.#role.kind === "leader" && this.#role.leader.transfer(to, this.#gone);
  }

  /** The peer's connection closed and a redial failed. This only speeds up an election, so it may be wrong. */
  peerGone(id: NodeId): void {
    this.#gone.add(id);
    if (this.#role.kind === "follower" && this.#role.leader === id) this.#startPreVote(HURRIED_ROUNDS);
  }

  /** A new connection leads to the peer. */
  peerConnected(id: NodeId): void {
    this.#gone.delete(id);
    if (this.#role.kind === "leader") this.#role.leader.reconnected(id);
  }

  /** Every write up to `id` is durable. */
  persisted(id: number): void {
    const { durableIndex, released } = this.#writes.complete(id);
    this.#log.markDurable(durableIndex);
    this.#savingReadmission &&= this.#writes.savingState;
    for (const message of released) if (message.term === this.#state.term) this.#deliver(message);
    this.#settleDebt();
  }

  loaded(peer: NodeId, term: Term, entries: Entry[]): void {
    if (this.#role.kind === "leader" && term === this.#state.term) this.#role.leader.loaded(peer, entries);
  }

  tick(): void {
    this.#ticks++;
    const role = this.#role;
    if (role.kind === "leader") {
      const hung = this.#diskHung && this.#voters.length > 1;
      if (!role.leader.tick() || hung) this.#follow(null);
      else if (role.leader.outrun && !role.leader.transferring) this.transferLeadership();
      return;
    }
    // The timer pauses while the vote is being saved. On slow disks, elections would otherwise restart for ever.
    if (this.#writes.savingState && this.status.leader === null) return;
    if (++this.#quietTicks < this.#timeoutTicks) return;
    this.#startPreVote(role.kind === "preCandidate" ? Math.max(0, role.hurriedRounds - 1) : 0);
  }

  step(message: Message): void {
    // The sender need not be a member by this node's log, which may be behind.
    if (message.to !== this.#config.id) return;
    // A pre-vote and its grant name a term that has not begun.
    const hypothetical =
      message.kind === "preVote" || (message.kind === "preVoteReply" && message.verdict !== "refused");
    if (!hypothetical && message.term > this.#state.term) {
      this.#save({ term: message.term, vote: null });
      // Only a leader or a granted vote restarts a follower's timer. Otherwise a candidate that cannot win could keep
      // the follower from campaigning.
      if (this.#role.kind === "follower") this.#role = { kind: "follower", leader: null };
      else this.#follow(null);
    }
    if (!hypothetical && message.term < this.#state.term) {
      // This node's higher term keeps it from following the sender, and pre-vote keeps it from deposing the sender.
      // Unless it answers with its term, it stays cut off for ever.
      if (message.kind === "append" || message.kind === "heartbeat" || message.kind === "vote") {
        this.#send(message.from, { kind: "voteReply", verdict: "refused" });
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
        return this.#onInstall(message);
      case "heartbeat":
        return this.#onHeartbeat(message);
      case "timeoutNow":
        if (this.#role.kind !== "leader" && this.#whole && this.#mayLead) this.#startElection();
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

  #startPreVote(hurriedRounds: number): void {
    // A shortened log can win only when every voter answers, and a fast round means that one is down.
    if (!this.#mayLead || (hurriedRounds > 0 && !this.#whole)) return this.#follow(null);
    this.#role = { kind: "preCandidate", ballot: new Ballot(this.#voters, this.#config.id), hurriedRounds };
    if (hurriedRounds > 0) this.#hurryTimer();
    else this.#restartTimer();
    for (const id of this.#voters) this.#requestPreVote(id);
  }

  #requestPreVote(id: NodeId): void {
    const { index: lastIndex, term: lastTerm } = this.#log.last;
    const term = this.#state.term + 1;
    if (id === this.#config.id) this.#send(id, { kind: "preVoteReply", verdict: this.#judge(this.#log.last) }, term);
    else this.#send(id, { kind: "preVote", lastIndex, lastTerm }, term);
  }

  #onPreVote(request: MessageOf<"preVote">): void {
    const role = this.#role;
    const last = { index: request.lastIndex, term: request.lastTerm };
    const ledRecently =
      role.kind === "leader" ||
      (role.kind === "follower" && role.leader !== null && this.#quietTicks < this.#config.electionTicks);
    let verdict = request.term > this.#state.term && !ledRecently ? this.#judge(last) : "refused";
    if (!ledRecently && comparePoints(last, this.#log.last) < 0) this.#inTheWay = true;
    if (role.kind === "preCandidate" && role.hurriedRounds > 0 && request.term === this.#state.term + 1) {
      // Followers learn of a leader's death at the same instant, and would split the vote. The one with the worse log,
      // or else the greater id, withdraws.
      const advantage = comparePoints(last, this.#log.last);
      const outranked = advantage > 0 || (advantage === 0 && request.from < this.#config.id);
      if (!outranked) verdict = "refused";
      if (outranked) this.#follow(null);
      else this.#requestPreVote(request.from);
    }
    this.#send(
      request.from,
      { kind: "preVoteReply", verdict },
      verdict === "refused" ? this.#state.term : request.term,
    );
  }

  #onPreVoteReply(reply: MessageOf<"preVoteReply">): void {
    if (this.#role.kind !== "preCandidate" || reply.verdict === "refused" || reply.term !== this.#state.term + 1)
      return;
    if (this.#role.ballot.count(reply.from, reply.verdict)) this.#startElection();
  }

  #startElection(): void {
    const self = this.#config.id;
    const voters = this.#voters;
    this.#save({ term: this.#state.term + 1, vote: self });
    this.#role = { kind: "candidate", ballot: new Ballot(voters, self) };
    this.#restartTimer();
    // The voters' disks may be slower than the timeout, so each try waits longer.
    this.#timeoutTicks *= 2 ** Math.min(this.#electionsSinceLeader++, MAX_ELECTION_DOUBLINGS);
    const { index: lastIndex, term: lastTerm } = this.#log.last;
    const verdict = this.#judge(this.#log.last);
    for (const id of voters) {
      this.#promise(id, id === self ? { kind: "voteReply", verdict } : { kind: "vote", lastIndex, lastTerm });
    }
  }

  #onVote(request: MessageOf<"vote">): void {
    const { vote } = this.#state;
    const free = vote === null || vote === request.from;
    const verdict = free ? this.#judge({ index: request.lastIndex, term: request.lastTerm }) : "refused";
    if (verdict !== "refused" && vote === null) {
      this.#save({ vote: request.from });
      this.#follow(this.#role.kind === "follower" ? this.#role.leader : null);
    }
    this.#promise(request.from, { kind: "voteReply", verdict });
  }

  /** Grants only if a candidate whose log ends at `last` is sure to hold all that this node has acknowledged. */
  #judge(last: LogPoint): Verdict {
    const { recovering, owed } = this.#state;
    if (recovering || comparePoints(last, this.#log.last) < 0) return "refused";
    if (owed === null || comparePoints(last, owed) >= 0) return "granted";
    return this.#stranded ? "refused" : "conceded";
  }

  #onVoteReply(reply: MessageOf<"voteReply">): void {
    const role = this.#role;
    if (role.kind !== "candidate") return;
    if (role.ballot.count(reply.from, reply.verdict)) this.#lead(role.ballot);
    else if (role.ballot.hopeless(this.#gone)) this.#hurryTimer();
  }

  #lead(ballot: Ballot): void {
    if (!ballot.grantedByMajority) this.#effects.push({ kind: "lastResort" });
    const leader = new Leader({
      config: this.#config,
      term: this.#state.term,
      log: this.#log,
      spared: this.#spared,
      append: (kind, data) => this.#appendOwn(kind, data),
      send: (to, body) => this.#send(to, body),
      emit: (effect) => this.#effects.push(effect),
    });
    this.#role = { kind: "leader", leader };
    this.#electionsSinceLeader = 0;
  }

  // Following

  #follow(leader: NodeId | null): void {
    invariant(leader === null || this.#role.kind !== "leader", "two leaders in one term", { leader });
    this.#role = { kind: "follower", leader };
    if (leader !== null) this.#electionsSinceLeader = 0;
    if (leader !== null) this.#inTheWay = false;
    this.#restartTimer();
  }

  #onAppend({ from, previousIndex, previousTerm, commitIndex, entries }: MessageOf<"append">): void {
    this.#follow(from);
    const index = Math.max(this.leaderIndex ?? 0, commitIndex, previousIndex + entries.length);
    this.#leaderEnd = { index, term: this.#state.term };
    const recoveringStore = this.#recoveringStore;
    if (!this.#log.holds(previousIndex, previousTerm)) {
      const hintIndex = this.#log.lastPossibleMatch(previousIndex, previousTerm);
      const hintTerm = this.#log.termAt(hintIndex);
      return this.#send(from, { kind: "appendRefused", previousIndex, hintIndex, hintTerm, recoveringStore });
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
    this.#promise(from, { kind: "appendAccepted", matchIndex, recoveringStore });
  }

  #onInstall({ from, start }: MessageOf<"install">): void {
    this.#follow(from);
    if (start === undefined) return;
    if (this.#log.holds(start.index, start.term)) this.compact(start);
    else this.#startAt(start);
    this.#promise(from, { kind: "appendAccepted", matchIndex: start.index, recoveringStore: this.#recoveringStore });
  }

  #onHeartbeat({ from, commitIndex, commitTerm, round, readmittedStore }: MessageOf<"heartbeat">): void {
    this.#follow(from);
    // The leader's view of this log is stale if the node has lost its store since, so the term is checked too.
    const holdsCommit = this.#log.holds(commitIndex, commitTerm);
    if (holdsCommit) this.#log.commitThrough(commitIndex);
    if (this.#state.recovering && readmittedStore === this.#config.recoveryId) {
      // The lost store may have voted in this term. Recording the leader rules out a second vote.
      this.#save({ vote: from, recovering: false });
      this.#savingReadmission = true;
    }
    this.#send(from, { kind: "heartbeatReply", round, holdsCommit, recoveringStore: this.#recoveringStore });
  }

  // State and output

  get #voters(): readonly NodeId[] {
    return this.#log.membership.voters;
  }

  get #whole(): boolean {
    return !this.#state.recovering && this.#state.owed === null;
  }

  get #recoveringStore(): string {
    return this.#state.recovering || this.#savingReadmission ? this.#config.recoveryId : "";
  }

  get #diskHung(): boolean {
    const started = this.#writes.oldestStartedTick ?? this.#ticks;
    return this.#ticks - started > HUNG_WRITE_TIMEOUTS * this.#config.electionTicks;
  }

  /**
   * Whether this node may campaign. A joining node can have the best log while only others hold its promotion. They
   * then need its vote and cannot get it, so it campaigns itself, though its own vote does not count.
   */
  get #mayLead(): boolean {
    const { last, start } = this.#log;
    const seat = this.members.find(({ id }) => id === this.#config.id)?.seat;
    const seated = seat === "voter" || (seat === "joining" && this.#inTheWay && this.#whole);
    const eligible = seated && last.index >= (start?.decidedAt ?? 0);
    return eligible && this.#judge(last) !== "refused" && !this.#diskHung;
  }

  /**
   * Clears the repair target once the durable log reaches it. A log that ends in a later term also qualifies, since it
   * holds every entry up to the target that was committed.
   */
  #settleDebt(): void {
    const { owed } = this.#state;
    const index = this.#log.durableIndex;
    if (owed !== null && comparePoints({ index, term: this.#log.termAt(index) }, owed) >= 0) this.#save({ owed: null });
  }

  #restartTimer(): void {
    const { electionTicks, random } = this.#config;
    this.#quietTicks = 0;
    this.#timeoutTicks = electionTicks + Math.floor(random() * (electionTicks / 2 + 1));
  }

  #hurryTimer(): void {
    this.#quietTicks = 0;
    this.#timeoutTicks = 1 + Math.floor(this.#config.random() * HURRIED_MAX_TICKS);
  }

  #save(change: Partial<HardState>): void {
    this.#state = { ...this.#state, ...change };
    this.#writes.save(this.#state);
  }

  #startAt(start: LogStart): void {
    this.#writes.startAt(start, !this.#log.holds(start.index, start.term));
    this.#log.startAt(start);
  }

  #appendOwn(kind: Entry["kind"], data: Uint8Array): LogIndex {
    const index = this.#log.lastIndex + 1;
    this.#append({ index, term: this.#state.term, kind, data });
    return index;
  }

  #append(entry: Entry): void {
    this.#log.append(entry);
    this.#writes.append(entry);
  }

  #send(to: NodeId, body: MessageBody, term: Term = this.#state.term): void {
    this.#deliver({ ...body, from: this.#config.id, to, term });
  }

  /** Sends a message that asserts this node's term, vote or log, once those are durable. */
  #promise(to: NodeId, body: MessageBody): void {
    const message: Message = { ...body, from: this.#config.id, to, term: this.#state.term };
    if (this.#writes.idle) this.#deliver(message);
    else this.#writes.holdUntilDurable(message);
  }

  #deliver(message: Message): void {
    if (message.to === this.#config.id) return this.step(message);
    // One fsync completes many writes. Only the reply with the highest index needs to be sent.
    const last = this.#effects.at(-1);
    if (last?.kind === "send" && saysMore(message, last.message)) this.#effects.pop();
    this.#effects.push({ kind: "send", message });
  }
}
