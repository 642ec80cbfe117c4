/** Plans a topic's new settings, and has the brokers carry the change out. */
import {
  BrokerDefinition,
  type ChangeTopic,
  OperatorDefinition,
  type Order,
  OrdoError,
  planTopic,
  type Retention,
  type Shard,
  shardOf,
  toOrdoError,
  type Topic,
} from "@ordomq/protocol";
import { type AdminCall, beforeWriting, writeToEach } from "./admin-call.js";
import type { TopicHosts } from "./topic-hosts.js";

export const DEFAULT_QUEUES = 8;

/** A setting that is left out keeps its value. */
export interface TopicChanges {
  readonly writeQueues?: number | undefined;
  readonly readQueues?: number | undefined;
  readonly perm?: number | undefined;
  readonly order?: Order | undefined;
  readonly retention?: Retention | undefined;
}

/** A dry run comes first, so that whatever the brokers refuse is certainly not stored. */
export async function changeTopic(
  call: AdminCall,
  { newest, revision, unregistered }: TopicHosts,
  { topic: wanted, ...overrides }: ChangeTopic & { readonly topic: Topic },
  { keepHistory, signal }: { readonly keepHistory: boolean; readonly signal?: AbortSignal | undefined },
): Promise<Topic> {
  const hosts = [...new Set([...newest.shards, ...wanted.shards].map(({ brokerName }) => brokerName))];
  const coordinator = call.cluster.directory.group(hosts.find((name) => !unregistered.includes(name)) ?? "");
  const topic = { ...wanted, revision: revision + 1 };
  const request = { header: coordinator.header, change: { topic, ...overrides }, keepHistory, forwarded: false };
  const { updateTopic: method } = OperatorDefinition.methods;
  const checked = await beforeWriting(call.callLeader(coordinator, method, { ...request, dryRun: true })).catch(
    async (error: unknown) => {
      // Release 0.1.0, which reports no log format, refuses for these reasons a resize that later ones make.
      if (keepHistory && ["UNSAFE_CHANGE", "NOT_DRAINED"].includes(toOrdoError(error).code)) {
        const asked = { header: coordinator.header, topic: topic.name };
        const { logFormat } = await beforeWriting(
          call.callLeader(coordinator, BrokerDefinition.methods.getTopic, asked),
        );
        if (logFormat === 0) return { topic: undefined };
      }
      throw error;
    },
  );
  if (checked.topic === undefined && (keepHistory || hosts.length > 1))
    throw new OrdoError("UNSUPPORTED_VERSION", `that change needs a newer release on ${coordinator.name}; upgrade it`);
  if (signal?.aborted === true) throw new OrdoError("CLOSED", "the resize was aborted", { outcome: "refused" });
  const changed = await call.callLeader(coordinator, method, { ...request, dryRun: false });
  return call.cluster.topics.cacheFromLeader(changed.topic ?? topic);
}

/** The queue counts apply to each of `hosts`. */
export function planTopicChange(
  name: string,
  before: Topic | undefined,
  hosts: readonly string[],
  changes: TopicChanges,
): Topic {
  const { writeQueues, readQueues, order = before?.order ?? "normal", perm = before?.perm ?? 6 } = changes;
  const resized = (brokerName: string): Shard => {
    const defaultCount =
      writeQueues ??
      readQueues ??
      (Math.max(0, ...(before?.shards ?? []).map((each) => each.queues)) || DEFAULT_QUEUES);
    const old = shardOf(before, brokerName) ?? { queues: defaultCount, readQueues: defaultCount };
    const queues =
      writeQueues ??
      (readQueues !== undefined && old.queues === old.readQueues
        ? readQueues
        : Math.min(old.queues, readQueues ?? Infinity));
    return { brokerName, queues, readQueues: readQueues ?? Math.max(old.readQueues, queues) };
  };
  const kept = before?.shards.filter(({ brokerName }) => !hosts.includes(brokerName)) ?? [];
  const shards = [...kept, ...hosts.map(resized)].filter((shard) => shard.queues > 0 || shard.readQueues > 0);
  if (shards.some(({ queues }) => queues > 0))
    return {
      ...planTopic(name, order, shards),
      perm,
      open: before !== undefined,
      retention: changes.retention,
    };
  throw new OrdoError(
    "INVALID_ARGUMENT",
    `topic ${name} needs a write queue in at least one broker group; to stop sends, set its perm to 4`,
  );
}

/** Deletes the topic with its messages. `revision` is the highest that any broker group has. */
export async function removeTopic(call: AdminCall, topic: string, revision: number): Promise<void> {
  call.cluster.topics.invalidate(topic);
  // The deletion goes to every broker group, since one that does not know the topic may be about to learn of it from
  // a name server. A change that is under way adds up to two revisions, which must not bring the topic back.
  await writeToEach(`deleting topic ${topic}`, await call.brokerGroupsIn({}), (each) =>
    call.callLeader(each, OperatorDefinition.methods.removeTopic, {
      header: each.header,
      topic,
      revision: revision + 2,
    }),
  );
}
