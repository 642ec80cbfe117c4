import { formatPosition, messageOf, NO_POSITION, quoted } from "@ordomq/protocol";
import { lastOfKeyElsewhere, type TopicHistory } from "@ordomq/routing";
import type { LeaderContext } from "../leader/leader-context.js";
import { type Refused, refused } from "../state/result.js";
import { lastOfKey } from "../storage/key-history.js";

/** The producer's later batches wait meanwhile. */
const ASK_TIMEOUT_MS = 1000;

/**
 * The position of an order key's last message, here or in a broker group that had the key before a resize. The key's
 * queue must take sends, since only then can those broker groups store no more of it.
 */
export async function lastPositionOf(
  { context, leadership, reader, brokerGroups }: LeaderContext,
  history: TopicHistory,
  orderKey: string,
): Promise<string | Refused> {
  const { brokerName } = context.config;
  const { name, shards } = history.topic;
  const found = await lastOfKey(reader, name, orderKey);
  const own = found && { brokerName, queueId: found.queueId, version: found.version, delivery: found.message };
  try {
    const deadlineAtMs = context.clock.now() + ASK_TIMEOUT_MS;
    const elsewhere =
      shards.length === 1
        ? null
        : await lastOfKeyElsewhere(brokerGroups.cluster, history, orderKey, { brokerName, own }, deadlineAtMs);
    const last = (elsewhere ?? own)?.delivery;
    return last === undefined ? NO_POSITION : formatPosition(last.generation, last.firstOffset);
  } catch (error) {
    leadership.assertActive();
    const problem = `a broker group that had order key ${quoted(orderKey)} before a resize cannot be asked`;
    return refused("TOPIC_PAUSED", `${problem}: ${messageOf(error)}`);
  }
}
