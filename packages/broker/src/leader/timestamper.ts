import type { Clock } from "@ordomq/runtime";
import type { MajorityClock } from "../replication/peers/majority-clock.js";
import { formatOf, type Stamp } from "../state/command.js";
import type { StateMachine } from "../state/state-machine.js";

/** Less than this can be the readings of the peers' clocks coming and going. */
const LEAST_LEAP_MS = 5000;
const LONGEST_TICK_MS = 60_000;

/** Gives one leader's entries their times, which `LogTime` describes. */
export class Timestamper {
  readonly #state: StateMachine;
  readonly #clock: Clock;
  readonly #majority: MajorityClock;
  #logMs: number;
  #clockMs: number;
  /** By the monotonic clock. */
  #stampedAtMs: number;
  /** The majority's clock less the monotonic one, as of the last stamp. Null until a majority's clocks are heard. */
  #offsetMs: number | null;

  constructor(state: StateMachine, clock: Clock, majority: MajorityClock) {
    this.#state = state;
    this.#clock = clock;
    this.#majority = majority;
    this.#logMs = state.time.logMs;
    this.#clockMs = state.time.clockMs;
    this.#stampedAtMs = clock.now();
    this.#offsetMs = this.#presentOffsetMs;
  }

  /** The wall time that a majority's clocks have reached. */
  get wallMs(): number {
    return this.#majority.now();
  }

  /** The time that a delay counts from. */
  get startOfDelayMs(): number {
    return this.#majority.startOfDelay(this.#clockMs);
  }

  /**
   * Whether the log should record the time even if nothing else happens: when the clocks have moved in a step, and
   * now and then until they have made up for a step back, so that an idle stretch does not look like a leap.
   */
  get tickIsDue(): boolean {
    const step = this.#state.time.openStep;
    const passedMs = this.#nextClockMs - this.#clockMs;
    const everyMs = step === undefined ? Infinity : Math.min(LONGEST_TICK_MS, (step.fromMs - step.toMs) / 4);
    return passedMs < 0 || passedMs > everyMs || this.#leapMs > 0;
  }

  /** If the clocks have been set back, `correction` must enter the log first. It says when the last entry truly was. */
  next(): { readonly stamp: Stamp; readonly correction: Stamp | null } {
    const clockMs = this.#nextClockMs;
    const nowMs = this.#clock.now();
    const idleMs = Math.floor(nowMs - this.#stampedAtMs);
    const correction = clockMs < this.#clockMs ? this.#stampAt(Math.max(0, clockMs - idleMs)) : null;
    const stamp = this.#stampAt(clockMs, this.#leapMs);
    this.#stampedAtMs = nowMs;
    this.#offsetMs = this.#presentOffsetMs ?? this.#offsetMs;
    return { correction, stamp };
  }

  get #recordsSteps(): boolean {
    return this.#state.format >= formatOf("tick");
  }

  get #nextClockMs(): number {
    const nextMs = this.#majority.stampAfter(this.#clockMs);
    return this.#recordsSteps ? nextMs : Math.max(nextMs, this.#clockMs);
  }

  get #presentOffsetMs(): number | null {
    const { wallMs } = this;
    return wallMs === 0 ? null : wallMs - this.#clock.now();
  }

  get #leapMs(): number {
    const leapMs = Math.round((this.#presentOffsetMs ?? -Infinity) - (this.#offsetMs ?? Infinity));
    return this.#recordsSteps && leapMs > LEAST_LEAP_MS ? leapMs : 0;
  }

  #stampAt(clockMs: number, leapMs: number = 0): Stamp {
    this.#clockMs = clockMs;
    const timeMs = (this.#logMs = Math.max(this.#logMs, clockMs));
    return { timeMs, clockUncertaintyMs: this.#majority.uncertaintyOf(timeMs), behindMs: timeMs - clockMs, leapMs };
  }
}
