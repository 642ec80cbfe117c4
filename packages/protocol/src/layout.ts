import { createHash } from "node:crypto";
import { crc32 } from "node:zlib";
import type { Order, Shard, Topic } from "./generated/ordomq/v1/common.js";

export interface QueueAddress {
  readonly brokerName: string;
  readonly queueId: number;
}

/** A topic that is not open yet. Equal settings give an equal layout id, so two callers who create it agree. */
export function planTopic(name: string, order: Order, shards: readonly Shard[]): Topic {
  const sorted = shards.toSorted((a, b) => (a.brokerName < b.brokerName ? -1 : 1));
  const settings = JSON.stringify([order, sorted.map(({ brokerName, queues }) => [brokerName, queues])]);
  const layoutId = createHash("sha256").update(settings).digest("hex").slice(0, 16);
  return { name, order, layoutId, shards: sorted, open: false };
}

export function isHostedBy({ shards }: Topic, brokerName: string): boolean {
  return shards.some((shard) => shard.brokerName === brokerName);
}

/** Every queue of the topic, in the order that `slotOfKey` counts them. */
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
    ({ brokerName, queues }) => `${queues} ${queues === 1 ? "queue" : "queues"} on ${brokerName}`,
  );
  return `${order} order, ${parts.join(", ")}`;
}
