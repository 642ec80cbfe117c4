/**
 * Defines which messages of a queue a consumer group must handle in order. The broker and the SDK share these rules.
 */
import { crc32 } from "node:zlib";
import type { Ordering, Topic } from "./generated/ordomq/v1/common.js";

/** The ordering of a new consumer group when neither a consumer nor an administrator has chosen one. */
export function defaultOrderingOf(topic: Topic | undefined): Ordering {
  return topic?.order === "strict" ? "by_key" : "concurrent";
}

/** The hash by which messages are ordered: that of the order key, or 0 for a message without one. */
export function hashOfKey(orderKey: string | Buffer | undefined): number {
  return orderKey === undefined ? 0 : crc32(orderKey) || 1;
}

/**
 * Returns the id of a message's ordering group. The messages of a queue that share an ordering group are handled one at
 * a time, in order. The id 0 means that the message has no order.
 *
 * When a message fails, the leader and the consumer both defer the rest of its ordering group, so they must agree.
 */
export function orderingGroupOf(ordering: Ordering, keyHash: number): number {
  if (ordering === "by_key") return keyHash;
  return ordering === "by_queue" ? 1 : 0;
}
