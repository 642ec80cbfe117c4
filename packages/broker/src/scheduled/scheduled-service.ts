import type { DecideReply, DecideRequest } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import { inBackground } from "../leader/leadership.js";
import type { StateEvent } from "../state/observer.js";
import { TransactionCheckTargets } from "./check-targets.js";
import { decide, decideTransaction } from "./decide.js";
import { Scheduler } from "./scheduler.js";
import { scrubTimers } from "./timer-scrubber.js";
import { TransactionChecker } from "./transaction-checker.js";
import { UndecidedTransactions } from "./undecided.js";

/**
 * The leader's service for scheduled messages. A scheduled message is stored in the log but is not in its queue yet: it
 * is a delayed message, or the half message of a transaction.
 */
export class ScheduledService {
  readonly checkTargets = new TransactionCheckTargets();
  readonly undecided: UndecidedTransactions;
  readonly #leader: LeaderContext;
  readonly #scheduler: Scheduler;

  constructor(leader: LeaderContext) {
    const checker = new TransactionChecker(leader, this.checkTargets);
    this.undecided = new UndecidedTransactions(leader, checker, this.checkTargets);
    this.#leader = leader;
    this.#scheduler = new Scheduler(leader, checker);
    inBackground(scrubTimers(leader), leader.context.halt);
  }

  decide(request: Omit<DecideRequest, "header">): Promise<DecideReply> {
    return decide(this.#leader, request);
  }

  decideTransaction(request: Omit<DecideRequest, "header">): Promise<DecideReply> {
    return decideTransaction(this.#leader, request);
  }

  onEvent(event: StateEvent): void {
    if (event.kind === "scheduled" || event.kind === "postponed") this.#scheduler.onTimerSet(event.scheduled);
  }
}
