import type { Client, HandlerContext, Message, PullConsumer, PushConsumerOptions } from "@ordomq/client";
import type { EventOf } from "../../history/events.js";
import { sleep } from "../../util/waiting.js";
import { valueOf } from "../bodies.js";
import type { CrashableClient } from "./crashable-client.js";
import {
  FILTERED_TOPICS,
  GROUP,
  LONG_TIMEOUT_MS,
  orderingOf,
  queueNumberOf,
  RETRY_DELAY_MS,
  TOPICS,
} from "./features.js";
import { SupervisedClient } from "./supervised-client.js";
import type { WorkloadEnv } from "./workload-env.js";

const INSTANCES = ["a", "b"] as const;
const LEASE_MS = 300;

/** Runs the two consumers of a feature workload, which crash, pause, leave and rejoin. */
export class WorkloadConsumers {
  readonly names: readonly string[];
  readonly #env: WorkloadEnv;
  readonly #instances: readonly SupervisedClient[];
  /** How many times each message has failed. The key is the consumer group or broadcasting instance, and the value. */
  readonly #failures = new Map<string, number>();
  #started = 0;

  constructor(env: WorkloadEnv) {
    this.#env = env;
    this.names = env.feature.push?.broadcast ? INSTANCES : [GROUP];
    this.#instances = INSTANCES.map(
      (instance) => new SupervisedClient(env, (client, app) => this.#join(instance, client, app)),
    );
  }

  async start(): Promise<void> {
    await Promise.all(this.#instances.map((instance) => instance.start()));
  }

  /** Pauses, closes or kills one consumer. Resolves once that instance has a running consumer again. */
  churn(): Promise<void> {
    return this.#env.oneOf(this.#instances).churn();
  }

  /** Retries on a conflict, since the leader may not know yet that a broadcasting instance's last consumer is dead. */
  async #join(instance: string, client: Client, app: CrashableClient): Promise<void> {
    const { clock } = this.#env.environment;
    const consumer = `${instance}${this.#started++}`;
    const refused = this.#env.errorHandler("subscribing", "GROUP_CONFLICT");
    while ((await this.#subscribe(client, app, instance, consumer).catch(refused)) === null) await sleep(clock, 200);
  }

  async #subscribe(client: Client, app: CrashableClient, instance: string, consumer: string): Promise<unknown> {
    const { push: { batchSize, ...push } = {}, pull, filtered, defaults } = this.#env.feature;
    const audience = this.names.includes(instance) ? instance : GROUP;
    const deliveryOf = (message: Message): Omit<EventOf<"aborted">, "type" | "t"> => {
      const { epoch, offset, attempt } = message;
      return { audience, consumer, queue: queueNumberOf(message), epoch, offset, attempt };
    };
    const begin = (message: Message, fails: boolean = this.#fails(audience, message)): boolean => {
      const wallMs = app.environment.clock.wallNow();
      this.#env.record({ type: "handle", ...deliveryOf(message), value: valueOf(message), succeeds: !fails, wallMs });
      return !fails;
    };
    const options = {
      group: GROUP,
      topics: filtered ? FILTERED_TOPICS : TOPICS,
      instance,
      ...(defaults ? {} : { from: "first" }),
      retryDelayMs: RETRY_DELAY_MS,
      deadlineMs: LONG_TIMEOUT_MS,
      onError: (): void => {},
    } as const satisfies PushConsumerOptions;
    if (pull !== undefined) {
      const puller = await client.pullConsumer({ ...options, leaseMs: LEASE_MS, ...pull });
      this.#pull(puller, app, begin).catch(this.#env.errorHandler("polling"));
      return puller;
    }
    const running = new Set<string>();
    const handle = async (messages: Message[], { signal }: HandlerContext): Promise<void> => {
      signal.addEventListener("abort", () => {
        for (const message of messages) this.#env.record({ type: "aborted", ...deliveryOf(message) });
      });
      const fails = messages.map((message) => this.#fails(audience, message)).includes(true);
      for (const message of messages) begin(message, fails);
      const [first] = messages;
      const ordering = orderingOf(this.#env.feature);
      const orderingGroup = `${first && queueNumberOf(first)}/${ordering === "key" ? first?.orderKey : ""}`;
      if (ordering !== "none" && running.has(orderingGroup)) {
        this.#env.record({
          type: "trouble",
          kind: "overlapping handlers",
          detail: `${consumer} ran two on ${orderingGroup}`,
        });
      }
      running.add(orderingGroup);
      // When an administrator dead-letters a message, its ordering group is unblocked at once. So a handler that fails
      // must not keep running.
      if (!fails && this.#env.random() < 0.3) await sleep(app.environment.clock, this.#env.random() * 40);
      running.delete(orderingGroup);
      if (fails) throw new Error("as planned");
    };
    return batchSize === undefined
      ? client.pushConsumer({ ...options, ...push }, (message, context) => handle([message], context))
      : client.pushConsumer({ ...options, ...push, batchSize }, handle);
  }

  async #pull(puller: PullConsumer, app: CrashableClient, begin: (message: Message) => boolean): Promise<void> {
    const onCallError = this.#env.errorHandler("a pull consumer's call", "QUEUE_LOST", "LEASE_EXPIRED");
    const work = async (message: Message): Promise<void> => {
      // Half of the failures are leases that expire.
      if (!begin(message)) return message.attempt % 2 === 0 ? puller.nack(message) : undefined;
      if (message.offset % 7 === 0) {
        await puller.extend(message, 3 * LEASE_MS);
        await sleep(app.environment.clock, 1.5 * LEASE_MS);
      }
      await puller.ack(message);
      this.#env.record({ type: "confirmed", value: valueOf(message) ?? 0, epoch: message.epoch });
    };
    for await (const message of puller) work(message).catch(onCallError);
  }

  #fails(audience: string, message: Message): boolean {
    const value = valueOf(message) ?? 0;
    const { failures = 0 } = this.#env.feature;
    const before = this.#failures.get(`${audience}/${value}`) ?? 0;
    if (value % (failures === Infinity ? 25 : 5) !== 0 || before >= failures) return false;
    this.#failures.set(`${audience}/${value}`, before + 1);
    return true;
  }
}
