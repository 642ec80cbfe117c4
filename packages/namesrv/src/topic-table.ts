import type { Registration, Topic } from "@ordomq/protocol";

type Routes = Pick<Registration, "topics" | "topicSubscribers" | "increment">;

/** Each topic, each broker group in its queue map, and each consumer group that consumes it is one row. */
export function rowsOf({ topics, topicSubscribers }: Routes): number {
  return (
    topics.reduce((sum, topic) => sum + rowsOfTopic(topic), 0) +
    topicSubscribers.reduce((sum, { groups }) => sum + 1 + groups.length, 0)
  );
}

function rowsOfTopic(topic: Topic | undefined): number {
  return topic === undefined ? 0 : 1 + topic.shards.length;
}

/** Holds the topics that one broker group has registered, and the consumer groups of each. */
export class TopicTable {
  readonly #topics = new Map<string, Topic>();
  readonly #consumerGroups = new Map<string, Set<string>>();
  #rows = 0;

  get rows(): number {
    return this.#rows;
  }

  get topics(): ReadonlyMap<string, Topic> {
    return this.#topics;
  }

  consumerGroupsOf(topic: string): string[] {
    return [...(this.#consumerGroups.get(topic) ?? [])];
  }

  /** An increment changes only what it lists. Any other registration replaces everything. */
  apply({ topics, topicSubscribers, increment }: Routes): void {
    if (increment === undefined) {
      this.#topics.clear();
      this.#consumerGroups.clear();
      this.#rows = 0;
    }
    for (const name of increment?.removedTopics ?? []) {
      this.#rows -= rowsOfTopic(this.#topics.get(name));
      this.#topics.delete(name);
    }
    for (const topic of topics) {
      this.#rows += rowsOfTopic(topic) - rowsOfTopic(this.#topics.get(topic.name));
      this.#topics.set(topic.name, topic);
    }
    for (const { topic, groups } of increment?.removedSubscribers ?? []) this.#change(topic, "delete", groups);
    for (const { topic, groups } of topicSubscribers) this.#change(topic, "add", groups);
  }

  #change(topic: string, operation: "add" | "delete", groups: readonly string[]): void {
    const known = this.#consumerGroups.get(topic) ?? new Set<string>();
    if (known.size > 0) this.#rows -= 1 + known.size;
    for (const group of groups) known[operation](group);
    if (known.size === 0) return void this.#consumerGroups.delete(topic);
    this.#rows += 1 + known.size;
    this.#consumerGroups.set(topic, known);
  }
}
