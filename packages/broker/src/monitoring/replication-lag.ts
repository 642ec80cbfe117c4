import type { LogIndex, Term } from "@ordomq/raft";
import type { Clock } from "@ordomq/runtime";

/** A node has caught up once its lag is below `caughtUp`, and has fallen behind once its lag exceeds `fallenBehind`. */
const LAG_MS = { caughtUp: 2000, fallenBehind: 5000 } as const;

/**
 * Tracks whether a node keeps up with its leader. Under load a follower never has the leader's whole log, so lag is
 * measured in time. The tracker takes the leader's last index as a target, and takes a new target when the node has
 * applied it. The time needed to reach a target is the lag.
 */
export class ReplicationLagTracker {
  readonly #clock: Clock;
  readonly #steadyMs: number;
  #target: { readonly index: LogIndex; readonly term: Term; readonly setAtMs: number } | null = null;
  #reached = { index: 0, setAtMs: -Infinity };
  #lowLagSinceMs = Infinity;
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
    return this.#caughtUp && this.#clock.now() - this.#reached.setAtMs <= LAG_MS.fallenBehind;
  }

  /** Call this on every Raft progress event. `leaderIndex` is null until a leader has reported its last index. */
  observe(term: Term, leaderIndex: LogIndex | null, appliedIndex: LogIndex): void {
    const nowMs = this.#clock.now();
    const rebuilding = appliedIndex < this.#reached.index;
    if (rebuilding || nowMs - this.#reached.setAtMs > LAG_MS.fallenBehind) {
      this.#caughtUp = false;
      this.#lowLagSinceMs = Infinity;
    }
    // A target is dropped when the term changes, because the new leader's log may never reach it.
    if (leaderIndex === null || this.#target?.term !== term) this.#target = null;
    if (this.#target !== null && !rebuilding && appliedIndex >= this.#target.index) {
      const { setAtMs } = this.#target;
      this.#lowLagSinceMs = nowMs - setAtMs > LAG_MS.caughtUp ? Infinity : Math.min(this.#lowLagSinceMs, setAtMs);
      this.#caughtUp ||= setAtMs - this.#lowLagSinceMs >= this.#steadyMs;
      this.#reached = this.#target;
      this.#target = null;
    }
    if (leaderIndex !== null) this.#target ??= { index: leaderIndex, term, setAtMs: nowMs };
  }
}
