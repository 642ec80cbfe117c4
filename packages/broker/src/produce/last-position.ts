import { formatPosition, NO_POSITION, OrdoError } from "@ordomq/protocol";
import { lastOfKeyElsewhere, type TopicHistory } from "@ordomq/routing";
import type { LeaderContext } from "../leader/leader-context.js";
import { type Refused, refused } from "../state/result.js";
import { lastOfKey } from "../storage/key-history.js";
import { askEarlierHosts } from "./earlier-hosts.js";

/**
 * The position of an order key's last message, here or in a broker group that had the key before a resize. The key's
 * queue must take sends, since only then can those broker groups store no more of it.
 */
export async function lastPositionOf(
  leader: LeaderContext,
  history: TopicHistory,
  orderKey: string,
): Promise<string | Refused> {
  const { brokerName } = leader.context.config;
  const { name, shards } = history.topic;
  const found = await lastOfKey(leader.reader, name, orderKey);
  const own = found && { brokerName, queueId: found.queueId, version: found.version, delivery: found.message };
  const elsewhere =
    shards.length === 1
      ? null
      : await askEarlierHosts(leader, (cluster, deadlineAtMs) =>
          lastOfKeyElsewhere(cluster, history, orderKey, { brokerName, own }, deadlineAtMs),
        );
  if (elsewhere instanceof OrdoError) return refused(elsewhere.code, elsewhere.message);
  const last = (elsewhere ?? own)?.delivery;
  return last === undefined ? NO_POSITION : formatPosition(last.generation, last.firstOffset);
}
