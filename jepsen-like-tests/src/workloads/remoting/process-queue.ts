/** Pulls one queue for a classic push consumer, and runs the handler on its messages. */
import { REQUEST, type StoredMessage } from "@ordomq/rocketmq";
import { type ConsumerCalls, retryTopicOf, sendRequest } from "./calls.js";
import { failedCall, type MessageQueue } from "./classic-client.js";
import { PERIOD_MS, TIMEOUT_MS } from "../classic-settings.js";

export const MAX_RECONSUME_TIMES = 2;
const MAX_HANDLER_MS = 20;

export interface Subscription {
  readonly group: string;
  readonly topic: string;
  readonly orderly: boolean;
  /** Returns whether it has succeeded. `epoch` rises each time that any client begins a queue. */
  readonly handle: (message: StoredMessage, consumer: string, epoch: number) => boolean;
}

export class ProcessQueue {
  readonly queue: MessageQueue;
  /** The offset to commit, which is the lowest unfinished one. */
  offset: number;
  /** An orderly consumer handles messages only until then. */
  lockedUntilMs: number;
  dropped = false;
  readonly #calls: ConsumerCalls;
  readonly #subscription: Subscription;
  readonly #epoch: number;
  readonly #unfinished = new Map<number, StoredMessage>();
  #nextOffset: number;
  #consuming = false;

  constructor(
    calls: ConsumerCalls,
    subscription: Subscription,
    queue: MessageQueue,
    offset: number,
    lockedUntilMs: number,
  ) {
    this.#calls = calls;
    this.#subscription = subscription;
    this.#epoch = calls.client.env.nextValue();
    this.queue = queue;
    this.offset = this.#nextOffset = offset;
    this.lockedUntilMs = lockedUntilMs;
    calls.client.background(this.#pullAll());
  }

  async #pullAll(): Promise<void> {
    const { client } = this.#calls;
    while (!this.dropped) {
      const pulled = await this.#calls.pull(this.queue, this.#nextOffset, this.offset);
      if (pulled === null) await client.sleep(PERIOD_MS.afterFailedPull);
      if (pulled === null || this.dropped) continue;
      this.#nextOffset = pulled.nextOffset;
      // The next rebalance commits this offset, and begins the queue again.
      if (pulled.moved) [this.offset, this.dropped] = [pulled.nextOffset, true];
      for (const message of pulled.messages) this.#unfinished.set(message.queueOffset, message);
      this.#advance();
      if (this.#subscription.orderly) client.background(this.#consumeInOrder());
      else for (const message of pulled.messages) client.background(this.#consume(message));
    }
  }

  /** An orderly consumer retries in memory, by default without a limit. */
  async #consumeInOrder(): Promise<void> {
    if (this.#consuming) return;
    this.#consuming = true;
    const { client } = this.#calls;
    for (const [offset, message] of this.#unfinished) {
      for (let { reconsumeTimes } = message; !this.dropped;) {
        if (client.nowMs >= this.lockedUntilMs) await this.#lockAgain();
        else if (this.#handle({ ...message, reconsumeTimes: reconsumeTimes++ })) break;
        else await client.sleep(PERIOD_MS.afterFailedHandler);
      }
      this.#unfinished.delete(offset);
      this.#advance();
    }
    this.#consuming = false;
  }

  async #lockAgain(): Promise<void> {
    const answer = await this.#calls.lock([this.queue]);
    if (answer?.locked.length) this.lockedUntilMs = answer.untilMs;
    else await this.#calls.client.sleep(PERIOD_MS.afterFailedLock);
  }

  async #consume(message: StoredMessage): Promise<void> {
    const { client } = this.#calls;
    await client.sleep(MAX_HANDLER_MS * client.env.random());
    for (let { reconsumeTimes } = message; !this.dropped; reconsumeTimes++) {
      const attempt = { ...message, reconsumeTimes };
      if (this.#handle(attempt) || (await this.#sendBack(attempt))) break;
      await client.sleep(PERIOD_MS.afterFailedSendBack);
    }
    this.#unfinished.delete(message.queueOffset);
    this.#advance();
  }

  #handle(message: StoredMessage): boolean {
    return this.#subscription.handle(message, this.#calls.client.id, this.#epoch);
  }

  #advance(): void {
    const [lowest = this.#nextOffset] = this.#unfinished.keys();
    if (!this.dropped) this.offset = Math.max(this.offset, lowest);
  }

  /** If the send-back fails, Java sends a copy of the message to the retry topic. */
  async #sendBack({ physicalOffset: offset, properties, body, reconsumeTimes }: StoredMessage): Promise<boolean> {
    const { client, group } = this.#calls;
    const { topic: originTopic } = this.#subscription;
    const [originMsgId = "", maxReconsumeTimes] = [properties.get("UNIQ_KEY"), MAX_RECONSUME_TIMES];
    const fields = { offset, group, delayLevel: 0, originMsgId, originTopic, unitMode: false, maxReconsumeTimes };
    if (await client.call({ code: REQUEST.consumerSendMessageBack, fields }, TIMEOUT_MS.sendBack).catch(failedCall))
      return true;
    const copy = sendRequest(client, "CLIENT_INNER_PRODUCER", {
      topic: retryTopicOf(group),
      queueId: 0,
      body,
      properties: new Map(properties).set("RETRY_TOPIC", originTopic).set("DELAY", String(3 + reconsumeTimes)),
      reconsumeTimes: reconsumeTimes + 1,
      maxReconsumeTimes,
    });
    return (await client.call(copy).catch(failedCall)) !== null;
  }
}
