/** This module builds the message views: search results, one message, and its delivery state in each consumer group. */
import type { Admin, FoundMessage, QueueChoice } from "@ordomq/client";
import { OrdoError } from "@ordomq/protocol";
import { z } from "zod";
import { apiCall, nonNegativeInt, SHORT_DEADLINE, text } from "./call.js";

const PREVIEW_BYTES = 160;
const SHOWN_BYTES = 256 * 1024;
const MAX_FOUND = 50;
const MAX_QUEUES_BY_TIME = 256;
const QUEUES_AT_ONCE = 8;

export interface MessageView extends Omit<FoundMessage, "body"> {
  bodyBytes: number;
  /** The start of the body, in base64. */
  head: string;
}

export interface SearchPage {
  readonly found: MessageView[];
  /** The cursor of the following page, if there is one. */
  readonly next: string | undefined;
}

/** The next offset of each queue of each broker group, or null for a queue that no page has shown yet. */
const timeCursorSchema = z.array(z.tuple([text, z.array(z.int().min(0).nullable())]));

function viewOf({ body, ...rest }: FoundMessage, bytes: number = PREVIEW_BYTES): MessageView {
  return { ...rest, bodyBytes: body.length, head: body.toString("base64", 0, bytes) };
}

/**
 * Reads up to `max` messages from an offset. That can take several calls, since a reply holds only a few large
 * messages.
 */
export async function readViews(
  admin: Admin,
  queue: QueueChoice & { topic: string },
  from: number,
  max: number,
): Promise<MessageView[]> {
  const views: MessageView[] = [];
  while (views.length < max) {
    const offset = (views.at(-1)?.offset ?? from - 1) + 1;
    const read = await admin.readMessages({ ...queue, offset, max: max - views.length, ...SHORT_DEADLINE });
    if (read.length === 0) break;
    views.push(...read.map((each) => viewOf(each)));
  }
  return views;
}

const position = { topic: text, brokerName: text.optional(), queueId: nonNegativeInt, offset: nonNegativeInt };

export const messages = apiCall(
  {
    topic: text,
    by: z.enum(["id", "key", "offset", "time"]),
    value: text.default(""),
    brokerName: text.optional(),
    queueId: nonNegativeInt.default(0),
    offset: nonNegativeInt.default(0),
    fromMs: nonNegativeInt.default(0),
    cursor: text.optional(),
  },
  async ({ client: { admin } }, { topic, by, value, brokerName, queueId, offset, fromMs, cursor }) => {
    const common = { topic, ...SHORT_DEADLINE };
    const searches: Record<typeof by, () => Promise<SearchPage>> = {
      async id() {
        const found = await admin.findMessage({ ...common, messageId: value.trim() });
        return { found: found === null ? [] : [viewOf(found)], next: undefined };
      },
      async key() {
        const page = await admin.findMessages({ ...common, key: value, max: MAX_FOUND, cursor });
        return { found: page.map((each) => viewOf(each)), next: page.next };
      },
      async offset() {
        const from = cursor === undefined ? offset : parseCursor(z.int().min(0), cursor);
        const views = await readViews(admin, { topic, brokerName, queueId }, from, MAX_FOUND + 1);
        return { found: views.slice(0, MAX_FOUND), next: views[MAX_FOUND]?.offset.toString() };
      },
      time: () => findSince(admin, topic, fromMs, cursor),
    };
    return searches[by]();
  },
);

/** A delayed or half message has no offset yet, so it can only be found by its id. */
export const message = apiCall(
  { topic: text, messageId: text.optional(), ...z.object(position).omit({ topic: true }).partial().shape },
  async ({ client: { admin } }, { topic, messageId, brokerName, queueId = 0, offset = 0 }) => {
    const [found] =
      messageId === undefined
        ? await admin.readMessages({ topic, brokerName, queueId, offset, max: 1, ...SHORT_DEADLINE })
        : [await admin.findMessage({ topic, messageId, ...SHORT_DEADLINE })];
    if (found && (messageId !== undefined || found.offset === offset)) return viewOf(found, SHOWN_BYTES);
    throw new OrdoError("MESSAGE_NOT_FOUND", "there is no such message; it may have expired");
  },
);

export const tracks = apiCall(position, ({ client }, where) =>
  client.admin.trackMessage({ ...where, ...SHORT_DEADLINE }),
);

/**
 * Returns the earliest messages stored at or after `from`, across all queues. The cursor holds offsets and not a time,
 * since more than a page of messages can share a millisecond.
 */
async function findSince(admin: Admin, topic: string, from: number, cursor: string | undefined): Promise<SearchPage> {
  const offsets = new Map(cursor === undefined ? [] : parseCursor(timeCursorSchema, cursor));
  const { shards } = await admin.topicRoute({ topic, ...SHORT_DEADLINE });
  const queues = shards.flatMap(({ brokerName, readQueues }) =>
    Array.from({ length: readQueues }, (_, queueId) => ({ brokerName, queueId })),
  );
  if (queues.length > MAX_QUEUES_BY_TIME)
    throw new OrdoError(
      "LIMIT_EXCEEDED",
      `a search by time reads at most ${MAX_QUEUES_BY_TIME} queues; search by offset`,
    );
  const readQueue = async (queue: (typeof queues)[number]): Promise<{ views: MessageView[]; hasMore: boolean }> => {
    const offset = offsets.get(queue.brokerName)?.[queue.queueId] ?? null;
    const start = offset === null ? { from } : { offset };
    const page = await admin.readMessages({ topic, ...queue, ...start, max: MAX_FOUND, ...SHORT_DEADLINE });
    return { views: page.map((each) => viewOf(each)), hasMore: page.next !== undefined };
  };
  const reads = [];
  while (queues.length > 0) reads.push(...(await Promise.all(queues.splice(0, QUEUES_AT_ONCE).map(readQueue))));
  const found: MessageView[] = [];
  // The page ends where a queue's reply does, since that queue's next message might be the earliest.
  while (found.length < MAX_FOUND && !reads.some(({ views, hasMore }) => views.length === 0 && hasMore)) {
    const earliestMs = Math.min(...reads.map(({ views }) => views[0]?.storedAtMs ?? Infinity));
    const view = reads.find(({ views }) => views[0]?.storedAtMs === earliestMs)?.views.shift();
    if (view === undefined) break;
    found.push(view);
    const ofBrokerGroup = offsets.get(view.brokerName) ?? [];
    ofBrokerGroup[view.queueId] = view.offset + 1;
    offsets.set(view.brokerName, ofBrokerGroup);
  }
  const isLast = reads.every(({ views, hasMore }) => views.length === 0 && !hasMore);
  return { found, next: isLast ? undefined : JSON.stringify([...offsets]) };
}

function parseCursor<T>(schema: z.ZodType<T>, cursor: string): T {
  try {
    return schema.parse(JSON.parse(cursor));
  } catch {
    throw new OrdoError("INVALID_ARGUMENT", "the cursor is not from an earlier page of this search");
  }
}
