/** Resolves a queue that the application named to its broker group and queue id. */
import { describeQueueMap, OrdoError, type QueueAddress, quoted, type Topic } from "@ordomq/protocol";

/** One queue of a topic. `brokerName` is needed only if the topic is on several broker groups. */
export interface QueueChoice {
  brokerName?: string | undefined;
  queueId: number;
}

export function resolveQueue(topic: Topic, { brokerName, queueId }: QueueChoice, use: "read" | "write"): QueueAddress {
  const shards = topic.shards.filter((shard) => shard.brokerName === (brokerName ?? shard.brokerName));
  const [shard] = shards;
  if (shard !== undefined && shards.length === 1 && queueId < (use === "read" ? shard.readQueues : shard.queues))
    return { brokerName: shard.brokerName, queueId };
  const where = brokerName === undefined ? "" : ` on ${quoted(brokerName)}`;
  const problem = shards.length > 1 ? `needs a brokerName beside queue ${queueId}` : `has no queue ${queueId}${where}`;
  throw new OrdoError("INVALID_ARGUMENT", `topic ${topic.name} ${problem}: it has ${describeQueueMap(topic)}`);
}
