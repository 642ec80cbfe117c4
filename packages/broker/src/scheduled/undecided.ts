/** The transactions that no check will decide: they have used up their checks, or no producer is there to ask. */
import { LIMITS, type ListUndecidedReply, type ListUndecidedRequest, type ScheduledMessage } from "@ordomq/protocol";
import type { LeaderServices } from "../leader-services.js";
import { firstTimerAt, NEVER_MS, type TimerPosition } from "../storage/indexes/scheduled-index.js";

const TIMERS_PER_SCAN = 1024;

/** Those that have used up their checks come first. */
export async function listUndecided(
  leader: LeaderServices,
  request: ListUndecidedRequest,
): Promise<ListUndecidedReply> {
  const most = Math.min(request.maxTransactions, LIMITS.foundMessages);
  const reply: ListUndecidedReply = { transactions: [] };
  for await (const scheduled of undecided(leader, Infinity)) {
    if (reply.transactions.length >= most) break;
    const { topic, queueId, messageId, transactionGroup: group, checks, storedAtMs = 0, dueAtMs } = scheduled;
    if (topic !== (request.topic || topic) || group !== (request.group || group)) continue;
    reply.transactions.push({ topic, queueId, messageId, group, checks, storedAtMs, exhausted: dueAtMs >= NEVER_MS });
  }
  return reply;
}

/** For each of the two kinds, it looks at no more than about `mostTimers`. */
export async function* undecided(leader: LeaderServices, mostTimers: number): AsyncIterable<ScheduledMessage> {
  const { leadership, scheduler, checkTargets } = leader;
  if (leadership.state.scheduledMessages === 0) return;
  const isLive = ({ topic, topicId, transactionGroup }: ScheduledMessage): boolean =>
    transactionGroup !== "" && leadership.state.topics.get(topic, topicId) !== undefined;
  for await (const scheduled of timers(leader, firstTimerAt(NEVER_MS), Infinity, mostTimers)) {
    if (isLive(scheduled)) yield scheduled;
  }
  for await (const scheduled of timers(leader, scheduler.firstParked, leadership.wallMs, mostTimers)) {
    if (isLive(scheduled) && !checkTargets.hasTarget(scheduled)) yield scheduled;
  }
}

async function* timers(
  { reader }: LeaderServices,
  first: TimerPosition | null,
  byMs: number,
  most: number,
): AsyncIterable<ScheduledMessage> {
  for (let from = first, seen = 0; from !== null && seen < most; seen += TIMERS_PER_SCAN) {
    const start: TimerPosition = from;
    const page = await reader.withFlushedIndex(({ scheduled }) => scheduled.due(start, byMs, TIMERS_PER_SCAN));
    yield* page.messages;
    from = page.next;
  }
}
