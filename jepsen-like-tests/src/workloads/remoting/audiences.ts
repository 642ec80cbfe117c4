/** Runs the consumer groups of the workload `remoting`, and records what their handlers do. */
import type { FoundMessage, Message } from "@ordomq/client";
import type { EventOf } from "../../history/events.js";
import { eventually } from "../../util/waiting.js";
import { valueOf } from "../bodies.js";
import { LONG_TIMEOUT_MS, queueNumberOf, QUEUES_PER_TOPIC, RETRY_DELAY_MS, TOPICS } from "../features/features.js";
import type { Loops } from "../features/loops.js";
import type { WorkloadEnv } from "../features/workload-env.js";
import { ConsumerCalls, numberOf } from "./calls.js";
import { ClassicClient } from "./classic-client.js";
import type { Forwarder } from "./forwarder.js";
import { MAX_RECONSUME_TIMES, type Subscription } from "./process-queue.js";
import { PullConsumer } from "./pull-consumer.js";
import { PushConsumer } from "./push-consumer.js";
import { BROKER_MS } from "../classic-settings.js";

export const CONCURRENT_GROUP = "concurrent";

/** The mean interval of each kind of action. */
const EVERY_MS = { churn: 2500, pull: 150, rivalLock: 300 } as const;
const MAX_PAUSE_MS = 5000;
const LIMIT_MS = 30_000;

interface Audience extends Omit<Subscription, "handle"> {
  /** How many times the handler fails for a message. */
  readonly failures: (value: number) => number;
}

const ORDERLY: Audience = {
  group: "orderly",
  topic: TOPICS[0],
  orderly: true,
  failures: (value) => Number(value % 20 === 0),
};
const PULLING: Audience = { group: "pulling", topic: TOPICS[0], orderly: true, failures: () => 0 };
const CONCURRENT: Audience = {
  group: CONCURRENT_GROUP,
  topic: TOPICS[1],
  orderly: false,
  failures: (value) => (value % 3 === 0 ? 1 + (value % (MAX_RECONSUME_TIMES + 2)) : 0),
};
const AUDIENCES = [ORDERLY, PULLING, CONCURRENT];

type Attempt = Pick<EventOf<"handle">, "consumer" | "queue" | "offset" | "epoch" | "value" | "attempt">;

export class Audiences {
  readonly #env: WorkloadEnv;
  readonly #forwarder: Forwarder;
  readonly #pushConsumers = new Map<PushConsumer, Audience>();
  readonly #pullConsumer: PullConsumer;
  /** It is no member, and tries for the orderly consumer group's locks as one with a wrong list of members would. */
  readonly #rival: ConsumerCalls;
  /** `group/value` for each message that a handler has finished. */
  readonly #handled = new Set<string>();

  constructor(env: WorkloadEnv, forwarder: Forwarder) {
    this.#env = env;
    this.#forwarder = forwarder;
    this.#pullConsumer = new PullConsumer(env, forwarder, this.#subscriptionOf(PULLING));
    const role = {
      topics: [ORDERLY.topic],
      heartbeat: { producerDataSet: [], consumerDataSet: [] },
      onRequest: (): void => {},
    };
    this.#rival = new ConsumerCalls(new ClassicClient(env, forwarder, role), ORDERLY.group);
  }

  async start(loops: Loops): Promise<void> {
    const env = this.#env;
    const audiences = AUDIENCES.map(({ group, topic, orderly }) => {
      const queues = Array.from({ length: QUEUES_PER_TOPIC }, (_, queueId) => queueNumberOf({ topic, queueId }));
      return { name: group, queues, orderly };
    });
    env.record({ type: "remoting", audiences, maxRetries: MAX_RECONSUME_TIMES, memberMs: BROKER_MS.member });
    for (const audience of AUDIENCES) await this.#commitStart(audience);
    const joins = [ORDERLY, ORDERLY, CONCURRENT, CONCURRENT].map((audience) => this.#join(audience));
    await Promise.all([...joins, this.#pullConsumer.client.start(), this.#rival.client.start()]);
    loops.repeat(EVERY_MS.churn, () => this.#churn());
    loops.repeat(EVERY_MS.pull, () => this.#pullConsumer.consumeSome());
    loops.repeat(EVERY_MS.rivalLock, async () => {
      const queues = this.#rival.client.queuesOf(ORDERLY.topic);
      await this.#rival.lock(queues);
      await this.#rival.unlock(queues);
    });
  }

  /** Moves the consumer group that pulls, and each of the others in half of the runs. */
  async moveToSdk(): Promise<void> {
    await this.#pullConsumer.shutDown();
    const moving = AUDIENCES.filter((audience) => audience === PULLING || this.#env.random() < 0.5);
    for (const [consumer, audience] of this.#pushConsumers) if (moving.includes(audience)) await consumer.shutDown();
    await Promise.all(moving.map((audience) => this.#startSdkConsumer(audience)));
  }

  haveHandled(contents: readonly FoundMessage[], deadLetters: readonly FoundMessage[]): boolean {
    for (const letter of deadLetters) this.#handled.add(`${CONCURRENT.group}/${valueOf(letter)}`);
    return contents.every((message) =>
      AUDIENCES.every(
        ({ group, topic }) => topic !== message.topic || this.#handled.has(`${group}/${valueOf(message)}`),
      ),
    );
  }

  close(): void {
    for (const { client } of [...this.#pushConsumers.keys(), this.#pullConsumer, this.#rival]) client.kill();
  }

  /** The consumers start from the last message, so without an offset they could rightly skip some. */
  async #commitStart(audience: Audience): Promise<void> {
    const consumer = new PullConsumer(this.#env, this.#forwarder, this.#subscriptionOf(audience));
    const { client } = consumer;
    const committed = await eventually(this.#env.environment.clock, LIMIT_MS, async () => {
      await client.pollRoutes();
      await client.heartbeat();
      const answers = await Promise.all(client.queuesOf(audience.topic).map((queue) => consumer.commit(queue, 0)));
      return answers.filter(Boolean).length === QUEUES_PER_TOPIC;
    });
    if (!committed)
      this.#env.recordNoProgress(`the consumer group ${audience.group} could not commit its first offsets`);
    await consumer.shutDown();
  }

  #join(audience: Audience): Promise<void> {
    if (this.#env.closed) return Promise.resolve();
    const consumer = new PushConsumer(this.#env, this.#forwarder, this.#subscriptionOf(audience));
    this.#pushConsumers.set(consumer, audience);
    return consumer.start();
  }

  /** One push consumer pauses or loses its connection. Or it shuts down or crashes, and another starts. */
  async #churn(): Promise<void> {
    const env = this.#env;
    const [consumer, audience] = env.oneOf([...this.#pushConsumers]);
    const what = env.oneOf(["pause", "disconnect", "disconnect", "shut down", "shut down", "crash"] as const);
    if (what === "pause") return consumer.client.pause(MAX_PAUSE_MS * env.random());
    if (what === "disconnect") return consumer.client.disconnect();
    if (what === "crash") consumer.kill();
    else await consumer.shutDown();
    this.#pushConsumers.delete(consumer);
    await this.#join(audience);
  }

  async #startSdkConsumer(audience: Audience): Promise<void> {
    const env = this.#env;
    const { group, topic, orderly } = audience;
    const [client, epoch, begun] = [await env.spawn().client, env.nextValue(), new Set<number>()];
    const handle = (message: Message): void => {
      const [queue, { offset, attempt }] = [queueNumberOf(message), message];
      if (audience === PULLING && !begun.has(queue)) env.record({ type: "position", audience: group, queue, offset });
      begun.add(queue);
      if (!this.#handle(audience, { consumer: "sdk", queue, offset, epoch, value: valueOf(message), attempt }))
        throw new Error("as planned");
    };
    const retries = { retryDelayMs: RETRY_DELAY_MS, ...(orderly ? {} : { maxRetries: MAX_RECONSUME_TIMES }) };
    const options = { group, topic, orderly, ...retries, deadlineMs: LONG_TIMEOUT_MS, onError: (): void => {} };
    // A classic consumer that has crashed keeps the SDK out until it has expired.
    const onError = env.errorHandler("a move to the SDK", "GROUP_CONFLICT");
    const join = async (): Promise<boolean> => (await client.pushConsumer(options, handle).catch(onError)) !== null;
    if (!(await eventually(env.environment.clock, LIMIT_MS, join)))
      env.recordNoProgress(`the consumer group ${group} could not move to the SDK`);
  }

  #subscriptionOf(audience: Audience): Subscription {
    return {
      ...audience,
      handle: (message, consumer, epoch): boolean => {
        const place = { queue: numberOf(message), offset: message.queueOffset };
        return this.#handle(audience, {
          consumer,
          ...place,
          epoch,
          value: valueOf(message),
          attempt: message.reconsumeTimes + 1,
        });
      },
    };
  }

  #handle({ group, failures }: Audience, attempt: Attempt): boolean {
    const { record, environment } = this.#env;
    const succeeds = attempt.attempt > failures(attempt.value ?? 1);
    record({ type: "handle", audience: group, ...attempt, succeeds, wallMs: environment.clock.wallNow() });
    if (succeeds) this.#handled.add(`${group}/${attempt.value}`);
    return succeeds;
  }
}
