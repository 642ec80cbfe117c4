import { setTimeout as sleep } from "node:timers/promises";
import type { BrokerConfig } from "@ordomq/broker";
import type { Tally } from "../history/tally.js";
import { oneOf, type Random, seededRandom, shuffled, spread } from "../random.js";
import type { ChaosFaultName } from "./fault-names.js";
import { FAULTS, type Strike } from "./faults.js";
import type { Rig } from "./rig.js";

/** Under these faults no majority is running, connected and reachable by the clients. */
const OUTAGES: readonly ChaosFaultName[] = ["kill-all", "ring", "lost-acks"];
const OVERLAP_SHARE = 0.35;
const LEADER_SHARE = 0.65;
/** The shortest and longest duration of a fault, in election timeouts. */
const LASTS = [1, 5] as const;
const REST_MS = [500, 2500] as const;

/**
 * The nemesis of `ordo chaos` injects faults in shuffled rounds, so that each kind occurs once before any occurs twice.
 * One or two faults are active at a time.
 */
export class Nemesis {
  readonly #rig: Rig;
  readonly #tally: Tally;
  readonly #config: BrokerConfig;
  readonly #names: readonly ChaosFaultName[];
  readonly #random: Random;
  readonly #seed: number;
  readonly #turns = new Map<string, number>();
  #deck: ChaosFaultName[] = [];
  #count = 0;

  constructor(rig: Rig, tally: Tally, config: BrokerConfig, names: readonly ChaosFaultName[], seed: number) {
    this.#rig = rig;
    this.#tally = tally;
    this.#config = config;
    this.#names = names;
    this.#random = seededRandom(seed);
    this.#seed = seed;
  }

  /**
   * Injects faults until `signal` aborts, and resolves soon afterwards with every fault healed. A single fault that
   * leaves a healthy majority lasts until `serves` has reported whether the broker group still takes sends.
   */
  async run(signal: AbortSignal, serves: () => Promise<boolean>): Promise<void> {
    const random = this.#random;
    const wait = (ms: number): Promise<void> => sleep(ms, undefined, { signal }).catch(() => {});
    for (await wait(REST_MS[1]); !signal.aborted; await wait(spread(random, ...REST_MS))) {
      if (this.#names.length === 0) continue;
      if (this.#deck.length === 0) this.#deck = shuffled(random, this.#names);
      let forMs = this.#config.electionTimeoutMs * (LASTS[0] + random() * (LASTS[1] - LASTS[0]));
      const strikes = new Map<number, Strike>();
      const hand = this.#deck.splice(0, random() < OVERLAP_SHARE ? 2 : 1);
      const { rosters } = this.#rig;
      const damaged = await Promise.all(rosters.map(({ casualties }) => casualties.review()));
      const whole = damaged.flat().length === 0 && rosters.every(({ steady }) => steady);
      const mustServe = whole && hand.length === 1 && !hand.some((kind) => OUTAGES.includes(kind));
      for (const kind of hand) {
        const record = this.#rig.recorderAt(this.#rig.nowMs);
        // Each fault gets its own generator, so that one that is skipped does not change those that follow.
        const strike = await this.#begin(kind, seededRandom(Math.floor(random() * 2 ** 32)));
        if (strike === null) continue;
        record({ type: "fault", id: this.#count, kind, detail: strike.detail });
        strikes.set(this.#count++, strike);
        forMs = Math.max(forMs, strike.forMs ?? 0);
      }
      if (strikes.size > 0) await wait(forMs);
      if (mustServe && !(await serves())) {
        this.#rig.record({
          type: "trouble",
          kind: "no progress",
          detail: `under ${hand.join()} alone, not every queue took a send`,
        });
      }
      for (const [id, { undo }] of strikes) {
        await Promise.all(undo.map(async (each) => each()));
        this.#rig.record({ type: "faultEnd", id });
      }
    }
  }

  async #begin(kind: ChaosFaultName, random: Random): Promise<Strike | null> {
    const rig = this.#rig;
    const roster = oneOf(random, rig.rosters);
    const last = this.#tally.leaders.get(roster.group)?.node;
    const leader = roster.nodes.find((node) => node === last) ?? oneOf(random, roster.nodes);
    const target = rig.broker(random() < LEADER_SHARE ? leader : oneOf(random, roster.nodes));
    const turn = this.#turns.get(`${kind}/${roster.group}`) ?? this.#seed;
    this.#turns.set(`${kind}/${roster.group}`, turn + 1);
    return FAULTS[kind]({
      rig,
      roster,
      random,
      target,
      leader,
      turn,
      consumerTimeoutMs: this.#config.consumerTimeoutMs,
    });
  }
}
