import { Changes, type Held } from "@ordomq/protocol";
import type { TimerPlace } from "../indexes/held-index.js";
import { IndexDamaged } from "../indexes/index-store.js";
import type { Desk } from "../leader/desk.js";
import { inBackground, type Tenant } from "../leader/tenure.js";
import type { CheckBacks } from "./check-backs.js";
import { claimOf, release } from "./release.js";

const TIMERS_PER_ROUND = 256;
/** Timers are due by the wall clock, which can jump while this sleeps. */
const LONGEST_SLEEP_MS = 500;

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

  constructor(desk: Desk, checkBacks: CheckBacks) {
    this.#desk = desk;
    this.#checkBacks = checkBacks;
    this.#changes = new Changes(desk.context.clock);
    if (desk.tenure.state.heldMessages > 0) this.#next = startOf(0);
    desk.tenure.admit(this);
    inBackground(this.#run(), desk.context.halt);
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
      const waitMs = next === null ? Infinity : Math.min(LONGEST_SLEEP_MS, next.dueAtMs - tenure.wallMs);
      if (next !== null && waitMs <= 0) await this.#round(next);
      else await this.#changes.until(() => tenure.ended || this.#next !== next, waitMs);
    }
  }

  async #round(from: TimerPlace): Promise<void> {
    const { tenure, reader, claims } = this.#desk;
    const nowMs = tenure.wallMs;
    this.#next = null;
    const due = await reader.withFlushedIndex(async ({ held }) => {
      const timers = await held.due(from, nowMs, TIMERS_PER_ROUND);
      const [next] =
        timers.length < TIMERS_PER_ROUND ? await held.due(startOf(nowMs + 1), Infinity, 1) : timers.slice(-1);
      if (next !== undefined) this.onTimerSet(next);
      return timers;
    });
    await claims.holding(due.map(claimOf), async () => {
      const pending = await reader.withIndex(({ held }) => held.stillPending(due));
      await release(
        this.#desk,
        pending.filter(({ transactionGroup }) => transactionGroup === ""),
      );
      await this.#check(pending.filter(({ transactionGroup }) => transactionGroup !== ""));
    });
    if (this.#next !== null || tenure.ended || tenure.state.heldMessages === 0) return;
    await reader.withIndex(() => Promise.reject(new IndexDamaged("held messages have lost their timers")));
  }

  /** A check counts only if a producer was there to ask, so a transaction outlasts any outage of its application. */
  async #check(transactions: readonly Held[]): Promise<void> {
    const { context, tenure, reader } = this.#desk;
    const { firstCheckMs, checkEveryMs, maxChecks } = context.config.transactions;
    const read = reader.heldReader();
    const asked: Held[] = [];
    const unasked: Held[] = [];
    const spent = transactions.filter(({ checks }) => checks >= maxChecks);
    for (const held of transactions.filter(({ checks }) => checks < maxChecks)) {
      const { topic, queueId, transactionGroup, entryIndex, position, checks } = held;
      const witness = this.#checkBacks.choose(transactionGroup, entryIndex + position + checks);
      witness?.ask({ topic, queueId, attempt: checks + 1, record: (await read(held)).record });
      (witness === undefined ? unasked : asked).push(held);
    }
    const postpone = async (held: Held[], byMs: number, counted: boolean): Promise<void> => {
      if (held.length === 0) return;
      await tenure.commit({ $case: "postponeChecks", value: { held, dueAtMs: tenure.startOfDelayMs + byMs, counted } });
    };
    await Promise.all([
      postpone(asked, checkEveryMs, true),
      postpone(unasked, Math.min(firstCheckMs, checkEveryMs), false),
    ]);
    if (spent.length === 0) return;
    await tenure.commit({ $case: "discardHeld", value: { held: spent } });
    for (const { topic, messageId, transactionGroup: group, checks } of spent) {
      context.log.warn({ topic, messageId, group, checks }, "no check decided a transaction, so it is rolled back");
    }
  }
}

function startOf(dueAtMs: number): TimerPlace {
  return { dueAtMs, entryIndex: 0, position: 0 };
}

function isBefore(a: TimerPlace, b: TimerPlace): boolean {
  return (a.dueAtMs - b.dueAtMs || a.entryIndex - b.entryIndex || a.position - b.position) < 0;
}
