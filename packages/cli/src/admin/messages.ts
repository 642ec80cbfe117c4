/** The admin commands that look messages up, and send one. */
import type { Client, FoundMessage, Place } from "@ordomq/client";
import { LIMITS } from "@ordomq/protocol";
import { CliError } from "@ordomq/toolkit";
import { fieldsOf } from "../commands/consume.js";
import { type AdminOptions, deadlineOf, groupOf, type Outcome, table, timeOf } from "./output.js";

const SHOWN_BODY_BYTES = 1024;

export interface TopicOptions extends AdminOptions {
  readonly topic: string;
}

export interface RangeOptions extends TopicOptions {
  readonly beginTimestamp: Place;
  readonly endTimestamp: Place;
  readonly maxNum: number;
}

function show(messages: readonly FoundMessage[], more: boolean = false): Outcome {
  const text = table(messages, {
    "MESSAGE ID": (message) => message.messageId,
    BROKER: (message) => message.brokerName,
    QUEUE: (message) => message.queueId,
    OFFSET: (message) => (message.state === "stored" ? message.offset : message.state),
    STORED: (message) => timeOf(message.storedAtMs),
    TAG: (message) => message.tag,
    "ORDER KEY": (message) => message.orderKey,
    KEYS: (message) => message.keys.join(" "),
    BODY: ({ body }) =>
      body.toString("utf8", 0, SHOWN_BODY_BYTES) +
      (body.length > SHOWN_BODY_BYTES ? `... (${body.length} bytes; --json has all)` : ""),
  });
  return {
    result: messages.map(fieldsOf),
    text,
    notes: more ? ["There may be more; raise -m, or narrow the times."] : [],
  };
}

function showOne(message: FoundMessage | null | undefined, problem: string): Outcome {
  if (!message) throw new CliError(problem);
  return { ...show([message]), result: fieldsOf(message) };
}

function msOf(place: Place): number {
  if (place === "first") return 0;
  return place === "last" ? LIMITS.timeMs : Number(place);
}

export async function queryMsgById({ admin }: Client, options: TopicOptions & { msgId: string }): Promise<Outcome> {
  const { topic, msgId: messageId } = options;
  return showOne(
    await admin.findMessage({ topic, messageId, ...deadlineOf(options) }),
    `topic ${topic} has no message ${messageId}`,
  );
}

export async function queryMsgByKey({ admin }: Client, options: RangeOptions & { msgKey: string }): Promise<Outcome> {
  const { topic, msgKey: key, maxNum: max } = options;
  const found = await admin.findMessages({
    topic,
    key,
    from: msOf(options.beginTimestamp),
    to: msOf(options.endTimestamp),
    max,
    ...deadlineOf(options),
  });
  if (found.length === 0) throw new CliError(`topic ${topic} has no message with the key ${key}`);
  return show(found, found.length === max);
}

export async function queryMsgByOffset(
  { admin }: Client,
  options: TopicOptions & { brokerName?: string; queueId: number; offset: number },
): Promise<Outcome> {
  const { topic, queueId, offset } = options;
  const [message] = await admin.readMessages({
    topic,
    brokerName: await groupOf(admin, options.brokerName),
    queueId,
    offset,
    max: 1,
    ...deadlineOf(options),
  });
  return showOne(message?.offset === offset ? message : null, `queue ${queueId} of ${topic} has no offset ${offset}`);
}

/** Queue by queue, each in order. */
export async function printMsg({ admin }: Client, options: RangeOptions): Promise<Outcome> {
  const { topic, beginTimestamp, maxNum } = options;
  const messages: FoundMessage[] = [];
  for (const { brokerName, readQueues } of (await admin.topicRoute({ topic, ...deadlineOf(options) })).shards) {
    for (let queueId = 0; queueId < readQueues; queueId++) {
      for (
        let start: { from: Place } | { offset: number } | null = { from: beginTimestamp };
        start !== null && messages.length < maxNum;
      ) {
        const max = Math.min(LIMITS.foundMessages, maxNum - messages.length);
        const page: FoundMessage[] = await admin.readMessages({
          topic,
          brokerName,
          queueId,
          ...start,
          max,
          ...deadlineOf(options),
        });
        const wanted = page.filter(({ storedAtMs }) => storedAtMs <= msOf(options.endTimestamp));
        const last = wanted.at(-1);
        messages.push(...wanted);
        start = last === undefined || wanted.length < page.length ? null : { offset: last.offset + 1 };
      }
    }
  }
  return show(messages, messages.length === maxNum);
}

export interface SendOptions extends TopicOptions {
  readonly body: string;
  readonly key?: string;
  readonly tags?: string;
  readonly orderKey?: string;
  readonly broker?: string;
  readonly qid?: number;
}

export async function sendMessage(client: Client, options: SendOptions): Promise<Outcome> {
  const { topic, body, tags: tag, orderKey, qid: queueId } = options;
  const keys = options.key?.split(" ").filter(Boolean);
  const brokerName = await groupOf(client.admin, options.broker);
  const result = await client
    .producer(deadlineOf(options))
    .send({ topic, body, keys, tag, orderKey, brokerName, queueId });
  const text = table([result], {
    "MESSAGE ID": (row) => row.messageId,
    BROKER: (row) => row.brokerName,
    QUEUE: (row) => row.queueId,
    OFFSET: (row) => row.offset,
  });
  return { result, text };
}
