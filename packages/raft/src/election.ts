import { ElectionTimer } from "./election-timer.js";
import { invariant } from "./invariant.js";
import { Leader } from "./leader.js";
import { comparePoints } from "./log.js";
import type { RaftState } from "./raft-state.js";
import type { LogPoint, MessageOf, NodeId, Term, VoteDecision } from "./types.js";
import { VoteTracker } from "./vote-tracker.js";

type Role =
  | { readonly kind: "follower"; readonly leader: NodeId | null }
  | { readonly kind: "preCandidate"; readonly votes: VoteTracker; readonly fastRounds: number }
  | { readonly kind: "candidate"; readonly votes: VoteTracker }
  | { readonly kind: "leader"; readonly leader: Leader };

/** What the host has reported about the peers. */
export interface PeerHints {
  /** The peers whose process is known to be down. */
  readonly down: ReadonlySet<NodeId>;
  /** The peers to which replication is paused while this node leads. */
  readonly paused: ReadonlySet<NodeId>;
}

/** How many fast pre-vote rounds follow the known death of a leader, before the ordinary timer takes over. */
const FAST_PRE_VOTE_ROUNDS = 10;

/** Leader election with pre-vote. This class holds the node's role, campaigns, and answers other candidates. */
export class Election {
  readonly #state: RaftState;
  readonly #peers: PeerHints;
  readonly #timer: ElectionTimer;
  #role: Role = { kind: "follower", leader: null };
  #electionsSinceLeader = 0;
  /** Whether this node has refused a pre-vote to a candidate with a worse log since it last knew a leader. */
  #blocksElection = false;

  constructor(state: RaftState, peers: PeerHints) {
    this.#state = state;
    this.#peers = peers;
    this.#timer = new ElectionTimer(state.config);
  }

  get role(): Role {
    return this.#role;
  }

  /** The leader of the current term, if this node knows it. */
  get leaderId(): NodeId | null {
    const role = this.#role;
    return role.kind === "leader" ? this.#state.config.id : role.kind === "follower" ? role.leader : null;
  }

  get ticksUntilTimeout(): number {
    return this.#timer.remainingTicks;
  }

  /** A sole voter has no leader to wait for, so it campaigns at once. */
  start(): void {
    if (this.#state.voters.length === 1) this.#startPreVote(0);
  }

  /** Call this on each tick while the node does not lead. */
  tick(): void {
    // The timer pauses while the vote is being saved. On slow disks, elections would otherwise restart for ever.
    if (this.#state.savingHardState && this.leaderId === null) return;
    if (!this.#timer.tick()) return;
    this.#startPreVote(this.#role.kind === "preCandidate" ? Math.max(0, this.#role.fastRounds - 1) : 0);
  }

  becomeFollower(leader: NodeId | null): void {
    invariant(leader === null || this.#role.kind !== "leader", "two leaders in one term", { leader });
    this.#role = { kind: "follower", leader };
    if (leader !== null) {
      this.#electionsSinceLeader = 0;
      this.#blocksElection = false;
    }
    this.#timer.restart();
  }

  onHigherTerm(term: Term): void {
    this.#state.saveHardState({ term, vote: null });
    // Only a leader or a granted vote restarts a follower's timer. Otherwise a candidate that cannot win could keep
    // the follower from campaigning.
    if (this.#role.kind === "follower") this.#role = { kind: "follower", leader: null };
    else this.becomeFollower(null);
  }

  onPeerDown(id: NodeId): void {
    if (this.#role.kind === "follower" && this.#role.leader === id) this.#startPreVote(FAST_PRE_VOTE_ROUNDS);
  }

  /** The leader is transferring leadership to this node, which therefore skips the pre-vote. */
  onTimeoutNow(): void {
    if (this.#role.kind !== "leader" && this.#state.fullyRecovered && this.#canCampaign) this.#startElection();
  }

  onPreVote(request: MessageOf<"preVote">): void {
    const role = this.#role;
    const { config, log, term } = this.#state;
    const last = { index: request.lastIndex, term: request.lastTerm };
    const comparison = comparePoints(last, log.last);
    const hasRecentLeader = role.kind === "leader" || (this.leaderId !== null && this.#timer.restartedRecently);
    let decision = request.term > term && !hasRecentLeader ? this.#decideVote(last) : "refused";
    if (!hasRecentLeader && comparison < 0) this.#blocksElection = true;
    if (role.kind === "preCandidate" && role.fastRounds > 0 && request.term === term + 1) {
      // Followers learn of a leader's death at the same instant, and would split the vote. The one with the worse log,
      // or else the greater id, withdraws.
      if (comparison > 0 || (comparison === 0 && request.from < config.id)) {
        this.becomeFollower(null);
      } else {
        decision = "refused";
        this.#requestPreVote(request.from);
      }
    }
    this.#state.send(request.from, { kind: "preVoteReply", decision }, decision === "refused" ? term : request.term);
  }

  onPreVoteReply({ from, term, decision }: MessageOf<"preVoteReply">): void {
    if (this.#role.kind !== "preCandidate" || decision === "refused" || term !== this.#state.term + 1) return;
    if (this.#role.votes.record(from, decision)) this.#startElection();
  }

  onVote(request: MessageOf<"vote">): void {
    const { vote } = this.#state.hardState;
    const canVote = vote === null || vote === request.from;
    const decision = canVote ? this.#decideVote({ index: request.lastIndex, term: request.lastTerm }) : "refused";
    if (decision !== "refused" && vote === null) {
      this.#state.saveHardState({ vote: request.from });
      this.becomeFollower(this.#role.kind === "follower" ? this.#role.leader : null);
    }
    this.#state.sendAfterPersist(request.from, { kind: "voteReply", decision });
  }

  onVoteReply({ from, decision }: MessageOf<"voteReply">): void {
    const role = this.#role;
    if (role.kind !== "candidate") return;
    if (role.votes.record(from, decision)) this.#becomeLeader(role.votes);
    else if (role.votes.isLost(this.#peers.down)) this.#timer.restartFast();
  }

  /**
   * Whether this node may campaign. A joining node can have the best log and still lack the entry that promotes it.
   * Nodes that hold that entry need its vote, which it refuses because their logs are worse. So the joining node
   * campaigns itself, though its own vote does not count.
   */
  get #canCampaign(): boolean {
    const { config, log, fullyRecovered, diskHung } = this.#state;
    const ownRole = log.membership.members.find(({ id }) => id === config.id)?.role;
    const hasEligibleRole = ownRole === "voter" || (ownRole === "joining" && this.#blocksElection && fullyRecovered);
    const snapshotUsable = log.lastIndex >= (log.snapshot?.decidedAt ?? 0);
    return hasEligibleRole && snapshotUsable && this.#decideVote(log.last) !== "refused" && !diskHung;
  }

  /** Grants only if a candidate whose log ends at `last` is sure to hold all that this node has acknowledged. */
  #decideVote(last: LogPoint): VoteDecision {
    const { recovering, repairTarget } = this.#state.hardState;
    if (recovering || comparePoints(last, this.#state.log.last) < 0) return "refused";
    if (repairTarget === null || comparePoints(last, repairTarget) >= 0) return "granted";
    return this.#state.hasEntriesPastCorruption ? "refused" : "grantedIfUnanimous";
  }

  #startPreVote(fastRounds: number): void {
    const { config, voters, fullyRecovered } = this.#state;
    // A node that lost entries can win only when every voter answers, and a fast round means that a voter is down.
    if (!this.#canCampaign || (fastRounds > 0 && !fullyRecovered)) return this.becomeFollower(null);
    this.#role = { kind: "preCandidate", votes: new VoteTracker(voters, config.id), fastRounds };
    if (fastRounds > 0) this.#timer.restartFast();
    else this.#timer.restart();
    for (const id of voters) this.#requestPreVote(id);
  }

  #requestPreVote(id: NodeId): void {
    const state = this.#state;
    const { last } = state.log;
    const term = state.term + 1;
    if (id === state.config.id) state.send(id, { kind: "preVoteReply", decision: this.#decideVote(last) }, term);
    else state.send(id, { kind: "preVote", lastIndex: last.index, lastTerm: last.term }, term);
  }

  #startElection(): void {
    const state = this.#state;
    const self = state.config.id;
    state.saveHardState({ term: state.term + 1, vote: self });
    this.#role = { kind: "candidate", votes: new VoteTracker(state.voters, self) };
    this.#timer.restart(this.#electionsSinceLeader++);
    const { index: lastIndex, term: lastTerm } = state.log.last;
    const decision = this.#decideVote(state.log.last);
    for (const id of state.voters) {
      state.sendAfterPersist(id, id === self ? { kind: "voteReply", decision } : { kind: "vote", lastIndex, lastTerm });
    }
  }

  #becomeLeader(votes: VoteTracker): void {
    if (!votes.grantedByMajority) this.#state.emit({ kind: "uncleanElection" });
    this.#role = { kind: "leader", leader: new Leader(this.#state, this.#peers.paused) };
    this.#electionsSinceLeader = 0;
  }
}
