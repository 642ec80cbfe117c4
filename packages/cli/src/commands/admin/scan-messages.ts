/**
 * This module runs `printMsg` and `consumeMessage`, which read a topic queue by queue and change no consumer offset.
 */
import type { Admin, Client, FoundMessage, Place, QueueStatus } from "@ordomq/client";
import { LIMITS, type Matcher } from "@ordomq/protocol";
import { CliError } from "@ordomq/terminal";
import { type BodyOptions, msOf, showPage } from "./message-table.js";
import { type AdminOptions, brokerNameOf, deadlineOf } from "./options.js";
import type { CommandOutput } from "./output.js";

/** This limits memory, because all messages are collected before they are printed. */
const MAX_BODY_BYTES = 256 * 1024 * 1024;

export interface ScanOptions extends AdminOptions, BodyOptions {
  readonly topic: string;
  readonly beginTimestamp: Place;
  readonly endTimestamp: Place;
  readonly brokerName?: string;
  readonly queueId?: number;
  readonly offset?: number;
  readonly subExpression?: Matcher;
  readonly cursor?: string;
}

/** Where the next page begins. */
type ScanPlace = Pick<FoundMessage, "brokerName" | "queueId" | "offset">;

export function printMsg({ admin }: Client, options: ScanOptions & { maxNum: number }): Promise<CommandOutput> {
  return collectMessages(admin, options, options.maxNum);
}

export function consumeMessage(
  { admin }: Client,
  options: ScanOptions & { MessageNumber: number },
): Promise<CommandOutput> {
  if (options.offset !== undefined && options.queueId === undefined)
    throw new CliError("-o needs a queue, given with -i");
  return collectMessages(admin, options, options.MessageNumber);
}

async function collectMessages(admin: Admin, options: ScanOptions, max: number): Promise<CommandOutput> {
  if (msOf(options.beginTimestamp) > msOf(options.endTimestamp))
    throw new CliError("the begin time is after the end time");
  const messages: FoundMessage[] = [];
  let bytes = 0;
  const start = options.cursor === undefined ? undefined : parseCursor(options.cursor);
  for (const queue of (await queuesOf(admin, options)).toSorted(compareQueues)) {
    const order = start === undefined ? 1 : compareQueues(queue, start);
    if (order < 0) continue;
    for await (const message of scan(
      admin,
      queue,
      order === 0 ? { ...options, offset: start?.offset ?? 0 } : options,
    )) {
      if (messages.length === max || bytes > MAX_BODY_BYTES) return showPage(messages, cursorOf(message), options);
      // A body is a view of its page's buffer. The copy keeps one matching message from retaining the whole page.
      messages.push({ ...message, body: Buffer.from(message.body) });
      bytes += message.body.length;
    }
  }
  return showPage(messages, undefined, options);
}

function compareQueues(a: Omit<ScanPlace, "offset">, b: Omit<ScanPlace, "offset">): number {
  if (a.brokerName === b.brokerName) return a.queueId - b.queueId;
  return a.brokerName < b.brokerName ? -1 : 1;
}

function cursorOf({ brokerName, queueId, offset }: ScanPlace): string {
  return `${brokerName}:${queueId}:${offset}`;
}

function parseCursor(cursor: string): ScanPlace {
  const [, brokerName, queueId, offset] = /^(.+):(\d{1,4}):(\d{1,15})$/.exec(cursor) ?? [];
  if (brokerName === undefined) throw new CliError("the cursor is not from an earlier page of this command");
  return { brokerName, queueId: Number(queueId), offset: Number(offset) };
}

async function queuesOf(admin: Admin, options: ScanOptions): Promise<QueueStatus[]> {
  const { topic, queueId } = options;
  const brokerName = await brokerNameOf(admin, options.brokerName);
  const { shards } = await admin.topicRoute({ topic, ...deadlineOf(options) });
  const queues = (await admin.topicStatus({ topic, ...deadlineOf(options) })).filter(
    (queue) =>
      queue.brokerName === (brokerName ?? queue.brokerName) &&
      queue.queueId === (queueId ?? queue.queueId) &&
      shards.some((shard) => shard.brokerName === queue.brokerName && queue.queueId < shard.readQueues),
  );
  if (queueId !== undefined && queues.length > 1)
    throw new CliError(`topic ${topic} is on several broker groups, so -i needs -b`);
  if (queues.length > 0) return queues;
  const which = `${queueId === undefined ? "" : ` ${queueId}`}${brokerName === undefined ? "" : ` on ${brokerName}`}`;
  throw new CliError(`topic ${topic} has no queue${which}; see ordo admin topicStatus`);
}

/** The scan stops at the offset where the queue ended when the command began, however fast the queue grows. */
async function* scan(admin: Admin, queue: QueueStatus, options: ScanOptions): AsyncGenerator<FoundMessage> {
  const { topic, brokerName, queueId, minOffset, maxOffset } = queue;
  const { beginTimestamp, endTimestamp, subExpression: matches } = options;
  if (minOffset >= maxOffset) return;
  const read = (start: { from: Place } | { offset: number }, max: number): Promise<FoundMessage[]> =>
    admin.readMessages({ topic, brokerName, queueId, ...start, max, ...deadlineOf(options) });
  const offsetAt = async (from: Place): Promise<number> => (await read({ from }, 1))[0]?.offset ?? maxOffset;
  const end = endTimestamp === "last" ? maxOffset : Math.min(maxOffset, await offsetAt(msOf(endTimestamp) + 1));
  for (let offset = Math.max(await offsetAt(beginTimestamp), options.offset ?? 0); offset < end;) {
    const page = await read({ offset }, Math.min(LIMITS.foundMessages, end - offset));
    yield* page.filter((message) => message.offset < end && (matches?.(message) ?? true));
    offset = (page.at(-1)?.offset ?? end) + 1;
  }
}
