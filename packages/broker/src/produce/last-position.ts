import { formatPosition, NO_POSITION, OrdoError } from "@ordomq/protocol";
import { lastOfKeyAnywhere, type TopicHistory } from "@ordomq/routing";
import type { LeaderContext } from "../leader/leader-context.js";
import { type Refused, refused } from "../state/result.js";
import { expiredVersionOf, lastOfKey } from "../storage/key-history.js";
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
  const expiredVersion = expiredVersionOf(leader.reader, name, orderKey);
  const unexpired = own !== null && own.version >= expiredVersion ? own : null;
  const last =
    shards.length === 1
      ? unexpired
      : await askEarlierHosts(leader, (cluster, deadlineAtMs) =>
          lastOfKeyAnywhere(cluster, history, orderKey, { brokerName, own, expiredVersion }, deadlineAtMs),
        );
  if (last instanceof OrdoError) return refused(last.code, last.message);
  return last === null ? NO_POSITION : formatPosition(last.delivery.generation, last.delivery.firstOffset);
}
