import type { Timer } from "@ordomq/protocol";
import { oneOf, type Random, seededRandom } from "../random.js";
import type { Strike } from "./fault.js";
import type { Machine } from "./machine.js";
import type { Scene } from "./scene.js";
import { FAULTS, type FaultStep } from "./schedule.js";

interface Active extends Strike {
  readonly id: number;
  readonly expiry: Timer | null;
}

/** The simulator's nemesis injects and heals the faults of a schedule. */
export class Nemesis {
  readonly #scene: Scene;
  readonly #active = new Set<Active>();
  readonly #ambushes = new Set<Timer>();
  #count = 0;

  constructor(scene: Scene) {
    this.#scene = scene;
  }

  async begin({ fault, aim, forMs, lot }: FaultStep): Promise<void> {
    const scene = this.#scene;
    const random = seededRandom(lot);
    if (aim === "leader" || aim === "any") {
      return this.#strike(fault, aim === "any" ? oneOf(random, scene.machines) : scene.leader(random), random, forMs);
    }
    const ambush = scene.ambush(aim, (target) => {
      ambush.cancel();
      // The message that fired the trigger is handled first.
      const strike = (): void =>
        void this.#strike(fault, target, random, forMs).catch((error: unknown) => scene.cluster.fail(error));
      this.#ambushes.add(scene.cluster.schedule(0, strike));
    });
    this.#ambushes.add(ambush);
  }

  /**
   * Heals a majority with valid stores, and leaves as many faults as it can on the other nodes. Returns that majority.
   * The fault `parting` is injected into the leader if a majority remains without it, and otherwise into a corrupted
   * node.
   */
  async healMajority(parting: FaultStep["fault"] | null): Promise<string[]> {
    const scene = this.#scene;
    const most = scene.roster.spare;
    for (const ambush of this.#ambushes) ambush.cancel();
    // A removal that began now could leave the healed nodes short of a majority.
    scene.roster.stopRemoving();
    let excused = new Set(await scene.casualties.review());
    const excuse = (victims: Strike["victims"]): boolean => {
      const more = new Set([...excused, ...(victims ?? scene.nodes)]);
      if (more.size <= most) excused = more;
      return more.size <= most;
    };
    const { random } = scene.cluster;
    if (parting !== null) {
      const leader = scene.leader(random);
      const targets = excuse([leader.name]) ? [leader.name] : [...excused];
      if (targets.length > 0) await this.#strike(parting, scene.machine(oneOf(random, targets)), random, null);
    }
    for (const active of [...this.#active].toReversed()) {
      if (excuse(active.victims)) active.expiry?.cancel();
      else this.#end(active);
    }
    return scene.nodes.filter((node) => !excused.has(node));
  }

  healAll(): void {
    for (const active of this.#active) this.#end(active);
  }

  async #strike(kind: FaultStep["fault"], target: Machine, random: Random, forMs: number | null): Promise<void> {
    const scene = this.#scene;
    const strike = await FAULTS[kind](scene, target, random);
    if (strike === null) return;
    const expiry = forMs === null ? null : scene.cluster.schedule(forMs, () => this.#end(active));
    const active: Active = { ...strike, id: this.#count++, expiry };
    this.#active.add(active);
    scene.record({ type: "fault", id: active.id, kind, detail: strike.detail });
  }

  #end(active: Active): void {
    if (!this.#active.delete(active)) return;
    for (const undo of active.undo) undo();
    this.#scene.record({ type: "faultEnd", id: active.id });
  }
}
