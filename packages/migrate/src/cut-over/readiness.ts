/** Says what keeps a migration from its cut-over. */
import { mapConcurrently } from "../concurrently.js";
import type { Follower } from "../copy/follower.js";
import { takesSends } from "../plan/survey.js";
import { connectedConsumers } from "../source/broker-state.js";
import { pendingWorkOf } from "../source/pending-work.js";
import type { SourceCluster } from "../source/source-cluster.js";

/**
 * A quiet topic proves nothing, since an idle producer may send at any time. So RocketMQ itself must refuse sends.
 * With `leavePending`, the work that cannot be copied is no reason to wait.
 */
export async function reasonsToWait(
  source: SourceCluster,
  { survey, topics }: Follower,
  leavePending: boolean,
): Promise<string[]> {
  const names = new Set(topics.keys());
  const surveyed = [...survey.topics.values()].filter(({ name }) => names.has(name));
  const open = new Set(surveyed.flatMap(({ copies }) => copies.filter(takesSends).map(({ broker }) => broker.name)));
  const reasons = [...open].map((name) => `${name} takes sends`);
  const groups = survey.groupsOf(names);
  for (const broker of survey.brokers) {
    const modes = await mapConcurrently(groups, 8, (group) => connectedConsumers(source, broker.name, group));
    for (const group of groups.filter((_, i) => modes[i] !== null))
      reasons.push(`consumer group ${group} is connected`);
    if (!leavePending) reasons.push(...(await pendingWorkOf(source, broker, names)));
    // OrdoMQ hashes message groups in its own way, so a new message could overtake an unread one in another queue.
    for (const { group, topic, offsets } of broker.progress) {
      const queues = survey.topics.get(topic)?.fifo === true ? (topics.get(topic)?.queues ?? []) : [];
      const own = queues.filter((queue) => queue.source.brokerName === broker.name);
      if (
        own.length > 0 &&
        groups.includes(group) &&
        own.some(({ source: { queueId }, bounds }) => Math.max(bounds.start, offsets.get(queueId) ?? 0) < bounds.end)
      )
        reasons.push(`consumer group ${group} has not drained the FIFO topic ${topic}`);
    }
  }
  return [...new Set(reasons)];
}
