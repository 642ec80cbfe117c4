import type { Clock } from "@ordomq/protocol";
import type { LogIndex, Term } from "@ordomq/raft";

/** A node has caught up once it is this close behind the leader, and has fallen behind once it is that far. */
const BEHIND_MS = { caughtUp: 2000, fallen: 5000 } as const;

/**
 * Whether a node keeps up with its leader. Under load it never has all that the leader has, so it is given the end of
 * the leader's log as a goal, and the next when it has applied that. How long a goal takes is how far behind it is.
 */
export class Pace {
  readonly #clock: Clock;
  readonly #steadyMs: number;
  #goal: { readonly index: LogIndex; readonly term: Term; readonly setAtMs: number } | null = null;
  #reached = { index: 0, setAtMs: -Infinity };
  #closeSinceMs = Infinity;
  #caughtUp = false;

  /** A node that was cut off hears heartbeats before it hears what it has missed. `steadyMs` must cover that gap. */
  constructor(clock: Clock, steadyMs: number) {
    this.#clock = clock;
    this.#steadyMs = steadyMs;
  }

  get keepsUp(): boolean {
    return this.#caughtUp && this.#clock.now() - this.#reached.setAtMs <= BEHIND_MS.fallen;
  }

  /** Call often. `leaderIndex` is null while no leader has said where its log ends. */
  observe(term: Term, leaderIndex: LogIndex | null, appliedIndex: LogIndex): void {
    const nowMs = this.#clock.now();
    const rebuilding = appliedIndex < this.#reached.index;
    if (rebuilding || nowMs - this.#reached.setAtMs > BEHIND_MS.fallen) {
      this.#caughtUp = false;
      this.#closeSinceMs = Infinity;
    }
    // The next leader's log may never reach the last one's end.
    if (leaderIndex === null || this.#goal?.term !== term) this.#goal = null;
    if (this.#goal !== null && !rebuilding && appliedIndex >= this.#goal.index) {
      const { setAtMs } = this.#goal;
      this.#closeSinceMs = nowMs - setAtMs > BEHIND_MS.caughtUp ? Infinity : Math.min(this.#closeSinceMs, setAtMs);
      this.#caughtUp ||= setAtMs - this.#closeSinceMs >= this.#steadyMs;
      this.#reached = this.#goal;
      this.#goal = null;
    }
    if (leaderIndex !== null) this.#goal ??= { index: leaderIndex, term, setAtMs: nowMs };
  }
}
