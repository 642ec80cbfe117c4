import { BrokerDefinition, LIMITS, queuesOf, slotOfKey } from "@ordomq/protocol";
import type { Cluster } from "@ordomq/routing";
import { type Receipt, receiptOfDuplicate } from "../receipt.js";

const LOOKUP_TIMEOUT_MS = 5000;

/**
 * Asks the order key's broker group which of these dedup keys it has stored. Resolves with the receipts of those
 * messages, by dedup key.
 */
export async function findOriginals(
  { topics, directory, clock }: Cluster,
  { topic, orderKey }: { readonly topic: string; readonly orderKey: string },
  wanted: readonly string[],
  deadlineMs: number,
): Promise<Map<string, Receipt>> {
  const deadlineAtMs = clock.now() + Math.min(LOOKUP_TIMEOUT_MS, deadlineMs);
  const queues = queuesOf(topics.cached(topic) ?? (await topics.require(topic, deadlineAtMs)));
  const brokerGroup = directory.group(queues[slotOfKey(orderKey, queues.length)]?.brokerName ?? "");
  const found = new Map<string, Receipt>();
  for (let from = 0; from < wanted.length; from += LIMITS.batchMessages) {
    const dedupKeys = wanted.slice(from, from + LIMITS.batchMessages);
    const request = { header: brokerGroup.header, topic, dedupKeys };
    const { originals } = await brokerGroup.call(BrokerDefinition.methods.findOriginals, request, deadlineAtMs);
    for (const each of originals) found.set(dedupKeys[each.position] ?? "", receiptOfDuplicate(brokerGroup.name, each));
  }
  return found;
}
