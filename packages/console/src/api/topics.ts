/** This module builds the topic views: the list, and one topic's queues and message rate. */
import type { ListedTopic, QueueStatus } from "@ordomq/client";
import { formatBytes, formatDuration, isDeadLetterTopic, OrdoError, quoted } from "@ordomq/protocol";
import type { Session } from "../sessions.js";
import { ratesOf, type Sample } from "../time-series.js";
import { apiCall, SHORT_DEADLINE, sum, text } from "./call.js";
import { listQuery, pageOf } from "./paging.js";

export interface TopicView extends ListedTopic {
  queues: QueueStatus[];
  /** The number of stored messages that have not expired. */
  messages: number;
  /** Their size, and the part of it that is in archives. */
  bytes: number;
  archivedBytes: number;
  bytesAreExact: boolean;
  /** The topic's own limits as a user would type them, or empty if it has none. */
  retentionTime: string;
  retentionSize: string;
  /** The recent history of messages stored per second. */
  rates: Sample[];
}

export const topicNames = apiCall({}, async ({ client }) =>
  (await client.admin.topicList(SHORT_DEADLINE)).map((each) => each.topic),
);

export const topics = apiCall(listQuery, async (session, query) => {
  const all = (await session.client.admin.topicList(SHORT_DEADLINE)).filter((each) => !isDeadLetterTopic(each.topic));
  return pageOf(
    all.map((each) => [each.topic, each] as const),
    query,
    async (_, listed) => {
      const { queues: _queues, rates, ...row } = await describe(session, listed);
      return { ...row, rate: rates.at(-1)?.[1] ?? null };
    },
  );
});

export const topic = apiCall({ topic: text }, async (session, { topic: name }) => {
  const listed = (await session.client.admin.topicList(SHORT_DEADLINE)).find((each) => each.topic === name);
  if (listed === undefined) throw new OrdoError("TOPIC_NOT_FOUND", `topic ${quoted(name)} does not exist`);
  return describe(session, listed);
});

async function describe({ client, timeSeries }: Session, listed: ListedTopic): Promise<TopicView> {
  const status = (): Promise<QueueStatus[]> => client.admin.topicStatus({ topic: listed.topic, ...SHORT_DEADLINE });
  // A topic whose creation was interrupted may have no queues to ask about.
  const queues = await status().catch((error: unknown) =>
    listed.incompleteOn.length > 0 ? [] : Promise.reject(error),
  );
  const counts = timeSeries.of(`topic ${listed.topic}`, totalEverStored(queues), () => status().then(totalEverStored));
  const { retentionMs, retentionBytes } = listed;
  return {
    ...listed,
    queues,
    messages: sum(queues, (queue) => queue.maxOffset - queue.minOffset),
    bytes: sum(queues, ({ bytes }) => bytes),
    archivedBytes: sum(queues, ({ archivedBytes }) => archivedBytes),
    bytesAreExact: queues.every(({ bytesAreExact }) => bytesAreExact),
    retentionTime: typeof retentionMs === "number" ? formatDuration(retentionMs) : (retentionMs ?? ""),
    retentionSize: retentionBytes === null ? "" : formatBytes(retentionBytes),
    rates: ratesOf(counts),
  };
}

function totalEverStored(queues: readonly QueueStatus[]): number {
  return sum(queues, ({ maxOffset }) => maxOffset);
}
