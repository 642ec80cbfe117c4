/** Behaves as Java's `DefaultMQPushConsumer`: it takes its share of the queues, locks them if it is orderly, and commits. */
import { REQUEST } from "@ordomq/rocketmq";
import type { WorkloadEnv } from "../features/workload-env.js";
import { ConsumerCalls, consumerHeartbeat, numberOf, retryTopicOf } from "./calls.js";
import { ClassicClient, type MessageQueue } from "./classic-client.js";
import type { Forwarder } from "./forwarder.js";
import { ProcessQueue, type Subscription } from "./process-queue.js";
import { PERIOD_MS } from "../classic-settings.js";

/** Java's default division: each member gets a run of queues, and the first members get the longer runs. */
export function shareOf<T>(queues: readonly T[], members: readonly string[], member: string): T[] {
  const index = members.toSorted().indexOf(member);
  const startOf = (i: number): number =>
    i * Math.floor(queues.length / members.length) + Math.min(i, queues.length % members.length);
  return index < 0 ? [] : queues.slice(startOf(index), startOf(index + 1));
}

export class PushConsumer {
  readonly client: ClassicClient;
  readonly #calls: ConsumerCalls;
  readonly #subscription: Subscription;
  readonly #topics: readonly string[];
  /** By queue number. */
  readonly #queues = new Map<number, ProcessQueue>();
  #state: "idle" | "rebalancing" | "due again" = "idle";
  #stopping = false;

  constructor(env: WorkloadEnv, forwarder: Forwarder, subscription: Subscription) {
    const { group, topic } = subscription;
    this.#subscription = subscription;
    this.#topics = [topic, retryTopicOf(group)];
    this.client = new ClassicClient(env, forwarder, {
      topics: this.#topics,
      heartbeat: consumerHeartbeat(group, "CONSUME_PASSIVELY", this.#topics),
      onRequest: ({ code }): void => {
        if (code === REQUEST.notifyConsumerIdsChanged) this.client.background(this.#rebalance());
      },
    });
    this.#calls = new ConsumerCalls(this.client, group);
    env.record({ type: "joined", audience: group, consumer: this.client.id });
  }

  async start(): Promise<void> {
    const { client } = this;
    await client.start();
    client.background(this.#rebalance());
    client.every(PERIOD_MS.rebalance, () => this.#rebalance());
    client.every(PERIOD_MS.commit, () => this.#queues.forEach((queue) => this.#commit(queue)));
    if (this.#subscription.orderly) client.every(PERIOD_MS.renewLocks, () => this.#renewLocks());
  }

  async shutDown(): Promise<void> {
    this.#stopping = true;
    this.client.env.record({ type: "left", consumer: this.client.id });
    await Promise.all([...this.#queues.values()].map((queue) => this.#release(queue)));
    await this.#calls.leave();
    this.client.kill();
  }

  kill(): void {
    this.client.env.record({ type: "left", consumer: this.client.id });
    this.client.kill();
  }

  async #rebalance(): Promise<void> {
    const busy = this.#state !== "idle";
    this.#state = "due again";
    if (busy) return;
    while (this.#state === "due again") {
      this.#state = "rebalancing";
      for (const topic of this.#topics) await this.#rebalanceTopic(topic);
    }
    this.#state = "idle";
  }

  async #rebalanceTopic(topic: string): Promise<void> {
    const { client } = this;
    if (client.queuesOf(topic).length === 0) await client.pollRoutes();
    const members = await this.#calls.members();
    if (members === null) return;
    const share = shareOf(client.queuesOf(topic), members, client.id);
    const before = [...this.#queues.keys()].join();
    for (const owned of this.#queues.values()) {
      const kept = !owned.dropped && share.some(({ queueId }) => queueId === owned.queue.queueId);
      if (owned.queue.topic === topic && !kept) client.background(this.#release(owned));
    }
    for (const queue of share) if (!this.#queues.has(numberOf(queue))) await this.#take(queue);
    if ([...this.#queues.keys()].join() !== before && !this.#stopping) await client.heartbeat();
  }

  async #take(queue: MessageQueue): Promise<void> {
    if (this.#stopping) return;
    const lock = this.#subscription.orderly ? await this.#calls.lock([queue]) : { locked: [queue], untilMs: Infinity };
    if (!lock?.locked.length) return;
    const offset = await this.#calls.startOffset(queue);
    if (offset === null || this.#stopping) return;
    this.#queues.set(numberOf(queue), new ProcessQueue(this.#calls, this.#subscription, queue, offset, lock.untilMs));
  }

  async #release(owned: ProcessQueue): Promise<void> {
    owned.dropped = true;
    this.#queues.delete(numberOf(owned.queue));
    this.#commit(owned);
    if (this.#subscription.orderly) await this.#calls.unlock([owned.queue]);
  }

  #commit({ queue, offset }: ProcessQueue): void {
    this.client.notify(this.#calls.commitRequest(queue, offset));
  }

  /** A renewal that fails leaves the locks trusted for the rest of their time. */
  async #renewLocks(): Promise<void> {
    const owned = [...this.#queues.values()];
    const answer = owned.length === 0 ? null : await this.#calls.lock(owned.map(({ queue }) => queue));
    if (answer !== null)
      for (const each of owned) each.lockedUntilMs = answer.locked.includes(each.queue) ? answer.untilMs : 0;
  }
}
