import { quorumOf } from "./quorum.js";
import type { NodeId, Verdict } from "./types.js";

/** The answers to one round of pre-votes or votes. */
export class Ballot {
  readonly #voters: readonly NodeId[];
  readonly #self: NodeId;
  readonly #verdicts = new Map<NodeId, Verdict>();

  constructor(voters: readonly NodeId[], self: NodeId) {
    this.#voters = voters;
    this.#self = self;
  }

  /** Returns true once the round is won: by a majority's grants, or because no member has a better log left. */
  count(from: NodeId, verdict: Verdict): boolean {
    this.#verdicts.set(from, verdict);
    if (this.#voters.every((id) => (this.#verdicts.get(id) ?? "refused") !== "refused")) return true;
    return this.grantedByMajority && this.#verdicts.get(this.#self) !== "conceded";
  }

  get grantedByMajority(): boolean {
    return this.#voters.filter((id) => this.#verdicts.get(id) === "granted").length >= quorumOf(this.#voters.length);
  }

  /** No majority is left among those that have not refused and are not `gone`. */
  hopeless(gone: ReadonlySet<NodeId>): boolean {
    const hopes = this.#voters.filter((id) => this.#verdicts.get(id) !== "refused" && !gone.has(id));
    return hopes.length < quorumOf(this.#voters.length);
  }
}
