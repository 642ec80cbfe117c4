import type { Check, Held } from "@ordomq/protocol";

/** A connected producer that answers for its group's transactions. */
export interface Witness {
  /** False while it is silent, or has too many questions open. */
  readonly mayBeAsked: boolean;
  ask(check: Omit<Check, "id">): void;
}

/** What settles who can be asked about a transaction. */
export type Matter = Pick<Held, "transactionGroup" | "topic">;

/** Who can be asked about a producer group's transactions. */
export class CheckBacks {
  readonly #byGroup = new Map<string, Set<Witness>>();
  readonly #scopes = new WeakMap<Witness, (topic: string) => boolean>();

  /** A check that a producer has no right to answer would still count against the transaction. */
  confine(witness: Witness, covers: (topic: string) => boolean): void {
    this.#scopes.set(witness, covers);
  }

  add(group: string, witness: Witness): void {
    this.#byGroup.set(group, (this.#byGroup.get(group) ?? new Set()).add(witness));
  }

  remove(group: string, witness: Witness): void {
    const witnesses = this.#byGroup.get(group);
    witnesses?.delete(witness);
    if (witnesses?.size === 0) this.#byGroup.delete(group);
  }

  canAsk(matter: Matter): boolean {
    return this.choose(matter, 0) !== undefined;
  }

  /** Successive turns go to different producers, so that one that is stuck cannot use up a transaction's checks. */
  choose({ transactionGroup, topic }: Matter, turn: number): Witness | undefined {
    const willing = [...(this.#byGroup.get(transactionGroup) ?? [])].filter(
      (witness) => witness.mayBeAsked && this.#scopes.get(witness)?.(topic) !== false,
    );
    return willing[turn % willing.length];
  }
}
