/** This module makes the messages of the loads that put work on a broker's index. */
import { orderKeyOf } from "./clusters/bench-cluster.js";
import type { MessageMaker } from "./clusters/ordomq.js";

const KEYS_PER_MESSAGE = 64;

let keyCount = 0;

/** Returns a key that looks random to an index, but never repeats: multiplying by an odd number permutes 32 bits. */
function nextKey(): string {
  return (Math.imul(++keyCount, 0x9e3779b1) >>> 0).toString(36);
}

export const withDedupKey: MessageMaker = (topic, n, body) => ({
  topic,
  orderKey: orderKeyOf(n),
  body,
  dedupKey: nextKey(),
});

export const withManyKeys: MessageMaker = (topic, n, body) => ({
  topic,
  orderKey: orderKeyOf(n),
  body,
  keys: Array.from({ length: KEYS_PER_MESSAGE }, nextKey),
});
