/** Relates the queue maps that a topic has had: where a key was in each, and whose keys a queue has inherited. */
import type { QueueMapVersion, Topic } from "./generated/ordomq/v1/common.js";
import { type QueueAddress, queuesOf, slotOfKey } from "./queue-map.js";

/** A queue that had some of another queue's keys, with the last version in which it had any of them. */
export interface Predecessor extends QueueAddress {
  readonly version: number;
}

export function versionOf(
  topic: Topic,
  generation: number,
  keyed: boolean = topic.order === "strict",
): QueueMapVersion {
  const shards = topic.shards.flatMap(({ brokerName, queues }) =>
    queues === 0 ? [] : { brokerName, queues, readQueues: queues },
  );
  return { generation, shards, keyed };
}

/** The one version of a topic whose broker group has recorded none, because its log format is older than 6. */
export function unrecordedVersionOf(topic: Topic): QueueMapVersion {
  return versionOf(topic, 0, topic.order === "strict" && topic.revision === 0);
}

/** The queue that the order key hashes to. In a version that is not `keyed`, its messages may be in others too. */
export function queueOfKey({ shards }: Pick<QueueMapVersion, "shards">, orderKey: string): QueueAddress {
  let queueId = slotOfKey(orderKey, countOf(shards));
  for (const { brokerName, queues } of shards) {
    if (queueId < queues) return { brokerName, queueId };
    queueId -= queues;
  }
  throw new Error("a queue map has no queues");
}

/**
 * The queues of the `earlier` version whose range of hashes overlaps that of `queue` in the `later` one. There are none
 * if `queue` takes no sends in the later version.
 */
export function overlappingQueues(
  earlier: QueueMapVersion,
  later: QueueMapVersion,
  { brokerName, queueId }: QueueAddress,
): QueueAddress[] {
  const at = later.shards.findIndex((shard) => shard.brokerName === brokerName);
  if (queueId >= (later.shards[at]?.queues ?? 0)) return [];
  const slot = countOf(later.shards.slice(0, at)) + queueId;
  const [before, after] = [countOf(earlier.shards), countOf(later.shards)];
  return queuesOf(earlier, Math.floor((slot * before) / after), Math.ceil(((slot + 1) * before) / after));
}

/**
 * The other queues that may hold earlier messages of the keys that `queue` has in the last of these versions. Every
 * earlier version counts, since a key may have had no message in those between.
 */
export function predecessorsOf(versions: readonly QueueMapVersion[], queue: QueueAddress): Predecessor[] {
  const later = versions.at(-1);
  if (later?.keyed !== true) return [];
  const byQueue = new Map<string, Predecessor>();
  for (const earlier of versions.slice(0, -1)) {
    const overlapping = overlappingQueues(earlier, later, queue);
    for (const { brokerName, queueId } of earlier.keyed || overlapping.length === 0 ? overlapping : queuesOf(earlier))
      byQueue.set(`${queueId}/${brokerName}`, { brokerName, queueId, version: earlier.generation });
  }
  byQueue.delete(`${queue.queueId}/${queue.brokerName}`);
  return [...byQueue.values()];
}

function countOf(shards: QueueMapVersion["shards"]): number {
  return shards.reduce((sum, { queues }) => sum + queues, 0);
}
