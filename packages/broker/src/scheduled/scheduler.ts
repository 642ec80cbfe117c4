import type { ScheduledMessage } from "@ordomq/protocol";
import { Condition } from "@ordomq/runtime";
import type { LeaderContext } from "../leader/leader-context.js";
import { inBackground, type LeadershipListener } from "../leader/leadership.js";
import { IndexCorrupted } from "../storage/indexes/index-store.js";
import { firstTimerAt, NEVER_MS, type TimerPosition } from "../storage/indexes/scheduled-index.js";
import type { CheckKey, TransactionCheckTargets } from "./check-targets.js";
import { discardOrphans, lockNameOf, release } from "./release.js";

const TIMERS_PER_ROUND = 256;
/** Timers are due by the wall clock, which can jump while this sleeps. */
const LONGEST_SLEEP_MS = 500;
const MAX_PARKED = 10_000;

/**
 * Releases delayed messages when they are due, and checks back on transactions. It keeps no timer in memory: only where
 * in the index the next one may be.
 */
export class Scheduler implements LeadershipListener {
  readonly #leader: LeaderContext;
  readonly #checkTargets: TransactionCheckTargets;
  readonly #changes: Condition;
  /** No timer lies before this, and null means that there is none. Fired ones leave traces that a scan would wade through. */
  #next: TimerPosition | null = null;
  /** For each producer group and topic with nobody to ask: the first timer passed over. Waiting so writes nothing. */
  readonly #parked = new Map<string, TimerPosition & CheckKey>();

  constructor(leader: LeaderContext, checkTargets: TransactionCheckTargets) {
    this.#leader = leader;
    this.#checkTargets = checkTargets;
    this.#changes = new Condition(leader.context.clock);
    if (leader.leadership.state.scheduledMessages > 0) this.#next = firstTimerAt(0);
    leader.leadership.addListener(this);
    inBackground(this.#run(), leader.context.halt);
  }

  /** No check that waits for a producer lies before this. Null if none waits. */
  get firstParked(): TimerPosition | null {
    let first: TimerPosition | null = null;
    for (const timer of this.#parked.values()) if (first === null || isBefore(timer, first)) first = timer;
    return first;
  }

  onTimerSet(timer: TimerPosition): void {
    if (this.#next !== null && !isBefore(timer, this.#next)) return;
    this.#next = timer;
    this.#changes.notifyAll();
  }

  onLeadershipEnd(): void {
    this.#changes.notifyAll();
  }

  async #run(): Promise<void> {
    const { leadership } = this.#leader;
    while (!leadership.ended) {
      const next = this.#next;
      const waitMs = (next?.dueAtMs ?? Infinity) - leadership.wallMs;
      if (next !== null && waitMs <= 0) {
        await this.#round(next);
        continue;
      }
      if (leadership.state.scheduledMessages === 0) this.#parked.clear();
      const answerable = [...this.#parked.values()].find((checkKey) => this.#checkTargets.hasTarget(checkKey));
      const idle = (next?.dueAtMs ?? NEVER_MS) >= NEVER_MS && this.#parked.size === 0;
      const sleepMs = idle ? Infinity : Math.min(LONGEST_SLEEP_MS, waitMs);
      if (answerable !== undefined) await this.#revisit(answerable);
      else await this.#changes.until(() => leadership.ended || this.#next !== next, sleepMs);
    }
  }

  async #round(from: TimerPosition): Promise<void> {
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
    if (this.#next !== null || this.#parked.size > 0 || leadership.ended || leadership.state.scheduledMessages === 0)
      return;
    await reader.withIndex(() => Promise.reject(new IndexCorrupted("held messages have lost their timers")));
  }

  async #revisit(from: TimerPosition & CheckKey): Promise<void> {
    const key = keyOf(from);
    this.#parked.delete(key);
    const page = await this.#leader.reader.withFlushedIndex(({ scheduled }) =>
      scheduled.due(from, Infinity, TIMERS_PER_ROUND),
    );
    // The rounds will come to the others, even if the clock has been set back.
    const passed = page.messages.filter((timer) => isBefore(timer, this.#next ?? firstTimerAt(NEVER_MS)));
    const rest = passed.length === page.messages.length ? page.next : null;
    if (rest !== null) this.#parked.set(key, { ...rest, transactionGroup: from.transactionGroup, topic: from.topic });
    await this.#fire(passed.filter((timer) => keyOf(timer) === key));
  }

  async #fire(timers: readonly ScheduledMessage[]): Promise<void> {
    const { reader, locks } = this.#leader;
    const due = timers.filter((scheduled) => !this.#park(scheduled));
    await locks.runExclusive(due.map(lockNameOf), async () => {
      const pending = await discardOrphans(
        this.#leader,
        await reader.withIndex(({ scheduled }) => scheduled.stillPending(due)),
      );
      await release(
        this.#leader,
        pending.filter(({ transactionGroup }) => transactionGroup === ""),
      );
      await this.#check(pending.filter(({ transactionGroup }) => transactionGroup !== ""));
    });
  }

  /** Returns false unless the timer is a check that can be put to nobody now, and there is room to remember that. */
  #park(scheduled: ScheduledMessage): boolean {
    const { transactionGroup: group, checks } = scheduled;
    const { context, leadership } = this.#leader;
    if (group === "" || checks >= context.config.transactions.maxChecks) return false;
    if (leadership.state.topics.get(scheduled.topic, scheduled.topicId) === undefined) return false;
    const first = this.#parked.get(keyOf(scheduled));
    if (this.#checkTargets.hasTarget(scheduled) || (first === undefined && this.#parked.size >= MAX_PARKED))
      return false;
    if (first === undefined || isBefore(scheduled, first)) this.#parked.set(keyOf(scheduled), scheduled);
    return true;
  }

  /** A check counts only if a producer was there to ask, so a transaction outlasts any outage of its application. */
  async #check(transactions: readonly ScheduledMessage[]): Promise<void> {
    const { context, leadership, reader } = this.#leader;
    const { checkEveryMs, maxChecks } = context.config.transactions;
    const asked: ScheduledMessage[] = [];
    const unasked: ScheduledMessage[] = [];
    const spent = transactions.filter(({ checks }) => checks >= maxChecks);
    for (const scheduled of transactions.filter(({ checks }) => checks < maxChecks)) {
      const { topic, queueId, entryIndex, position, checks } = scheduled;
      const target = this.#checkTargets.choose(scheduled, entryIndex + position + checks);
      target?.sendCheck({ topic, queueId, attempt: checks + 1, record: (await reader.scheduled(scheduled)).record });
      if (target !== undefined) asked.push(scheduled);
      else if (!this.#park(scheduled)) unasked.push(scheduled);
    }
    const postpone = async (scheduled: ScheduledMessage[], dueAtMs: number, counted: boolean): Promise<void> => {
      if (scheduled.length > 0)
        await leadership.commit({ $case: "postponeChecks", value: { scheduled, dueAtMs, counted } });
    };
    const nextAtMs = leadership.startOfDelayMs + checkEveryMs;
    await Promise.all([
      postpone(asked, nextAtMs, true),
      postpone(unasked, nextAtMs, false),
      postpone(spent, NEVER_MS, false),
    ]);
    for (const { topic, messageId, transactionGroup: group, checks } of spent) {
      context.log.warn(
        { topic, messageId, group, checks },
        "no check has decided a transaction; it is kept until `ordo admin commitTransaction` or `rollbackTransaction` does",
      );
    }
  }
}

function keyOf({ transactionGroup, topic }: CheckKey): string {
  return `${transactionGroup}/${topic}`;
}

function isBefore(a: TimerPosition, b: TimerPosition): boolean {
  return (a.dueAtMs - b.dueAtMs || a.entryIndex - b.entryIndex || a.position - b.position) < 0;
}
