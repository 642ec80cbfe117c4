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
  },
  async ({ client: { admin } }, { topic, by, value, brokerName, queueId, offset, fromMs }) => {
    const common = { topic, ...SHORT_DEADLINE };
    const searches: Record<typeof by, () => Promise<MessageView[]>> = {
      id: async () =>
        [(await admin.findMessage({ ...common, messageId: value.trim() })) ?? []].flat().map((each) => viewOf(each)),
      key: async () =>
        (await admin.findMessages({ ...common, key: value, max: MAX_FOUND })).map((each) => viewOf(each)),
      offset: () => readViews(admin, { topic, brokerName, queueId }, offset, MAX_FOUND),
      time: () => findSince(admin, topic, fromMs),
    };
    const found = await searches[by]();
    return { found, more: found.length >= MAX_FOUND };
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

/** Returns the earliest messages stored at or after `from`, across all queues. */
async function findSince(admin: Admin, topic: string, from: number): Promise<MessageView[]> {
  const { shards } = await admin.topicRoute({ topic, ...SHORT_DEADLINE });
  const queues = shards.flatMap(({ brokerName, readQueues }) =>
    Array.from({ length: readQueues }, (_, queueId) => ({ brokerName, queueId })),
  );
  if (queues.length > MAX_QUEUES_BY_TIME)
    throw new OrdoError(
      "LIMIT_EXCEEDED",
      `a search by time reads at most ${MAX_QUEUES_BY_TIME} queues; search by offset`,
    );
  const found: MessageView[] = [];
  while (queues.length > 0) {
    const reads = queues
      .splice(0, QUEUES_AT_ONCE)
      .map((queue) => admin.readMessages({ topic, ...queue, from, max: MAX_FOUND, ...SHORT_DEADLINE }));
    found.push(...(await Promise.all(reads)).flat().map((each) => viewOf(each)));
  }
  return found.toSorted((a, b) => a.storedAtMs - b.storedAtMs).slice(0, MAX_FOUND);
}
