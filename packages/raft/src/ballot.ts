import { quorumOf } from "./quorum.js";
import type { NodeId, Verdict } from "./types.js";

/** Counts the answers to one round of pre-votes or votes, and tells when the round is won or lost. */
export class Ballot {
  readonly #voters: readonly NodeId[];
  readonly #self: NodeId;
  readonly #verdicts = new Map<NodeId, Verdict>();

  constructor(voters: readonly NodeId[], self: NodeId) {
    this.#voters = voters;
    this.#self = self;
  }

  /**
   * Records a voter's answer, and returns true once the round is won. A candidate wins with the grants of a majority,
   * or when every voter has answered and none refused, which shows that no voter has a better log.
   */
  count(from: NodeId, verdict: Verdict): boolean {
    this.#verdicts.set(from, verdict);
    if (this.#voters.every((id) => (this.#verdicts.get(id) ?? "refused") !== "refused")) return true;
    return this.grantedByMajority && this.#verdicts.get(this.#self) !== "conceded";
  }

  get grantedByMajority(): boolean {
    return this.#voters.filter((id) => this.#verdicts.get(id) === "granted").length >= quorumOf(this.#voters.length);
  }

  /** Whether the voters that have neither refused nor gone down are too few for a majority. */
  hopeless(gone: ReadonlySet<NodeId>): boolean {
    const hopes = this.#voters.filter((id) => this.#verdicts.get(id) !== "refused" && !gone.has(id));
    return hopes.length < quorumOf(this.#voters.length);
  }
}
