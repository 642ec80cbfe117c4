import type { Check } from "@ordomq/protocol";

/** A connected producer that answers for its group's transactions. */
export interface Witness {
  /** False while it is silent, or has too many questions open. */
  readonly mayBeAsked: boolean;
  ask(check: Omit<Check, "id">): void;
}

/** Who can be asked about a producer group's transactions. */
export class CheckBacks {
  readonly #byGroup = new Map<string, Set<Witness>>();

  add(group: string, witness: Witness): void {
    this.#byGroup.set(group, (this.#byGroup.get(group) ?? new Set()).add(witness));
  }

  remove(group: string, witness: Witness): void {
    const witnesses = this.#byGroup.get(group);
    witnesses?.delete(witness);
    if (witnesses?.size === 0) this.#byGroup.delete(group);
  }

  canAsk(group: string): boolean {
    return this.choose(group, 0) !== undefined;
  }

  /** Successive turns go to different producers, so that one that is stuck cannot use up a transaction's checks. */
  choose(group: string, turn: number): Witness | undefined {
    const willing = [...(this.#byGroup.get(group) ?? [])].filter(({ mayBeAsked }) => mayBeAsked);
    return willing[turn % willing.length];
  }
}
