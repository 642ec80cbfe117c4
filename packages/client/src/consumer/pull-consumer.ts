import { BrokerDefinition, Changes, LIMITS, OrdoError } from "@ordomq/protocol";
import { z } from "zod";
import type { Cluster } from "../cluster/cluster.js";
import type { QueueChoice } from "../cluster/queue-choice.js";
import { describeQueue, type Message, type QueueName } from "../message.js";
import * as option from "../options.js";
import { asWrite } from "../trouble.js";
import type { ConsumerSession } from "./consumer-session.js";
import { Membership } from "./membership.js";
import { type ConsumerOptions, consumerSchema } from "./options.js";
import { PullLeases } from "./pull-leases.js";
import type { Ticket } from "./ticket.js";

export interface PullConsumerOptions extends ConsumerOptions {
  /** Consume exactly these queues of `topic`, rather than a share of all. */
  queues?: readonly (number | QueueChoice)[];
  /** A message that is not acknowledged this long after `poll` returned it has failed. Default 30,000. */
  leaseMs?: number;
  /** `"follower"` reads the messages from a follower, which needs `slaveReadEnable`. Default `"leader"`. */
  readFrom?: "leader" | "follower";
}

export interface PollOptions {
  /** Default 32. */
  max?: number;
  /** How long to wait for the first message. Default 20,000. */
  waitMs?: number;
  signal?: AbortSignal;
}

export interface SeekOptions extends QueueChoice {
  /** Needed only if the consumer has several. */
  topic?: string;
  /** The next message to get. Give this or `to`. */
  offset?: number;
  to?: option.Place;
}

const GRANT_WAIT_MS = 5000;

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
    "queues goes with topic, and not with topics or broadcast",
  );

const pollSchema = z.strictObject({
  max: z.int().min(1).max(LIMITS.prefetch).default(32),
  waitMs: z.union([z.literal([0, Infinity]), option.milliseconds], "expected milliseconds").default(20_000),
  signal: z.instanceof(AbortSignal).optional(),
});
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

/** Hands messages out when the application asks. Each is leased until it is acknowledged, refused, or its time is up. */
export class PullConsumer implements AsyncIterable<Message> {
  readonly #cluster: Cluster;
  readonly #settings: z.infer<typeof optionsSchema>;
  readonly #membership: Membership;
  readonly #leases: PullLeases;
  readonly #changes: Changes;

  constructor(cluster: Cluster, options: PullConsumerOptions, onClosed: () => void) {
    this.#settings = option.parseOptions("a pull consumer", optionsSchema, options);
    this.#cluster = cluster;
    this.#membership = new Membership(cluster, this.#settings, onClosed);
    this.#leases = new PullLeases(cluster.clock);
    this.#changes = new Changes(cluster.clock);
    this.#membership.inbox.onReady = (): void => this.#changes.announce();
  }

  /** Subscribes, or closes the consumer and throws. */
  static async start(consumer: PullConsumer): Promise<void> {
    await consumer.#membership.start();
  }

  /** True while a topic does not exist yet. The consumer then starts at its first message, once it is created. */
  get awaitingTopic(): boolean {
    return this.#membership.awaitingTopic;
  }

  /** The queues that this consumer holds now. */
  get assignment(): QueueName[] {
    return this.#membership.assignment;
  }

  /** Resolves as soon as there is a message, and with none once the wait is over or the consumer closes. */
  async poll(options: PollOptions = {}): Promise<Message[]> {
    const { max, waitMs, signal } = option.parseOptions("poll", pollSchema, options);
    const { clock, turns } = this.#cluster;
    const membership = this.#membership;
    this.#checkOpen();
    const untilMs = clock.now() + waitMs;
    const wake = (): void => this.#changes.announce();
    const worthALook = (): boolean => membership.inbox.available > 0 || membership.closed || signal?.aborted === true;
    signal?.addEventListener("abort", wake);
    try {
      for (;;) {
        // A loop of polls that never wait would otherwise keep acks and heartbeats from going out.
        while (turns.spent) await turns.next();
        signal?.throwIfAborted();
        const messages = this.#take(max);
        if (messages.length > 0 || membership.closed || clock.now() >= untilMs) return messages;
        await this.#changes.until(worthALook, untilMs - clock.now());
      }
    } finally {
      signal?.removeEventListener("abort", wake);
    }
  }

  /** One message at a time, until the consumer closes. Each must still be acknowledged. */
  async *[Symbol.asyncIterator](): AsyncIterator<Message> {
    while (!this.#membership.closed) yield* await this.poll({ max: 1, waitMs: Infinity });
  }

  /** Resolves once the acks are committed. If the lease on any of the messages is over, it acknowledges none. */
  async ack(messages: Message | readonly Message[]): Promise<void> {
    const list = [messages].flat();
    const tickets = list.map((message) => this.#leases.check(message, "acknowledged"));
    for (const message of list) this.#leases.acknowledge(message);
    await this.#committed(tickets);
  }

  /** Counts an attempt as failed. The message comes again after `delayMs`, or when the group's schedule says. */
  async nack(message: Message, options: { delayMs?: number; reason?: string } = {}): Promise<void> {
    const { delayMs = this.#settings.retryDelayMs, reason } = option.parseOptions(
      "nack",
      nackSchema,
      options,
      "refused",
    );
    const ticket = this.#leases.check(message, "failed");
    this.#leases.fail(message, reason, delayMs);
    await this.#committed([ticket]);
  }

  /** Has the lease end `ms` from now. It resolves once the leader has lately confirmed that the queue is still held. */
  async extend(message: Message, ms: number = this.#settings.leaseMs): Promise<void> {
    this.#leases.extend(message, option.parseOptions("extend", option.milliseconds, ms, "refused"));
    const session = this.#sessionOf(message);
    const ticket = this.#leases.check(message, null);
    const held = (): boolean => session.mayStart && session.holdings.get(message.queueId)?.held === true;
    const confirmed = await session.changes.until(
      () => held() || ticket.voided !== null || this.#membership.closed,
      Math.min(ms, this.#settings.deadlineMs),
    );
    this.#leases.check(message, "acknowledged");
    if (!confirmed)
      throw new OrdoError("DEADLINE_EXCEEDED", `${describeQueue(message)} may have moved: ${session.group.problem}`, {
        outcome: "unknown",
      });
  }

  /**
   * Moves the group's progress in a queue that this consumer holds, and resolves with the offset that comes next.
   * The leases on the queue's messages end, and no later `poll` returns one from before the seek.
   */
  seek(options: SeekOptions): Promise<number> {
    return asWrite(async () => {
      const { queueId, offset, to, ...where } = option.parseOptions("seek", seekSchema, options);
      const position = option.exactPositionOf("seek takes offset or to", offset, to);
      const { clock, random } = this.#cluster;
      const { group, deadlineMs } = this.#settings;
      const { consumerId, instance } = this.#membership;
      const deadlineAtMs = clock.now() + deadlineMs;
      if (this.#membership.closed) throw new OrdoError("CLOSED", "the consumer is closed", { outcome: "refused" });
      const session = this.#sessionOf(where);
      // A queue is granted a moment after the consumer has joined.
      await session.changes.until(
        () => session.holdings.get(queueId)?.held === true || this.#membership.closed,
        Math.min(GRANT_WAIT_MS, deadlineMs),
      );
      const { greeting } = session.group;
      const request = {
        greeting,
        group,
        topic: session.topic,
        instance,
        queueId,
        to: position,
        consumerId,
        requestId: random.id(),
      };
      const [reset] = (await session.group.call(BrokerDefinition.methods.reset, request, deadlineAtMs)).queues;
      if (reset === undefined)
        throw new OrdoError("QUEUE_LOST", `this consumer does not hold queue ${queueId} of ${session.topic}`);
      session.holdings.get(queueId)?.onReset(reset.epoch);
      session.changes.announce();
      return reset.offset;
    });
  }

  /** Gives up the messages that are not acknowledged, and resolves once every ack is committed. */
  close(): Promise<void> {
    const closing = this.#membership.close();
    this.#leases.dropAll();
    this.#changes.announce();
    return closing;
  }

  #take(max: number): Message[] {
    const messages: Message[] = [];
    while (messages.length < max) {
      const tickets = this.#membership.inbox.take(() => max - messages.length);
      if (tickets.length === 0) break;
      for (const ticket of tickets) messages.push(this.#leases.begin(ticket, this.#settings.leaseMs));
    }
    return messages;
  }

  async #committed(tickets: readonly Ticket[]): Promise<void> {
    const { clock } = this.#cluster;
    const deadlineAtMs = clock.now() + this.#settings.deadlineMs;
    for (const { message, reports } of tickets) {
      if (!reports.has(message.offset)) continue;
      const session = this.#sessionOf(message);
      await session.changes.until(
        () => !reports.has(message.offset) || reports.void || !session.wanted,
        deadlineAtMs - clock.now(),
      );
      if (!reports.has(message.offset)) continue;
      const [code, problem] = reports.void
        ? (["QUEUE_LOST", "the queue moved or was reset"] as const)
        : (["DEADLINE_EXCEEDED", session.group.problem] as const);
      const which = `offset ${message.offset} of ${describeQueue(message)}`;
      throw new OrdoError(code, `${which} may be delivered again: ${problem}`, { outcome: "unknown" });
    }
  }

  #sessionOf({ topic, brokerName }: Partial<Record<"topic" | "brokerName", string | undefined>>): ConsumerSession {
    const [session, other] = this.#membership.sessions.filter(
      (each) => each.topic === (topic ?? each.topic) && each.group.name === (brokerName ?? each.group.name),
    );
    if (session !== undefined && other === undefined) return session;
    const known = this.#membership.sessions.map((each) => `${each.topic} on ${each.group.name}`).join(", ");
    throw new OrdoError("INVALID_ARGUMENT", `topic and brokerName must name one of what this consumer reads: ${known}`);
  }

  #checkOpen(): void {
    if (this.#membership.closed) throw new OrdoError("CLOSED", "the consumer is closed");
  }
}
