import type { Admin, FoundMessage } from "@ordomq/client";
import type { EventOf } from "../../history/events.js";
import { oneOf } from "../../util/random.js";
import { valueOf } from "../bodies.js";
import { recordDecision } from "./decisions.js";
import { GROUP, queueNumberOf, sharedKeyOf } from "./features.js";
import type { WorkloadEnv } from "./workload-env.js";
import type { Stored } from "./workload-producers.js";

const deadlineMs = 3000;
/** A reset goes back by at most this many messages. In a run with archives, it goes back far enough to reach them. */
const RECENT = { inLog: 20, archiving: 100 } as const;

/** Performs the admin operations of a feature workload: redrives, dead-lettering, decisions, resets and look-ups. */
export class AdminOps {
  readonly #env: WorkloadEnv;
  readonly #admin: Admin;
  readonly #stored: readonly Stored[];
  #resets = 0;

  constructor(env: WorkloadEnv, admin: Admin, stored: readonly Stored[]) {
    this.#env = env;
    this.#admin = admin;
    this.#stored = stored;
  }

  /** With `draining`, runs only the operations that the consumer group needs in order to catch up. */
  async runOne(draining: boolean): Promise<void> {
    const { adminOp } = this.#env.feature;
    const failed = this.#env.errorHandler(`the admin operation ${adminOp}`, "ALREADY_DECIDED");
    if (adminOp === "redrive") await this.#admin.redrive({ group: GROUP, deadlineMs }).catch(failed);
    else if (adminOp === "dead-letter") await this.#deadLetterFailingMessages().catch(failed);
    else if (adminOp === "decide") await this.#decideTransactions().catch(failed);
    else if (adminOp === undefined || draining || this.#stored.length === 0) return;
    const recent = this.#env.topicRetention.retentionMs === "forever" ? RECENT.archiving : RECENT.inLog;
    const candidates = adminOp === "reset" ? this.#stored.slice(-recent) : this.#stored;
    if (adminOp === "look-up") await this.lookUp(oneOf(() => this.#env.random(), candidates)).catch(failed);
    else if (adminOp === "reset" && this.#env.random() < 0.3)
      await this.#reset(oneOf(() => this.#env.random(), candidates)).catch(failed);
  }

  async lookUp({ topic, value, messageId, queueId, offset }: Stored): Promise<void> {
    const admin = this.#admin;
    const recordFound = (by: EventOf<"found">["by"], found: readonly FoundMessage[], atMs?: number): void => {
      const places = found.map((each) => ({ queue: queueNumberOf(each), offset: each.offset, value: valueOf(each) }));
      this.#env.record({ type: "found", value, by, atMs, places });
    };
    const message = await admin.findMessage({ topic, messageId, deadlineMs });
    recordFound("id", message === null ? [] : [message]);
    recordFound("key", await admin.findMessages({ topic, key: `v${value}`, deadlineMs }));
    const neighbours = await admin.findMessages({ topic, key: sharedKeyOf(value), deadlineMs });
    recordFound(
      "key",
      neighbours.filter((each) => valueOf(each) === value),
    );
    recordFound("offset", await admin.readMessages({ topic, queueId, offset, max: 1, deadlineMs }));
    if (message === null) return;
    recordFound(
      "time",
      await admin.readMessages({ topic, queueId, from: message.storedAtMs, max: 1, deadlineMs }),
      message.storedAtMs,
    );
  }

  async #deadLetterFailingMessages(): Promise<void> {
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
        this.#env,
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
    this.#env.record({ type: "reset", id, toMs: message.storedAtMs });
    const positions = await this.#admin.resetOffset({ group: GROUP, topic, to: message.storedAtMs, deadlineMs });
    this.#env.record({
      type: "wasReset",
      id,
      places: positions.map((each) => ({ queue: queueNumberOf(each), offset: each.offset })),
    });
  }
}
