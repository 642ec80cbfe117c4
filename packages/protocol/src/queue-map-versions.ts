/** Relates the queue maps that a topic has had: where a key was in each, and whose keys a queue has inherited. */
import type { QueueMapVersion, Topic } from "./generated/ordomq/v1/common.js";
import type { VersionedQueues } from "./generated/ordomq/v1/operator.js";
import { type QueueAddress, slotOfKey } from "./queue-map.js";

/** Consecutive queues of one broker group that, in one version, had some of another queue's keys. */
export interface Predecessors extends VersionedQueues {
  readonly brokerName: string;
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
 * The queues that may hold earlier messages of the keys that `queue` has in the last of these versions, perhaps with
 * `queue` itself among them. Every earlier version counts, since a key may have had no message in those between. There
 * are none if the last version has no order to keep, or if `queue` takes no sends in it.
 */
export function predecessorsOf(versions: readonly QueueMapVersion[], queue: QueueAddress): Predecessors[] {
  const later = versions.at(-1);
  if (later?.keyed !== true) return [];
  return versions.slice(0, -1).flatMap((earlier) => {
    const overlapping = overlappingQueues(earlier, later, queue);
    return earlier.keyed || overlapping.length === 0 ? overlapping : queuesInSlots(earlier, 0, Infinity);
  });
}

/** The queues of the `earlier` version whose ranges of hashes overlap the range that `queue` has in the `later` one. */
export function overlappingQueues(
  earlier: QueueMapVersion,
  later: QueueMapVersion,
  { brokerName, queueId }: QueueAddress,
): Predecessors[] {
  const at = later.shards.findIndex((shard) => shard.brokerName === brokerName);
  if (queueId >= (later.shards[at]?.queues ?? 0)) return [];
  const slot = countOf(later.shards.slice(0, at)) + queueId;
  const [before, after] = [countOf(earlier.shards), countOf(later.shards)];
  return queuesInSlots(earlier, Math.floor((slot * before) / after), Math.ceil(((slot + 1) * before) / after));
}

function queuesInSlots({ shards, generation: version }: QueueMapVersion, from: number, to: number): Predecessors[] {
  let firstSlot = 0;
  return shards.flatMap(({ brokerName, queues }) => {
    const firstQueueId = Math.max(0, from - firstSlot);
    const count = Math.min(queues, to - firstSlot) - firstQueueId;
    firstSlot += queues;
    return count > 0 ? { brokerName, firstQueueId, count, version } : [];
  });
}

function countOf(shards: QueueMapVersion["shards"]): number {
  return shards.reduce((sum, { queues }) => sum + queues, 0);
}
