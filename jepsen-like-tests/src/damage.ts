/** Damage to stores, which the promises cover on a minority only. */
import { type StoreLocation, verifyStore } from "@ordomq/commitlog";
import { oneOf, type Random, spread } from "./random.js";

export function minorityOf(nodes: number): number {
  return Math.floor((nodes - 1) / 2);
}

/** Keeps count of the nodes that have been damaged and are not yet whole. */
export class Casualties {
  readonly #most: number;
  readonly #locate: (node: string) => StoreLocation;
  /** How far each one's log was sound before. */
  readonly #damaged = new Map<string, number>();

  constructor(nodes: number, locate: (node: string) => StoreLocation) {
    this.#most = minorityOf(nodes);
    this.#locate = locate;
  }

  /** Returns those that are still damaged. It only reads, so the nodes may be running. */
  async review(): Promise<string[]> {
    for (const [node, soundThrough] of this.#damaged) {
      if ((await this.problemOf(node, soundThrough)) === null) this.#damaged.delete(node);
    }
    return [...this.#damaged.keys()];
  }

  /**
   * Returns false if damage to this node would leave no undamaged majority. Calls must not overlap.
   * It counts as damaged until its log is sound as far as it is now, and through `atLeast`.
   */
  async admit(node: string, atLeast: number = 0): Promise<boolean> {
    const others = (await this.review()).filter((other) => other !== node);
    if (others.length >= this.#most) return false;
    const before = await verifyStore(this.#locate(node)).catch(() => null);
    if (before === null) return false;
    this.#damaged.set(node, Math.max(atLeast, before.soundThrough, this.#damaged.get(node) ?? 0));
    return true;
  }

  /** Null when the store is whole. A checkpoint does not count: it is replaced when the next one is due. */
  async problemOf(node: string, through: number = 0): Promise<string | null> {
    try {
      const { identity, hardState, soundThrough, findings } = await verifyStore(this.#locate(node));
      const finding = findings.find(({ path }) => !path.endsWith("ordo.checkpoint"));
      if (finding !== undefined) return `${finding.path} ${finding.problem}`;
      const refilled =
        identity?.founding && hardState?.recovering === false && !hardState.owed && soundThrough >= through;
      return refilled ? null : "it has not been refilled";
    } catch (error) {
      return String(error);
    }
  }
}

/** One of a store's files, most often a part of the log. A running node reads only those again. */
export function fileToDamage(random: Random, paths: readonly string[], running: boolean): string | null {
  const segments = paths.filter((path) => /\d{20}\.log$/.test(path)).toSorted();
  const rest = paths
    .filter((path) =>
      /(\.map|\/index\/(\d+\.\w+|CURRENT|MANIFEST-\d+)|ordo\.(vote|identity|owner|checkpoint))$/.test(path),
    )
    .toSorted();
  const choices = running || random() < 0.6 ? segments : rest;
  return choices.length === 0 ? null : oneOf(random, choices);
}

/** A byte of a file, often near its end, where damage is hardest to tell from a torn write. */
export function byteToDamage(random: Random, length: number): number {
  return random() < 0.5 ? Math.floor(random() * length) : length - spread(random, 1, length);
}
