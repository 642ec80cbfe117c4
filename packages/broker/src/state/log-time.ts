import type { ClockStep, StateSnapshot } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import type { Stamp } from "./command.js";

const MAX_STEPS = 1000;

type Saved = Pick<StateSnapshot, "timeMs" | "behindMs" | "clockSteps">;

/**
 * Tracks the two times that the log carries. Log time never goes back, and retention uses it, so that a wrong clock
 * deletes nothing early. Clock time is what the broker group's clocks showed, and falls when they are set back.
 * Messages are stamped with clock time.
 *
 * Each fall of clock time is recorded as a step. A step is taken to be a correction of the clocks, unless they later
 * jump forward by about as much. Then the step was itself the error, and is marked as undone.
 */
export class LogTime {
  #logMs: number;
  #clockMs: number;
  #steps: ClockStep[];

  constructor({ timeMs, behindMs, clockSteps }: Saved) {
    this.#logMs = timeMs;
    this.#clockMs = timeMs - behindMs;
    this.#steps = clockSteps;
  }

  get logMs(): number {
    return this.#logMs;
  }

  get clockMs(): number {
    return this.#clockMs;
  }

  /** The last step back that was not undone, until clock time has returned to where it was before that step. */
  get openStep(): Readonly<ClockStep> | undefined {
    const step = this.#lastEffectiveStep;
    return step !== undefined && this.#clockMs < step.fromMs ? step : undefined;
  }

  save(): Saved {
    return { timeMs: this.#logMs, behindMs: this.#logMs - this.#clockMs, clockSteps: this.#steps };
  }

  /** Advances to the next entry. Returns how far the clocks were set back before it, which is usually 0. */
  advance(index: LogIndex, { timeMs, behindMs, leapMs }: Omit<Stamp, "clockUncertaintyMs">): number {
    // An entry that was written offline has no time.
    if (timeMs < this.#logMs) return 0;
    const fromMs = this.#clockMs;
    this.#logMs = timeMs;
    const toMs = (this.#clockMs = Math.max(0, timeMs - behindMs));
    if (toMs < fromMs) {
      this.#steps = [...this.#steps.slice(1 - MAX_STEPS), { index, fromMs, toMs, undone: false }];
      return fromMs - toMs;
    }
    for (let leftMs = leapMs, step = this.#lastEffectiveStep; step !== undefined; step = this.#lastEffectiveStep) {
      const sizeMs = step.fromMs - step.toMs;
      // No leader can report a jump forward that happens while the broker group is down. So a gap between two
      // timestamps counts as such a jump if it ends beyond the step's `fromMs` and is over half the step's size.
      const spanned = fromMs < step.fromMs && toMs >= step.fromMs && toMs - fromMs > sizeMs / 2;
      if (!spanned && Math.abs(leftMs - sizeMs) >= sizeMs / 2) break;
      step.undone = true;
      leftMs -= sizeMs;
    }
    return 0;
  }

  /** Forgets the steps at entries through `index`, whose messages have all expired. The newest step is always kept. */
  expire(index: LogIndex): void {
    this.#steps = this.#steps.filter((step) => step.index > index || step === this.#steps.at(-1));
  }

  /**
   * The time that a search by timestamp uses for this entry. It never falls from one entry to the next, so a binary
   * search works. It is the entry's timestamp, but no later than the `toMs` of a later step that was a correction, and
   * no earlier than the `fromMs` of an earlier step that was undone.
   */
  searchTimeOf(index: LogIndex, stampMs: number): number {
    let [earliestMs, latestMs] = [0, Infinity];
    for (const { index: stepIndex, fromMs, toMs, undone } of this.#steps) {
      if (stepIndex <= index) earliestMs = undone ? Math.max(earliestMs, fromMs) : 0;
      else if (!undone) latestMs = Math.min(latestMs, toMs);
    }
    return Math.min(Math.max(stampMs, earliestMs), latestMs);
  }

  get #lastEffectiveStep(): ClockStep | undefined {
    return this.#steps.findLast(({ undone }) => !undone);
  }
}
