/** This module runs the admin commands that look messages up by id, key or offset, and `sendMessage`. */
import { randomInt } from "node:crypto";
import type { Admin, Client, FoundMessage, Place, Receipt } from "@ordomq/client";
import { isDeadLetterTopic, shardOf } from "@ordomq/protocol";
import { CliError } from "@ordomq/terminal";
import { type BodyOptions, msOf, showMessages, showPage, showReceipts } from "./message-table.js";
import { type AdminOptions, brokerNameOf, deadlineOf } from "./options.js";
import type { CommandOutput } from "./output.js";

export interface TopicOptions extends AdminOptions, BodyOptions {
  readonly topic: string;
}

export interface IdOptions extends AdminOptions, BodyOptions {
  readonly topic?: string;
  /** One or more message ids, separated by commas. */
  readonly msgId: string;
  readonly sendMessage?: boolean;
}

export interface KeyOptions extends TopicOptions {
  readonly msgKey: string;
  readonly beginTimestamp: Place;
  readonly endTimestamp: Place;
  readonly maxNum: number;
  readonly cursor?: string;
}

export async function queryMsgById(client: Client, options: IdOptions): Promise<CommandOutput> {
  const ids = options.msgId.split(",").flatMap((id) => id.trim() || []);
  if (ids.length === 0) throw new CliError("-i needs a message id");
  const topics = options.topic === undefined ? await everyTopic(client.admin, options) : [options.topic];
  const messages = [];
  for (const id of ids) messages.push(await findIn(client.admin, topics, id, options));
  const shown = options.sendMessage
    ? showReceipts(await resend(client, messages, options))
    : showMessages(messages, options);
  return options.msgId.includes(",") ? shown : { ...shown, result: shown.result[0] };
}

/** Lists the topics in search order. Dead-letter topics come last, because a dead letter has its original's id. */
async function everyTopic(admin: Admin, options: AdminOptions): Promise<string[]> {
  const topics = (await admin.topicList(deadlineOf(options))).map(({ topic }) => topic);
  return topics.toSorted((a, b) => Number(isDeadLetterTopic(a)) - Number(isDeadLetterTopic(b)));
}

async function findIn(
  admin: Admin,
  topics: readonly string[],
  messageId: string,
  options: IdOptions,
): Promise<FoundMessage> {
  for (const topic of topics) {
    const message = await admin.findMessage({ topic, messageId, ...deadlineOf(options) });
    if (message !== null) return message;
  }
  throw new CliError(
    `${options.topic === undefined ? "no topic has a" : `topic ${options.topic} has no`} message ${messageId}`,
  );
}

/**
 * Sends a copy of each message, with a new id. The copy has no dedup key, since the broker would drop it as a
 * duplicate.
 */
async function resend(client: Client, messages: readonly FoundMessage[], options: AdminOptions): Promise<Receipt[]> {
  for (const { messageId, topic, state } of messages) {
    if (state !== "stored")
      throw new CliError(`message ${messageId} is ${state}, and a copy would be delivered at once`);
    if (isDeadLetterTopic(topic)) throw new CliError(`message ${messageId} is a dead letter; use ordo admin redrive`);
  }
  const producer = client.producer(deadlineOf(options));
  const receipts = [];
  for (const { topic, body, orderKey, tag, keys, properties } of messages)
    receipts.push(await producer.send({ topic, body, orderKey, tag, keys, properties }));
  return receipts;
}

export async function queryMsgByKey({ admin }: Client, options: KeyOptions): Promise<CommandOutput> {
  const { topic, msgKey: key, maxNum: max, cursor } = options;
  const found = await admin.findMessages({
    topic,
    key,
    from: msOf(options.beginTimestamp),
    to: msOf(options.endTimestamp),
    max,
    cursor,
    ...deadlineOf(options),
  });
  if (found.length === 0 && cursor === undefined)
    throw new CliError(`topic ${topic} has no message with the key ${key}`);
  return showPage(found, found.next, options);
}

export async function queryMsgByOffset(
  { admin }: Client,
  options: TopicOptions & { brokerName?: string; queueId: number; offset: number },
): Promise<CommandOutput> {
  const { topic, queueId, offset } = options;
  const [message] = await admin.readMessages({
    topic,
    brokerName: await brokerNameOf(admin, options.brokerName),
    queueId,
    offset,
    max: 1,
    ...deadlineOf(options),
  });
  if (message?.offset !== offset) throw new CliError(`queue ${queueId} of ${topic} has no offset ${offset}`);
  const shown = showMessages([message], options);
  return { ...shown, result: shown.result[0] };
}

export interface SendOptions extends TopicOptions {
  readonly body: string;
  readonly key?: string;
  readonly tags?: string;
  readonly orderKey?: string;
  readonly broker?: string;
  readonly qid?: number | "any";
}

export async function sendMessage(client: Client, options: SendOptions): Promise<CommandOutput> {
  const { topic, body, tags: tag, orderKey, qid = "any" } = options;
  const keys = options.key?.split(" ").filter(Boolean);
  const brokerName = await brokerNameOf(client.admin, options.broker);
  const queue = qid === "any" ? await queueOn(client.admin, brokerName, options) : { brokerName, queueId: qid };
  const result = await client.producer(deadlineOf(options)).send({ topic, body, keys, tag, orderKey, ...queue });
  return { ...showReceipts([result]), result };
}

/**
 * Picks a queue in the broker group that `-b` names. Null leaves the choice to the producer, which also creates a
 * missing topic.
 */
async function queueOn(
  admin: Admin,
  brokerName: string | undefined,
  options: SendOptions,
): Promise<{ brokerName: string; queueId: number } | null> {
  const { topic, orderKey } = options;
  if (brokerName === undefined) return null;
  if (orderKey !== undefined) throw new CliError("an order key chooses the broker group, so it cannot go with -b");
  const groups = new Set((await admin.clusterList()).map((node) => node.brokerName));
  if (groups.size === 1 && groups.has(brokerName)) return null;
  const route = await admin.topicRoute({ topic, ...deadlineOf(options) });
  const queues = shardOf(route, brokerName)?.queues ?? 0;
  if (queues === 0) throw new CliError(`topic ${topic} has no write queue on ${brokerName}`);
  return { brokerName, queueId: randomInt(queues) };
}
