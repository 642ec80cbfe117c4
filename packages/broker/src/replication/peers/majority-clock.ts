import { type NodeId, reachedByQuorum } from "@ordomq/raft";
import type { Clock } from "@ordomq/runtime";

/** How far log time can be ahead of a correct clock. */
const LOG_LEAD_MS = 50;
/**
 * The longest that a clock reading is assumed to spend in transit. Clocks that are further apart than this disagree.
 */
const TRANSIT_MS = 10_000;

interface PeerClock {
  /** The peer's wall clock minus this node's monotonic clock, for each recent reading. */
  samples: { readonly offsetMs: number; readonly atMs: number }[];
  /** The greatest of those offsets, since a reading that was delayed is too low. */
  offsetMs: number;
  /** When the offset expires. A clock that was wrong when its node fell silent may have been corrected since. */
  untilMs: number;
}

/**
 * Estimates the wall time that the clocks of a majority of the voters have reached. Log time never goes back, so one
 * fast clock must not set it.
 */
export class MajorityClock {
  readonly #clock: Clock;
  readonly #peers = new Map<NodeId, PeerClock>();
  /** The other voters, whose clocks count. */
  voters: readonly NodeId[] = [];

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  forget(id: NodeId): void {
    this.#peers.delete(id);
  }

  observe(id: NodeId, wallMs: number): void {
    const peer = this.#peers.get(id) ?? { samples: [], offsetMs: -Infinity, untilMs: Infinity };
    this.#peers.set(id, peer);
    const atMs = this.#clock.now();
    const offsetMs = wallMs - atMs;
    const recent = peer.samples.filter((old) => atMs - old.atMs < TRANSIT_MS && old.offsetMs - offsetMs < TRANSIT_MS);
    peer.samples = [...recent.filter((old) => old.offsetMs > offsetMs), { offsetMs, atMs }];
    peer.offsetMs = peer.samples[0]?.offsetMs ?? offsetMs;
    peer.untilMs = Infinity;
    const agreeing = this.#readings().filter((ms) => Math.abs(ms - atMs - peer.offsetMs) < TRANSIT_MS).length;
    if (2 * agreeing <= this.voters.length + 1) peer.untilMs = atMs + TRANSIT_MS;
  }

  /** A time that has certainly been reached. Timers fire by it. */
  now(): number {
    return Math.max(0, Math.round(reachedByQuorum(this.#readings())));
  }

  /**
   * The time from which a message's delay counts. It differs from `now` only while a peer's clock is unknown and the
   * others disagree. A clock that is behind log time is then the wrong one, and counting from it would deliver the
   * message early.
   */
  startOfDelay(logTimeMs: number): number {
    const readings = this.#readings();
    const newest = Math.max(...readings);
    const lowerBound = Math.max(logTimeMs - LOG_LEAD_MS, reachedByQuorum(readings));
    const upperBound = reachedByQuorum(readings.map((ms) => (ms === -Infinity ? newest : ms)));
    return Math.max(0, Math.ceil(Math.min(upperBound, ...readings.filter((ms) => ms >= lowerBound))));
  }

  /**
   * How much later than `timeMs` the true time may be: the bound is the earliest time that a majority's clocks have not
   * passed.
   */
  uncertaintyOf(timeMs: number): number {
    // A slow link makes the peers' clocks seem to be behind. This node's clock is then the right one.
    const [majorityMs, ownMs] = [this.#majorityUpperBound(), this.#clock.wallNow()];
    const latest = ownMs - majorityMs < TRANSIT_MS ? Math.max(majorityMs, ownMs) : majorityMs;
    return latest - timeMs > LOG_LEAD_MS ? Math.ceil(latest - timeMs) : 0;
  }

  /** The timestamp that follows `lastMs`. It is lower only if a majority's clocks are known, and were set far back. */
  stampAfter(lastMs: number): number {
    const nowMs = this.now();
    if (nowMs >= lastMs) return nowMs;
    const latest = Math.round(this.#majorityUpperBound());
    return nowMs > 0 && lastMs - latest > TRANSIT_MS ? latest : lastMs;
  }

  #majorityUpperBound(): number {
    const readings = this.#readings();
    const newest = Math.max(...readings);
    return -reachedByQuorum(readings.map((ms) => (ms === -Infinity ? -newest : -ms)));
  }

  /** One reading for each voter. A peer whose clock is unknown counts as -Infinity. */
  #readings(): number[] {
    const readings = [this.#clock.wallNow()];
    const monotonicMs = this.#clock.now();
    for (const id of this.voters) {
      const peer = this.#peers.get(id);
      readings.push(peer !== undefined && monotonicMs < peer.untilMs ? monotonicMs + peer.offsetMs : -Infinity);
    }
    return readings;
  }
}
