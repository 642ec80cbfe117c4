/**
 * This module builds the dead-letter views: the consumer groups that have dead letters, and the dead letters of one.
 */
import { deadLetterGroup, deadLetterTopic, isDeadLetterTopic } from "@ordomq/protocol";
import { apiCall, nonNegativeInt, SHORT_DEADLINE, sum, text } from "./call.js";
import { listQuery, PAGE_ROWS, pageOf, pagingOf } from "./paging.js";
import { type MessageView, readViews } from "./messages.js";

export const deadLetterGroups = apiCall(listQuery, async ({ client: { admin } }, query) => {
  const topics = (await admin.topicList(SHORT_DEADLINE)).map(({ topic }) => topic).filter(isDeadLetterTopic);
  return pageOf(
    topics.map((topic) => [deadLetterGroup(topic), topic] as const),
    query,
    async (group, topic) => {
      const queues = await admin.topicStatus({ topic, ...SHORT_DEADLINE });
      const lastAtMs = Math.max(0, ...queues.map(({ lastStoredAtMs }) => lastStoredAtMs ?? 0)) || null;
      return {
        group,
        letters: sum(queues, ({ minOffset, maxOffset }) => maxOffset - minOffset),
        bytes: sum(queues, ({ bytes }) => bytes),
        bytesAreExact: queues.every(({ bytesAreExact }) => bytesAreExact),
        lastAtMs,
      };
    },
  );
});

/** Lists dead letters, newest first. A page holds up to `PAGE_ROWS` of them from each broker group. */
export const deadLetters = apiCall(
  { group: text, page: nonNegativeInt.default(0) },
  async ({ client: { admin } }, { group, page: requestedPage }) => {
    const topic = deadLetterTopic(group);
    const queues = await admin.topicStatus({ topic, ...SHORT_DEADLINE });
    const sizes = queues.map(({ minOffset, maxOffset }) => maxOffset - minOffset);
    const { page, pages } = pagingOf(Math.max(0, ...sizes), requestedPage);
    const rows: MessageView[] = [];
    for (const { brokerName, queueId, minOffset, maxOffset } of queues) {
      const end = maxOffset - page * PAGE_ROWS;
      const start = Math.max(minOffset, end - PAGE_ROWS);
      rows.push(...(await readViews(admin, { topic, brokerName, queueId }, start, end - start)));
    }
    return {
      rows: rows.toSorted((a, b) => b.storedAtMs - a.storedAtMs || b.offset - a.offset),
      total: sum(sizes, (size) => size),
      page,
      pages,
    };
  },
);
