/** Creates the topics of a migration, keeps their messages from expiring, and gives them their own settings at the end. */
import { OrdoError, PERM, planTopic, type Topic } from "@ordomq/protocol";
import { layoutOf, placeShards } from "../plan/layout.js";
import { sourceShardsOf, type SurveyedTopic, takesSends } from "../plan/survey.js";
import type { SourceCluster } from "../source/source-cluster.js";
import type { Journal } from "./journal.js";
import type { TopicEntry } from "./journal-entries.js";
import { TARGET_TIMEOUT_MS, type TargetCluster } from "./target-cluster.js";

export interface Sides {
  readonly source: SourceCluster;
  readonly target: TargetCluster;
  readonly journal: Journal;
}

export const START_AGAIN = "To copy it again from its start, delete it on OrdoMQ with `ordo admin deleteTopic`";

export function writtenByOthers(topic: string): OrdoError {
  return new OrdoError("TOPIC_CONFLICT", `somebody else has written to topic ${topic} on OrdoMQ. ${START_AGAIN}`);
}

/** Returns the journal's entry of the topic, or plans one. It writes nothing, and throws if the topic cannot be used. */
export async function entryOf({ source, target, journal }: Sides, surveyed: SurveyedTopic): Promise<TopicEntry> {
  const { name, order, copies } = surveyed;
  const existing = await target.topic(name);
  const known = journal.topics.get(existing?.creationId ?? "");
  if (known !== undefined) return known;
  const { forever = false, ms = null, bytes = null } = existing?.retention ?? {};
  const entry: TopicEntry = {
    name,
    creationId: "",
    order,
    perm: copies.some(({ perm }) => (perm & PERM.write) !== 0) ? 6 : 4,
    signature: signatureOf(surveyed),
    shards: placeShards(await sourceShardsOf(source, surveyed), journal.hosts, source.brokerNames),
    retention: { retentionMs: forever ? "forever" : ms, retentionBytes: bytes },
  };
  for (const { brokerName } of existing?.shards ?? [])
    if ((await target.queues(brokerName, name)).some(({ end, scheduled }) => end + scheduled > 0))
      throw writtenByOthers(name);
  if (existing !== undefined && existing.queueMapId !== topicWhileCopying(entry).queueMapId)
    throw new OrdoError(
      "TOPIC_CONFLICT",
      `topic ${name} exists on OrdoMQ with another order or other queues. ${START_AGAIN}`,
    );
  return entry;
}

export function checkUnchanged({ name, signature }: TopicEntry, surveyed: SurveyedTopic): void {
  const now = signatureOf(surveyed);
  if (now !== signature)
    throw new OrdoError(
      "TOPIC_CONFLICT",
      `the queues of topic ${name} have changed on RocketMQ, from ${signature} to ${now}. ${START_AGAIN}`,
    );
}

/** Nothing is copied from a topic after its cut, so no later run may pass over one that is in use on RocketMQ again. */
export function checkStillClosed(journal: Journal, { name, creationId }: TopicEntry, { copies }: SurveyedTopic): void {
  const isCut =
    journal.finished.has(creationId) || journal.unfinished?.cut.topics.some((each) => each.creationId === creationId);
  const open = copies.find(takesSends);
  if (isCut === true && open !== undefined)
    throw new OrdoError(
      "TOPIC_CONFLICT",
      `topic ${name} is past its cut-over, but ${open.broker.name} takes sends for it again. If its applications stay on OrdoMQ, close it on RocketMQ. If they have gone back, delete it on OrdoMQ to copy it again`,
    );
}

/** No consumer group holds the copies before the cut-over, so the topic keeps everything until then. */
export async function createForCopying({ target, journal }: Sides, entry: TopicEntry): Promise<TopicEntry> {
  let { creationId } = entry;
  if (creationId === "") {
    const topic = (await target.topic(entry.name)) ?? topicWhileCopying(entry);
    ({ creationId = "" } = await target.routing.topics.create(topic, target.deadlineAtMs, false));
    if (creationId === "")
      throw new OrdoError("UNSUPPORTED_VERSION", `topic ${entry.name} is from an older release. ${START_AGAIN}`);
    await journal.write({ kind: "topic", topic: { ...entry, creationId } });
  }
  const { retention } = (await target.topic(entry.name)) ?? {};
  if (retention?.forever !== true || retention.bytes !== undefined)
    await target.admin.updateTopic({
      topic: entry.name,
      retentionMs: "forever",
      retentionBytes: null,
      deadlineMs: TARGET_TIMEOUT_MS,
    });
  return { ...entry, creationId };
}

/** Every queue takes sends during the copy, even one that RocketMQ's producers no longer see. */
export function topicWhileCopying({ name, order, shards }: TopicEntry): Topic {
  return planTopic(
    name,
    order,
    layoutOf(shards).shards.map(({ brokerName, readQueues }) => ({ brokerName, queues: readQueues })),
  );
}

export async function openToClients(
  { admin }: TargetCluster,
  { name, shards, perm, retention }: TopicEntry,
): Promise<void> {
  const call = { topic: name, deadlineMs: TARGET_TIMEOUT_MS };
  for (const { brokerName, queues, readQueues } of layoutOf(shards).shards) {
    // This moves no key, since producers have yet to see the topic.
    if (queues < readQueues)
      await admin.updateTopic({
        ...call,
        brokerNames: [brokerName],
        writeQueues: queues,
        readQueues,
        allowReorder: true,
      });
  }
  await admin.updateTopic({ ...call, perm, ...retention });
}

function signatureOf({ copies }: SurveyedTopic): string {
  return copies
    .map(
      ({ broker, writeQueueNums, readQueueNums }) => `${broker.name} (${writeQueueNums} write, ${readQueueNums} read)`,
    )
    .join(", ");
}
