/** Says when broker groups agree on a topic. A workload waits for that, and a checker requires it. */
import type { EventOf } from "./events.js";

export type TopicCopy = Pick<EventOf<"topicCopy">, "brokerName" | "shards">;

function queueMapOf({ shards }: TopicCopy): string {
  return shards.flatMap(({ brokerName, queues }) => (queues > 0 ? `${brokerName}:${queues}` : [])).join();
}

/** Every broker group that any copy lists must have the same write queues. The others need have no copy. */
export function copiesAgree(copies: readonly TopicCopy[]): boolean {
  const hosts = new Set(copies.flatMap(({ shards }) => shards.map(({ brokerName }) => brokerName)));
  const queueMaps = new Set(copies.filter(({ brokerName }) => hosts.has(brokerName)).map(queueMapOf));
  return queueMaps.size === 1 && !queueMaps.has("");
}
