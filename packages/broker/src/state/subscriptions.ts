import type { Acknowledge, AckResult, AssignQueues, QueueProgress, Subscribe, Subscription } from "@ordomq/protocol";

function subscriptionKey({ group, topic }: { readonly group: string; readonly topic: string }): string {
  return `${group}@${topic}`;
}

/** For each consumer group and topic: how far each queue is consumed, and who may consume it. */
export class Subscriptions {
  readonly #byKey: Map<string, Subscription>;
  #weight: number;

  constructor(subscriptions: readonly Subscription[]) {
    this.#byKey = new Map(subscriptions.map((subscription) => [subscriptionKey(subscription), subscription]));
    this.#weight = subscriptions.reduce((sum, { queues }) => sum + 1 + queues.length, 0);
  }

  /** The number of subscriptions and of their queues. */
  get weight(): number {
    return this.#weight;
  }

  all(): Subscription[] {
    return [...this.#byKey.values()];
  }

  /** Empty until the group has subscribed to a topic that exists. */
  queues(name: Pick<Subscription, "group" | "topic">): readonly QueueProgress[] {
    return this.#byKey.get(subscriptionKey(name))?.queues ?? [];
  }

  /** `start` matters only the first time. A group that was there before the topic starts at its first message. */
  subscribe({ group, topic, start }: Subscribe, queueEnds: readonly number[]): void {
    const key = subscriptionKey({ group, topic });
    const earlier = this.#byKey.get(key);
    if (earlier !== undefined && earlier.queues.length > 0) return;
    const fromFirst = start === "first" || earlier !== undefined;
    const queues = queueEnds.map((end) => ({ floor: fromFirst ? 0 : end, owner: "", epoch: 0 }));
    this.#weight += queues.length + (earlier === undefined ? 1 : 0);
    this.#byKey.set(key, { group, topic, queues });
  }

  assign(command: AssignQueues): void {
    const queues = this.queues(command);
    for (const { queueId, owner } of command.assignments) {
      const queue = queues[queueId];
      if (queue === undefined) continue;
      queue.owner = owner;
      queue.epoch++;
    }
  }

  acknowledge(command: Acknowledge, queueEnds: readonly number[]): AckResult[] {
    const queues = this.queues(command);
    return command.acks.map(({ queueId, epoch, nextOffset }) => {
      const queue = queues[queueId];
      const fenced = queue?.owner !== command.consumerId || queue.epoch !== epoch;
      if (!fenced && nextOffset <= (queueEnds[queueId] ?? 0)) queue.floor = Math.max(queue.floor, nextOffset);
      return { queueId, epoch, nextOffset: queue?.floor ?? 0, fenced };
    });
  }
}
