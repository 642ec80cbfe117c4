import type { Acknowledge, AckResult, AssignQueues, QueueProgress, Subscribe, Subscription } from "@ordomq/protocol";

export function subscriptionKey({ group, topic }: { readonly group: string; readonly topic: string }): string {
  return `${group}@${topic}`;
}

/** For each consumer group and topic: how far each queue is consumed, and who may consume it. */
export class Subscriptions {
  readonly #byKey: Map<string, Subscription>;

  constructor(subscriptions: readonly Subscription[]) {
    this.#byKey = new Map(subscriptions.map((subscription) => [subscriptionKey(subscription), subscription]));
  }

  get size(): number {
    return this.#byKey.size;
  }

  all(): Subscription[] {
    return [...this.#byKey.values()];
  }

  /** Empty when the group has never subscribed. */
  queues(name: Pick<Subscription, "group" | "topic">): readonly QueueProgress[] {
    return this.#byKey.get(subscriptionKey(name))?.queues ?? [];
  }

  /** `start` matters only the first time. */
  subscribe({ group, topic, start }: Subscribe, queueEnds: readonly number[]): void {
    const key = subscriptionKey({ group, topic });
    if (this.#byKey.has(key)) return;
    const queues = queueEnds.map((end) => ({ floor: start === "first" ? 0 : end, owner: "", epoch: 0 }));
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
