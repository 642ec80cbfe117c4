/**
 * Sends messages on behalf of clients that use no sequence numbers, from any node.
 *
 * A send goes to its topic's `TopicRouter`, which picks the queue, then to that queue's `QueueSender`, which batches
 * it, and then out on the session of a `BrokerGroupProducer`. Such clients keep their own order by awaiting their
 * sends, so, unlike in the SDK, a failed send does not block its order key.
 */
import { checkWritableTopic, LIMITS, OrdoError, toOrdoError } from "@ordomq/protocol";
import type { Cluster } from "@ordomq/routing";
import { Condition } from "@ordomq/runtime";
import {
  BrokerGroupProducer,
  type CheckSubscription,
  type ClassicCheckSubscription,
  type SessionOptions,
} from "./broker-group-producer.js";
import type { ForwardingBrokerApi } from "./forwarding-broker-api.js";
import { type ForwardedSend, PendingSend, type SendReceipt } from "./pending-send.js";
import type { RouteListener } from "./queue-sender.js";
import { TopicRouter } from "./topic-router.js";

/** Counted for each send's bookkeeping, so that a limit in bytes also bounds a flood of tiny messages. */
const SEND_OVERHEAD_BYTES = 512;

export interface ProducerLimits extends Pick<SessionOptions, "queuesPerSession"> {
  /** The memory for unsettled sends. Beyond it, sends are refused with BUFFER_FULL. */
  readonly maxBufferedBytes: number;
  /** How many topics may have a router and a cached route. Idle topics are evicted to make room for new ones. */
  readonly maxTopics: number;
}

export const DEFAULT_PRODUCER_LIMITS: ProducerLimits = {
  maxBufferedBytes: 64 * 1024 * 1024,
  maxTopics: LIMITS.producerTopics,
  queuesPerSession: LIMITS.producerQueues / 2,
};

export class ForwardingProducer {
  readonly #routing: Cluster;
  readonly #apiOf: (brokerName: string) => ForwardingBrokerApi;
  readonly #options: ProducerLimits & SessionOptions;
  readonly #routers = new Map<string, TopicRouter>();
  readonly #producers = new Map<string, BrokerGroupProducer>();
  readonly #settlements: Condition;
  readonly #routes: RouteListener = {
    onQueueRefused: (sender, ...rest) => this.#routers.get(sender.queue.topic)?.onQueueRefused(sender, ...rest),
    onStaleQueueMap: (sender) => this.#routers.get(sender.queue.topic)?.onStaleQueueMap(sender),
  };
  #checks: CheckSubscription | null = null;
  #stopFollowingGroups: (() => void) | null = null;
  #bufferedBytes = 0;
  #serial = 0;
  #closed = false;

  constructor(
    routing: Cluster,
    apiOf: (brokerName: string) => ForwardingBrokerApi,
    options: ProducerLimits & SessionOptions,
  ) {
    this.#routing = routing;
    this.#apiOf = apiOf;
    this.#options = options;
    this.#settlements = new Condition(routing.clock);
  }

  /**
   * Resolves once the messages are committed, next to each other in one queue. The producer's own retries never store
   * them twice. A failure has the outcome "refused" or "unknown", and nothing is sent after the deadline.
   */
  async send(request: ForwardedSend, deadlineAtMs: number): Promise<SendReceipt[]> {
    const bytes = request.records.length + SEND_OVERHEAD_BYTES;
    let router: TopicRouter;
    try {
      router = this.#admit(request.topic, bytes);
    } catch (cause) {
      const { code, message } = toOrdoError(cause);
      throw new OrdoError(code, message, { outcome: "refused", messageId: request.messageIds[0] });
    }
    const send = new PendingSend(request, ++this.#serial, router, this.#routing.clock, deadlineAtMs);
    this.#bufferedBytes += bytes;
    router.route(send);
    try {
      return await send.receipts;
    } finally {
      this.#bufferedBytes -= bytes;
      router.onSettled(send);
      this.#settlements.notifyAll();
    }
  }

  /** Asks the leaders of all broker groups to send this node the transaction checks of exactly these topics. */
  answerChecks(checks: CheckSubscription): void {
    if (this.#closed) return;
    this.#checks = checks;
    for (const producer of this.#producers.values()) producer.answerChecks(checks);
    this.#stopFollowingGroups ??= this.#routing.directory.onGroups((groups) => {
      for (const { name } of groups) this.#producerAt(name);
    });
  }

  answerClassicChecks(brokerName: string, checks: ClassicCheckSubscription): void {
    if (!this.#closed) this.#producerAt(brokerName).answerClassicChecks(checks);
  }

  /** Refuses new sends, waits for the others to settle, and ends the sessions. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#stopFollowingGroups?.();
    await this.#settlements.until(() => this.#bufferedBytes === 0);
    await Promise.all([...this.#producers.values()].map((producer) => producer.close()));
  }

  /** Returns the topic's router. Throws if the send must be refused. */
  #admit(topic: string, bytes: number): TopicRouter {
    const { maxBufferedBytes, maxTopics } = this.#options;
    if (this.#closed) throw new OrdoError("CLOSED", "this node is stopping");
    if (this.#bufferedBytes + bytes > maxBufferedBytes)
      throw new OrdoError("BUFFER_FULL", `unacknowledged sends would take over ${maxBufferedBytes} bytes`);
    const known = this.#routers.get(topic);
    if (known !== undefined) return known;
    checkWritableTopic(topic);
    if (this.#routers.size >= maxTopics) this.#dropIdleRouters();
    if (this.#routers.size >= maxTopics)
      throw new OrdoError("LIMIT_EXCEEDED", `a node forwards unacknowledged sends to at most ${maxTopics} topics`);
    const router = new TopicRouter(topic, this.#routing, (brokerName, queue, send) =>
      this.#producerAt(brokerName).enqueue(queue, send),
    );
    this.#routers.set(topic, router);
    return router;
  }

  /** The producer lives as long as its node, so without eviction it would keep a router for every topic ever used. */
  #dropIdleRouters(): void {
    for (const [topic, router] of this.#routers)
      if (router.idle && this.#routers.delete(topic)) this.#routing.topics.invalidate(topic);
  }

  #producerAt(brokerName: string): BrokerGroupProducer {
    const known = this.#producers.get(brokerName);
    if (known !== undefined) return known;
    const producer = new BrokerGroupProducer(this.#routing.clock, this.#apiOf(brokerName), this.#routes, this.#options);
    this.#producers.set(brokerName, producer);
    if (this.#checks !== null) producer.answerChecks(this.#checks);
    return producer;
  }
}
