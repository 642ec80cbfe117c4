import { quorumOf } from "./quorum.js";
import type { NodeId, VoteDecision } from "./types.js";

/** Counts the answers to one round of pre-votes or votes, and tells when the round is won or lost. */
export class VoteTracker {
  readonly #voters: readonly NodeId[];
  readonly #self: NodeId;
  readonly #decisions = new Map<NodeId, VoteDecision>();

  constructor(voters: readonly NodeId[], self: NodeId) {
    this.#voters = voters;
    this.#self = self;
  }

  /**
   * Records a voter's answer, and returns true once the round is won. A candidate wins with the grants of a majority,
   * or when every voter has answered and none refused, which shows that no voter has a better log. A candidate whose
   * own vote is conditional can win only in the second way.
   */
  record(from: NodeId, decision: VoteDecision): boolean {
    this.#decisions.set(from, decision);
    if (this.#voters.every((id) => (this.#decisions.get(id) ?? "refused") !== "refused")) return true;
    return this.grantedByMajority && this.#decisions.get(this.#self) !== "grantedIfUnanimous";
  }

  get grantedByMajority(): boolean {
    return this.#voters.filter((id) => this.#decisions.get(id) === "granted").length >= quorumOf(this.#voters.length);
  }

  /** Whether the voters that have neither refused nor gone down are too few for a majority. */
  isLost(downPeers: ReadonlySet<NodeId>): boolean {
    const possibleVotes = this.#voters.filter((id) => this.#decisions.get(id) !== "refused" && !downPeers.has(id));
    return possibleVotes.length < quorumOf(this.#voters.length);
  }
}
