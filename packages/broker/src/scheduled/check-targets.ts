import type { ScheduledMessage, TransactionCheck } from "@ordomq/protocol";

/** A connected producer that answers for its group's transactions. */
export interface TransactionCheckTarget {
  /** False while it is silent, or has too many questions open. */
  readonly canTakeCheck: boolean;
  sendCheck(check: Omit<TransactionCheck, "id">): void;
}

/** What settles who can be asked about a transaction. */
export type CheckKey = Pick<ScheduledMessage, "transactionGroup" | "topic">;

/** Who can be asked about a producer group's transactions. */
export class TransactionCheckTargets {
  readonly #byGroup = new Map<string, Set<TransactionCheckTarget>>();
  readonly #scopes = new WeakMap<TransactionCheckTarget, (topic: string) => boolean>();

  /** A check that a producer has no right to answer would still count against the transaction. */
  restrictTopics(target: TransactionCheckTarget, covers: (topic: string) => boolean): void {
    this.#scopes.set(target, covers);
  }

  add(group: string, target: TransactionCheckTarget): void {
    this.#byGroup.set(group, (this.#byGroup.get(group) ?? new Set()).add(target));
  }

  remove(group: string, target: TransactionCheckTarget): void {
    const targets = this.#byGroup.get(group);
    targets?.delete(target);
    if (targets?.size === 0) this.#byGroup.delete(group);
  }

  hasTarget(checkKey: CheckKey): boolean {
    return this.choose(checkKey, 0) !== undefined;
  }

  /** Successive turns go to different producers, so that one that is stuck cannot use up a transaction's checks. */
  choose({ transactionGroup, topic }: CheckKey, turn: number): TransactionCheckTarget | undefined {
    const eligible = [...(this.#byGroup.get(transactionGroup) ?? [])].filter(
      (target) => target.canTakeCheck && this.#scopes.get(target)?.(topic) !== false,
    );
    return eligible[turn % eligible.length];
  }
}
