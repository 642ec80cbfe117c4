/** The SDK's entry point: `connect`, and the `Client` that creates producers and consumers. */
import { closeCluster, openCluster } from "@ordomq/routing";
import { systemClock, systemRandomness } from "@ordomq/runtime";
import { type Environment, GrpcNetwork, parseAddressList } from "@ordomq/transport";
import { z } from "zod";
import { Admin } from "./admin/admin.js";
import type { ClientContext } from "./client-context.js";
import { PullConsumer, type PullConsumerOptions } from "./consumer/pull-consumer.js";
import {
  type BatchConsumerOptions,
  type BatchHandler,
  type Handler,
  PushConsumer,
  type PushConsumerOptions,
} from "./consumer/push-consumer.js";
import { type Credentials, credentialsShape, dialOptionsOf } from "./credentials.js";
import type { StoredMessage } from "./message.js";
import { milliseconds, parseOptions } from "./options.js";
import type { ProducerOptions } from "./producer/options.js";
import { Producer } from "./producer/producer.js";
import { lastMessage, type LastMessageOptions, readKey, type ReadKeyOptions } from "./reader/key-reader.js";
import type { ReadTopicOptions } from "./reader/read-options.js";
import { TopicReader } from "./reader/topic-reader.js";
import { TimeSlicer } from "./time-slicer.js";

export interface ConnectOptions extends Credentials {
  /** The name servers' `host:port` addresses, as an array or as one string separated by `;`. */
  nameServers: string | readonly string[];
  /** How long to keep trying when no name server answers. Default 5,000. */
  connectTimeoutMs?: number;
}

const optionsSchema = z.strictObject({
  nameServers: z.union([z.string(), z.array(z.string())], "expected a string like 127.0.0.1:9876, or an array of them"),
  connectTimeoutMs: milliseconds.default(5000),
  ...credentialsShape,
});

/**
 * Connects to a cluster, and resolves once a name server has answered. No broker need be up yet. The client keeps the
 * process alive until it is closed.
 */
export async function connect(options: ConnectOptions): Promise<Client> {
  const network = new GrpcNetwork(dialOptionsOf(parseOptions("connect", optionsSchema, options)));
  return Client.open(options, { clock: systemClock, random: systemRandomness, network });
}

/**
 * An application's handle on one cluster. It creates producers and consumers, which share its connections and its
 * cached routes. Get one from `connect`.
 */
export class Client {
  /** Manages topics, consumer groups and brokers, and looks messages up. */
  readonly admin: Admin;
  readonly #context: ClientContext;
  readonly #children = new Set<Producer | PushConsumer | PullConsumer | TopicReader>();
  #closing: Promise<void> | null = null;

  private constructor(environment: Environment, addresses: readonly string[]) {
    this.#context = { ...openCluster(environment, addresses), timeSlicer: new TimeSlicer(environment.clock) };
    this.admin = new Admin(this.#context);
  }

  /** Like `connect`, but with a given clock, randomness and network, for simulations. Applications use `connect`. */
  static async open(options: ConnectOptions, environment: Environment): Promise<Client> {
    const { nameServers, connectTimeoutMs } = parseOptions("connect", optionsSchema, options);
    const client = new Client(environment, parseAddressList([nameServers].flat().join(";")));
    try {
      await client.#context.directory.connect(environment.clock.now() + connectTimeoutMs);
      return client;
    } catch (error) {
      await client.close();
      throw error;
    }
  }

  /** Creates a producer. It connects to a broker group when it first sends there. */
  producer(options: ProducerOptions = {}): Producer {
    this.#context.lifetime.throwIfClosed();
    const producer: Producer = new Producer(this.#context, options, () => this.#children.delete(producer));
    this.#children.add(producer);
    return producer;
  }

  /**
   * Starts a consumer that calls `handler` for each message. Resolves once the subscription is committed, so every
   * message sent afterwards is delivered to the consumer group at least once.
   *
   * If the topic does not exist and the brokers create topics on demand, this resolves too, and the consumer waits for
   * the topic.
   */
  pushConsumer(options: PushConsumerOptions & { batchSize?: undefined }, handler: Handler): Promise<PushConsumer>;
  /**
   * Starts a consumer that calls `handler` with arrays of up to `batchSize` messages. Resolves once the subscription is
   * committed, so every message sent afterwards is delivered to the consumer group at least once.
   */
  pushConsumer(options: BatchConsumerOptions, handler: BatchHandler): Promise<PushConsumer>;
  async pushConsumer(options: PushConsumerOptions, handler: Handler | BatchHandler): Promise<PushConsumer> {
    this.#context.lifetime.throwIfClosed();
    const consumer: PushConsumer = new PushConsumer(this.#context, options, handler, () =>
      this.#children.delete(consumer),
    );
    this.#children.add(consumer);
    await PushConsumer.start(consumer);
    return consumer;
  }

  /**
   * Starts a consumer from which the application polls messages, and then acknowledges them itself. Resolves once the
   * subscription is committed, so every message sent afterwards is delivered to the consumer group at least once.
   */
  async pullConsumer(options: PullConsumerOptions): Promise<PullConsumer> {
    this.#context.lifetime.throwIfClosed();
    const consumer: PullConsumer = new PullConsumer(this.#context, options, () => this.#children.delete(consumer));
    this.#children.add(consumer);
    await PullConsumer.start(consumer);
    return consumer;
  }

  /**
   * Reads a topic with no consumer group: `for await (const message of client.readTopic({ topic }))`. Each order key's
   * messages come in order. The reader waits for new messages, unless `follow` is false.
   */
  readTopic(options: ReadTopicOptions): TopicReader {
    this.#context.lifetime.throwIfClosed();
    const reader: TopicReader = new TopicReader(this.#context, options, () => this.#children.delete(reader));
    this.#children.add(reader);
    return reader;
  }

  /**
   * Reads the messages of one order key of a strict topic, in order and with no consumer group. It ends with the last
   * message that was acknowledged before the read began, or a later one.
   */
  readKey(options: ReadKeyOptions): AsyncGenerator<StoredMessage, void> {
    return readKey(this.#context, options);
  }

  /**
   * Resolves with the last message of an order key of a strict topic, or with null if the key has none. It sees every
   * send that was acknowledged before the call.
   */
  lastMessage(options: LastMessageOptions): Promise<StoredMessage | null> {
    return lastMessage(this.#context, options);
  }

  /**
   * Closes the consumers and readers, then the producers (which the consumers' handlers may still use), then every
   * connection. Resolves once every ack is committed and every send has resolved or rejected. The process can then exit.
   */
  close(): Promise<void> {
    this.#closing ??= (async (): Promise<void> => {
      const results: PromiseSettledResult<void>[] = [];
      while (this.#children.size > 0) {
        const consumers = [...this.#children].filter((child) => !(child instanceof Producer));
        const closing = consumers.length > 0 ? consumers : [...this.#children];
        results.push(...(await Promise.allSettled(closing.map((child) => child.close()))));
      }
      closeCluster(this.#context);
      for (const result of results) if (result.status === "rejected") throw result.reason;
    })();
    return this.#closing;
  }
}
