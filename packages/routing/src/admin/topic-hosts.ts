import { isHostedBy, OrdoError, type Topic } from "@ordomq/protocol";
import type { BrokerGroup } from "../broker-group.js";
import { type AdminCall, beforeWriting } from "./admin-call.js";

/** What the leaders of all registered broker groups have of one topic. */
export interface TopicHosts {
  readonly newest: Topic;
  /** The highest revision that any of them has. */
  readonly revision: number;
  /** The broker groups that have queues of the topic, by their own copies. */
  readonly hosts: readonly BrokerGroup[];
  /** The hosts of the newest copy that are not registered. */
  readonly unregistered: readonly string[];
}

/** Resolves with null if no broker group has the topic. */
export async function findHosts({ cluster, deadlineAtMs }: AdminCall, name: string): Promise<TopicHosts | null> {
  const { topic: newest, groups } = await beforeWriting(cluster.topics.askLeaders(name, deadlineAtMs));
  if (newest === undefined) return null;
  return {
    newest,
    revision: Math.max(...groups.map(({ topic }) => topic?.revision ?? 0)),
    hosts: groups.flatMap(({ group, topic }) => (topic !== undefined && isHostedBy(topic, group.name) ? group : [])),
    unregistered: newest.shards
      .map(({ brokerName }) => brokerName)
      .filter((host) => !groups.some(({ group }) => group.name === host)),
  };
}

/** Throws if a host is not registered, unless `isGone` says that the caller has chosen to go ahead without it. */
export function checkRegistered({ newest, unregistered }: TopicHosts, isGone: (brokerName: string) => boolean): void {
  const missing = unregistered.find((name) => !isGone(name));
  if (missing === undefined) return;
  const remedy =
    "start it; if it is gone for good, use force to delete the topic, or to set its read and write queues there to 0";
  throw new OrdoError("UNAVAILABLE", `topic ${newest.name} is on ${missing}, which is not registered; ${remedy}`, {
    outcome: "refused",
  });
}
