/** The pull consumer, which leases messages to an application that polls, and its options. */
import { BrokerDefinition, LIMITS, OrdoError } from "@ordomq/protocol";
import { type QueueChoice, toWriteError, withWriteOutcome } from "@ordomq/routing";
import { Condition } from "@ordomq/runtime";
import { z } from "zod";
import type { ClientContext } from "../client-context.js";
import { describeQueue, type Message, type QueueName } from "../message.js";
import * as option from "../options.js";
import type { ConsumerSession } from "./consumer-session.js";
import { EmitEncoder, type Emitted, type EmittedMessage } from "./emitted-messages.js";
import type { InFlightMessage } from "./in-flight-message.js";
import { Membership } from "./membership.js";
import { type ConsumerOptions, consumerSchema } from "./options.js";
import { PullLeases } from "./pull-leases.js";

export interface PullConsumerOptions extends ConsumerOptions {
  /** Consumes exactly these queues of `topic`, instead of a balanced share. */
  queues?: readonly (number | QueueChoice)[];
  /** A message that is not acknowledged this long after `poll` returned it counts as failed. Default 30,000. */
  leaseMs?: number;
  /** `"follower"` reads the messages from a follower, which needs `slaveReadEnable`. Default `"leader"`. */
  readFrom?: "leader" | "follower";
}

export interface PollOptions {
  /** The most messages to return. Default 32. */
  max?: number;
  /** How long to wait for the first message. Default 20,000. */
  waitMs?: number;
  /** Ends the wait. `poll` then rejects with the signal's reason. */
  signal?: AbortSignal;
}

export interface AckOptions {
  /** Messages that are stored if and only if the ack is, once, and in order. The ack must be for a single queue. */
  emit?: readonly EmittedMessage[] | undefined;
}

export interface SeekOptions extends QueueChoice {
  /** Needed only if the consumer has several topics. */
  topic?: string;
  /** The offset of the next message to receive. Give this or `to`. */
  offset?: number;
  to?: option.Place;
}

const ASSIGNMENT_WAIT_MS = 5000;

const choice = { brokerName: z.string().optional(), queueId: option.queueId };

const optionsSchema = consumerSchema
  .extend({
    queues: z
      .array(
        z.union(
          [option.queueId.transform((queueId) => ({ queueId })), z.object(choice)],
          "expected a queue id, or { brokerName, queueId }",
        ),
      )
      .min(1)
      .optional(),
    leaseMs: option.milliseconds.default(30_000),
    readFrom: z.enum(["leader", "follower"]).default("leader"),
  })
  .refine(
    ({ queues, topics, broadcast }) => queues === undefined || (topics === undefined && !broadcast),
    "queues requires topic, and cannot be combined with topics or broadcast",
  );

const pollSchema = z.strictObject({
  max: z.int().min(1).max(LIMITS.prefetch).default(32),
  waitMs: z.union([z.literal([0, Infinity]), option.milliseconds], "expected milliseconds").default(20_000),
  signal: z.instanceof(AbortSignal).optional(),
});
const ackSchema = z.strictObject({ emit: z.array(z.custom<EmittedMessage>()).optional() });
const nackSchema = z.strictObject({
  delayMs: option.delayMs.optional(),
  reason: z.string().default("refused by the application"),
});
const seekSchema = z.strictObject({
  ...choice,
  topic: z.string().optional(),
  offset: option.offset.optional(),
  to: option.place.optional(),
});

/**
 * A consumer that returns messages when the application polls. Each message is leased to the application until it calls
 * `ack` or `nack`, or `leaseMs` passes. Get one from `client.pullConsumer()`.
 */
export class PullConsumer implements AsyncIterable<Message> {
  readonly #context: ClientContext;
  readonly #settings: z.infer<typeof optionsSchema>;
  readonly #membership: Membership;
  readonly #leases: PullLeases;
  readonly #emitEncoder: EmitEncoder;
  readonly #changed: Condition;

  constructor(context: ClientContext, options: PullConsumerOptions, onClosed: () => void) {
    this.#settings = option.parseOptions("a pull consumer", optionsSchema, options);
    this.#context = context;
    this.#membership = new Membership(context, this.#settings, onClosed);
    this.#leases = new PullLeases(context.clock);
    this.#emitEncoder = new EmitEncoder(context);
    this.#changed = new Condition(context.clock);
    this.#membership.dispatchQueue.onReady = (): void => this.#changed.notifyAll();
  }

  /** Subscribes, or closes the consumer and throws. `client.pullConsumer` calls this; applications do not. */
  static async start(consumer: PullConsumer): Promise<void> {
    await consumer.#membership.start();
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
   * Resolves with up to `max` messages as soon as there is one. Resolves with an empty array if `waitMs` passes or the
   * consumer closes first. Call `ack` or `nack` for each message.
   */
  async poll(options: PollOptions = {}): Promise<Message[]> {
    const { max, waitMs, signal } = option.parseOptions("poll", pollSchema, options);
    const { clock, timeSlicer } = this.#context;
    const membership = this.#membership;
    this.#checkOpen();
    const untilMs = clock.now() + waitMs;
    const wake = (): void => this.#changed.notifyAll();
    const shouldWake = (): boolean =>
      membership.dispatchQueue.available > 0 || membership.closed || signal?.aborted === true;
    signal?.addEventListener("abort", wake);
    try {
      for (;;) {
        // A loop of polls that never wait would otherwise keep acks and heartbeats from going out.
        while (timeSlicer.exhausted) await timeSlicer.nextSlice(this);
        signal?.throwIfAborted();
        const messages = this.#take(max);
        if (messages.length > 0 || membership.closed || clock.now() >= untilMs) return messages;
        await this.#changed.until(shouldWake, untilMs - clock.now());
      }
    } finally {
      signal?.removeEventListener("abort", wake);
    }
  }

  /** Yields one message at a time, until the consumer closes. Call `ack` or `nack` for each. */
  async *[Symbol.asyncIterator](): AsyncIterator<Message> {
    while (!this.#membership.closed) yield* await this.poll({ max: 1, waitMs: Infinity });
  }

  /**
   * Acknowledges messages. Resolves once the acks are durably committed, after which the consumer group gets the
   * messages again only if its progress is reset. If the lease on any of the messages has ended, it rejects and
   * acknowledges none. If the brokers refuse a message in `emit`, it rejects with the cause, and the attempt has failed.
   */
  async ack(messages: Message | readonly Message[], options?: AckOptions): Promise<void> {
    const list = [messages].flat();
    const taken = list.map((message) => this.#leases.check(message, "acknowledged"));
    const emitted = options === undefined ? null : this.#encode(options);
    if (emitted === null) for (const message of list) this.#leases.acknowledge(message);
    else this.#leases.acknowledgeEmitting(list, emitted, this.#settings.retryDelayMs);
    await this.#committed(taken);
    const refusal = taken.find((inFlight) => inFlight.refusal !== undefined)?.refusal;
    if (refusal) throw toWriteError(refusal, "refused");
  }

  /**
   * Reports that handling the message failed. Resolves once the failure is durably committed. The message is delivered
   * again after `delayMs`, or by the consumer group's retry schedule, unless it has used up its retries.
   */
  async nack(message: Message, options: { delayMs?: number; reason?: string } = {}): Promise<void> {
    const { delayMs = this.#settings.retryDelayMs, reason } = option.parseOptions(
      "nack",
      nackSchema,
      options,
      "refused",
    );
    const inFlight = this.#leases.check(message, "failed");
    this.#leases.fail(message, reason, delayMs);
    await this.#committed([inFlight]);
  }

  /**
   * Makes the message's lease end `ms` from now. Resolves once a recent answer from the leader confirms that the queue
   * is still assigned to this consumer.
   */
  async extend(message: Message, ms: number = this.#settings.leaseMs): Promise<void> {
    this.#leases.extend(message, option.parseOptions("extend", option.milliseconds, ms, "refused"));
    const session = this.#sessionOf(message);
    const inFlight = this.#leases.check(message, null);
    const assigned = (): boolean => session.hasLease && session.processQueues.get(message.queueId)?.assigned === true;
    const confirmed = await session.changed.until(
      () => assigned() || inFlight.invalidated !== null || this.#membership.closed,
      Math.min(ms, this.#settings.deadlineMs),
    );
    this.#leases.check(message, "acknowledged");
    if (!confirmed)
      throw new OrdoError(
        "DEADLINE_EXCEEDED",
        `${describeQueue(message)} may have moved: ${session.brokerGroup.problem}`,
        {
          outcome: "unknown",
        },
      );
  }

  /**
   * Moves the consumer group's progress in a queue that is assigned to this consumer. Resolves with the next offset
   * once the move is durably committed. The leases on the queue's messages end, and no later `poll` returns a delivery
   * from before the seek.
   */
  seek(options: SeekOptions): Promise<number> {
    return withWriteOutcome(async () => {
      const { queueId, offset, to, ...where } = option.parseOptions("seek", seekSchema, options);
      const position = option.exactPositionOf("seek takes offset or to", offset, to);
      const { clock, random } = this.#context;
      const { group, deadlineMs } = this.#settings;
      const { consumerId, instance } = this.#membership;
      const deadlineAtMs = clock.now() + deadlineMs;
      if (this.#membership.closed) throw new OrdoError("CLOSED", "the consumer is closed", { outcome: "refused" });
      const session = this.#sessionOf(where);
      // A queue is assigned a moment after the consumer has joined.
      await session.changed.until(
        () => session.processQueues.get(queueId)?.assigned === true || this.#membership.closed,
        Math.min(ASSIGNMENT_WAIT_MS, deadlineMs),
      );
      const { header } = session.brokerGroup;
      const request = {
        header,
        group,
        topic: session.topic,
        instance,
        queueId,
        to: position,
        consumerId,
        requestId: random.id(),
      };
      const [reset] = (await session.brokerGroup.call(BrokerDefinition.methods.reset, request, deadlineAtMs)).queues;
      if (reset === undefined)
        throw new OrdoError("QUEUE_LOST", `queue ${queueId} of ${session.topic} is not assigned to this consumer`);
      session.processQueues.get(queueId)?.onReset(reset.epoch);
      session.changed.notifyAll();
      return reset.offset;
    });
  }

  /**
   * Leaves the consumer group, and resolves once every ack is committed. Unacknowledged messages go to their queues'
   * next owners, and do not count as failed.
   */
  close(): Promise<void> {
    const closing = this.#membership.close();
    this.#leases.dropAll();
    this.#changed.notifyAll();
    return closing;
  }

  #encode(options: AckOptions): Emitted | null {
    const { emit = [] } = option.parseOptions("ack", ackSchema, options, "refused");
    const emitted = { messages: [], bytes: 0 };
    try {
      for (const message of emit) this.#emitEncoder.add(emitted, message);
    } catch (error) {
      throw toWriteError(error, "refused");
    }
    return emit.length === 0 ? null : emitted;
  }

  #take(max: number): Message[] {
    const messages: Message[] = [];
    while (messages.length < max) {
      const taken = this.#membership.dispatchQueue.take(() => max - messages.length);
      if (taken.length === 0) break;
      for (const inFlight of taken) messages.push(this.#leases.begin(inFlight, this.#settings.leaseMs));
    }
    return messages;
  }

  async #committed(taken: readonly InFlightMessage[]): Promise<void> {
    const { clock } = this.#context;
    const deadlineAtMs = clock.now() + this.#settings.deadlineMs;
    for (const inFlight of taken) {
      const { message, pendingAcks } = inFlight;
      const isDecided = (): boolean => !pendingAcks.has(message.offset) || inFlight.refusal !== undefined;
      if (isDecided()) continue;
      const session = this.#sessionOf(message);
      await session.changed.until(
        () => isDecided() || pendingAcks.invalidated || !session.needsConnection,
        deadlineAtMs - clock.now(),
      );
      if (isDecided()) continue;
      const [code, problem] = pendingAcks.invalidated
        ? (["QUEUE_LOST", "the queue moved or was reset"] as const)
        : (["DEADLINE_EXCEEDED", session.brokerGroup.problem] as const);
      const which = `offset ${message.offset} of ${describeQueue(message)}`;
      throw new OrdoError(code, `${which} may be delivered again: ${problem}`, { outcome: "unknown" });
    }
  }

  #sessionOf({ topic, brokerName }: Partial<Record<"topic" | "brokerName", string | undefined>>): ConsumerSession {
    const [session, other] = this.#membership.sessions.filter(
      (each) => each.topic === (topic ?? each.topic) && each.brokerGroup.name === (brokerName ?? each.brokerGroup.name),
    );
    if (session !== undefined && other === undefined) return session;
    const known = this.#membership.sessions.map((each) => `${each.topic} on ${each.brokerGroup.name}`).join(", ");
    throw new OrdoError(
      "INVALID_ARGUMENT",
      `topic and brokerName must identify one of this consumer's subscriptions: ${known}`,
    );
  }

  #checkOpen(): void {
    if (this.#membership.closed) throw new OrdoError("CLOSED", "the consumer is closed");
  }
}
