/**
 * Ends a migration. Everything before the journal's cut can be done again from a later state of RocketMQ. Delayed
 * messages cannot, since OrdoMQ releases them into the queues, so they follow the cut.
 */
import { OrdoError } from "@ordomq/protocol";
import { mapConcurrently } from "../concurrently.js";
import type { MigrationContext } from "../copy/context.js";
import { type Follower, QUEUES_AT_ONCE } from "../copy/follower.js";
import { TopicCopy } from "../copy/topic-copy.js";
import { boundsOfQueue, describeQueue, type SourceQueue } from "../source/broker-state.js";
import { SYSTEM_TOPIC } from "../source/names.js";
import { readQueue } from "../source/read-queue.js";
import type { Cut } from "../target/journal-entries.js";
import { openToClients, START_AGAIN } from "../target/target-topics.js";
import { copyConsumerGroups } from "./consumer-groups.js";
import { copyDelayed } from "./copy-delayed.js";
import { copyLastRound, readPending, wasDelayed } from "./delay-queues.js";
import { PendingRetries } from "./pending-retries.js";

export interface Summary extends Pick<Cut, "comparisons" | "groups" | "retries" | "deadLetteredRetries"> {
  readonly delayed: number;
}

/** Copies and compares the rest, and sets the consumer groups. RocketMQ must be closed to sends and consumers. */
export async function prepareCut(context: MigrationContext, follower: Follower): Promise<Cut> {
  const line = await copyLastRound(context, follower);
  await follower.compare();
  const topics = [...follower.topics.values()];
  await mapConcurrently(topics, QUEUES_AT_ONCE, (topic) => topic.checkEnds());
  const retries = await PendingRetries.gather(context, follower, line);
  const comparisons = [...topics.map((topic) => topic.comparison), ...(await follower.deadLetters.compare())];
  await context.journal.checkLatest();
  return {
    ...line,
    topics: topics.map(({ entry, queues }) => ({
      creationId: entry.creationId,
      ends: queues.map(({ next, bounds }) => Math.max(next, bounds.end)),
    })),
    comparisons,
    groups: await copyConsumerGroups(context, follower, retries),
    retries: retries.count,
    deadLetteredRetries: retries.deadLettered,
  };
}

/** Completes the cut that the journal has, but for topics that have been deleted since. It may be repeated. */
export async function completeCut(context: MigrationContext, cut: Cut, copiedDelayed: number | null): Promise<Summary> {
  const { journal, target } = context;
  const topics = new Map<string, TopicCopy>();
  const ends = new Map<TopicCopy, readonly number[]>();
  for (const each of cut.topics) {
    const entry = journal.topics.get(each.creationId);
    if (entry === undefined || (await target.topic(entry.name))?.creationId !== entry.creationId) continue;
    const topic = new TopicCopy(context, entry);
    topics.set(entry.name, topic);
    ends.set(topic, each.ends);
  }
  const delayed = copiedDelayed ?? (await copyDelayed(context, topics, cut));
  if (copiedDelayed === null) await journal.write({ kind: "delayed", count: delayed });
  await mapConcurrently([...ends], QUEUES_AT_ONCE, ([topic, queueEnds]) =>
    checkNoSendsToTopic(context, topic, queueEnds),
  );
  await checkNoDelayedSends(context, topics, cut);
  await mapConcurrently([...topics.values()], QUEUES_AT_ONCE, ({ entry }) => openToClients(target, entry));
  await journal.write({ kind: "finished", creationIds: cut.topics.map(({ creationId }) => creationId) });
  const { comparisons, groups, retries, deadLetteredRetries } = cut;
  return { comparisons, groups, retries, deadLetteredRetries, delayed };
}

async function checkNoSendsToTopic(
  { source }: MigrationContext,
  topic: TopicCopy,
  ends: readonly number[],
): Promise<void> {
  await topic.readBounds();
  for (const [i, queue] of topic.queues.entries()) {
    for await (const messages of readQueue(source, queue.source, ends[i] ?? 0, queue.bounds.end))
      if (!messages.every(wasDelayed)) throw sentAfterCut(queue.source);
  }
}

async function checkNoDelayedSends(
  { source }: MigrationContext,
  topics: ReadonlyMap<string, TopicCopy>,
  cut: Cut,
): Promise<void> {
  const delayQueues = await mapConcurrently(cut.delayQueues, QUEUES_AT_ONCE, async (each) => {
    const { end } = await source.onMaster(each.brokerName, (call) =>
      boundsOfQueue(call, { ...each, topic: SYSTEM_TOPIC.delayed }),
    );
    return { ...each, from: each.end, firstPending: each.end, end };
  });
  for await (const { queue, messages } of readPending(source, { delayQueues, released: [] })) {
    const topic = messages.map(({ properties }) => properties.get("REAL_TOPIC") ?? "").find((name) => topics.has(name));
    if (topic !== undefined) throw sentAfterCut(queue, topic);
  }
}

function sentAfterCut(queue: SourceQueue, topic: string = queue.topic): OrdoError {
  const problem = `RocketMQ has taken a message for topic ${topic} since the cut-over began, in ${describeQueue(queue)}`;
  return new OrdoError("TOPIC_CONFLICT", `${problem}. ${START_AGAIN}`);
}
