import type { Clock } from "@ordomq/runtime";
import type { MajorityClock } from "../replication/peers/majority-clock.js";
import { formatOf, type Stamp } from "../state/command.js";
import type { StateMachine } from "../state/state-machine.js";

/** A smaller change is not a jump of the clocks: it can come from peers' readings arriving and expiring. */
const MIN_LEAP_MS = 5000;
const MAX_TICK_INTERVAL_MS = 60_000;

/** Gives each entry that the leader proposes its timestamps. state/log-time.ts explains what they mean. */
export class Timestamper {
  readonly #state: StateMachine;
  readonly #clock: Clock;
  readonly #majority: MajorityClock;
  #logMs: number;
  #clockMs: number;
  /** When the last entry was stamped, by the monotonic clock. */
  #stampedAtMs: number;
  /** The majority's clock minus the monotonic one, at the last stamp. Null until a majority's clocks are known. */
  #offsetMs: number | null;

  constructor(state: StateMachine, clock: Clock, majority: MajorityClock) {
    this.#state = state;
    this.#clock = clock;
    this.#majority = majority;
    this.#logMs = state.time.logMs;
    this.#clockMs = state.time.clockMs;
    this.#stampedAtMs = clock.now();
    this.#offsetMs = this.#currentOffsetMs;
  }

  /** The wall time that a majority's clocks have reached. */
  get wallMs(): number {
    return this.#majority.now();
  }

  /** The time from which a message's delay is measured. */
  get startOfDelayMs(): number {
    return this.#majority.startOfDelay(this.#clockMs);
  }

  /**
   * Whether the log needs a timestamp even if nothing else happens. It needs one when the clocks have jumped. After a
   * step back it also needs one periodically, until the clocks regain their earlier time, so that idle time does not
   * look like a jump forward.
   */
  get tickIsDue(): boolean {
    const step = this.#state.time.openStep;
    const passedMs = this.#nextClockMs - this.#clockMs;
    const everyMs = step === undefined ? Infinity : Math.min(MAX_TICK_INTERVAL_MS, (step.fromMs - step.toMs) / 4);
    return passedMs < 0 || passedMs > everyMs || this.#leapMs > 0;
  }

  /**
   * If the clocks have been set back, `correction` must enter the log first. It gives the true time of the last entry.
   */
  next(): { readonly stamp: Stamp; readonly correction: Stamp | null } {
    const clockMs = this.#nextClockMs;
    const nowMs = this.#clock.now();
    const idleMs = Math.floor(nowMs - this.#stampedAtMs);
    const correction = clockMs < this.#clockMs ? this.#stampAt(Math.max(0, clockMs - idleMs)) : null;
    const stamp = this.#stampAt(clockMs, this.#leapMs);
    this.#stampedAtMs = nowMs;
    this.#offsetMs = this.#currentOffsetMs ?? this.#offsetMs;
    return { correction, stamp };
  }

  get #recordsSteps(): boolean {
    return this.#state.format >= formatOf("tick");
  }

  get #nextClockMs(): number {
    const nextMs = this.#majority.stampAfter(this.#clockMs);
    return this.#recordsSteps ? nextMs : Math.max(nextMs, this.#clockMs);
  }

  get #currentOffsetMs(): number | null {
    const { wallMs } = this;
    return wallMs === 0 ? null : wallMs - this.#clock.now();
  }

  get #leapMs(): number {
    const leapMs = Math.round((this.#currentOffsetMs ?? -Infinity) - (this.#offsetMs ?? Infinity));
    return this.#recordsSteps && leapMs > MIN_LEAP_MS ? leapMs : 0;
  }

  #stampAt(clockMs: number, leapMs: number = 0): Stamp {
    this.#clockMs = clockMs;
    const timeMs = (this.#logMs = Math.max(this.#logMs, clockMs));
    return { timeMs, clockUncertaintyMs: this.#majority.uncertaintyOf(timeMs), behindMs: timeMs - clockMs, leapMs };
  }
}
