import type { ScheduledMessage } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import { isBefore, NEVER_MS, type TimerPosition } from "../storage/indexes/scheduled-index.js";
import type { CheckKey, TransactionCheckTargets } from "./check-targets.js";

const MAX_DEFERRED_KEYS = 10_000;

export type DeferredChecks = TimerPosition & CheckKey;

/**
 * Asks producers what became of their undecided transactions. A check counts only if a producer was there to ask, so a
 * transaction outlasts any outage of its application.
 *
 * A check that no producer can take is deferred. The checker remembers only the first deferred timer of each producer
 * group and topic, so waiting for a producer takes little memory and writes nothing to the log.
 */
export class TransactionChecker {
  readonly #leader: LeaderContext;
  readonly #targets: TransactionCheckTargets;
  readonly #deferred = new Map<string, DeferredChecks>();

  constructor(leader: LeaderContext, targets: TransactionCheckTargets) {
    this.#leader = leader;
    this.#targets = targets;
  }

  get hasDeferred(): boolean {
    return this.#deferred.size > 0;
  }

  /** No deferred check lies before this timer. Null if none is deferred. */
  get firstDeferred(): TimerPosition | null {
    let first: TimerPosition | null = null;
    for (const timer of this.#deferred.values()) if (first === null || isBefore(timer, first)) first = timer;
    return first;
  }

  /** Defers the check of a transaction that no producer can be asked about now. Returns true if it was deferred. */
  tryDefer(message: ScheduledMessage): boolean {
    const { context, leadership } = this.#leader;
    if (message.transactionGroup === "" || message.checks >= context.config.transactions.maxChecks) return false;
    if (leadership.state.topics.get(message.topic, message.topicId) === undefined) return false;
    if (this.#targets.hasTarget(message)) return false;
    const first = this.#deferred.get(keyOf(message));
    if (first === undefined && this.#deferred.size >= MAX_DEFERRED_KEYS) return false;
    if (first === undefined || isBefore(message, first)) this.deferFrom(message);
    return true;
  }

  deferFrom(checks: DeferredChecks): void {
    this.#deferred.set(keyOf(checks), checks);
  }

  /** Removes and returns the deferred checks of one producer group and topic that now has a producer to ask. */
  takeAnswerable(): DeferredChecks | undefined {
    const checks = [...this.#deferred.values()].find((key) => this.#targets.hasTarget(key));
    if (checks !== undefined) this.#deferred.delete(keyOf(checks));
    return checks;
  }

  clearDeferred(): void {
    this.#deferred.clear();
  }

  /**
   * Sends a check for each transaction, and logs when its next one is due. The transactions must be locked and pending.
   */
  async check(transactions: readonly ScheduledMessage[]): Promise<void> {
    const { context, leadership, reader } = this.#leader;
    const { checkEveryMs, maxChecks } = context.config.transactions;
    const asked: ScheduledMessage[] = [];
    const unasked: ScheduledMessage[] = [];
    const exhausted = transactions.filter(({ checks }) => checks >= maxChecks);
    for (const message of transactions.filter(({ checks }) => checks < maxChecks)) {
      const { topic, queueId, entryIndex, position, checks } = message;
      const target = this.#targets.choose(message, entryIndex + position + checks);
      target?.sendCheck(message, {
        topic,
        queueId,
        attempt: checks + 1,
        record: (await reader.scheduled(message)).record,
      });
      if (target !== undefined) asked.push(message);
      else if (!this.tryDefer(message)) unasked.push(message);
    }
    const postpone = async (scheduled: ScheduledMessage[], dueAtMs: number, counted: boolean): Promise<void> => {
      if (scheduled.length === 0) return;
      await leadership.commit({ $case: "postponeChecks", value: { scheduled, dueAtMs, counted } });
    };
    const nextAtMs = leadership.startOfDelayMs + checkEveryMs;
    await Promise.all([
      postpone(asked, nextAtMs, true),
      postpone(unasked, nextAtMs, false),
      postpone(exhausted, NEVER_MS, false),
    ]);
    for (const { topic, messageId, transactionGroup: group, checks } of exhausted) {
      context.log.warn(
        { topic, messageId, group, checks },
        "no check has decided a transaction; it is kept until `ordo admin commitTransaction` or `rollbackTransaction` does",
      );
    }
  }
}

export function keyOf({ transactionGroup, topic }: CheckKey): string {
  return `${transactionGroup}/${topic}`;
}
