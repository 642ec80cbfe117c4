import { LIMITS, type ListUndecidedReply, type ListUndecidedRequest, type ScheduledMessage } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";
import { firstTimerAt, NEVER_MS, type TimerPosition } from "../storage/indexes/scheduled-index.js";
import type { TransactionCheckTargets } from "./check-targets.js";
import type { TransactionChecker } from "./transaction-checker.js";

const TIMERS_PER_SCAN = 1024;

/** Finds the transactions that no check will decide: they have used up their checks, or no producer is there to ask. */
export class UndecidedTransactions {
  readonly #leader: LeaderContext;
  readonly #checker: TransactionChecker;
  readonly #targets: TransactionCheckTargets;

  constructor(leader: LeaderContext, checker: TransactionChecker, targets: TransactionCheckTargets) {
    this.#leader = leader;
    this.#checker = checker;
    this.#targets = targets;
  }

  async list(request: Omit<ListUndecidedRequest, "header">): Promise<ListUndecidedReply> {
    const limit = Math.min(request.maxTransactions, LIMITS.foundMessages);
    const reply: ListUndecidedReply = { transactions: [] };
    for await (const message of this.scan(Infinity)) {
      if (reply.transactions.length >= limit) break;
      const { topic, queueId, messageId, transactionGroup: group, checks, storedAtMs = 0, dueAtMs } = message;
      if (topic !== (request.topic || topic) || group !== (request.group || group)) continue;
      reply.transactions.push({ topic, queueId, messageId, group, checks, storedAtMs, exhausted: dueAtMs >= NEVER_MS });
    }
    return reply;
  }

  /**
   * Yields the transactions that have used up their checks, then those with no producer to ask. It reads at most about
   * `maxTimers` timers for each kind.
   */
  async *scan(maxTimers: number): AsyncIterable<ScheduledMessage> {
    const { leadership } = this.#leader;
    if (leadership.state.scheduledMessages === 0) return;
    const isLive = ({ topic, topicId, transactionGroup }: ScheduledMessage): boolean =>
      transactionGroup !== "" && leadership.state.topics.get(topic, topicId) !== undefined;
    for await (const message of this.#timers(firstTimerAt(NEVER_MS), Infinity, maxTimers)) {
      if (isLive(message)) yield message;
    }
    for await (const message of this.#timers(this.#checker.firstDeferred, leadership.wallMs, maxTimers)) {
      if (isLive(message) && !this.#targets.hasTarget(message)) yield message;
    }
  }

  async *#timers(first: TimerPosition | null, dueByMs: number, limit: number): AsyncIterable<ScheduledMessage> {
    const { reader } = this.#leader;
    for (let from = first, seen = 0; from !== null && seen < limit; seen += TIMERS_PER_SCAN) {
      const start: TimerPosition = from;
      const page = await reader.withFlushedIndex(({ scheduled }) => scheduled.due(start, dueByMs, TIMERS_PER_SCAN));
      yield* page.messages;
      from = page.next;
    }
  }
}
