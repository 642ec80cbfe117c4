import type { Admin, FoundMessage } from "@ordomq/client";
import type { EventOf } from "../history/events.js";
import { oneOf } from "../random.js";
import { valueOf } from "../workloads/bodies.js";
import { recordDecision } from "./decisions.js";
import { GROUP, queueNumberOf } from "./exercises.js";
import type { Stored } from "./offers.js";
import type { Venue } from "./venue.js";

const deadlineMs = 3000;
const RECENT = 20;

/** Performs the admin operations of a feature workload: redrives, dead-lettering, decisions, resets and look-ups. */
export class Chores {
  readonly #venue: Venue;
  readonly #admin: Admin;
  readonly #stored: readonly Stored[];
  #resets = 0;

  constructor(venue: Venue, admin: Admin, stored: readonly Stored[]) {
    this.#venue = venue;
    this.#admin = admin;
    this.#stored = stored;
  }

  /** With `draining`, runs only the operations that the consumer group needs in order to catch up. */
  async doOne(winding: boolean): Promise<void> {
    const { chore } = this.#venue.exercise;
    const failed = this.#venue.tolerating(`the chore ${chore}`, "ALREADY_DECIDED");
    if (chore === "redrive") await this.#admin.redrive({ group: GROUP, deadlineMs }).catch(failed);
    else if (chore === "dead-letter") await this.#unblock().catch(failed);
    else if (chore === "decide") await this.#decideTransactions().catch(failed);
    else if (chore === undefined || winding || this.#stored.length === 0) return;
    const among = chore === "reset" ? this.#stored.slice(-RECENT) : this.#stored;
    if (chore === "look-up") await this.lookUp(oneOf(() => this.#venue.chance(), among)).catch(failed);
    else if (chore === "reset" && this.#venue.chance() < 0.3)
      await this.#reset(oneOf(() => this.#venue.chance(), among)).catch(failed);
  }

  async lookUp({ topic, value, messageId, queueId, offset }: Stored): Promise<void> {
    const admin = this.#admin;
    const note = (by: EventOf<"found">["by"], found: readonly FoundMessage[], atMs?: number): void => {
      const places = found.map((each) => ({ queue: queueNumberOf(each), offset: each.offset, value: valueOf(each) }));
      this.#venue.record({ type: "found", value, by, atMs, places });
    };
    const message = await admin.findMessage({ topic, messageId, deadlineMs });
    note("id", message === null ? [] : [message]);
    note("key", await admin.findMessages({ topic, key: `v${value}`, deadlineMs }));
    note("offset", await admin.readMessages({ topic, queueId, offset, max: 1, deadlineMs }));
    if (message === null) return;
    note(
      "time",
      await admin.readMessages({ topic, queueId, from: message.storedAtMs, max: 1, deadlineMs }),
      message.storedAtMs,
    );
  }

  async #unblock(): Promise<void> {
    for (const { topic, queueId, failing } of await this.#admin.consumerProgress({ group: GROUP, deadlineMs })) {
      if (failing !== null)
        await this.#admin.deadLetter({ group: GROUP, topic, queueId, offset: failing.offset, deadlineMs });
    }
  }

  async #decideTransactions(): Promise<void> {
    const admin = this.#admin;
    for (const { topic, messageId } of await admin.undecidedTransactions({ deadlineMs })) {
      const which = { topic, messageId, deadlineMs };
      const message = await admin.findMessage(which);
      const value = (message && valueOf(message)) ?? 0;
      const release = value % 5 !== 0;
      await recordDecision(
        this.#venue,
        value,
        release,
        release ? admin.commitTransaction(which) : admin.rollbackTransaction(which),
      );
    }
  }

  async #reset({ topic, messageId }: Stored): Promise<void> {
    const message = await this.#admin.findMessage({ topic, messageId, deadlineMs });
    if (message === null) return;
    const id = this.#resets++;
    this.#venue.record({ type: "reset", id, toMs: message.storedAtMs });
    const positions = await this.#admin.resetOffset({ group: GROUP, topic, to: message.storedAtMs, deadlineMs });
    this.#venue.record({
      type: "wasReset",
      id,
      places: positions.map((each) => ({ queue: queueNumberOf(each), offset: each.offset })),
    });
  }
}
