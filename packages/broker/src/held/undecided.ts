/** The transactions that no check will decide: they have used up their checks, or no producer is there to ask. */
import { type Held, LIMITS, type ListUndecidedReply, type ListUndecidedRequest } from "@ordomq/protocol";
import { firstPlaceAt, NEVER_MS, type TimerPlace } from "../indexes/held-index.js";
import type { Office } from "../leader/office.js";

const TIMERS_PER_SCAN = 1024;

/** Those that have used up their checks come first. */
export async function listUndecided(office: Office, request: ListUndecidedRequest): Promise<ListUndecidedReply> {
  const most = Math.min(request.maxTransactions, LIMITS.foundMessages);
  const reply: ListUndecidedReply = { transactions: [] };
  for await (const held of undecided(office, Infinity)) {
    if (reply.transactions.length >= most) break;
    const { topic, queueId, messageId, transactionGroup: group, checks, storedAtMs = 0, dueAtMs } = held;
    if (topic !== (request.topic || topic) || group !== (request.group || group)) continue;
    reply.transactions.push({ topic, queueId, messageId, group, checks, storedAtMs, exhausted: dueAtMs >= NEVER_MS });
  }
  return reply;
}

/** For each of the two kinds, it looks at no more than about `mostTimers`. */
export async function* undecided(office: Office, mostTimers: number): AsyncIterable<Held> {
  const { tenure, timekeeper, checkBacks } = office;
  if (tenure.state.heldMessages === 0) return;
  const isLive = ({ topic, topicId, transactionGroup }: Held): boolean =>
    transactionGroup !== "" && tenure.state.topics.get(topic, topicId) !== undefined;
  for await (const held of timers(office, firstPlaceAt(NEVER_MS), Infinity, mostTimers)) {
    if (isLive(held)) yield held;
  }
  for await (const held of timers(office, timekeeper.firstParked, tenure.wallMs, mostTimers)) {
    if (isLive(held) && !checkBacks.canAsk(held)) yield held;
  }
}

async function* timers({ reader }: Office, first: TimerPlace | null, byMs: number, most: number): AsyncIterable<Held> {
  for (let from = first, seen = 0; from !== null && seen < most; seen += TIMERS_PER_SCAN) {
    const start: TimerPlace = from;
    const page = await reader.withFlushedIndex(({ held }) => held.due(start, byMs, TIMERS_PER_SCAN));
    yield* page.messages;
    from = page.next;
  }
}
