import { Changes } from "@ordomq/protocol";
import { FIRST_HELD_ID, type HeldId } from "../indexes/held-index.js";
import type { Desk } from "../leader/desk.js";
import { inBackground, type Tenant } from "../leader/tenure.js";
import { claimOf } from "./release.js";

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
    const { tenure } = this.#desk;
    let from = FIRST_HELD_ID;
    while (!(await this.#changes.until(() => tenure.ended, STEP_EVERY_MS))) {
      if (tenure.state.heldMessages > 0) from = (await this.#step(from)) ?? FIRST_HELD_ID;
    }
  }

  async #step(from: HeldId): Promise<HeldId | null> {
    const { reader, claims } = this.#desk;
    const { messages, next } = await reader.withIndex(({ held }) => held.pendingFrom(from, FATES_PER_STEP));
    const timed = new Set((await reader.withIndex(({ held }) => held.stillPending(messages))).map(claimOf));
    // These may only have been decided or postponed since the scan.
    const suspects = messages.filter((each) => !timed.has(claimOf(each)));
    await claims.holding(suspects.map(claimOf), () => reader.withIndex(({ held }) => held.verifyTimers(suspects)));
    return next;
  }
}
