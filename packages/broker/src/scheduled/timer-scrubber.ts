import { Condition } from "@ordomq/runtime";
import type { LeaderContext } from "../leader/leader-context.js";
import { inBackground, type LeadershipListener } from "../leader/leadership.js";
import { FIRST_SCHEDULED_ID, type ScheduledId } from "../storage/indexes/scheduled-index.js";

const MESSAGES_PER_STEP = 1024;
const STEP_EVERY_MS = 500;

/**
 * Checks, slowly and over and over, that each pending message in the leader's index has a timer. A timer that has
 * vanished from the index fails no checksum, and its message would never come due.
 */
export class TimerScrubber implements LeadershipListener {
  readonly #leader: LeaderContext;
  readonly #changes: Condition;

  constructor(leader: LeaderContext) {
    this.#leader = leader;
    this.#changes = new Condition(leader.context.clock);
    leader.leadership.addListener(this);
    inBackground(this.#run(), leader.context.halt);
  }

  onLeadershipEnd(): void {
    this.#changes.notifyAll();
  }

  async #run(): Promise<void> {
    const { leadership, reader } = this.#leader;
    let from: ScheduledId | null = null;
    while (!(await this.#changes.until(() => leadership.ended, STEP_EVERY_MS))) {
      if (leadership.state.scheduledMessages === 0) continue;
      const start: ScheduledId = from ?? this.#randomStart();
      from = await reader.withIndex(async ({ scheduled }) => {
        const { messages, next } = await scheduled.pendingFrom(start, MESSAGES_PER_STEP);
        await scheduled.verifyTimers(messages);
        return next ?? FIRST_SCHEDULED_ID;
      });
    }
  }

  /** If each leader began at the first message, a group that often changes its leader would never reach the last. */
  #randomStart(): ScheduledId {
    const { random } = this.#leader.context;
    const topics = this.#leader.leadership.state.topics.all();
    return { topicId: topics[Math.floor(random.fraction() * topics.length)]?.id ?? 0, messageId: random.id() };
  }
}
