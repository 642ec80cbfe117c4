import type { ScheduledMessage, TransactionCheck } from "@ordomq/protocol";

/** A connected producer that answers the transaction checks of its producer group. */
export interface TransactionCheckTarget {
  /** False while the producer is silent or has too many open checks, and for a topic that it may not send to. */
  canTakeCheck(key: CheckKey): boolean;
  sendCheck(key: CheckKey, check: Omit<TransactionCheck, "id">): void;
}

/** The producer group and topic that select a producer for a transaction check. */
export type CheckKey = Pick<ScheduledMessage, "transactionGroup" | "topic">;

/** The producers that can be asked about each producer group's transactions. */
export class TransactionCheckTargets {
  readonly #byGroup = new Map<string, Set<TransactionCheckTarget>>();

  add(group: string, target: TransactionCheckTarget): void {
    this.#byGroup.set(group, (this.#byGroup.get(group) ?? new Set()).add(target));
  }

  remove(group: string, target: TransactionCheckTarget): void {
    const targets = this.#byGroup.get(group);
    targets?.delete(target);
    if (targets?.size === 0) this.#byGroup.delete(group);
  }

  hasTarget(key: CheckKey): boolean {
    return this.choose(key, 0) !== undefined;
  }

  /** Successive turns go to different producers, so that a stuck one cannot use up a transaction's checks. */
  choose(key: CheckKey, turn: number): TransactionCheckTarget | undefined {
    const eligible = [...(this.#byGroup.get(key.transactionGroup) ?? [])].filter((target) => target.canTakeCheck(key));
    return eligible[turn % eligible.length];
  }
}
