import type { Timer } from "@ordomq/runtime";
import { oneOf, type Random, seededRandom } from "../util/random.js";
import type { ActiveFault } from "./fault.js";
import type { Machine } from "./machine.js";
import { FAULTS, type FaultStep } from "./schedule.js";
import type { Simulation } from "./simulation.js";

interface TrackedFault extends ActiveFault {
  readonly id: number;
  readonly expiry: Timer | null;
}

/** The simulator's nemesis injects and heals the faults of a schedule. */
export class Nemesis {
  readonly #simulation: Simulation;
  readonly #active = new Set<TrackedFault>();
  readonly #triggers = new Set<Timer>();
  #count = 0;

  constructor(simulation: Simulation) {
    this.#simulation = simulation;
  }

  async begin({ fault, aim, forMs, lot: seed }: FaultStep): Promise<void> {
    const simulation = this.#simulation;
    const random = seededRandom(seed);
    if (aim === "leader" || aim === "any") {
      return this.#inject(
        fault,
        aim === "any" ? oneOf(random, simulation.machines) : simulation.leader(random),
        random,
        forMs,
      );
    }
    const trigger = simulation.trigger(aim, (target) => {
      trigger.cancel();
      // The message that fired the trigger is handled first.
      const inject = (): void =>
        void this.#inject(fault, target, random, forMs).catch((error: unknown) => simulation.cluster.fail(error));
      this.#triggers.add(simulation.cluster.schedule(0, inject));
    });
    this.#triggers.add(trigger);
  }

  /**
   * Heals a majority with valid stores, and leaves as many faults as it can on the other nodes. Returns that majority.
   * The fault `permanent` is injected into the leader if a majority remains without it, and otherwise into a corrupted
   * node.
   */
  async healMajority(permanent: FaultStep["fault"] | null): Promise<string[]> {
    const simulation = this.#simulation;
    const max = simulation.membership.faultTolerance;
    for (const trigger of this.#triggers) trigger.cancel();
    // A removal that began now could leave the healed nodes short of a majority.
    simulation.membership.stopRemoving();
    let impaired = new Set(await simulation.corruptedNodes.refresh());
    const tryLeaveImpaired = (affectedNodes: ActiveFault["affectedNodes"]): boolean => {
      const more = new Set([...impaired, ...(affectedNodes ?? simulation.nodes)]);
      if (more.size <= max) impaired = more;
      return more.size <= max;
    };
    const { random } = simulation.cluster;
    if (permanent !== null) {
      const leader = simulation.leader(random);
      const targets = tryLeaveImpaired([leader.name]) ? [leader.name] : [...impaired];
      if (targets.length > 0) await this.#inject(permanent, simulation.machine(oneOf(random, targets)), random, null);
    }
    for (const active of [...this.#active].toReversed()) {
      if (tryLeaveImpaired(active.affectedNodes)) active.expiry?.cancel();
      else this.#end(active);
    }
    return simulation.nodes.filter((node) => !impaired.has(node));
  }

  healAll(): void {
    for (const active of this.#active) this.#end(active);
  }

  async #inject(kind: FaultStep["fault"], target: Machine, random: Random, forMs: number | null): Promise<void> {
    const simulation = this.#simulation;
    const injected = await FAULTS[kind](simulation, target, random);
    if (injected === null) return;
    const expiry = forMs === null ? null : simulation.cluster.schedule(forMs, () => this.#end(active));
    const active: TrackedFault = { ...injected, id: this.#count++, expiry };
    this.#active.add(active);
    simulation.record({ type: "fault", id: active.id, kind, detail: injected.detail });
  }

  #end(active: TrackedFault): void {
    if (!this.#active.delete(active)) return;
    for (const undo of active.undo) undo();
    this.#simulation.record({ type: "faultEnd", id: active.id });
  }
}
