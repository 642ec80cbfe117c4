/** Implements the sends of the feature workloads: keyed, delayed, transactional, deduplicated and batched. */
import { OrdoError, type OutgoingMessage, type Producer, type Receipt, type Verdict } from "@ordomq/client";
import type { EventOf } from "../../history/events.js";
import { oneOf } from "../../util/random.js";
import { sleep } from "../../util/waiting.js";
import { bodyOf, valueOf } from "../bodies.js";
import type { CrashableClient } from "./crashable-client.js";
import { recordDecision } from "./decisions.js";
import {
  GROUP,
  isWanted,
  LONG_TIMEOUT_MS,
  queueNumbered,
  queueNumberOf,
  QUEUES_PER_TOPIC,
  sharedKeyOf,
  TOPICS,
} from "./features.js";
import { type Attempt, RetryingSender, STYLES } from "./retrying-sender.js";
import type { WorkloadEnv } from "./workload-env.js";

const BODY_BYTES = 40;
const KEYS = 6;
const MAX_DELAY_MS = 1500;
const RESENT_AFTER_RESTART = 8;
/** A repeated decision comes up to this long after the first, whose entry may have left the log by then. */
const MAX_REPEAT_MS = 2400;
const BURST = { chance: 0.1, sends: 6 } as const;

type Details = Partial<Pick<EventOf<"offer">, "dueAtMs" | "half" | "batch" | "queue" | "sentAtMs">>;

export interface Stored extends Receipt {
  readonly topic: string;
  readonly value: number;
}

/** Runs the producer of a feature workload, as an application that crashes from time to time and is restarted. */
export class WorkloadProducers {
  /** Every receipt. Those of scheduled messages have a negative offset. */
  readonly stored: Stored[] = [];
  readonly #env: WorkloadEnv;
  #app: CrashableClient;
  #producer: Promise<Producer>;
  #unanswered = new Set<Promise<unknown>>();
  #nextValue = 1;
  /** One for each key, if the workload retries its failed sends. */
  readonly #retriers: readonly RetryingSender[];

  constructor(env: WorkloadEnv) {
    this.#env = env;
    const keys = env.feature.sends === "repeats" ? KEYS : 0;
    this.#retriers = [...STYLES, ...STYLES]
      .slice(0, keys)
      .map((style, key) => new RetryingSender(key, KEYS, style, () => env.random()));
    this.#app = env.spawn();
    this.#producer = this.#open();
  }

  get idle(): boolean {
    return this.#unanswered.size === 0;
  }

  /** Now and then several sends go out in one turn, so that they share a frame and a log entry. */
  sendSome(): void {
    const count = this.#env.random() < BURST.chance ? BURST.sends : 1;
    for (let i = 0; i < count; i++) this.sendOne();
  }

  sendOne(): void {
    const kind = this.#env.feature.sends;
    const { clock } = this.#app.environment;
    if (kind === "repeats") {
      const retrier = oneOf(() => this.#env.random(), this.#retriers);
      return this.#track((producer) => retrier.sendMore(this.#attemptBy(producer), clock));
    }
    const first = this.#nextValue;
    const count = kind === "batches" ? 1 + Math.floor(this.#env.random() * 5) : 1;
    this.#nextValue += count;
    this.#track((producer) => {
      if (kind === "batches") return this.#sendBatch(producer, first, count);
      if (kind === "delayed") return this.#sendDelayed(producer, first);
      return kind === "transactions" ? this.#transact(producer, first) : this.#send(producer, first);
    });
  }

  /** Sends messages whose timestamps are checked. The broker group must be healthy, and its clocks right. */
  async sendTimed(count: number): Promise<void> {
    const { clock } = this.#app.environment;
    for (let i = 0; i < count; i++) {
      await sleep(clock, 200);
      const value = this.#nextValue++;
      const message = this.#message(value, { sentAtMs: clock.wallNow() });
      await this.#send(await this.#producer, value, message).catch(
        this.#env.errorHandler("a send of the feature workload"),
      );
    }
  }

  /**
   * Crashes and restarts the producer. With dedup keys it sends the last few messages again, since it cannot tell how
   * far its predecessor got.
   */
  restart(): void {
    this.#app.kill();
    this.#app = this.#env.spawn();
    this.#unanswered = new Set();
    this.#producer = this.#open();
    const { clock } = this.#app.environment;
    for (const retrier of this.#retriers) this.#track((producer) => retrier.restart(this.#attemptBy(producer), clock));
    if (this.#env.feature.sends !== "dedup") return;
    // The message may have left the log by now, and its dedup key must still count.
    const old = Math.floor(this.#env.random() * (this.#nextValue - RESENT_AFTER_RESTART));
    if (old > 0) this.#track((producer) => this.#send(producer, old));
    for (let value = Math.max(1, this.#nextValue - RESENT_AFTER_RESTART); value < this.#nextValue; value++) {
      for (let copy = 0; copy < 2; copy++) this.#track((producer) => this.#send(producer, value));
    }
  }

  async #open(): Promise<Producer> {
    const transacts = this.#env.feature.sends === "transactions";
    const checkTransaction = (message: Parameters<typeof valueOf>[0]): Verdict => {
      const value = valueOf(message) ?? 0;
      const { checkCommits } = planOf(value);
      if (this.#env.feature.adminOp === "decide" && value % 2 === 0) return "unknown";
      this.#env.record({ type: "decide", value, release: checkCommits });
      return checkCommits ? "commit" : "rollback";
    };
    const deadlineMs = oneOf(() => this.#env.random(), this.#retriers.length > 0 ? [300, 700] : [700, LONG_TIMEOUT_MS]);
    const options = { group: GROUP, deadlineMs, onError: (): void => {} };
    return (await this.#app.client).producer(transacts ? { ...options, checkTransaction } : options);
  }

  #attemptBy(producer: Producer): Attempt {
    const onError = this.#env.errorHandler("a send of the feature workload", "KEY_BLOCKED");
    return (value) =>
      this.#send(producer, value).then(
        () => "stored",
        (error: unknown) => {
          onError(error);
          return error instanceof OrdoError && error.code !== "KEY_BLOCKED" ? "failed" : "blocked";
        },
      );
  }

  #track(work: (producer: Producer) => Promise<unknown>): void {
    const unanswered = this.#unanswered;
    const done: Promise<unknown> = this.#producer
      .then(work)
      .catch(this.#env.errorHandler("a send of the feature workload", "KEY_BLOCKED", "PARTLY_DUPLICATE"))
      .finally(() => unanswered.delete(done));
    unanswered.add(done);
  }

  #message(value: number, details: Details = {}): OutgoingMessage {
    const { sends, filtered } = this.#env.feature;
    const orderKey = sends === "keyed" || sends === "repeats" ? `k${value % KEYS}` : undefined;
    this.#env.record({ type: "offer", value, key: orderKey, wanted: !filtered || isWanted(value), ...details });
    return {
      topic: TOPICS[value % TOPICS.length] ?? "",
      body: bodyOf(value, orderKey, BODY_BYTES),
      orderKey,
      tag: `t${value % 3}`,
      keys: [`v${value}`, sharedKeyOf(value)],
      properties: { rest: String(value % 3) },
      dedupKey: sends === "dedup" || sends === "repeats" ? `d${value}` : undefined,
    };
  }

  /** Records how the send of these consecutive values ended. */
  async #recordOutcome(first: number, count: number, topic: string, sending: Promise<Receipt[]>): Promise<Receipt[]> {
    const { record } = this.#env;
    try {
      const receipts = await sending;
      for (const [i, receipt] of receipts.entries()) {
        const place = receipt.offset < 0 ? {} : { queue: queueNumberOf({ topic, ...receipt }), offset: receipt.offset };
        record({ type: "offered", value: first + i, outcome: "done", ...place });
        this.stored.push({ ...receipt, topic, value: first + i });
      }
      return receipts;
    } catch (error) {
      if (!(error instanceof OrdoError) || error.outcome === undefined) throw error;
      for (let i = 0; i < count; i++) record({ type: "offered", value: first + i, outcome: error.outcome });
      throw error;
    }
  }

  #send(producer: Producer, value: number, message: OutgoingMessage = this.#message(value)): Promise<Receipt[]> {
    return this.#recordOutcome(
      value,
      1,
      message.topic,
      producer.send(message).then((receipt) => [receipt]),
    );
  }

  #sendBatch(producer: Producer, first: number, count: number): Promise<Receipt[]> {
    const queue = Math.floor(this.#env.random() * TOPICS.length * QUEUES_PER_TOPIC);
    const chosen = queueNumbered(queue);
    // Some batches share the dedup key of their first message, and only one of those may be stored.
    const dedupKey = count > 1 && first % 3 === 0 ? `shared${Math.floor(first / 30)}` : undefined;
    const messages = Array.from({ length: count }, (_, i) => ({
      ...this.#message(first + i, { batch: first, queue }),
      ...chosen,
      dedupKey: i === 0 ? dedupKey : undefined,
    }));
    return this.#recordOutcome(first, count, chosen.topic, producer.sendBatch(messages));
  }

  /** Sends a delayed message, and cancels every third one at about the time that it is due. */
  async #sendDelayed(producer: Producer, value: number): Promise<void> {
    const { clock } = this.#app.environment;
    const delayMs = Math.ceil(this.#env.random() * MAX_DELAY_MS);
    const dueAtMs = clock.wallNow() + delayMs;
    const message = { ...this.#message(value, { dueAtMs }), ...(value % 4 < 2 ? { delayMs } : { deliverAt: dueAtMs }) };
    const [receipt] = await this.#send(producer, value, message);
    if (receipt === undefined || value % 3 !== 0) return;
    await sleep(clock, Math.max(0, dueAtMs - clock.wallNow() - oneOf(() => this.#env.random(), [0, 2, 10, 300])));
    await recordDecision(this.#env, value, false, producer.cancel(message.topic, receipt));
    if (await this.#repeats()) await recordDecision(this.#env, value, false, producer.cancel(message.topic, receipt));
  }

  async #transact(producer: Producer, value: number): Promise<void> {
    const message = this.#message(value, { half: true });
    const preparing = producer.prepare(message);
    const prepared = preparing.then(({ messageId }) => [
      { messageId, brokerName: "", queueId: 0, offset: -1, position: "" },
    ]);
    await this.#recordOutcome(value, 1, message.topic, prepared);
    const transaction = await preparing;
    const { commits } = planOf(value);
    if (commits === null) return;
    await sleep(this.#app.environment.clock, this.#env.random() * 600);
    const decide = (release: boolean): Promise<void> =>
      recordDecision(this.#env, value, release, release ? transaction.commit() : transaction.rollback());
    await decide(commits);
    if (await this.#repeats()) await decide(this.#env.random() < 0.5);
  }

  /** Whether to decide once more. If so, it waits for a while first. */
  async #repeats(): Promise<boolean> {
    if (this.#env.random() < 0.5) return false;
    await sleep(this.#app.environment.clock, this.#env.random() * MAX_REPEAT_MS);
    return true;
  }
}

/**
 * Plans a transaction: whether the application commits it (null if it never decides), and whether its transaction check
 * does. Every combination occurs.
 */
function planOf(value: number): { commits: boolean | null; checkCommits: boolean } {
  return { commits: [true, false, null][value % 3] ?? null, checkCommits: value % 4 < 2 };
}
