/** Makes the calls of a classic client's producers and consumers, with the fields that Java gives them. */
import {
  decodeStoredMessages,
  encodeBody,
  encodeProperties,
  type Fields,
  integerField,
  parseBody,
  RemotingError,
  type Request,
  REQUEST,
  RESPONSE,
  type StoredMessage,
} from "@ordomq/rocketmq";
import { z } from "zod";
import { queueNumberOf, QUEUES_PER_TOPIC, TOPICS } from "../features/features.js";
import { type ClassicClient, failedCall, type MessageQueue, type Role, successful } from "./classic-client.js";
import { PERIOD_MS, TIMEOUT_MS } from "../classic-settings.js";

const lockedSchema = z.object({ lockOKMQSet: z.array(z.object({ topic: z.string(), queueId: z.int() })) });
const membersSchema = z.object({ consumerIdList: z.array(z.string()) });
const PULL_FLAG = { commit: 1, suspend: 2 } as const;
const PULL_CODES: readonly number[] = [
  RESPONSE.success,
  RESPONSE.pullNotFound,
  RESPONSE.pullRetryImmediately,
  RESPONSE.pullOffsetMoved,
];

export interface Pulled {
  readonly messages: readonly StoredMessage[];
  readonly nextOffset: number;
  /** The offset of the pull is outside the queue. */
  readonly moved: boolean;
}

export interface Outgoing {
  readonly topic: string;
  readonly queueId: number;
  readonly body: Buffer;
  readonly properties: Iterable<readonly [string, string]>;
  readonly sysFlag?: number;
  readonly reconsumeTimes?: number;
  readonly maxReconsumeTimes?: number;
}

export function sendRequest(client: ClassicClient, producerGroup: string, message: Outgoing): Request {
  const { topic, queueId, body, properties, sysFlag = 0, reconsumeTimes = 0, maxReconsumeTimes } = message;
  const where = { a: producerGroup, b: topic, c: "TBW102", d: 4, e: queueId };
  const what = { f: sysFlag, g: client.env.environment.clock.wallNow(), h: 0, i: encodeProperties(properties) };
  const fields = { ...where, ...what, j: reconsumeTimes, k: false, l: maxReconsumeTimes, m: false };
  return { code: REQUEST.sendMessageV2, fields, body };
}

export function retryTopicOf(group: string): string {
  return `%RETRY%${group}`;
}

export function isRetryQueue({ topic }: Pick<MessageQueue, "topic">): boolean {
  return topic.startsWith(retryTopicOf(""));
}

/** A history numbers a consumer group's retry queue after the queues of the workload's topics. */
export function numberOf(queue: Omit<MessageQueue, "brokerName">): number {
  return isRetryQueue(queue) ? TOPICS.length * QUEUES_PER_TOPIC : queueNumberOf(queue);
}

export function consumerHeartbeat(
  groupName: string,
  consumeType: string,
  topics: readonly string[],
): Role["heartbeat"] {
  const filter = { subString: "*", expressionType: "TAG", tagsSet: [], codeSet: [], subVersion: 1 };
  const subscriptionDataSet = topics.map((topic) => ({ topic, ...filter }));
  const model = { messageModel: "CLUSTERING", consumeFromWhere: "CONSUME_FROM_LAST_OFFSET" };
  return { producerDataSet: [], consumerDataSet: [{ groupName, consumeType, ...model, subscriptionDataSet }] };
}

/** The calls of one client in one consumer group. Those that the checkers judge are recorded. */
export class ConsumerCalls {
  readonly client: ClassicClient;
  readonly group: string;
  /** The id of the latest unlock, by queue number. */
  readonly #unlocks: number[] = [];

  constructor(client: ClassicClient, group: string) {
    this.client = client;
    this.group = group;
  }

  /** Resolves with null if the call fails. */
  async members(): Promise<string[] | null> {
    const { client, group } = this;
    const sentAtMs = client.nowMs;
    const reply = await client
      .call({ code: REQUEST.getConsumerListByGroup, fields: { consumerGroup: group } })
      .catch(failedCall);
    if (reply === null) return null;
    const consumers = parseBody(membersSchema, reply.body).consumerIdList;
    client.env.record({ type: "members", audience: group, consumers, tookMs: client.nowMs - sentAtMs });
    return consumers;
  }

  /**
   * Resolves with the queues that it got and the time until which it trusts them, or with null if the call fails. Java
   * counts that time from the reply, which no broker can make safe for a client that pauses.
   */
  async lock(queues: readonly MessageQueue[]): Promise<{ locked: MessageQueue[]; untilMs: number } | null> {
    const { client } = this;
    const call = client.call(this.#lockRequest(REQUEST.lockBatchQueues, queues), TIMEOUT_MS.lock);
    const [{ connection }, untilMs] = [client, client.nowMs + PERIOD_MS.trustLock];
    const unlocksBefore = this.#unlocks.slice();
    const reply = await call.catch(failedCall);
    if (reply === null) return null;
    const granted = parseBody(lockedSchema, reply.body).lockOKMQSet.map(numberOf);
    // The answer to a renewal says nothing of a queue that the client has given up meanwhile.
    const locked = queues.filter(
      (queue) => granted.includes(numberOf(queue)) && this.#unlocks[numberOf(queue)] === unlocksBefore[numberOf(queue)],
    );
    for (const queue of locked.map(numberOf))
      client.env.record({ type: "locked", consumer: client.id, queue, connection, forMs: untilMs - client.nowMs });
    return { locked, untilMs };
  }

  /** Java sends this one-way unless it is shutting down. The reply tells the checkers that it is no longer under way. */
  async unlock(queues: readonly MessageQueue[]): Promise<void> {
    const { client } = this;
    const call = client.callAsync(this.#lockRequest(REQUEST.unlockBatchQueues, queues), TIMEOUT_MS.offset);
    const fields = {
      consumer: client.id,
      queues: queues.map(numberOf),
      connection: client.connection,
      id: client.env.nextValue(),
    };
    for (const queue of fields.queues) this.#unlocks[queue] = fields.id;
    client.env.record({ type: "unlock", ...fields });
    if (await call.then(successful).catch(failedCall)) client.env.record({ type: "unlocked", id: fields.id });
  }

  /**
   * Where the client begins a queue, or null if it must ask again. Java takes any error code for "no offset", and then
   * skips to the end of the queue.
   */
  async startOffset(queue: MessageQueue): Promise<number | null> {
    const fields = this.#fieldsOf(queue);
    const reply = await this.client
      .call({ code: REQUEST.queryConsumerOffset, fields }, TIMEOUT_MS.offset)
      .catch((error: unknown) => (error instanceof RemotingError ? "none" : failedCall(error)));
    if (reply === "none" && isRetryQueue(queue)) return 0;
    const answer =
      reply === "none" ? await this.client.call({ code: REQUEST.getMaxOffset, fields }).catch(failedCall) : reply;
    return answer && integerField(answer, "offset");
  }

  commitRequest(queue: MessageQueue, commitOffset: number): Request {
    return { code: REQUEST.updateConsumerOffset, fields: { ...this.#fieldsOf(queue), commitOffset } };
  }

  /** Resolves with null if the pull fails. One that commits an offset also waits for messages. */
  async pull(queue: MessageQueue, queueOffset: number, commitOffset: number | null): Promise<Pulled | null> {
    const sysFlag = commitOffset === null ? 0 : PULL_FLAG.suspend | (commitOffset > 0 ? PULL_FLAG.commit : 0);
    const limits = { maxMsgNums: 32, suspendTimeoutMillis: PERIOD_MS.suspendPull };
    const fields = {
      ...this.#fieldsOf(queue),
      ...limits,
      queueOffset,
      sysFlag,
      commitOffset: commitOffset ?? 0,
      subVersion: 1,
      expressionType: "TAG",
    };
    const reply = await this.client.callAsync({ code: REQUEST.pullMessage, fields }, TIMEOUT_MS.pull).catch(failedCall);
    if (reply === null || !PULL_CODES.includes(reply.code)) return null;
    const moved = reply.code === RESPONSE.pullOffsetMoved;
    return { messages: decodeStoredMessages(reply.body), nextOffset: integerField(reply, "nextBeginOffset"), moved };
  }

  async leave(): Promise<void> {
    const fields = { clientID: this.client.id, consumerGroup: this.group };
    await this.client.call({ code: REQUEST.unregisterClient, fields }).catch(failedCall);
  }

  #fieldsOf({ topic, queueId }: MessageQueue): Fields {
    return { consumerGroup: this.group, topic, queueId };
  }

  #lockRequest(code: number, mqSet: readonly MessageQueue[]): Request {
    return { code, body: encodeBody({ consumerGroup: this.group, clientId: this.client.id, mqSet }) };
  }
}
