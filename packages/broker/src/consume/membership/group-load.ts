import { isDeepStrictEqual } from "node:util";
import type { OtherLoad } from "./balance.js";

/** How many queues of one topic each consumer is meant to own. */
interface Plan {
  readonly counts: ReadonlyMap<string, number>;
  readonly before: number | null;
}

/**
 * Counts how many queues each member of one consumer group is meant to own, over all topics of that consumer group.
 *
 * Each topic is balanced against the plans of the others, and again when one of those changes. A new plan only ever
 * makes the totals more even, so the process converges, with totals that differ by one at most.
 */
export class GroupLoad {
  readonly #plans = new Map<string, Plan>();
  readonly #totals = new Map<string, number>();
  /** The number of topics that span several broker groups, and the sum of their `before`. */
  readonly #spread = { topics: 0, before: 0 };
  #revision = 0;

  get empty(): boolean {
    return this.#plans.size === 0;
  }

  /** A counter that rises whenever a plan changes. */
  get revision(): number {
    return this.#revision;
  }

  /** The load of all topics except `topic`. `before` is that topic's own part of `OtherLoad.before`. */
  excluding(topic: string, before: number | null): OtherLoad {
    const own = this.#plans.get(topic);
    const ownBefore = own?.before ?? null;
    const spread = before !== null || this.#spread.topics > Number(ownBefore !== null);
    return {
      loadOf: (id): number => (this.#totals.get(id) ?? 0) - (own?.counts.get(id) ?? 0),
      before: spread ? this.#spread.before - (ownBefore ?? 0) + (before ?? 0) : null,
    };
  }

  /** `owners` has the intended owner of each queue, which is "" for nobody. */
  plan(topic: string, owners: readonly string[], before: number | null): void {
    const counts = new Map<string, number>();
    for (const owner of owners) if (owner !== "") counts.set(owner, (counts.get(owner) ?? 0) + 1);
    const plan = { counts, before };
    if (isDeepStrictEqual(plan, this.#plans.get(topic))) return;
    this.forget(topic);
    this.#plans.set(topic, plan);
    this.#count(plan, 1);
  }

  forget(topic: string): void {
    const plan = this.#plans.get(topic);
    this.#plans.delete(topic);
    if (plan !== undefined) this.#count(plan, -1);
  }

  #count({ counts, before }: Plan, sign: 1 | -1): void {
    this.#revision++;
    for (const [id, count] of counts) {
      const total = (this.#totals.get(id) ?? 0) + sign * count;
      if (total === 0) this.#totals.delete(id);
      else this.#totals.set(id, total);
    }
    if (before === null) return;
    this.#spread.topics += sign;
    this.#spread.before += sign * before;
  }
}
