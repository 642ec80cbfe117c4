import type { Clock } from "@ordomq/protocol";
import type { LogIndex, Term } from "@ordomq/raft";

/** A node has caught up once its lag is below `caughtUp`, and has fallen behind once its lag exceeds `fallenBehind`. */
const BEHIND_MS = { caughtUp: 2000, fallen: 5000 } as const;

/**
 * Tracks whether a node keeps up with its leader. Under load a follower never has the leader's whole log, so lag is
 * measured in time. The tracker takes the leader's last index as a target, and takes a new target when the node has
 * applied it. The time needed to reach a target is the lag.
 */
export class Pace {
  readonly #clock: Clock;
  readonly #steadyMs: number;
  #goal: { readonly index: LogIndex; readonly term: Term; readonly setAtMs: number } | null = null;
  #reached = { index: 0, setAtMs: -Infinity };
  #closeSinceMs = Infinity;
  #caughtUp = false;

  /**
   * The lag must stay low for `steadyMs`, because a reconnected node gets heartbeats before it learns what it has
   * missed.
   */
  constructor(clock: Clock, steadyMs: number) {
    this.#clock = clock;
    this.#steadyMs = steadyMs;
  }

  get keepsUp(): boolean {
    return this.#caughtUp && this.#clock.now() - this.#reached.setAtMs <= BEHIND_MS.fallen;
  }

  /** Call this on every Raft progress event. `leaderIndex` is null until a leader has reported its last index. */
  observe(term: Term, leaderIndex: LogIndex | null, appliedIndex: LogIndex): void {
    const nowMs = this.#clock.now();
    const rebuilding = appliedIndex < this.#reached.index;
    if (rebuilding || nowMs - this.#reached.setAtMs > BEHIND_MS.fallen) {
      this.#caughtUp = false;
      this.#closeSinceMs = Infinity;
    }
    // A target is dropped when the term changes, because the new leader's log may never reach it.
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
