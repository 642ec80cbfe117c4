import type { Clock } from "@ordomq/protocol";
import { type NodeId, reachedByQuorum } from "@ordomq/raft";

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

  now(): number {
    const readings = [this.#clock.wallNow()];
    const monotonicMs = this.#clock.now();
    for (const offsetMs of this.#offsetsMs.values()) readings.push(monotonicMs + offsetMs);
    return Math.max(0, Math.round(reachedByQuorum(readings)));
  }
}
