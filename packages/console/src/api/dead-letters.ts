import type { FoundMessage } from "@ordomq/client";
import { deadLetterTopic, isDeadLetterTopic } from "@ordomq/protocol";
import { call, listing, PAGE_ROWS, pageOf, SOON, sum, text, whole } from "./call.js";
import { type MessageView, viewOf } from "./messages.js";

export const deadLetterGroups = call(listing, async ({ client: { admin } }, wanted) => {
  const topics = (await admin.topicList(SOON)).map(({ topic }) => topic).filter(isDeadLetterTopic);
  return pageOf(
    topics.map((topic) => [topic.slice(deadLetterTopic("").length), topic] as const),
    wanted,
    async (group, topic) => {
      const queues = await admin.topicStatus({ topic, ...SOON });
      const lastAtMs = Math.max(0, ...queues.map(({ lastStoredAtMs }) => lastStoredAtMs ?? 0)) || null;
      return { group, letters: sum(queues, ({ minOffset, maxOffset }) => maxOffset - minOffset), lastAtMs };
    },
  );
});

/** A page has the next newest of each broker group. */
export const deadLetters = call(
  { group: text, page: whole.default(0) },
  async ({ client: { admin } }, { group, page }) => {
    const topic = deadLetterTopic(group);
    const queues = await admin.topicStatus({ topic, ...SOON });
    const rows: MessageView[] = [];
    for (const { brokerName, queueId, minOffset, maxOffset } of queues) {
      const end = maxOffset - page * PAGE_ROWS;
      // Large messages come a few at a time.
      for (let offset = Math.max(minOffset, end - PAGE_ROWS); offset < end;) {
        const read: FoundMessage[] = await admin.readMessages({
          topic,
          brokerName,
          queueId,
          offset,
          max: end - offset,
          ...SOON,
        });
        rows.push(...read.map((each) => viewOf(each)));
        offset = (read.at(-1)?.offset ?? end) + 1;
      }
    }
    const sizes = queues.map(({ minOffset, maxOffset }) => maxOffset - minOffset);
    return {
      rows: rows.toSorted((a, b) => b.storedAtMs - a.storedAtMs || b.offset - a.offset),
      total: sum(sizes, (size) => size),
      page,
      pages: Math.ceil(Math.max(0, ...sizes) / PAGE_ROWS),
    };
  },
);
