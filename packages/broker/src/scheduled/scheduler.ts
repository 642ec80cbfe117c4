import type { ScheduledMessage } from "@ordomq/protocol";
import { Condition } from "@ordomq/runtime";
import type { LeaderContext } from "../leader/leader-context.js";
import { inBackground, type LeadershipListener } from "../leader/leadership.js";
import { IndexCorrupted } from "../storage/indexes/index-store.js";
import { firstTimerAt, isBefore, NEVER_MS, type TimerPosition } from "../storage/indexes/scheduled-index.js";
import { discardOrphans, lockNameOf, release } from "./release.js";
import { type DeferredChecks, keyOf, type TransactionChecker } from "./transaction-checker.js";

const TIMERS_PER_ROUND = 256;
/** Timers are due by the wall clock, which can jump while the scheduler sleeps. */
const MAX_SLEEP_MS = 500;

/**
 * Fires the timers of scheduled messages: it releases each delayed message when it is due, and passes each due half
 * message to the transaction checker. The timers stay in the index, and only the position of the next is in memory.
 */
export class Scheduler implements LeadershipListener {
  readonly #leader: LeaderContext;
  readonly #checker: TransactionChecker;
  readonly #changed: Condition;
  /**
   * No timer lies before this position, and null means that there is none. Scans start here, since fired timers leave
   * tombstones in LevelDB that a scan from the beginning would have to skip.
   */
  #next: TimerPosition | null = null;

  constructor(leader: LeaderContext, checker: TransactionChecker) {
    this.#leader = leader;
    this.#checker = checker;
    this.#changed = new Condition(leader.context.clock);
    if (leader.leadership.state.scheduledMessages > 0) this.#next = firstTimerAt(0);
    leader.leadership.addListener(this);
    inBackground(this.#run(), leader.context.halt);
  }

  onTimerSet(timer: TimerPosition): void {
    if (this.#next !== null && !isBefore(timer, this.#next)) return;
    this.#next = timer;
    this.#changed.notifyAll();
  }

  onLeadershipEnd(): void {
    this.#changed.notifyAll();
  }

  async #run(): Promise<void> {
    const { leadership } = this.#leader;
    while (!leadership.ended) {
      const next = this.#next;
      const waitMs = (next?.dueAtMs ?? Infinity) - leadership.wallMs;
      if (next !== null && waitMs <= 0) {
        await this.#fireDue(next);
        continue;
      }
      if (leadership.state.scheduledMessages === 0) this.#checker.clearDeferred();
      const answerable = this.#checker.takeAnswerable();
      const idle = (next?.dueAtMs ?? NEVER_MS) >= NEVER_MS && !this.#checker.hasDeferred;
      const sleepMs = idle ? Infinity : Math.min(MAX_SLEEP_MS, waitMs);
      if (answerable !== undefined) await this.#fireDeferred(answerable);
      else await this.#changed.until(() => leadership.ended || this.#next !== next, sleepMs);
    }
  }

  async #fireDue(from: TimerPosition): Promise<void> {
    const { leadership, reader } = this.#leader;
    const nowMs = leadership.wallMs;
    this.#next = null;
    const due = await reader.withFlushedIndex(async ({ scheduled }) => {
      const timers = await scheduled.due(from, nowMs, TIMERS_PER_ROUND);
      const [next] = (await scheduled.due(timers.next ?? firstTimerAt(nowMs + 1), Infinity, 1)).messages;
      if (next !== undefined) this.onTimerSet(next);
      return timers.messages;
    });
    await this.#fire(due);
    const noTimerLeft = this.#next === null && !this.#checker.hasDeferred;
    if (noTimerLeft && !leadership.ended && leadership.state.scheduledMessages > 0)
      await reader.withIndex(() => Promise.reject(new IndexCorrupted("scheduled messages have lost their timers")));
  }

  async #fireDeferred(from: DeferredChecks): Promise<void> {
    const { reader } = this.#leader;
    const page = await reader.withFlushedIndex(({ scheduled }) => scheduled.due(from, Infinity, TIMERS_PER_ROUND));
    // Timers from `#next` on were not deferred. They fire when they are due, even if the clock has been set back.
    const deferred = page.messages.filter((timer) => isBefore(timer, this.#next ?? firstTimerAt(NEVER_MS)));
    if (deferred.length === page.messages.length && page.next !== null)
      this.#checker.deferFrom({ ...page.next, transactionGroup: from.transactionGroup, topic: from.topic });
    await this.#fire(deferred.filter((timer) => keyOf(timer) === keyOf(from)));
  }

  async #fire(timers: readonly ScheduledMessage[]): Promise<void> {
    const { reader, locks } = this.#leader;
    const due = timers.filter((message) => !this.#checker.tryDefer(message));
    await locks.runExclusive(due.map(lockNameOf), async () => {
      const undecided = await reader.withIndex(({ scheduled }) => scheduled.stillPending(due));
      const pending = await discardOrphans(this.#leader, undecided);
      const delayed = pending.filter(({ transactionGroup }) => transactionGroup === "");
      await release(this.#leader, delayed);
      await this.#checker.check(pending.filter(({ transactionGroup }) => transactionGroup !== ""));
    });
  }
}
