/** Finds where a reader starts and ends in every queue of a topic, on all of its broker groups. */
import {
  BrokerDefinition,
  type FetchReply,
  isDeadLetterTopic,
  newestTopic,
  type Position,
  type Topic,
} from "@ordomq/protocol";
import type { Cluster } from "@ordomq/routing";
import { NO_COPY } from "./shard-cursor.js";

/** Each broker group's reply to `locate`, by its name. */
export type Locations = ReadonlyMap<string, FetchReply>;

/** Returns null if the topic does not exist but may be created on demand, and throws if it may not. */
export async function locateTopic(
  cluster: Cluster,
  name: string,
  place: Position,
  deadlineAtMs: number,
): Promise<Locations | null> {
  const { topics, directory } = cluster;
  let topic = await topics.find(name, deadlineAtMs);
  while (topic !== null) {
    const locations = await askUntilConsistent(cluster, topic, place, deadlineAtMs);
    if (isDeadLetterTopic(name) || [...locations.values()].some(({ topicId }) => topicId !== 0)) return locations;
    // The route was out of date. The deadline ends this loop, since it fails the calls.
    topic = await topics.findAt(directory.group(topic.shards[0]?.brokerName ?? ""), name, deadlineAtMs);
  }
  return null;
}

/**
 * The broker groups answer at different times. If a key moved between two of their answers, the reader would get a part
 * of the key's messages from each, with a gap between. So they are asked until they agree on the queue map's version,
 * or until a round shows that none of them has changed its version since the round before. That vouches only for the
 * earlier round, since a key may still move between two answers of the later one.
 */
async function askUntilConsistent(
  { directory }: Cluster,
  topic: Topic,
  locate: Position,
  deadlineAtMs: number,
): Promise<Locations> {
  const request = { topic: topic.name, locate, queues: [], filter: undefined, waitMs: 0, ...NO_COPY };
  const ask = async (brokerName: string): Promise<[string, FetchReply]> => {
    const group = directory.group(brokerName);
    const { fetch } = BrokerDefinition.methods;
    return [brokerName, await group.call(fetch, { header: group.header, ...request }, deadlineAtMs)];
  };
  let newest = topic;
  for (let before: { readonly state: string; readonly locations: Locations } | undefined; ;) {
    const locations = new Map(await Promise.all(newest.shards.map(({ brokerName }) => ask(brokerName))));
    const replies = [...locations.values()];
    if (isDeadLetterTopic(topic.name)) return locations;
    newest = newestCopy(replies) ?? newest;
    const versions = replies.map((reply) => reply.versions.at(-1)?.generation ?? 0);
    const state = JSON.stringify([[...locations.keys()], versions]);
    const askedAll = newest.shards.every(({ brokerName }) => locations.has(brokerName));
    if (askedAll && new Set(versions).size === 1) return locations;
    if (askedAll && state === before?.state) return before.locations;
    before = { state, locations };
  }
}

export function newestCopy(holders: Iterable<{ readonly topic: Topic | undefined }>): Topic | undefined {
  return newestTopic([...holders].flatMap(({ topic }) => topic ?? []));
}
