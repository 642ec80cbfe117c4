/** Chooses what to corrupt in a store, and keeps corruption to a minority of the voters, as the guarantees require. */
import { type StoreLocation, verifyStore, viewLog } from "@ordomq/commitlog";
import { logUniform, oneOf, type Random } from "../util/random.js";
import { StoredArchives } from "./stored-archives.js";

export function minorityOf(nodes: number): number {
  return Math.floor((nodes - 1) / 2);
}

export interface Members {
  readonly nodes: readonly string[];
  /** How many nodes may fail: the largest minority of the voters. */
  readonly faultTolerance: number;
  /** Whether segments leave their logs. If not, no store needs a search for archives. */
  readonly mayHaveArchives: boolean;
}

/** Tracks the nodes whose stores were corrupted and have not fully recovered. */
export class CorruptedNodes {
  readonly #members: Members;
  readonly #locate: (node: string) => StoreLocation;
  /** For each corrupted node, the last valid index of its log before the corruption. */
  readonly #corrupted = new Map<string, { readonly validThrough: number }>();

  constructor(members: Members, locate: (node: string) => StoreLocation) {
    this.#members = members;
    this.#locate = locate;
  }

  /** The corrupted members. Some may have recovered since the last `refresh`. */
  get corrupted(): string[] {
    return [...this.#corrupted.keys()].filter((node) => this.#members.nodes.includes(node));
  }

  /**
   * Verifies the stores again, and returns the nodes that are still corrupted. Verifying only reads the files, so the
   * nodes may be running.
   */
  async refresh(): Promise<string[]> {
    for (const node of this.corrupted) {
      const record = this.#corrupted.get(node);
      const recovered = (await this.problemOf(node, record?.validThrough)) === null;
      if (recovered && this.#corrupted.get(node) === record) this.#corrupted.delete(node);
    }
    return this.corrupted;
  }

  /**
   * Counts a node as corrupted, or returns false if that would leave no healthy majority. Calls must not overlap. The
   * node has recovered once its log is valid and durable through both its current last valid index and the index
   * `atLeast`, and it has every archive that its log lists. That also covers a node which has lost entries past its
   * watermark, and does not know it.
   */
  async tryAdd(node: string, atLeast: number = 0): Promise<boolean> {
    await this.refresh();
    const before = await verifyStore(this.#locate(node)).catch(() => null);
    const others = this.corrupted.filter((other) => other !== node);
    if (before === null || others.length >= this.#members.faultTolerance || !this.#members.nodes.includes(node))
      return false;
    const validThrough = Math.max(atLeast, before.validThrough, this.#corrupted.get(node)?.validThrough ?? 0);
    this.#corrupted.set(node, { validThrough });
    return true;
  }

  /** Returns null if the store has fully recovered. A corrupt checkpoint is ignored, since the next one replaces it. */
  async problemOf(node: string, through: number = 0): Promise<string | null> {
    try {
      const { identity, hardState, validThrough, findings } = await verifyStore(this.#locate(node));
      const finding = findings.find(({ path }) => !path.endsWith("ordo.checkpoint"));
      if (finding !== undefined) return `${finding.path} ${finding.problem}`;
      const replicated =
        identity?.clusterIdentity &&
        hardState?.recovering === false &&
        !hardState.repairTarget &&
        validThrough >= through &&
        // Valid entries past the watermark may be only in the page cache.
        (through === 0 ||
          (await viewLog(this.#locate(node), identity, async (log) => log.durableWatermark >= through)));
      if (!replicated) return "its log has not been replicated again";
      return this.#members.mayHaveArchives ? await (await StoredArchives.of(this.#locate(node))).damage() : null;
    } catch (error) {
      return String(error);
    }
  }
}

/** Picks one file of a store, usually a log segment. Segments are the only files that a running node reads again. */
export function fileToCorrupt(random: Random, paths: readonly string[], running: boolean): string | null {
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

/** Picks a byte of a file, often just before its trailing zeros, where corruption looks most like a torn write. */
export function byteToCorrupt(random: Random, content: Uint8Array): number {
  const length = content.findLastIndex((byte) => byte !== 0) + 1 || content.length;
  return random() < 0.5 ? Math.floor(random() * length) : length - logUniform(random, 1, length);
}
