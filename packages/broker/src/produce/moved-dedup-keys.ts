/**
 * A broker group knows only the dedup keys that it has stored. After a resize has moved keys here, the broker groups
 * that had them must be asked too, until the dedup window has passed.
 */
import { BrokerDefinition, type Duplicate, LIMITS, overlappingQueues, shardOf } from "@ordomq/protocol";
import type { LeaderContext } from "../leader/leader-context.js";

/** The producer's later batches wait meanwhile. */
const ASK_TIMEOUT_MS = 1000;

/** The other hosts that, within the window, had keys of this queue, or without a queue id had any keys. */
export function formerHostsOf(
  { leadership }: LeaderContext,
  topic: string,
  windowMs: number,
  queueId?: number,
): string[] {
  const { topics } = leadership.state;
  const { brokerName } = topics;
  const { versions = [], topic: current } = topics.get(topic) ?? {};
  const latest = versions.at(-1);
  if (latest === undefined || (current?.shards.length ?? 0) < 2) return [];
  // A generation's number is the time at which it began, or a little more.
  const recent = versions.filter((_, i) => (versions[i + 1]?.generation ?? 0) + windowMs > leadership.wallMs);
  const hosts = recent.flatMap((version): { brokerName: string }[] =>
    queueId === undefined ? version.shards : overlappingQueues(version, latest, { brokerName, queueId }),
  );
  const names = new Set(hosts.map((host) => host.brokerName));
  return [...names].filter((name) => name !== brokerName && shardOf(current, name) !== undefined);
}

/** The `position` of each original is the index of its key. Rejects if the broker group does not answer. */
export async function findOriginalsOn(
  { brokerGroups }: LeaderContext,
  brokerName: string,
  topic: string,
  keys: readonly string[],
): Promise<Duplicate[]> {
  const found: Duplicate[] = [];
  for (let from = 0; from < keys.length; from += LIMITS.batchMessages) {
    const dedupKeys = keys.slice(from, from + LIMITS.batchMessages);
    const { originals } = await brokerGroups.call(
      brokerName,
      BrokerDefinition.methods.findOriginals,
      (header) => ({ header, topic, dedupKeys, onlyHere: true }),
      ASK_TIMEOUT_MS,
    );
    found.push(...originals.map((original) => ({ ...original, position: from + original.position, brokerName })));
  }
  return found;
}
