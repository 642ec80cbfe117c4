import type { Timer } from "@ordomq/runtime";
import { oneOf, type Random, seededRandom } from "../util/random.js";
import type { ActiveFault } from "./fault.js";
import type { Machine } from "./machine.js";
import { FAULTS, type FaultStep } from "./schedule.js";
import type { SimulatedBrokerGroup } from "./simulated-broker-group.js";
import type { Simulation } from "./simulation.js";

interface TrackedFault extends ActiveFault {
  readonly id: number;
  readonly brokerGroup: SimulatedBrokerGroup;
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

  async begin({ fault, group, aim, forMs, lot: seed }: FaultStep): Promise<void> {
    const brokerGroup = this.#simulation.brokerGroup(group);
    const { cluster } = brokerGroup;
    const random = seededRandom(seed);
    const inject = (target: Machine): Promise<void> => this.#inject(fault, brokerGroup, target, random, forMs);
    if (aim === "any") return inject(oneOf(random, brokerGroup.machines));
    if (aim === "leader") return inject(brokerGroup.leader(random));
    const trigger = brokerGroup.trigger(aim, (target) => {
      trigger.cancel();
      // The message that fired the trigger is handled first.
      this.#triggers.add(cluster.schedule(0, () => void inject(target).catch((error: unknown) => cluster.fail(error))));
    });
    this.#triggers.add(trigger);
  }

  /**
   * Heals a majority with valid stores in each broker group, and leaves as many faults as it can on the other nodes.
   * Returns the healed nodes. The fault `permanent` is injected into each leader if a majority remains without it, and
   * otherwise into a corrupted node.
   */
  async healMajorities(permanent: FaultStep["fault"] | null): Promise<string[]> {
    for (const trigger of this.#triggers) trigger.cancel();
    const healed: string[] = [];
    for (const brokerGroup of this.#simulation.brokerGroups)
      healed.push(...(await this.#healMajority(brokerGroup, permanent)));
    return healed;
  }

  healAll(): void {
    for (const active of this.#active) this.#end(active);
  }

  async #healMajority(brokerGroup: SimulatedBrokerGroup, permanent: FaultStep["fault"] | null): Promise<string[]> {
    const max = brokerGroup.membership.faultTolerance;
    // A removal that began now could leave the healed nodes short of a majority.
    brokerGroup.membership.stopRemoving();
    let impaired = new Set(await brokerGroup.corruptedNodes.refresh());
    const tryLeaveImpaired = (affectedNodes: ActiveFault["affectedNodes"]): boolean => {
      const more = new Set([...impaired, ...(affectedNodes ?? brokerGroup.nodes)]);
      if (more.size <= max) impaired = more;
      return more.size <= max;
    };
    const { random } = brokerGroup.cluster;
    if (permanent !== null) {
      const leader = brokerGroup.leader(random);
      const targets = tryLeaveImpaired([leader.name]) ? [leader.name] : [...impaired];
      if (targets.length > 0)
        await this.#inject(permanent, brokerGroup, brokerGroup.machine(oneOf(random, targets)), random, null);
    }
    for (const active of [...this.#active].filter((each) => each.brokerGroup === brokerGroup).toReversed()) {
      if (tryLeaveImpaired(active.affectedNodes)) active.expiry?.cancel();
      else this.#end(active);
    }
    return brokerGroup.nodes.filter((node) => !impaired.has(node));
  }

  async #inject(
    kind: FaultStep["fault"],
    brokerGroup: SimulatedBrokerGroup,
    target: Machine,
    random: Random,
    forMs: number | null,
  ): Promise<void> {
    const simulation = this.#simulation;
    const injected = await FAULTS[kind](brokerGroup, target, random, simulation);
    if (injected === null) return;
    const expiry = forMs === null ? null : simulation.cluster.schedule(forMs, () => this.#end(active));
    const active: TrackedFault = { ...injected, id: this.#count++, brokerGroup, expiry };
    this.#active.add(active);
    simulation.record({ type: "fault", id: active.id, kind, detail: injected.detail });
  }

  #end(active: TrackedFault): void {
    if (!this.#active.delete(active)) return;
    for (const undo of active.undo) undo();
    this.#simulation.record({ type: "faultEnd", id: active.id });
  }
}
