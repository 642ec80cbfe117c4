/**
 * A topic's queue map says how many queues each broker group hosts. This module builds and compares queue maps, and
 * maps an order key to its queue.
 */
import { createHash } from "node:crypto";
import { crc32 } from "node:zlib";
import type { Order, Shard, Topic } from "./generated/ordomq/v1/common.js";
import { sameRetention } from "./topic-retention.js";

export interface QueueAddress {
  readonly brokerName: string;
  readonly queueId: number;
}

/** The bits of a topic's `perm`. */
export const PERM = { write: 2, read: 4 } as const;

/** Builds a topic that is not open yet. Equal settings give an equal queue map id, so concurrent creators agree. */
export function planTopic(
  name: string,
  order: Order,
  shards: readonly (Omit<Shard, "readQueues"> & { readonly readQueues?: number | undefined })[],
): Topic {
  const sorted = shards
    .map(({ brokerName, queues, readQueues = queues }) => ({ brokerName, queues, readQueues }))
    .toSorted((a, b) => (a.brokerName < b.brokerName ? -1 : 1));
  const written = sorted.filter(({ queues }) => queues > 0);
  const settings = JSON.stringify([order, written.map(({ brokerName, queues }) => [brokerName, queues])]);
  const queueMapId = createHash("sha256").update(settings).digest("hex").slice(0, 16);
  return {
    name,
    order,
    queueMapId,
    shards: sorted,
    open: false,
    perm: PERM.read + PERM.write,
    revision: 0,
    paused: false,
  };
}

export function shardOf(topic: Pick<Topic, "shards"> | undefined, brokerName: string): Shard | undefined {
  return topic?.shards.find((shard) => shard.brokerName === brokerName);
}

export function isHostedBy(topic: Topic, brokerName: string): boolean {
  return shardOf(topic, brokerName) !== undefined;
}

/** The broker groups that have write queues of the topic. */
export function writeHostsOf({ shards }: Topic): string[] {
  return shards.flatMap(({ brokerName, queues }) => (queues > 0 ? brokerName : []));
}

/**
 * Picks the authoritative copy of a topic when broker groups or name servers disagree. Of two copies of one revision,
 * one that has passed through an older release has lost its retention settings.
 */
export function newestTopic(copies: readonly Topic[]): Topic | undefined {
  return copies.toSorted(
    (a, b) => Number(b.open) - Number(a.open) || b.revision - a.revision || hasRetention(b) - hasRetention(a),
  )[0];
}

function hasRetention({ retention }: Topic): number {
  return Number(retention !== undefined);
}

export function sameSettings(...topics: [Topic, Topic]): boolean {
  const [a, b] = topics.map(({ queueMapId, perm, paused, shards }) =>
    JSON.stringify([queueMapId, perm, paused, shards.map(({ brokerName, readQueues }) => [brokerName, readQueues])]),
  );
  return a === b && sameRetention(topics[0].retention, topics[1].retention);
}

/** Lists every writable queue, in the order in which `slotOfKey` numbers them. */
export function queuesOf({ shards }: Pick<Topic, "shards">): QueueAddress[] {
  return shards.flatMap(({ brokerName, queues }) =>
    Array.from({ length: queues }, (_, queueId) => ({ brokerName, queueId })),
  );
}

/**
 * Maps an order key to one of `slots` queues. Changing this function would move keys between queues and reorder them.
 */
export function slotOfKey(orderKey: string, slots: number): number {
  // CRC-32 is linear, so similar keys would fall into slots in patterns. The multiplication removes those patterns.
  const mixed = Math.imul(crc32(orderKey), 0x9e3779b1) >>> 0;
  return Math.floor((mixed / 2 ** 32) * slots);
}

export function describeQueueMap({ order, shards }: Topic): string {
  const parts = shards.map(
    ({ brokerName, queues, readQueues }) =>
      `${queues} ${queues === 1 ? "queue" : "queues"}${readQueues === queues ? "" : ` (${readQueues} for reading)`} on ${brokerName}`,
  );
  return `${order} order, ${parts.join(", ")}`;
}
