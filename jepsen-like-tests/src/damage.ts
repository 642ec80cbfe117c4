/** Damage to stores, which the promises cover on a minority only. */
import { type StoreLocation, verifyStore } from "@ordomq/commitlog";
import { oneOf, type Random, spread } from "./random.js";

export function minorityOf(nodes: number): number {
  return Math.floor((nodes - 1) / 2);
}

export interface Members {
  readonly nodes: readonly string[];
  /** How many of them are a minority of the voters. */
  readonly spare: number;
}

/** Keeps count of the nodes that have been damaged and are not yet whole. */
export class Casualties {
  readonly #members: Members;
  readonly #locate: (node: string) => StoreLocation;
  /** How far each one's log was sound before. */
  readonly #damaged = new Map<string, { readonly soundThrough: number }>();

  constructor(members: Members, locate: (node: string) => StoreLocation) {
    this.#members = members;
    this.#locate = locate;
  }

  /** Some of these may have become whole since the last review. */
  get damaged(): string[] {
    return [...this.#damaged.keys()].filter((node) => this.#members.nodes.includes(node));
  }

  /** Returns those that are still damaged. It only reads, so the nodes may be running. */
  async review(): Promise<string[]> {
    for (const node of this.damaged) {
      const admission = this.#damaged.get(node);
      const whole = (await this.problemOf(node, admission?.soundThrough)) === null;
      if (whole && this.#damaged.get(node) === admission) this.#damaged.delete(node);
    }
    return this.damaged;
  }

  /**
   * Returns false if damage to this node would leave no undamaged majority. Calls must not overlap.
   * It counts as damaged until its log is sound as far as it is now, and through `atLeast`.
   */
  async admit(node: string, atLeast: number = 0): Promise<boolean> {
    await this.review();
    const before = await verifyStore(this.#locate(node)).catch(() => null);
    const others = this.damaged.filter((other) => other !== node);
    if (before === null || others.length >= this.#members.spare || !this.#members.nodes.includes(node)) return false;
    const soundThrough = Math.max(atLeast, before.soundThrough, this.#damaged.get(node)?.soundThrough ?? 0);
    this.#damaged.set(node, { soundThrough });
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
  const start = paths.find((path) => path.endsWith("ordo.start"));
  if (start !== undefined && !running && random() < 0.25) return start;
  const choices = running || random() < 0.6 ? segments : rest;
  return choices.length === 0 ? null : oneOf(random, choices);
}

/** A byte of a file, often just before the zeros at its end, where damage is hardest to tell from a torn write. */
export function byteToDamage(random: Random, content: Uint8Array): number {
  const length = content.findLastIndex((byte) => byte !== 0) + 1 || content.length;
  return random() < 0.5 ? Math.floor(random() * length) : length - spread(random, 1, length);
}
