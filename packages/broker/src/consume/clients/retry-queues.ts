import { type DueRetry, type PulledRetry, withOwnMemory } from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import { MAX_RETRY_ENTRIES } from "../../state/client-commands.js";
import type { RetryQueue } from "../../state/client-groups.js";
import { type ClientView, retryAt } from "../../state/client-view.js";
import { attemptsOf, delayMsOf, dueAtMsOf } from "../../state/message-state.js";
import { subscriptionKey } from "../../stats.js";
import type { BeforeArchiveRead } from "../../storage/lookup-limiter.js";
import { nullIfDeleted } from "../../storage/message-reader.js";
import { mayNeedArchive, readMessage } from "../dispatch/read-message.js";
import { type PullLimit, replyBytes } from "../fetch/fetch-reader.js";

/** A search looks at all the pending messages of a consumer group, so it runs no more often than this. */
const SEARCH_INTERVAL_MS = 100;
/** A retry that seems to have begun this far in the future was scheduled before the clocks were set back. */
const CLOCK_STEP_MS = 10_000;
/** The work of each part of a search and of a read, in the scheduler's units. */
const WORK = { queue: 2, pending: 0.2, read: 50 } as const;

interface Schedule {
  /** No message that the retry queue lacks is due before this wall time. */
  dueAtMs: number;
  searchedAtMs: number;
  searching: boolean;
}

/** Fills the retry queues of client-assigned consumer groups, and reads them. Only a pull fills one. */
export class RetryQueues {
  readonly #leader: LeaderContext;
  readonly #schedules = new WeakMap<RetryQueue, Schedule>();

  constructor(leader: LeaderContext) {
    this.#leader = leader;
  }

  /** Returns whether the consumer group's waiting pulls must look again sooner than they meant to. */
  onScheduled(group: string, dueAtMs: number): boolean {
    const schedule = this.#scheduleOf(group);
    if (schedule === undefined || dueAtMs >= schedule.dueAtMs) return false;
    schedule.dueAtMs = dueAtMs;
    return true;
  }

  onClocksSetBack(): void {
    for (const { name } of this.#leader.leadership.state.clientGroups.all()) this.onScheduled(name, 0);
  }

  /** How long until `fill` has something to do. */
  idleMs(group: string): number {
    const { leadership, context } = this.#leader;
    const schedule = this.#scheduleOf(group);
    if (schedule === undefined || this.#roomIn(group) <= 0) return Infinity;
    if (schedule.searching) return SEARCH_INTERVAL_MS;
    return Math.max(
      0,
      schedule.dueAtMs - leadership.wallMs,
      schedule.searchedAtMs + SEARCH_INTERVAL_MS - context.clock.now(),
    );
  }

  /** Appends the consumer group's due messages to its retry queue. */
  async fill(group: string): Promise<void> {
    const { leadership, context } = this.#leader;
    const schedule = this.#scheduleOf(group);
    if (schedule === undefined) return;
    Object.assign(schedule, { dueAtMs: Infinity, searchedAtMs: context.clock.now(), searching: true });
    const due = (await this.#search(group, schedule)).toSorted((a, b) => a.dueAtMs - b.dueAtMs);
    const retries = due.slice(0, this.#roomIn(group));
    if (retries.length < due.length) schedule.dueAtMs = 0;
    if (retries.length > 0) await leadership.commit({ $case: "listRetries", value: { group, retries } });
    schedule.searching = false;
  }

  /** Reads on from `offset`, and passes over the entries that have been finished or sent back again. */
  async read(
    { ref: { group }, end }: ClientView,
    offset: number,
    limit: PullLimit,
    beforeArchiveRead: BeforeArchiveRead,
  ): Promise<{ retries: PulledRetry[]; nextOffset: number }> {
    const { leadership, reader, scheduler, context } = this.#leader;
    const maxBytes = replyBytes(scheduler, limit);
    const retries: PulledRetry[] = [];
    let [retryOffset, bytes] = [offset, 0];
    for (; retryOffset < end && retries.length < limit.messages && bytes < maxBytes; retryOffset++) {
      const retry = retryAt(leadership.state, group, retryOffset);
      if (retry === undefined) continue;
      const { topic, queueId, queue } = retry;
      if (mayNeedArchive(reader, topic, retry)) {
        // A read that may fail comes first in its reply, so that it holds up no retry before it.
        if (retries.length > 0) break;
        beforeArchiveRead();
      }
      const [attempt, redriven] = [attemptsOf(queue.pending.get(retry.offset)) + 1, queue.isRedriven(retry.offset)];
      await scheduler.turn("consume", this, WORK.read);
      const slice = await readMessage(reader, { group, topic, instance: "" }, retry).catch(nullIfDeleted);
      if (slice === null) continue;
      const delivery = { ...slice, records: withOwnMemory(slice.records), attempt, redriven };
      retries.push({ retryOffset, topic, queueId, delivery });
      bytes += slice.records.length;
      context.stats.delivered.add(subscriptionKey({ group, topic }), 1);
    }
    return { retries, nextOffset: retryOffset };
  }

  /** Returns the due messages that the retry queue lacks, up to a bound, and tells the schedule of the others. */
  async #search(group: string, schedule: Schedule): Promise<DueRetry[]> {
    const { leadership, scheduler } = this.#leader;
    const due: DueRetry[] = [];
    for (const { topic, queues } of leadership.state.subscriptions.ofGroup(group)) {
      for (const [queueId, { client, pending }] of queues.entries()) {
        if (client === undefined || pending.size === client.retryOffsets.size) continue;
        await scheduler.turn("consume", this, WORK.queue + WORK.pending * pending.size);
        const { wallMs } = leadership;
        for (const [offset, state] of pending) {
          if (client.retryOffsets.has(offset)) continue;
          const dueAtMs = dueAtMsOf(state);
          const isDue = dueAtMs <= wallMs || dueAtMs - delayMsOf(state) > wallMs + CLOCK_STEP_MS;
          if (isDue && due.length < MAX_RETRY_ENTRIES) due.push({ message: { topic, queueId, offset }, dueAtMs });
          else schedule.dueAtMs = Math.min(schedule.dueAtMs, isDue ? 0 : dueAtMs);
        }
      }
    }
    return due;
  }

  #roomIn(group: string): number {
    return MAX_RETRY_ENTRIES - (this.#leader.leadership.state.clientGroups.get(group)?.retries.entries.length ?? 0);
  }

  #scheduleOf(group: string): Schedule | undefined {
    const retries = this.#leader.leadership.state.clientGroups.get(group)?.retries;
    if (retries === undefined) return undefined;
    const schedule = this.#schedules.get(retries) ?? { dueAtMs: 0, searchedAtMs: -Infinity, searching: false };
    this.#schedules.set(retries, schedule);
    return schedule;
  }
}
