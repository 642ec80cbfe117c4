/**
 * Checks in the background that each pending message in the leader's index has a timer. A timer that has vanished from
 * the index fails no checksum, and its message would never come due.
 */
import type { LeaderContext } from "../leader/leader-context.js";
import { FIRST_SCHEDULED_ID, type ScheduledId } from "../storage/indexes/scheduled-index.js";

const MESSAGES_PER_STEP = 1024;
const STEP_EVERY_MS = 500;

/** Runs until the leadership ends. */
export async function scrubTimers(leader: LeaderContext): Promise<void> {
  const { leadership, reader } = leader;
  let from: ScheduledId | null = null;
  while (await leadership.sleep(STEP_EVERY_MS)) {
    if (leadership.state.scheduledMessages === 0) continue;
    const start: ScheduledId = from ?? randomStart(leader);
    from = await reader.withIndex(async ({ scheduled }) => {
      const { messages, next } = await scheduled.pendingFrom(start, MESSAGES_PER_STEP);
      await scheduled.verifyTimers(messages);
      return next ?? FIRST_SCHEDULED_ID;
    });
  }
}

/**
 * Picks a random starting point. If each leader began at the first message, a broker group that often changes its
 * leader would never reach the last.
 */
function randomStart({ context: { random }, leadership }: LeaderContext): ScheduledId {
  const topics = leadership.state.topics.all();
  return { topicId: topics[Math.floor(random.fraction() * topics.length)]?.id ?? 0, messageId: random.id() };
}
