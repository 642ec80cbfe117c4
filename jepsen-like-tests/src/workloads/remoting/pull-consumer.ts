/** Behaves as Java's `DefaultMQPullConsumer`, whose application chooses the queues and waits for each commit. */
import type { WorkloadEnv } from "../features/workload-env.js";
import { ConsumerCalls, consumerHeartbeat, numberOf } from "./calls.js";
import { ClassicClient, failedCall, type MessageQueue } from "./classic-client.js";
import type { Forwarder } from "./forwarder.js";
import type { Subscription } from "./process-queue.js";
import { TIMEOUT_MS } from "../classic-settings.js";

export class PullConsumer {
  readonly client: ClassicClient;
  readonly #calls: ConsumerCalls;
  readonly #subscription: Subscription;

  constructor(env: WorkloadEnv, forwarder: Forwarder, subscription: Subscription) {
    const { group, topic } = subscription;
    this.#subscription = subscription;
    this.client = new ClassicClient(env, forwarder, {
      topics: [topic],
      heartbeat: consumerHeartbeat(group, "CONSUME_ACTIVELY", [topic]),
      onRequest: (): void => {},
    });
    this.#calls = new ConsumerCalls(this.client, group);
  }

  /** It remembers nothing between two calls, so it asks the broker for its place each time. */
  async consumeSome(): Promise<void> {
    const { client } = this;
    const { group: audience, topic, handle } = this.#subscription;
    const queues = client.queuesOf(topic);
    if (queues.length === 0) return;
    const queue = client.env.oneOf(queues);
    const offset = await this.#calls.startOffset(queue);
    if (offset === null) return;
    client.env.record({ type: "position", audience, queue: numberOf(queue), offset });
    const pulled = await this.#calls.pull(queue, offset, null);
    if (!pulled?.messages.length) return;
    const epoch = client.env.nextValue();
    for (const message of pulled.messages) handle(message, client.id, epoch);
    await this.commit(queue, pulled.nextOffset);
  }

  /** Resolves with whether the commit was acknowledged. */
  async commit(queue: MessageQueue, offset: number): Promise<boolean> {
    const { client } = this;
    const reply = await client.call(this.#calls.commitRequest(queue, offset), TIMEOUT_MS.offset).catch(failedCall);
    const outcome = reply === null ? "unknown" : "done";
    client.env.record({ type: "commit", audience: this.#subscription.group, queue: numberOf(queue), offset, outcome });
    return reply !== null;
  }

  async shutDown(): Promise<void> {
    await this.#calls.leave();
    this.client.kill();
  }
}
