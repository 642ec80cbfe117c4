/** Works out the next revision of a topic from what its hosts have reported. */
import { type PrepareTopicReply, type Shard, shardOf, type Topic, type TopicCopy, versionOf } from "@ordomq/protocol";

/** What each broker group that the change involves has answered, by its name. */
export type Reports = ReadonlyMap<string, PrepareTopicReply>;

export interface ShardRules {
  /** Hides whatever the wanted counts leave out. */
  readonly force: boolean;
  /** Keeps every queue readable that holds a message. */
  readonly keepHistory: boolean;
}

/**
 * The wanted shards, with as many read queues as must stay. A queue that still takes sends can get a message at any
 * moment, so one revision ends its sends, and only a later one can hide it.
 */
export function safeShards(current: Topic, wanted: Topic, reports: Reports, rules: ShardRules): Shard[] {
  if (rules.force) return wanted.shards;
  const names = new Set([...current.shards, ...wanted.shards].map(({ brokerName }) => brokerName));
  return [...names].toSorted().flatMap((brokerName) => {
    const { queues = 0, readQueues: wantedRead = 0 } = shardOf(wanted, brokerName) ?? {};
    const { queues: written = 0, readQueues: read = 0 } = shardOf(current, brokerName) ?? {};
    // Only a host is asked for its dedup keys, and one queue keeps a broker group a host.
    const forKeys = reports.get(brokerName)?.hasDedupKeys === true ? 1 : 0;
    const used = Math.max(forKeys, rules.keepHistory ? queuesWithHistory(brokerName, reports) : 0);
    const readQueues = Math.max(wantedRead, Math.min(read, Math.max(written, used)));
    return readQueues > 0 ? { brokerName, queues, readQueues } : [];
  });
}

/**
 * A queue whose messages have all expired is still needed while another host has older ones. It is the only sign that
 * those are not the last of their keys.
 */
function queuesWithHistory(brokerName: string, reports: Reports): number {
  const { copy, usedQueues = 0, writtenQueues = 0 } = reports.get(brokerName) ?? {};
  const last = copy?.versions.findLast(
    ({ keyed, shards }) => keyed && shards.some((each) => each.brokerName === brokerName),
  );
  const hasOlder = ([other, { oldestVersion = Infinity }]: [string, PrepareTopicReply]): boolean =>
    other !== brokerName && oldestVersion < (last?.generation ?? 0);
  return Math.max(usedQueues, [...reports].some(hasOlder) ? writtenQueues : 0);
}

/** The copy that every host is to adopt. A new queue map adds a version, whose generation is above all the hosts'. */
export function nextCopy(own: TopicCopy, planned: Topic, reports: Reports, wallMs: number): TopicCopy {
  const replies = [...reports.values()];
  // The caller may have seen a higher revision, from hosts that a forced change now leaves out.
  const revision = Math.max(planned.revision, ...replies.map(({ copy }) => 1 + (copy?.topic?.revision ?? 0)));
  const topic = { ...planned, revision };
  const hosts = [...reports].filter(([brokerName]) => shardOf(own.topic, brokerName) !== undefined);
  const copies = [own, ...hosts.map(([, { copy }]) => copy)];
  if (copies.every((copy) => copy?.topic?.queueMapId === topic.queueMapId)) return { ...own, topic };
  const previous = own.versions.at(-1)?.generation ?? 0;
  const generation = Math.max(Math.ceil(wallMs), previous + 1, ...replies.map((reply) => reply.generation + 1));
  const oldest = Math.min(previous, ...replies.map(({ oldestVersion = Infinity }) => oldestVersion));
  const kept = own.versions.filter((version) => version.generation >= oldest);
  return { ...own, topic, versions: [...kept, versionOf(topic, generation)] };
}
