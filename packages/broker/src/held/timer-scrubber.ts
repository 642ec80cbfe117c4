import { Changes } from "@ordomq/protocol";
import { FIRST_HELD_ID, type HeldId } from "../indexes/held-index.js";
import type { Desk } from "../leader/desk.js";
import { inBackground, type Tenant } from "../leader/tenure.js";

const FATES_PER_STEP = 1024;
const STEP_EVERY_MS = 500;

/**
 * Checks, slowly and over and over, that each pending message in the leader's index has a timer. A timer that has
 * vanished from the index fails no checksum, and its message would never come due.
 */
export class TimerScrubber implements Tenant {
  readonly #desk: Desk;
  readonly #changes: Changes;

  constructor(desk: Desk) {
    this.#desk = desk;
    this.#changes = new Changes(desk.context.clock);
    desk.tenure.admit(this);
    inBackground(this.#run(), desk.context.halt);
  }

  onTenureEnd(): void {
    this.#changes.announce();
  }

  async #run(): Promise<void> {
    const { tenure, reader } = this.#desk;
    let from: HeldId | null = null;
    while (!(await this.#changes.until(() => tenure.ended, STEP_EVERY_MS))) {
      if (tenure.state.heldMessages === 0) continue;
      const start: HeldId = from ?? this.#randomStart();
      from = await reader.withIndex(async ({ held }) => {
        const { messages, next } = await held.pendingFrom(start, FATES_PER_STEP);
        await held.verifyTimers(messages);
        return next ?? FIRST_HELD_ID;
      });
    }
  }

  /** If each leader began at the first message, a group that often changes its leader would never reach the last. */
  #randomStart(): HeldId {
    const { random } = this.#desk.context;
    const topics = this.#desk.tenure.state.topics.all();
    return { topicId: topics[Math.floor(random.fraction() * topics.length)]?.id ?? 0, messageId: random.id() };
  }
}
