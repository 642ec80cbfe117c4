/** Gives each queue of a RocketMQ topic a queue on OrdoMQ, so that a selector finds every key where it was. */
import type { QueueAddress, Shard } from "@ordomq/protocol";

/** The queues of a topic on one of RocketMQ's broker groups. The first `writeQueues` are those that producers see. */
export interface SourceShard {
  readonly brokerName: string;
  readonly queues: number;
  readonly writeQueues: number;
}

export interface PlacedShard extends SourceShard {
  /** The broker group of OrdoMQ that gets these queues. */
  readonly host: string;
}

export interface Layout {
  readonly shards: Shard[];
  readonly queues: { readonly source: QueueAddress; readonly target: QueueAddress }[];
}

/**
 * A selector indexes the list of write queues, which a client sorts by the names of their broker groups. So the hosts
 * are given out in that order too. `shards` is in the order of that list, and the other two lists are sorted.
 */
export function placeShards(
  shards: readonly SourceShard[],
  hosts: readonly string[],
  allSources: readonly string[],
): PlacedShard[] {
  const sorted = shards.every(({ brokerName }, i) => brokerName > (shards[i - 1]?.brokerName ?? ""));
  const keepsNames = sorted && shards.every(({ brokerName }) => hosts.includes(brokerName));
  const names = sorted ? allSources : shards.map(({ brokerName }) => brokerName);
  const hostOf = (name: string): string =>
    hosts[Math.floor(names.indexOf(name) * Math.min(1, hosts.length / names.length))] ?? "";
  return shards.map((shard) => ({ ...shard, host: keepsNames ? shard.brokerName : hostOf(shard.brokerName) }));
}

/** On each host, the write queues come first, and then those that are only read. */
export function layoutOf(placed: readonly PlacedShard[]): Layout {
  const shards = new Map<string, Shard>();
  const queues: Layout["queues"] = [];
  for (const writable of [true, false]) {
    for (const { brokerName, host, writeQueues, queues: count } of placed) {
      const shard = shards.get(host) ?? { brokerName: host, queues: 0, readQueues: 0 };
      shards.set(host, shard);
      for (let queueId = writable ? 0 : writeQueues; queueId < (writable ? writeQueues : count); queueId++) {
        queues.push({ source: { brokerName, queueId }, target: { brokerName: host, queueId: shard.readQueues++ } });
        if (writable) shard.queues++;
      }
    }
  }
  return { shards: [...shards.values()], queues };
}
