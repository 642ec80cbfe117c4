import { type Client, type HandlerContext, type Message, OrdoError, type PullConsumer } from "@ordomq/client";
import { queueOf } from "../../history/numbering.js";
import { sleep } from "../../util/waiting.js";
import { bodyOf, valueOf } from "../bodies.js";
import type { CrashableClient } from "../features/crashable-client.js";
import { LONG_TIMEOUT_MS, RETRY_DELAY_MS } from "../features/features.js";
import type { WorkloadEnv } from "../features/workload-env.js";
import { simulateWork } from "../receiver.js";
import { BODY_BYTES } from "./key-writer.js";
import type { Stored } from "./stored.js";

const STYLES = ["push", "batch", "pull"] as const;
const BATCH_SIZE = 4;
const LEASE_MS = 300;
const FAILURE_SHARE = 0.1;
const LATE_SHARE = 0.05;
/** How many messages an input emits, by its value. */
const OUTPUT_COUNTS = [0, 1, 1, 1, 3] as const;

interface Output {
  readonly topic: string;
  readonly orderKey: string;
  readonly body: Buffer;
}

/**
 * One stage of the workload `pipeline`. Each attempt emits values of its own, so the stored messages show which attempt
 * took effect.
 */
export class Stage {
  readonly #env: WorkloadEnv;
  readonly #source: string;
  readonly #target: string;
  readonly #sideTarget: string;
  /** For each input, the outputs of every attempt that did not fail. */
  readonly #attempts = new Map<number | null, number[][]>();

  /** Of three outputs, the second goes to `sideTarget` under another key, and so often to another broker group. */
  constructor(env: WorkloadEnv, source: string, target: string, sideTarget: string) {
    this.#env = env;
    this.#source = source;
    this.#target = target;
    this.#sideTarget = sideTarget;
  }

  /** Joins the stage's consumer group with a consumer of a random style. */
  async subscribe(client: Client, app: CrashableClient): Promise<unknown> {
    const style = this.#env.oneOf(STYLES);
    const options = {
      group: this.#source,
      topic: this.#source,
      retryDelayMs: RETRY_DELAY_MS,
      deadlineMs: LONG_TIMEOUT_MS,
      onError: (): void => {},
    };
    const handle = async (messages: Message[], { emit }: HandlerContext): Promise<void> => {
      const succeeds = this.#env.random() >= FAILURE_SHARE;
      for (const message of messages) this.#attempt(message, succeeds).outputs.forEach((output) => emit(output));
      await simulateWork(app.environment);
      if (!succeeds) throw new Error("as planned");
    };
    if (style === "push") return client.pushConsumer(options, (message, context) => handle([message], context));
    if (style === "batch") return client.pushConsumer({ ...options, batchSize: BATCH_SIZE }, handle);
    const puller = await client.pullConsumer({ ...options, leaseMs: LEASE_MS });
    this.#pull(puller, app).catch(this.#env.errorHandler("polling", "CLOSED"));
    return puller;
  }

  /** Whether every stored input has an attempt whose outputs are all stored. */
  isDone(stored: readonly Stored[]): boolean {
    const values = new Set(stored.map(({ value }) => value));
    const isStored = (outputs: readonly number[]): boolean => outputs.every((value) => values.has(value));
    return stored.every(({ topic, value }) => topic !== this.#source || this.#attempts.get(value)?.some(isStored));
  }

  #attempt(message: Message, succeeds: boolean): { id: number; outputs: Output[] } {
    const env = this.#env;
    const input = valueOf(message);
    const id = env.nextValue();
    const values = Array.from({ length: OUTPUT_COUNTS[(input ?? 0) % OUTPUT_COUNTS.length] ?? 0 }, () =>
      env.nextValue(),
    );
    env.record({ type: "emit", id, input, outputs: values, succeeds });
    if (succeeds) this.#attempts.set(input, [...(this.#attempts.get(input) ?? []), values]);
    const outputs = values.map((value, i) => {
      const orderKey = `${message.orderKey}${i === 1 ? "-side" : ""}`;
      return { topic: i === 1 ? this.#sideTarget : this.#target, orderKey, body: bodyOf(value, orderKey, BODY_BYTES) };
    });
    return { id, outputs };
  }

  /** The messages of a poll are acknowledged each alone, or together if they share a queue. The loop ends when the consumer is closed. */
  async #pull(puller: PullConsumer, app: CrashableClient): Promise<void> {
    for (;;) {
      const messages = await puller.poll({ max: BATCH_SIZE });
      const together = this.#env.random() < 0.5 && new Set(messages.map(queueOf)).size === 1;
      for (const batch of together ? [messages] : messages.map((message) => [message])) {
        // Some acks come at about the time when the lease expires, and so race the next attempt.
        if (this.#env.random() < LATE_SHARE)
          await sleep(app.environment.clock, LEASE_MS * (0.9 + 0.2 * this.#env.random()));
        void this.#acknowledge(puller, batch);
      }
    }
  }

  /** A poll can give several messages of a key, so the acks are called in order. They are not awaited. */
  async #acknowledge(puller: PullConsumer, messages: Message[]): Promise<void> {
    const env = this.#env;
    const attempts = messages.map((message) => this.#attempt(message, true));
    const onError = env.errorHandler("a pull consumer's ack", "QUEUE_LOST", "LEASE_EXPIRED", "CLOSED");
    const outcome = await puller.ack(messages, { emit: attempts.flatMap(({ outputs }) => outputs) }).then(
      () => "done" as const,
      (error: unknown) => onError(error) ?? (error instanceof OrdoError ? error.outcome : undefined),
    );
    for (const { id } of attempts) env.record({ type: "emitted", id, outcome: outcome ?? "unknown" });
  }
}
