import type { Clock } from "@ordomq/protocol";
import { type NodeId, reachedByQuorum } from "@ordomq/raft";

/** How far log time can be ahead of a clock that is right. */
const LOG_LEAD_MS = 50;

/** The wall time that a majority's clocks have reached. Log time never goes back, so one fast clock must not set it. */
export class MajorityClock {
  readonly #clock: Clock;
  /** Each peer's wall clock less our monotonic one. A peer that has not been heard has reached no time at all. */
  readonly #offsetsMs: Map<NodeId, number>;

  constructor(clock: Clock, peers: readonly NodeId[]) {
    this.#clock = clock;
    this.#offsetsMs = new Map(peers.map((id) => [id, -Infinity]));
  }

  observe(peer: NodeId, wallMs: number): void {
    this.#offsetsMs.set(peer, wallMs - this.#clock.now());
  }

  /** A time that has surely come. A timer fires by this. */
  now(): number {
    return Math.max(0, Math.round(reachedByQuorum(this.#readings())));
  }

  /**
   * What a delay counts from. It differs from `now` only while a peer is unheard and the others disagree. A clock that
   * is behind the log is then the wrong one, and counting from it would make the message early.
   */
  startOfDelay(logTimeMs: number): number {
    const readings = this.#readings();
    const newest = Math.max(...readings);
    const least = Math.max(logTimeMs - LOG_LEAD_MS, reachedByQuorum(readings));
    const most = reachedByQuorum(readings.map((ms) => (ms === -Infinity ? newest : ms)));
    return Math.max(0, Math.ceil(Math.min(most, ...readings.filter((ms) => ms >= least))));
  }

  #readings(): number[] {
    const readings = [this.#clock.wallNow()];
    const monotonicMs = this.#clock.now();
    for (const offsetMs of this.#offsetsMs.values()) readings.push(monotonicMs + offsetMs);
    return readings;
  }
}
