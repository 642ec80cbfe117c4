import type { Admin, FoundMessage } from "@ordomq/client";
import { deadLetterTopic } from "@ordomq/protocol";
import { eventually, sleep } from "../waiting.js";
import { valueOf } from "../workloads/bodies.js";
import { Audience } from "./audience.js";
import { Chores } from "./chores.js";
import {
  FOREVER_MS,
  GROUP,
  orderingOf,
  queueNumbered,
  queueNumberOf,
  QUEUES_PER_TOPIC,
  RETRY_DELAY_MS,
  TOPICS,
} from "./exercises.js";
import { Offers } from "./offers.js";
import type { Venue } from "./venue.js";

/** The mean interval of each kind of action. */
const EVERY_MS = { send: 40, producerRestart: 2500, consumerChurn: 1500, chore: 300 } as const;
/** How long a scheduled message can take to come due, or to get its transaction check. */
const QUIET_MS = 2000;
const LOOKED_UP_AT_THE_END = 10;

/** Runs the workload of one feature during the faults, and afterwards records the whole content of its topics. */
export class Drill {
  readonly #venue: Venue;
  readonly #admin: Admin;
  readonly #offers: Offers;
  readonly #audience: Audience;
  readonly #chores: Chores;
  readonly #loops: Promise<unknown>[] = [];
  #stopped = false;

  private constructor(venue: Venue, admin: Admin) {
    this.#venue = venue;
    this.#admin = admin;
    this.#offers = new Offers(venue);
    this.#audience = new Audience(venue);
    this.#chores = new Chores(venue, admin, this.#offers.stored);
  }

  /** Creates the topics and starts the clients. Call it before the first fault. */
  static async start(venue: Venue): Promise<Drill> {
    const { admin } = await venue.spawn().client;
    const { exercise, environment } = venue;
    const order = exercise.defaults ? "strict" : "normal";
    for (const topic of TOPICS)
      await admin.createTopic({ topic, order, queues: QUEUES_PER_TOPIC, deadlineMs: FOREVER_MS });
    const drill = new Drill(venue, admin);
    venue.record({
      type: "exercise",
      audiences: [...drill.#audience.names],
      ordering: orderingOf(exercise),
      maxRetries: exercise.push?.maxRetries ?? null,
      retryDelayMs: exercise.pull ? 0 : RETRY_DELAY_MS,
      strict: exercise.defaults,
    });
    if (exercise.defaults) {
      drill.#offers.sendOne();
      await eventually(environment.clock, FOREVER_MS, () => drill.#offers.settled);
    }
    await drill.#audience.start();
    drill.#repeat(EVERY_MS.send, () => drill.#offers.sendOne());
    // A new producer has no blocked keys, so frequent restarts would hide one that stays blocked.
    drill.#repeat(EVERY_MS.producerRestart * (exercise.sends === "repeats" ? 3 : 1), () => drill.#offers.restart());
    drill.#repeat(EVERY_MS.consumerChurn, () => drill.#audience.churn());
    drill.#repeat(EVERY_MS.chore, () => drill.#chores.doOne(false));
    return drill;
  }

  stop(): void {
    this.#stopped = true;
  }

  /** Waits for the consumers to catch up, and records the topics' content. The broker group must be healthy. */
  async audit(patienceMs: number): Promise<void> {
    const { record, environment } = this.#venue;
    const { clock } = environment;
    let loopsEnded = false;
    void Promise.all(this.#loops).then(() => (loopsEnded = true));
    const stalled = (what: string): void =>
      record({ type: "trouble", kind: "no progress", detail: `in the exercise, ${what}` });
    if (!(await eventually(clock, patienceMs, () => loopsEnded && this.#offers.settled)))
      return stalled("calls stayed unanswered");
    if (this.#venue.exercise.chore === "look-up") await this.#offers.sendTimed(LOOKED_UP_AT_THE_END / 2);
    // The checkers report any scheduled message that is still undecided after this wait.
    await eventually(clock, patienceMs, () => this.#heldAreDecided());
    await sleep(clock, QUIET_MS);
    let lagging = "";
    const caughtUp = async (): Promise<boolean> => {
      const before = await this.#admin.consumerProgress({ group: GROUP });
      await this.#chores.doOne(true);
      const after = await this.#admin.consumerProgress({ group: GROUP });
      lagging = JSON.stringify([...before, ...after].find(({ lag }) => lag > 0)) ?? "";
      if (lagging !== "") return false;
      for (const { topic, queueId, brokerOffset } of after) ends.set(queueNumberOf({ topic, queueId }), brokerOffset);
      return true;
    };
    const ends = new Map<number, number>();
    if (!(await eventually(clock, patienceMs, caughtUp))) return stalled(`the consumers did not catch up: ${lagging}`);
    await this.#recordContent(ends);
    for (const stored of this.#offers.stored.filter(({ offset }) => offset >= 0).slice(-LOOKED_UP_AT_THE_END))
      await this.#chores.lookUp(stored);
    record({ type: "audited" });
  }

  close(): void {
    this.stop();
    this.#venue.close();
  }

  #repeat(everyMs: number, action: () => Promise<void> | void): void {
    const { clock } = this.#venue.environment;
    const loop = async (): Promise<void> => {
      for (;;) {
        await sleep(clock, 2 * everyMs * this.#venue.chance());
        if (this.#stopped) return;
        await action();
      }
    };
    this.#loops.push(loop().catch(this.#venue.tolerating("the exercise")));
  }

  /** Whether the last scheduled messages are decided. Each one that is decided is removed from `stored`. */
  async #heldAreDecided(): Promise<boolean> {
    const { stored } = this.#offers;
    if (this.#venue.exercise.chore === "decide") await this.#chores.doOne(true);
    for (let last = stored.at(-1); last !== undefined && last.offset < 0; last = stored.at(-1)) {
      const found = await this.#admin.findMessage({ topic: last.topic, messageId: last.messageId });
      if (found?.state === "delayed" || found?.state === "prepared") return false;
      stored.pop();
    }
    return true;
  }

  async #recordContent(ends: ReadonlyMap<number, number>): Promise<void> {
    const { record } = this.#venue;
    for (const [queue, end] of ends) {
      for await (const message of this.#read(queueNumbered(queue))) {
        const { offset, storedAtMs } = message;
        if (offset < end) record({ type: "content", queue, offset, value: valueOf(message), storedAtMs });
      }
    }
    for await (const { origin, ...letter } of this.#read({ topic: deadLetterTopic(GROUP), queueId: 0 })) {
      if (origin === undefined) continue;
      record({
        type: "deadLetter",
        queue: queueNumberOf(origin),
        offset: origin.offset,
        value: valueOf(letter),
        attempts: origin.attempts,
      });
    }
  }

  async *#read(queue: { topic: string; queueId: number }): AsyncIterable<FoundMessage> {
    for (let offset = 0; ;) {
      const messages = await this.#admin.readMessages({ ...queue, offset, max: 1000 });
      if (messages.length === 0) return;
      offset += messages.length;
      yield* messages;
    }
  }
}
