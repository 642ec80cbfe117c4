/** Gives each consumer group its settings, its place in every queue, and its pending retries. */
import { BrokerDefinition, type ImportedRetry, type QueueOffset, RETRY_DEFAULTS } from "@ordomq/protocol";
import { mapConcurrently } from "../concurrently.js";
import type { MigrationContext } from "../copy/context.js";
import type { DeadLetterTopic } from "../copy/dead-letter-topic.js";
import { seriesPrefixOf } from "../copy/dead-letters.js";
import type { Follower } from "../copy/follower.js";
import type { TopicCopy } from "../copy/topic-copy.js";
import type { Survey } from "../plan/survey.js";
import { isSystemGroup } from "../source/names.js";
import { TARGET_TIMEOUT_MS } from "../target/target-cluster.js";
import { MAX_RETRIES, type PendingRetries } from "./pending-retries.js";

const CALLS_AT_ONCE = 16;

/** A consumer group's committed offsets in one topic on RocketMQ, by broker group and queue id. */
type Offsets = Map<string, ReadonlyMap<number, number>>;

/** Resolves with the number of consumer groups. It may be repeated, and then replaces what it has set. */
export async function copyConsumerGroups(
  context: MigrationContext,
  follower: Follower,
  retries: PendingRetries,
): Promise<number> {
  const { survey, topics, deadLetters } = follower;
  const groups = survey.groupsOf(new Set(topics.keys()));
  await mapConcurrently(groups, CALLS_AT_ONCE, (group) => copySettings(context, survey, group));
  const subscriptions = new Map<string, { group: string; topic: string; offsets: Offsets }>();
  const offsetsOf = (group: string, topic: string): Offsets => {
    const subscription = subscriptions.get(`${group}/${topic}`) ?? { group, topic, offsets: new Map() };
    subscriptions.set(`${group}/${topic}`, subscription);
    return subscription.offsets;
  };
  for (const { name, progress } of survey.brokers)
    for (const { group, topic, offsets } of progress)
      if (!isSystemGroup(group)) offsetsOf(group, topic).set(name, offsets);
  for (const { group, topic } of retries.subscriptions) offsetsOf(group, topic);
  await mapConcurrently([...subscriptions.values()], CALLS_AT_ONCE, async ({ group, topic, offsets }) => {
    const copy = topics.get(topic);
    for (const host of copy?.hosts ?? [])
      if (copy !== undefined)
        await setPlace(
          context,
          host,
          group,
          topic,
          await placesIn(copy, host, offsets),
          retries.of(group, topic, host),
        );
    const letters = deadLetters.topics.find(({ name }) => name === topic);
    for (const host of context.journal.hosts)
      if (letters !== undefined)
        await setPlace(context, host, group, topic, await placeAmong(letters, host, offsets), []);
  });
  return groups.length;
}

async function copySettings({ target, journal }: MigrationContext, { brokers }: Survey, group: string): Promise<void> {
  const settings = brokers.flatMap(({ groups }) => groups.get(group) ?? []);
  const maxRetries = Math.max(...settings.map(({ retryMaxTimes }) => retryMaxTimes));
  await target.admin.updateGroup({
    group,
    brokerNames: journal.hosts,
    deadlineMs: TARGET_TIMEOUT_MS,
    // On OrdoMQ this limit overrides the consumers' own, so RocketMQ's default must not become one.
    maxRetries: maxRetries < 0 || maxRetries === RETRY_DEFAULTS.maxRetries ? undefined : maxRetries,
    orderly: settings.some(({ consumeMessageOrderly }) => consumeMessageOrderly) || undefined,
    broadcast: settings.length === 0 || settings.some(({ consumeBroadcastEnable }) => consumeBroadcastEnable),
    enabled: settings.length === 0 || settings.some(({ consumeEnable }) => consumeEnable),
  });
}

/** A queue in which the consumer group has no offset is read from its start, which loses nothing. */
async function placesIn({ queues }: TopicCopy, host: string, offsets: Offsets): Promise<QueueOffset[]> {
  const places: QueueOffset[] = [];
  for (const queue of queues.filter(({ target }) => target.brokerName === host)) {
    const committed = offsets.get(queue.source.brokerName)?.get(queue.source.queueId) ?? 0;
    places.push({ queueId: queue.target.queueId, offset: await queue.offsetFor(committed) });
  }
  return places;
}

/** The place is before the first letter that the consumer group has not read on RocketMQ. */
async function placeAmong(letters: DeadLetterTopic, host: string, offsets: Offsets): Promise<QueueOffset[]> {
  const committed = [...offsets].flatMap(([brokerName, byQueue]) =>
    [...byQueue].map(([queueId, next]) => ({
      prefix: seriesPrefixOf({ brokerName, topic: letters.name, queueId }),
      next,
    })),
  );
  let place = 0;
  for await (const { series, offset, copyOffset } of letters.stored(host)) {
    if (!committed.some(({ prefix, next }) => series.startsWith(prefix) && offset < next)) break;
    place = copyOffset + 1;
  }
  return [{ queueId: 0, offset: place }];
}

async function setPlace(
  { target, journal }: MigrationContext,
  host: string,
  group: string,
  topic: string,
  places: QueueOffset[],
  retries: readonly ImportedRetry[],
): Promise<void> {
  // A message from the place on is delivered anyway.
  const placeOf = new Map(places.map(({ queueId, offset }) => [queueId, offset]));
  const passed = retries.filter(({ queueId, offset }) => offset < (placeOf.get(queueId) ?? 0));
  for (let from = 0; from === 0 || from < passed.length; from += MAX_RETRIES.queue) {
    const request = {
      group,
      topic,
      offsets: from === 0 ? places : [],
      retries: passed.slice(from, from + MAX_RETRIES.queue),
      replacesRetries: from === 0,
      sessionId: journal.sessionOn(host).id,
    };
    await target.call(host, BrokerDefinition.methods.importProgress, (header) => ({ header, ...request }));
  }
}
