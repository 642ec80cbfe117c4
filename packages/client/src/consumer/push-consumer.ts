import { checkName, OrdoError, quoted, type Start, type Topic, toOrdoError } from "@ordomq/protocol";
import { z } from "zod";
import type { Cluster } from "../cluster/cluster.js";
import { DEFAULT_DEADLINE_MS, milliseconds, parseOptions } from "../options.js";
import { ConsumerSession } from "./consumer-session.js";
import type { Handler } from "./message.js";

const TOPIC_POLL_MS = 500;

export interface PushConsumerOptions {
  /** The consumers of a group share the topic's queues, and its progress is kept by the brokers. */
  group: string;
  topic: string;
  /** Promises that each queue's messages are handled one at a time, in order. Without it, do not rely on that. */
  orderly?: boolean;
  /** Where a group starts the first time that it consumes the topic. Default `"last"`. */
  from?: "first" | "last";
  /** The wait before a message is retried after the handler threw. Default 1,000. */
  retryDelayMs?: number;
  /** How long subscribing, and closing, may take. Default 30,000. */
  deadlineMs?: number;
  /** Hears of trouble that the consumer works through by itself. By default each becomes a process warning. */
  onError?: (error: OrdoError) => void;
}

const optionsSchema = z.strictObject({
  group: z.string(),
  topic: z.string(),
  orderly: z.boolean().optional(),
  from: z.enum(["first", "last"]).default("last"),
  retryDelayMs: milliseconds.default(1000),
  deadlineMs: milliseconds.default(DEFAULT_DEADLINE_MS),
  onError: z
    .custom<(error: OrdoError) => void>((value) => typeof value === "function", "expected a function")
    .optional(),
});

export class PushConsumer {
  readonly #cluster: Cluster;
  readonly #options: z.infer<typeof optionsSchema>;
  readonly #handler: Handler;
  readonly #onClosed: () => void;
  #sessions: ConsumerSession[] = [];
  #lastWarning = "";
  #lostWhileClosing: OrdoError | null = null;
  #closing: Promise<void> | null = null;

  constructor(cluster: Cluster, options: PushConsumerOptions, handler: Handler, onClosed: () => void) {
    this.#options = parseOptions("a push consumer", optionsSchema, options);
    checkName("group", options.group);
    checkName("topic", options.topic);
    if (typeof handler !== "function")
      throw new OrdoError("INVALID_ARGUMENT", `a handler is a function, not ${quoted(handler)}`);
    this.#cluster = cluster;
    this.#handler = handler;
    this.#onClosed = onClosed;
  }

  /** Subscribes, or closes the consumer and throws. */
  static async start(consumer: PushConsumer): Promise<void> {
    const { clock, topics } = consumer.#cluster;
    const { group, topic: name, from, deadlineMs } = consumer.#options;
    const deadlineAtMs = clock.now() + deadlineMs;
    try {
      const topic = await topics.find(name, deadlineAtMs);
      if (topic === null) {
        await topics.awaitTopic(group, name, deadlineAtMs);
        return void consumer.#awaitTopic();
      }
      consumer.#subscribe(topic, from);
      await Promise.all(consumer.#sessions.map((session) => session.joined(deadlineAtMs - clock.now())));
    } catch (error) {
      const closed = consumer.#closing !== null;
      await consumer.close();
      throw closed ? new OrdoError("CLOSED", "the client is closed") : error;
    }
  }

  /** True while the topic does not exist yet. The consumer then starts at its first message, once it is created. */
  get awaitingTopic(): boolean {
    return this.#sessions.length === 0 && this.#closing === null;
  }

  /**
   * Starts no more handlers from this call on, and resolves once the running ones have ended and every ack is
   * committed. A handler may call it, but must not await it.
   */
  close(): Promise<void> {
    this.#closing ??= (async (): Promise<void> => {
      const results = await Promise.allSettled(
        this.#sessions.map((session) => session.close(this.#options.deadlineMs)),
      );
      this.#onClosed();
      for (const result of results) if (result.status === "rejected") throw result.reason;
      if (this.#lostWhileClosing !== null) throw this.#lostWhileClosing;
    })();
    return this.#closing;
  }

  async #awaitTopic(): Promise<void> {
    const { clock, topics, lifetime } = this.#cluster;
    while (this.awaitingTopic) {
      await lifetime.changes.until(() => lifetime.closed, TOPIC_POLL_MS);
      if (!this.awaitingTopic) return;
      try {
        const topic = await topics.find(this.#options.topic, clock.now() + this.#options.deadlineMs);
        // Every message in it was sent after this consumer began.
        if (topic !== null && this.awaitingTopic) this.#subscribe(topic, "first");
      } catch (error) {
        if (this.awaitingTopic) this.#report(toOrdoError(error));
      }
    }
  }

  #subscribe({ name: topic, shards }: Topic, start: Start): void {
    if (this.#closing !== null) throw new OrdoError("CLOSED", "the consumer is closed");
    const { clock, random, directory, turns } = this.#cluster;
    const { group, retryDelayMs } = this.#options;
    const hello = { group, topic, start, consumerId: random.id() };
    const options = {
      clock,
      turns,
      topic,
      retryDelayMs,
      handler: this.#handler,
      report: (error: OrdoError): void => this.#report(error),
    };
    this.#sessions = shards.map(
      ({ brokerName }) => new ConsumerSession(this.#cluster, directory.group(brokerName), hello, options),
    );
  }

  #report(error: OrdoError): void {
    if (this.#closing !== null && error.code === "QUEUE_LOST") {
      this.#lostWhileClosing ??= new OrdoError(error.code, error.message, { outcome: "unknown" });
    }
    const { onError } = this.#options;
    // Called apart from the consumer's own work, so that a callback that throws cannot derail it.
    if (onError !== undefined) return queueMicrotask(() => onError(error));
    if (error.message !== this.#lastWarning)
      process.emitWarning(error.message, { type: "OrdoWarning", code: error.code });
    this.#lastWarning = error.message;
  }
}
