import { describeLayout, type HostedTopic, planTopic, type Topic } from "@ordomq/protocol";
import type { LogIndex } from "@ordomq/raft";
import { DONE, type Refused, refused, type Result } from "./result.js";

/** The topics that this group knows, and how long its queues are. Another group's topic has no queues here. */
export class Topics {
  readonly #brokerName: string;
  readonly #byName: Map<string, HostedTopic>;

  constructor(brokerName: string, topics: readonly HostedTopic[]) {
    this.#brokerName = brokerName;
    this.#byName = new Map(topics.map((hosted) => [hosted.topic?.name ?? "", hosted]));
  }

  get size(): number {
    return this.#byName.size;
  }

  get(name: string): HostedTopic | undefined {
    return this.#byName.get(name);
  }

  /** The next offset of each of the topic's queues here. */
  endsOf(name: string): readonly number[] {
    return this.get(name)?.queueEnds ?? [];
  }

  all(): HostedTopic[] {
    return [...this.#byName.values()];
  }

  /** Creating a topic again with the same layout changes nothing, except that it can open it. */
  create(topic: Topic, index: LogIndex): Result {
    const existing = this.#byName.get(topic.name)?.topic;
    if (existing === undefined) {
      const queues = topic.shards.find(({ brokerName }) => brokerName === this.#brokerName)?.queues ?? 0;
      this.#byName.set(topic.name, { id: index, topic, queueEnds: Array.from({ length: queues }, () => 0) });
    } else if (existing.layoutId === topic.layoutId) {
      existing.open ||= topic.open;
    } else {
      return refused("TOPIC_CONFLICT", `topic ${topic.name} exists with other settings: ${describeLayout(existing)}`);
    }
    return DONE;
  }

  /** A topic of one queue that each group keeps by itself, and tells no name server of. */
  ensureLocal(name: string, index: LogIndex): HostedTopic {
    const hosted = this.get(name) ?? {
      id: index,
      topic: { ...planTopic(name, "normal", [{ brokerName: this.#brokerName, queues: 1 }]), open: true },
      queueEnds: [0],
    };
    this.#byName.set(name, hosted);
    return hosted;
  }

  /** The topic, if it has this layout and queue. It need not be open here: clients use a layout once any group has opened it. */
  writable(name: string, layoutId: string, queueId: number): HostedTopic | Refused {
    const hosted = this.#byName.get(name);
    if (hosted?.topic === undefined) return this.notFound(name);
    if (hosted.topic.layoutId !== layoutId) return refused("LAYOUT_CHANGED", `topic ${name} has another layout now`);
    if (queueId >= hosted.queueEnds.length) return this.noQueue(name, queueId);
    return hosted;
  }

  noQueue(name: string, queueId: number): Refused {
    return refused("INVALID_ARGUMENT", `topic ${name} has no queue ${queueId} on ${this.#brokerName}`);
  }

  notFound(name: string): Refused {
    return refused("TOPIC_NOT_FOUND", `topic ${name} does not exist on ${this.#brokerName}`);
  }
}
