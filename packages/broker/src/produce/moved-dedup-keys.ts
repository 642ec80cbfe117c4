/**
 * A broker group knows only the dedup keys that it has stored. After a resize has moved keys here, the broker groups
 * that had them must be asked too, until the dedup window has passed.
 */
import { BrokerDefinition, type Duplicate, LIMITS, type OrdoError, overlappingQueues, shardOf } from "@ordomq/protocol";
import { versionsWithinWindow } from "../leader/dedup-keys.js";
import type { LeaderContext } from "../leader/leader-context.js";
import { askEarlierHosts } from "./earlier-hosts.js";

/** The other hosts that, within the window, had keys of this queue, or without a queue id had any keys. */
export function formerHostsOf(leader: LeaderContext, topic: string, windowMs: number, queueId?: number): string[] {
  const { topics } = leader.leadership.state;
  const { brokerName } = topics;
  const hosted = topics.get(topic);
  const { versions = [], topic: current } = hosted ?? {};
  const latest = versions.at(-1);
  if (hosted === undefined || latest === undefined || (current?.shards.length ?? 0) < 2) return [];
  const recent = versionsWithinWindow(leader, hosted, windowMs).slice(0, -1);
  const hosts = recent.flatMap((version): { brokerName: string }[] =>
    queueId === undefined ? version.shards : overlappingQueues(version, latest, { brokerName, queueId }),
  );
  const names = new Set(hosts.map((host) => host.brokerName));
  return [...names].filter((name) => name !== brokerName && shardOf(current, name) !== undefined);
}

/** The `position` of each original is the index of its key. */
export function findOriginalsOn(
  leader: LeaderContext,
  brokerName: string,
  topic: string,
  keys: readonly string[],
): Promise<Duplicate[] | OrdoError> {
  return askEarlierHosts(leader, async ({ directory }, deadlineAtMs) => {
    const group = directory.group(brokerName);
    const found: Duplicate[] = [];
    for (let from = 0; from < keys.length; from += LIMITS.batchMessages) {
      const request = {
        header: group.header,
        topic,
        dedupKeys: keys.slice(from, from + LIMITS.batchMessages),
        onlyHere: true,
      };
      const { originals } = await group.call(BrokerDefinition.methods.findOriginals, request, deadlineAtMs);
      found.push(...originals.map((original) => ({ ...original, position: from + original.position, brokerName })));
    }
    return found;
  });
}
