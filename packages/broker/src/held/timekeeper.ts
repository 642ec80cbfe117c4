import { Changes, type Held } from "@ordomq/protocol";
import { firstPlaceAt, NEVER_MS, type TimerPlace } from "../indexes/held-index.js";
import { IndexDamaged } from "../indexes/index-store.js";
import type { Desk } from "../leader/desk.js";
import { inBackground, type Tenant } from "../leader/tenure.js";
import type { CheckBacks, Matter } from "./check-backs.js";
import { claimOf, release, withoutOrphans } from "./release.js";

const TIMERS_PER_ROUND = 256;
/** Timers are due by the wall clock, which can jump while this sleeps. */
const LONGEST_SLEEP_MS = 500;
const MAX_PARKED = 10_000;

/**
 * Releases delayed messages when they are due, and checks back on transactions. It keeps no timer in memory: only where
 * in the index the next one may be.
 */
export class Timekeeper implements Tenant {
  readonly #desk: Desk;
  readonly #checkBacks: CheckBacks;
  readonly #changes: Changes;
  /** No timer lies before this, and null means that there is none. Fired ones leave traces that a scan would wade through. */
  #next: TimerPlace | null = null;
  /** For each producer group and topic with nobody to ask: the first timer passed over. Waiting so writes nothing. */
  readonly #parked = new Map<string, TimerPlace & Matter>();

  constructor(desk: Desk, checkBacks: CheckBacks) {
    this.#desk = desk;
    this.#checkBacks = checkBacks;
    this.#changes = new Changes(desk.context.clock);
    if (desk.tenure.state.heldMessages > 0) this.#next = firstPlaceAt(0);
    desk.tenure.admit(this);
    inBackground(this.#run(), desk.context.halt);
  }

  /** No check that waits for a producer lies before this. Null if none waits. */
  get firstParked(): TimerPlace | null {
    let first: TimerPlace | null = null;
    for (const timer of this.#parked.values()) if (first === null || isBefore(timer, first)) first = timer;
    return first;
  }

  onTimerSet(timer: TimerPlace): void {
    if (this.#next !== null && !isBefore(timer, this.#next)) return;
    this.#next = timer;
    this.#changes.announce();
  }

  onTenureEnd(): void {
    this.#changes.announce();
  }

  async #run(): Promise<void> {
    const { tenure } = this.#desk;
    while (!tenure.ended) {
      const next = this.#next;
      const waitMs = (next?.dueAtMs ?? Infinity) - tenure.wallMs;
      if (next !== null && waitMs <= 0) {
        await this.#round(next);
        continue;
      }
      if (tenure.state.heldMessages === 0) this.#parked.clear();
      const answerable = [...this.#parked.values()].find((matter) => this.#checkBacks.canAsk(matter));
      const idle = (next?.dueAtMs ?? NEVER_MS) >= NEVER_MS && this.#parked.size === 0;
      const sleepMs = idle ? Infinity : Math.min(LONGEST_SLEEP_MS, waitMs);
      if (answerable !== undefined) await this.#revisit(answerable);
      else await this.#changes.until(() => tenure.ended || this.#next !== next, sleepMs);
    }
  }

  async #round(from: TimerPlace): Promise<void> {
    const { tenure, reader } = this.#desk;
    const nowMs = tenure.wallMs;
    this.#next = null;
    const due = await reader.withFlushedIndex(async ({ held }) => {
      const timers = await held.due(from, nowMs, TIMERS_PER_ROUND);
      const [next] = (await held.due(timers.next ?? firstPlaceAt(nowMs + 1), Infinity, 1)).messages;
      if (next !== undefined) this.onTimerSet(next);
      return timers.messages;
    });
    await this.#fire(due);
    if (this.#next !== null || this.#parked.size > 0 || tenure.ended || tenure.state.heldMessages === 0) return;
    await reader.withIndex(() => Promise.reject(new IndexDamaged("held messages have lost their timers")));
  }

  async #revisit(from: TimerPlace & Matter): Promise<void> {
    const key = keyOf(from);
    this.#parked.delete(key);
    const page = await this.#desk.reader.withFlushedIndex(({ held }) => held.due(from, Infinity, TIMERS_PER_ROUND));
    // The rounds will come to the others, even if the clock has been set back.
    const passed = page.messages.filter((timer) => isBefore(timer, this.#next ?? firstPlaceAt(NEVER_MS)));
    const rest = passed.length === page.messages.length ? page.next : null;
    if (rest !== null) this.#parked.set(key, { ...rest, transactionGroup: from.transactionGroup, topic: from.topic });
    await this.#fire(passed.filter((timer) => keyOf(timer) === key));
  }

  async #fire(timers: readonly Held[]): Promise<void> {
    const { reader, claims } = this.#desk;
    const due = timers.filter((held) => !this.#park(held));
    await claims.holding(due.map(claimOf), async () => {
      const pending = await withoutOrphans(this.#desk, await reader.withIndex(({ held }) => held.stillPending(due)));
      await release(
        this.#desk,
        pending.filter(({ transactionGroup }) => transactionGroup === ""),
      );
      await this.#check(pending.filter(({ transactionGroup }) => transactionGroup !== ""));
    });
  }

  /** Returns false unless the timer is a check that can be put to nobody now, and there is room to remember that. */
  #park(held: Held): boolean {
    const { transactionGroup: group, checks } = held;
    const { context, tenure } = this.#desk;
    if (group === "" || checks >= context.config.transactions.maxChecks) return false;
    if (tenure.state.topics.get(held.topic, held.topicId) === undefined) return false;
    const first = this.#parked.get(keyOf(held));
    if (this.#checkBacks.canAsk(held) || (first === undefined && this.#parked.size >= MAX_PARKED)) return false;
    if (first === undefined || isBefore(held, first)) this.#parked.set(keyOf(held), held);
    return true;
  }

  /** A check counts only if a producer was there to ask, so a transaction outlasts any outage of its application. */
  async #check(transactions: readonly Held[]): Promise<void> {
    const { context, tenure, reader } = this.#desk;
    const { checkEveryMs, maxChecks } = context.config.transactions;
    const asked: Held[] = [];
    const unasked: Held[] = [];
    const spent = transactions.filter(({ checks }) => checks >= maxChecks);
    for (const held of transactions.filter(({ checks }) => checks < maxChecks)) {
      const { topic, queueId, entryIndex, position, checks } = held;
      const witness = this.#checkBacks.choose(held, entryIndex + position + checks);
      witness?.ask({ topic, queueId, attempt: checks + 1, record: (await reader.held(held)).record });
      if (witness !== undefined) asked.push(held);
      else if (!this.#park(held)) unasked.push(held);
    }
    const postpone = async (held: Held[], dueAtMs: number, counted: boolean): Promise<void> => {
      if (held.length > 0) await tenure.commit({ $case: "postponeChecks", value: { held, dueAtMs, counted } });
    };
    const nextAtMs = tenure.startOfDelayMs + checkEveryMs;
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

function keyOf({ transactionGroup, topic }: Matter): string {
  return `${transactionGroup}/${topic}`;
}

function isBefore(a: TimerPlace, b: TimerPlace): boolean {
  return (a.dueAtMs - b.dueAtMs || a.entryIndex - b.entryIndex || a.position - b.position) < 0;
}
