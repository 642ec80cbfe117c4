import { createHash } from "node:crypto";
import { crc32 } from "node:zlib";
import type { Order, Shard, Topic } from "./generated/ordomq/v1/common.js";

export interface QueueAddress {
  readonly brokerName: string;
  readonly queueId: number;
}

/** The bits of a topic's `perm`. */
export const PERM = { write: 2, read: 4 } as const;

/** A topic that is not open yet. Equal settings give an equal layout id, so two callers who create it agree. */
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
  const layoutId = createHash("sha256").update(settings).digest("hex").slice(0, 16);
  return {
    name,
    order,
    layoutId,
    shards: sorted,
    open: false,
    perm: PERM.read + PERM.write,
    revision: 0,
    paused: false,
  };
}

export function shardOf(topic: Topic | undefined, brokerName: string): Shard | undefined {
  return topic?.shards.find((shard) => shard.brokerName === brokerName);
}

export function isHostedBy(topic: Topic, brokerName: string): boolean {
  return shardOf(topic, brokerName) !== undefined;
}

/** The copy to go by, where groups or name servers disagree. */
export function newestOf(copies: readonly Topic[]): Topic | undefined {
  return copies.toSorted((a, b) => Number(b.open) - Number(a.open) || b.revision - a.revision)[0];
}

export function sameSettings(...topics: [Topic, Topic]): boolean {
  const [a, b] = topics.map(({ layoutId, perm, paused, shards }) =>
    JSON.stringify([layoutId, perm, paused, shards.map(({ brokerName, readQueues }) => [brokerName, readQueues])]),
  );
  return a === b;
}

/** Every queue that producers use, in the order that `slotOfKey` counts them. */
export function queuesOf({ shards }: Topic): QueueAddress[] {
  return shards.flatMap(({ brokerName, queues }) =>
    Array.from({ length: queues }, (_, queueId) => ({ brokerName, queueId })),
  );
}

/** Changing this function would move keys between queues, and so reorder them. */
export function slotOfKey(orderKey: string, slots: number): number {
  // CRC-32 is linear, so similar keys would share slots in patterns. Multiplying mixes that away.
  const mixed = Math.imul(crc32(orderKey), 0x9e3779b1) >>> 0;
  return Math.floor((mixed / 2 ** 32) * slots);
}

export function describeLayout({ order, shards }: Topic): string {
  const parts = shards.map(
    ({ brokerName, queues, readQueues }) =>
      `${queues} ${queues === 1 ? "queue" : "queues"}${readQueues === queues ? "" : ` (${readQueues} for reading)`} on ${brokerName}`,
  );
  return `${order} order, ${parts.join(", ")}`;
}
