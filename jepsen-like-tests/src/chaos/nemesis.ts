import { setTimeout as sleep } from "node:timers/promises";
import type { BrokerConfig } from "@ordomq/broker";
import type { RunProgress } from "../history/run-progress.js";
import { logUniform, oneOf, type Random, seededRandom, shuffled } from "../util/random.js";
import type { ChaosCluster } from "./chaos-cluster.js";
import type { ChaosFaultName } from "./fault-names.js";
import { type ActiveFault, FAULTS } from "./faults.js";

/** Under these faults no majority is running, connected and reachable by the clients. */
const OUTAGES: readonly ChaosFaultName[] = ["kill-all", "ring", "lost-acks"];
const OVERLAP_SHARE = 0.35;
const LEADER_SHARE = 0.65;
/** The shortest and longest duration of a fault, in election timeouts. */
const DURATION = [1, 5] as const;
const PAUSE_MS = [500, 2500] as const;

/**
 * The nemesis of `ordo chaos` injects faults in shuffled rounds, so that each kind occurs once before any occurs twice.
 * One or two faults are active at a time.
 */
export class Nemesis {
  readonly #cluster: ChaosCluster;
  readonly #progress: RunProgress;
  readonly #config: BrokerConfig;
  readonly #names: readonly ChaosFaultName[];
  readonly #random: Random;
  readonly #seed: number;
  readonly #turns = new Map<string, number>();
  #remaining: ChaosFaultName[] = [];
  #count = 0;

  constructor(
    cluster: ChaosCluster,
    progress: RunProgress,
    config: BrokerConfig,
    names: readonly ChaosFaultName[],
    seed: number,
  ) {
    this.#cluster = cluster;
    this.#progress = progress;
    this.#config = config;
    this.#names = names;
    this.#random = seededRandom(seed);
    this.#seed = seed;
  }

  /**
   * Injects faults until `signal` aborts, and resolves soon afterwards with every fault healed. A single fault that
   * leaves a healthy majority lasts until `serves` has reported whether every queue still accepts sends.
   */
  async run(signal: AbortSignal, serves: () => Promise<boolean>): Promise<void> {
    const random = this.#random;
    const wait = (ms: number): Promise<void> => sleep(ms, undefined, { signal }).catch(() => {});
    for (await wait(PAUSE_MS[1]); !signal.aborted; await wait(logUniform(random, ...PAUSE_MS))) {
      if (this.#names.length === 0) continue;
      if (this.#remaining.length === 0) this.#remaining = shuffled(random, this.#names);
      let durationMs = this.#config.electionTimeoutMs * (DURATION[0] + random() * (DURATION[1] - DURATION[0]));
      const active = new Map<number, ActiveFault>();
      const kinds = this.#remaining.splice(0, random() < OVERLAP_SHARE ? 2 : 1);
      const { memberships } = this.#cluster;
      const corrupted = await Promise.all(memberships.map(({ corruptedNodes }) => corruptedNodes.refresh()));
      const healthy = corrupted.flat().length === 0 && memberships.every(({ stable }) => stable);
      const mustServe = healthy && kinds.length === 1 && !kinds.some((kind) => OUTAGES.includes(kind));
      for (const kind of kinds) {
        const record = this.#cluster.recorderAt(this.#cluster.nowMs);
        // Each fault gets its own generator, so that one that is skipped does not change those that follow.
        const fault = await this.#begin(kind, seededRandom(Math.floor(random() * 2 ** 32)));
        if (fault === null) continue;
        record({ type: "fault", id: this.#count, kind, detail: fault.detail });
        active.set(this.#count++, fault);
        durationMs = Math.max(durationMs, fault.durationMs ?? 0);
      }
      if (active.size > 0) await wait(durationMs);
      if (mustServe && !(await serves())) {
        this.#cluster.record({
          type: "trouble",
          kind: "no progress",
          detail: `under ${kinds.join()} alone, not every queue stored a new message`,
        });
      }
      for (const [id, { undo }] of active) {
        await Promise.all(undo.map(async (each) => each()));
        this.#cluster.record({ type: "faultEnd", id });
      }
    }
  }

  async #begin(kind: ChaosFaultName, random: Random): Promise<ActiveFault | null> {
    const cluster = this.#cluster;
    const membership = oneOf(random, cluster.memberships);
    const last = this.#progress.leaders.get(membership.group)?.node;
    const leader = membership.nodes.find((node) => node === last) ?? oneOf(random, membership.nodes);
    const target = cluster.broker(random() < LEADER_SHARE ? leader : oneOf(random, membership.nodes));
    const turn = this.#turns.get(`${kind}/${membership.group}`) ?? this.#seed;
    this.#turns.set(`${kind}/${membership.group}`, turn + 1);
    return FAULTS[kind]({
      cluster,
      membership,
      random,
      target,
      leader,
      turn,
      consumerTimeoutMs: this.#config.consumerTimeoutMs,
    });
  }
}
