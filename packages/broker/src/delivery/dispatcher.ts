import { every, type Subscription, type Timer } from "@ordomq/protocol";
import type { Context } from "../context.js";
import type { Tenant, Tenure } from "../leader/tenure.js";
import type { QueueId } from "../state/state-machine.js";
import { Coordinator } from "./coordinator.js";
import type { QueueReader } from "./queue-reader.js";

const TICK_MS = 250;

/** The leader's coordinators: one for each group and topic that has consumers. */
export class Dispatcher implements Tenant {
  readonly reader: QueueReader;
  readonly #context: Context;
  readonly #tenure: Tenure;
  readonly #byTopic = new Map<string, Map<string, Coordinator>>();
  readonly #ticker: Timer;

  constructor(context: Context, tenure: Tenure, reader: QueueReader) {
    this.reader = reader;
    this.#context = context;
    this.#tenure = tenure;
    for (const subscription of tenure.state.subscriptions.all()) this.coordinatorOf(subscription);
    this.#ticker = every(context.clock, TICK_MS, () => this.#tick());
    tenure.admit(this);
  }

  coordinatorOf(name: Pick<Subscription, "group" | "topic">): Coordinator {
    const groups = this.#byTopic.get(name.topic) ?? new Map<string, Coordinator>();
    const coordinator =
      groups.get(name.group) ?? new Coordinator(this.#tenure, name, this.#context.config.consumerTimeoutMs);
    this.#byTopic.set(name.topic, groups.set(name.group, coordinator));
    return coordinator;
  }

  onStored({ topic, queueId }: QueueId): void {
    for (const coordinator of this.#byTopic.get(topic)?.values() ?? []) coordinator.onStored(queueId);
  }

  onTenureEnd(): void {
    this.#ticker.cancel();
  }

  #tick(): void {
    for (const [topic, groups] of this.#byTopic) {
      for (const [group, coordinator] of groups) {
        for (const consumer of coordinator.passTime(TICK_MS)) {
          this.#context.log.warn({ group, topic, consumer }, "a consumer went silent and loses its queues");
        }
        if (coordinator.idle) groups.delete(group);
      }
      if (groups.size === 0) this.#byTopic.delete(topic);
    }
  }
}
