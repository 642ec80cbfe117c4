import { LIMITS, OrdoError, type PullReply } from "@ordomq/protocol";
import type { LeaderContext } from "../../leader/leader-context.js";
import { type ClientView, currentView, RETRY_QUEUE } from "../../state/client-view.js";
import type { StateEvent } from "../../state/observer.js";
import { LookupLimiter } from "../../storage/lookup-limiter.js";
import type { PullLimit } from "../fetch/fetch-reader.js";
import { type Commits, isLockedByOther } from "./commits.js";
import type { Fences } from "./fences.js";
import { MAX_WAIT_MS } from "./group-watch.js";
import { PullGates } from "./pull-gates.js";
import { filterFor, nextRun, type Pull, type PullTarget, targetOf } from "./pull-plan.js";
import { QueueReads } from "./queue-reads.js";
import { RetryQueues } from "./retry-queues.js";
import { Wakeups } from "./wakeups.js";

/** The limits on the pulls that are open at once, and on those that gather a reply. */
const MAX_OPEN = { calls: 100_000, reading: 8 } as const;
/** A pull with a filter looks no further ahead than this many offsets. */
const MAX_SPAN = 20_000;
/** A pull waits this long for an archive, even if it would not wait for new messages. */
const ARCHIVE_WAIT_MS = 1000;
/** The work of looking at a pull's queue, in the scheduler's units. */
const WORK = 20;

/** What one look at the queue gives: a part of the reply, or the reason to look again. */
type Attempt = (Partial<PullReply> & Pick<PullReply, "nextOffset">) | "changed" | "nothing" | "archive";

/** Answers the long polls of client-assigned consumer groups. Each consumer group is one client of the scheduler. */
export class Pulls {
  readonly gates: PullGates;
  readonly #leader: LeaderContext;
  readonly #commits: Commits;
  readonly #fences: Fences;
  readonly #wakeups: Wakeups;
  readonly #retries: RetryQueues;
  readonly #reads: QueueReads;
  readonly #limiter = new LookupLimiter(MAX_OPEN.reading, MAX_OPEN.calls);
  /** The keys of the queues in which a pull has lately needed an archive. */
  readonly #awaitingArchives = new Set<string>();
  #open = 0;

  constructor(leader: LeaderContext, commits: Commits, fences: Fences) {
    this.#leader = leader;
    this.#commits = commits;
    this.#fences = fences;
    this.#wakeups = new Wakeups(leader);
    this.#retries = new RetryQueues(leader);
    this.gates = new PullGates(leader, (topic, queueId) => this.#wakeups.wake(keyOfQueue({ topic, queueId })));
    this.#reads = new QueueReads(leader, () => {
      for (const key of this.#awaitingArchives) this.#wakeups.wake(key);
      this.#awaitingArchives.clear();
    });
  }

  /** `check` runs before each look at the queue, and may throw. */
  async pull(pull: Pull, check: () => Promise<void>): Promise<PullReply> {
    const { context, scheduler } = this.#leader;
    const { group, topic, offset: nextOffset = 0 } = pull;
    if (this.#open >= MAX_OPEN.calls)
      throw new OrdoError("LIMIT_EXCEEDED", `a broker group holds at most ${MAX_OPEN.calls} pulls at once`);
    const beganAtMs = context.clock.now();
    const keys = topic === RETRY_QUEUE ? [`retries/${group}`] : [keyOfQueue(pull), `topic/${topic}`];
    const waiter = this.#wakeups.open([...keys, `group/${group}`]);
    this.#open++;
    try {
      for (let { commitOffset } = pull; ; commitOffset = undefined) {
        await scheduler.turn("consume", group, WORK);
        await check();
        const target = targetOf(this.#leader, pull);
        const attempt = await this.#attempt(pull, target, commitOffset);
        if (attempt === "changed") continue;
        const waitMs = Math.min(MAX_WAIT_MS, Math.max(pull.waitMs, attempt === "archive" ? ARCHIVE_WAIT_MS : 0));
        const leftMs = beganAtMs + waitMs - context.clock.now();
        if (typeof attempt !== "string" || leftMs <= 0) {
          const { start, end } = target;
          const found = typeof attempt === "string" ? {} : attempt;
          return { outcome: "pulled", deliveries: [], retries: [], nextOffset, start, end, ...found };
        }
        const fills = topic === RETRY_QUEUE && target.view !== undefined && !isLockedByOther(target.view, pull.client);
        await waiter.wait(Math.min(leftMs, fills ? this.#retries.idleMs(group) : Infinity));
      }
    } finally {
      this.#open--;
      waiter.close();
    }
  }

  /** Called in the middle of applying an entry. */
  onEvent(event: StateEvent): void {
    if (event.kind === "stored") {
      if (this.#open > 0) this.#wakeups.wake(keyOfQueue(event.queue));
    } else if (event.kind === "clientsReset") {
      this.#wakeups.wake(`group/${event.reset.group}`);
    } else if (event.kind === "clientGroupChanged") {
      if (event.part !== "members")
        this.#wakeups.wake(`${event.part === "retries" ? "retries" : "group"}/${event.group}`);
    } else if (event.kind === "retryScheduled" || event.kind === "inFlightChanged") {
      const dueAtMs = event.kind === "retryScheduled" ? event.dueAtMs : 0;
      if (this.#retries.onScheduled(event.group, dueAtMs)) this.#wakeups.wake(`retries/${event.group}`);
    } else if (event.kind === "clocksSetBack") {
      this.#retries.onClocksSetBack();
    }
  }

  onTopicChanged(topic: string): void {
    this.#wakeups.wake(`topic/${topic}`);
  }

  async #attempt(
    pull: Pull,
    { view, start, end, restart }: PullTarget,
    commitOffset: number | undefined,
  ): Promise<Attempt> {
    const { offset = -1, client } = pull;
    const moved = { outcome: "moved", nextOffset: restart } as const;
    if (offset < 0 || offset > end) return moved;
    // The retry queue begins at its committed offset, which the queue's last consumer may have raised since.
    if (offset < start) return pull.topic === RETRY_QUEUE ? { nextOffset: start } : moved;
    if (view !== undefined) {
      if (isLockedByOther(view, client)) return "nothing";
      if (!this.#fences.admits(view, client.connectionId))
        return (await this.#fences.pass(view, client.connectionId, offset)) ? "changed" : moved;
      this.#fences.onPulled(view, offset);
      const commit = view.client.unplaced ? offset : commitOffset;
      if (commit !== undefined) this.#commits.add(view, client, commit);
      if (view.client.unplaced) await this.#commits.flush(view);
    }
    const limit = { messages: Math.min(pull.maxMessages, LIMITS.popMessages), bytes: pull.maxBytes || Infinity };
    const attempt = await (pull.topic === RETRY_QUEUE
      ? this.#readRetries(view, offset, limit)
      : this.#readQueue(pull, view, { offset, end }, limit));
    if (view === undefined || typeof attempt === "string") return attempt;
    if (currentView(this.#leader.leadership.state, view.ref) === undefined) return "changed";
    this.#fences.onPulled(view, attempt.nextOffset);
    return attempt;
  }

  async #readRetries(view: ClientView | undefined, offset: number, limit: PullLimit): Promise<Attempt> {
    if (view === undefined) return "nothing";
    if (offset < view.end) return this.#limiter.run((before) => this.#retries.read(view, offset, limit, before));
    if (this.#retries.idleMs(view.ref.group) > 0) return "nothing";
    await this.#retries.fill(view.ref.group);
    return "changed";
  }

  async #readQueue(
    pull: Pull,
    view: ClientView | undefined,
    { offset, end }: { readonly offset: number; readonly end: number },
    limit: PullLimit,
  ): Promise<Attempt> {
    const { leadership, reader } = this.#leader;
    const filter = filterFor(leadership.state, pull);
    if (typeof filter === "string") return { outcome: filter, nextOffset: offset };
    const span = filter.sql === "" && ["", "*"].includes(filter.tags) ? limit.messages : MAX_SPAN;
    const gate = view === undefined || offset === end ? Infinity : this.gates.limitOf(view);
    const run = nextRun(view?.queue, offset, Math.min(end, gate, offset + span));
    if (run.from >= run.to) return run.from > offset ? { nextOffset: run.from } : "nothing";
    const isArchived = run.from < reader.logStartOf(reader.queue(pull.topic, pull.queueId));
    const read = await this.#limiter.run(() => {
      if (isArchived) this.#awaitingArchives.add(keyOfQueue(pull));
      return this.#reads.read(pull, filter, run, limit);
    });
    if (read === null) return isArchived ? "archive" : "changed";
    return read;
  }
}

function keyOfQueue({ topic, queueId }: { readonly topic: string; readonly queueId: number }): string {
  return `queue/${topic}/${queueId}`;
}
