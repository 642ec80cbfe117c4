/** The push consumer, which calls the application's handler for each message, and its options. */
import { LIMITS, OrdoError, quoted } from "@ordomq/protocol";
import { z } from "zod";
import type { ClientContext } from "../client-context.js";
import type { Message, QueueName } from "../message.js";
import { milliseconds, parseOptions } from "../options.js";
import { EmitEncoder } from "./emitted-messages.js";
import { type HandlerContext, HandlerPool, type PoolLimits } from "./handler-pool.js";
import { Membership } from "./membership.js";
import { type ConsumerOptions, consumerSchema } from "./options.js";

/** These defaults follow RocketMQ's. */
const DEFAULTS = { minConcurrency: 5, maxConcurrency: 64, handlerTimeoutMs: 15 * 60_000 } as const;

/**
 * Handles one message. Returning, or resolving a returned promise, acknowledges it. If the handler throws or rejects,
 * the message is retried.
 */
export type Handler = (message: Message, context: HandlerContext) => unknown;

/**
 * Handles messages of one queue, and with `orderly: "key"` of one order key. Returning acknowledges them all, and
 * throwing fails them all.
 */
export type BatchHandler = (messages: Message[], context: HandlerContext) => unknown;

export interface PushConsumerOptions extends ConsumerOptions {
  /**
   * How many handler calls may run at once even when the backlog is small. Default 5, or `maxConcurrency` if orderly.
   */
  minConcurrency?: number;
  /** The most handler calls that run at once, however large the backlog. Default 64. */
  maxConcurrency?: number;
  /**
   * A handler call that takes longer counts as failed, and its signal aborts. Default 15 minutes, and no limit if
   * orderly.
   */
  handlerTimeoutMs?: number;
}

export interface BatchConsumerOptions extends PushConsumerOptions {
  /** The handler gets arrays of up to this many messages. The consumer never waits for a batch to fill. */
  batchSize: number;
}

const concurrency = z.int().min(1).max(10_000).optional();

const optionsSchema = consumerSchema
  .extend({
    minConcurrency: concurrency,
    maxConcurrency: concurrency,
    handlerTimeoutMs: milliseconds.optional(),
    batchSize: z.int().min(1).max(LIMITS.prefetch).optional(),
  })
  .refine(
    ({ minConcurrency = 0, maxConcurrency = Infinity }) => minConcurrency <= maxConcurrency,
    "minConcurrency is above maxConcurrency",
  );

/**
 * A consumer that calls a handler for each message, and acknowledges the message when the handler returns. Get one from
 * `client.pushConsumer()`.
 */
export class PushConsumer {
  readonly #membership: Membership;

  constructor(
    context: ClientContext,
    options: PushConsumerOptions,
    handler: Handler | BatchHandler,
    onClosed: () => void,
  ) {
    const settings = parseOptions("a push consumer", optionsSchema, options);
    const { orderly, batchSize, retryDelayMs } = settings;
    const membership = new Membership(context, { ...settings, gathersAcks: true }, onClosed);
    if (typeof handler !== "function")
      throw new OrdoError("INVALID_ARGUMENT", `a handler must be a function, not ${quoted(handler)}`);
    const maxConcurrency = settings.maxConcurrency ?? Math.max(DEFAULTS.maxConcurrency, settings.minConcurrency ?? 0);
    const limitsOf = (ordered: boolean): PoolLimits => ({
      minConcurrency: settings.minConcurrency ?? (ordered ? maxConcurrency : DEFAULTS.minConcurrency),
      timeoutMs: settings.handlerTimeoutMs ?? (ordered ? undefined : DEFAULTS.handlerTimeoutMs),
    });
    this.#membership = membership;
    const pool = new HandlerPool({
      clock: context.clock,
      timeSlicer: context.timeSlicer,
      dispatchQueue: membership.dispatchQueue,
      report: (error): void => membership.report(error),
      handle: (messages, handlerContext): unknown =>
        Reflect.apply(handler, undefined, [batchSize === undefined ? messages[0] : messages, handlerContext]),
      emitEncoder: new EmitEncoder(context),
      maxConcurrency,
      batchSize: batchSize ?? 1,
      limits: { unordered: limitsOf(Boolean(orderly)), ordered: limitsOf(true) },
      retryDelayMs,
    });
    membership.dispatchQueue.onReady = (): void => pool.startWorkers();
  }

  /** Subscribes, or closes the consumer and throws. `client.pushConsumer` calls this; applications do not. */
  static start(consumer: PushConsumer): Promise<void> {
    return consumer.#membership.start();
  }

  /** True while a topic does not exist yet. Once it is created, the consumer starts at its first message. */
  get awaitingTopic(): boolean {
    return this.#membership.awaitingTopic;
  }

  /** The queues that are assigned to this consumer at present. */
  get assignment(): QueueName[] {
    return this.#membership.assignment;
  }

  /**
   * Stops starting handlers at once. Resolves when the running ones have ended and every ack is committed, and rejects
   * if an ack may be lost. A handler may call this, but must not await it.
   */
  close(): Promise<void> {
    return this.#membership.close();
  }
}
