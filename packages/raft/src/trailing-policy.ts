import type { LogIndex } from "./types.js";

/** Trailing is suspended when watermarks have decided this many commits out of a sample of at most `of`. */
const SLOW_VOTER_EVIDENCE = { byWatermarks: 4, of: 16 } as const;
/** A suspension doubles with each sample in a row that shows a slow voter, so a brief hitch costs little. */
const SUSPENSION = { firstTicks: 2, maxTimeouts: 2 } as const;

/**
 * Decides for a leader whether watermarks may trail. That pays only while every voter keeps up. Otherwise commits depend
 * on the watermarks of a majority, which then must not wait. Safety never depends on this decision.
 */
export class TrailingPolicy {
  readonly #maxSuspensionTicks: number;
  #nextSuspensionTicks: number = SUSPENSION.firstTicks;
  #suspendedTicksLeft = 0;
  #someVoterLate = false;
  /** The last entry that may have been sent without leave to trail. Its commit says nothing about trailing. */
  #lastPromptIndex: LogIndex = 0;
  #commits = 0;
  #commitsByWatermarks = 0;

  constructor(electionTicks: number) {
    this.#maxSuspensionTicks = SUSPENSION.maxTimeouts * electionTicks;
  }

  /** A voter is late if it has not synced what was committed a tick earlier. */
  tick(someVoterLate: boolean): void {
    this.#someVoterLate = someVoterLate;
    if (this.#suspendedTicksLeft > 0) this.#suspendedTicksLeft--;
  }

  /** A voter that is slower than the rest by less than a tick is never late, but watermarks often overtake it. */
  onCommit(index: LogIndex, byWatermarks: boolean): void {
    if (index <= this.#lastPromptIndex) return;
    this.#commits++;
    if (byWatermarks) this.#commitsByWatermarks++;
    const slow = this.#commitsByWatermarks === SLOW_VOTER_EVIDENCE.byWatermarks;
    if (!slow && this.#commits < SLOW_VOTER_EVIDENCE.of) return;
    this.#commits = this.#commitsByWatermarks = 0;
    if (slow) this.#suspendedTicksLeft = this.#nextSuspensionTicks;
    this.#nextSuspensionTicks = slow
      ? Math.min(this.#maxSuspensionTicks, 2 * this.#nextSuspensionTicks)
      : SUSPENSION.firstTicks;
  }

  /** Whether watermarks may trail the entries that are about to be sent, up to `lastIndex`. */
  decide(mayCommitBySyncs: boolean, lastIndex: LogIndex): boolean {
    const mayTrail = mayCommitBySyncs && !this.#someVoterLate && this.#suspendedTicksLeft === 0;
    if (!mayTrail) this.#lastPromptIndex = lastIndex;
    return mayTrail;
  }
}
