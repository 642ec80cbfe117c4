/** This module builds the consumer group views: the list, and one consumer group's lag, queues and consumers. */
import type { Connections, QueueProgress } from "@ordomq/client";
import { deadLetterGroup, isDeadLetterTopic, OrdoError, quoted } from "@ordomq/protocol";
import type { Session } from "../sessions.js";
import type { Sample } from "../time-series.js";
import { apiCall, SHORT_DEADLINE, sum, text } from "./call.js";
import { listQuery, pageOf } from "./paging.js";

export interface QueueView extends QueueProgress {
  /**
   * What a failing message blocks. That depends on the consumers' `orderly` setting, so it is "unknown" while no
   * consumer of the topic is connected.
   */
  blocks: "queue" | "key" | "nothing" | "unknown";
}

export interface ConsumerGroupView {
  group: string;
  topics: string[];
  lag: number;
  lagIsExact: boolean;
  backlogBytes: number;
  backlogBytesAreExact: boolean;
  /** What retention keeps of its dead letters, besides the backlog of its queues. */
  deadLetters: Pick<QueueProgress, "backlogBytes" | "backlogBytesAreExact">;
  lags: readonly Sample[];
  queues: QueueView[];
  consumers: Connections["consumers"];
}

export const groups = apiCall(listQuery, async (session, query) => {
  const topics = await session.client.admin.topicList(SHORT_DEADLINE);
  // Dead letters outlast the progress of their consumer group.
  const withLetters = topics.flatMap(({ topic }) => (isDeadLetterTopic(topic) ? deadLetterGroup(topic) : []));
  const names = new Set([...topics.flatMap(({ consumerGroups }) => consumerGroups), ...withLetters]);
  return pageOf(
    [...names].toSorted().map((name) => [name, null] as const),
    query,
    async (name) => {
      const { queues, consumers, lags: _, ...row } = await describe(session, name);
      const instances = new Set(consumers.map(({ consumerId }) => consumerId)).size;
      return { ...row, instances, failing: sum(queues, ({ retrying }) => retrying) };
    },
  );
});

export const group = apiCall({ group: text }, async (session, { group: name }) => {
  const view = await describe(session, name);
  if (view.queues.length > 0 || view.consumers.length > 0 || view.deadLetters.backlogBytes > 0) return view;
  throw new OrdoError("GROUP_NOT_FOUND", `consumer group ${quoted(name)} has not consumed any topic`);
});

async function describe({ client: { admin }, timeSeries }: Session, name: string): Promise<ConsumerGroupView> {
  const options = { group: name, ...SHORT_DEADLINE };
  const [progress, { consumers }, deadLetters] = await Promise.all([
    admin.consumerProgress(options),
    admin.connections(options),
    admin.deadLetterBacklog(options),
  ]);
  const orderings = new Map(consumers.map(({ topic, orderly }) => [topic, orderly]));
  return {
    group: name,
    topics: [...new Set(progress.map(({ topic }) => topic))],
    lag: lagOf(progress),
    lagIsExact: progress.every(({ lagIsExact }) => lagIsExact),
    backlogBytes: backlogBytesOf(progress),
    backlogBytesAreExact: progress.every(({ backlogBytesAreExact }) => backlogBytesAreExact),
    deadLetters: {
      backlogBytes: sum(deadLetters, ({ backlogBytes }) => backlogBytes),
      backlogBytesAreExact: deadLetters.every(({ backlogBytesAreExact }) => backlogBytesAreExact),
    },
    lags: timeSeries.of(`group ${name}`, lagOf(progress), () => admin.consumerProgress(options).then(lagOf)),
    queues: progress.map((queue) => ({ ...queue, blocks: blockedBy(orderings.get(queue.topic)) })),
    consumers,
  };
}

function blockedBy(orderly: boolean | "key" | undefined): QueueView["blocks"] {
  if (orderly === undefined) return "unknown";
  return orderly === "key" ? "key" : orderly ? "queue" : "nothing";
}

function lagOf(queues: readonly QueueProgress[]): number {
  return sum(queues, ({ lag }) => lag);
}

/** The instances of a broadcasting consumer group share each queue's messages, so only the slowest counts. */
function backlogBytesOf(queues: readonly QueueProgress[]): number {
  const largest = new Map<string, number>();
  for (const { topic, brokerName, queueId, backlogBytes } of queues) {
    const key = `${topic}/${brokerName}/${queueId}`;
    largest.set(key, Math.max(largest.get(key) ?? 0, backlogBytes));
  }
  return sum([...largest.values()], (bytes) => bytes);
}
