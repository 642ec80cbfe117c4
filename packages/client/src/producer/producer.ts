import { checkName, OrdoError, quoted, toOrdoError } from "@ordomq/protocol";
import { z } from "zod";
import type { Cluster } from "../cluster/cluster.js";
import { DEFAULT_DEADLINE_MS, milliseconds, parseOptions } from "../options.js";
import { costOf, Ledger, sendError } from "./ledger.js";
import { encodeMessage, type OutgoingMessage, type Receipt } from "./message.js";
import type { OrderKey, ResumeResult } from "./order-key.js";
import { ProducerSession } from "./producer-session.js";
import { type RouterOptions, TopicRouter } from "./topic-router.js";

const MIB = 1024 * 1024;
const READY_BELOW_BYTES = 16 * MIB;
const MAX_TOPICS = 10_000;

export interface ProducerOptions {
  /** The producer group. It is checked, and has no effect on storage or order. */
  group?: string;
  /** `"strict"` refuses to send to a topic that is not strictly ordered. */
  order?: "strict";
  /** How long a send may take, retries included. Default 30,000. */
  deadlineMs?: number;
  /** Memory for unacknowledged sends. Beyond it they are refused with `BUFFER_FULL`. Default 512 MiB. */
  maxBufferedBytes?: number;
}

const optionsSchema = z.strictObject({
  group: z.string().optional(),
  order: z.literal("strict").optional(),
  deadlineMs: milliseconds.default(DEFAULT_DEADLINE_MS),
  maxBufferedBytes: z
    .number()
    .min(1024)
    .default(512 * MIB),
});

export class Producer {
  readonly #cluster: Cluster;
  readonly #deadlineMs: number;
  readonly #maxBufferedBytes: number;
  readonly #ledger: Ledger;
  readonly #routerOptions: RouterOptions;
  readonly #routers = new Map<string, TopicRouter>();
  readonly #sessions = new Map<string, ProducerSession>();
  readonly #idPrefix: string;
  readonly #onClosed: () => void;
  #serial = 0;
  #topicsOverflowed = false;
  #closing: Promise<void> | null = null;

  constructor(cluster: Cluster, options: ProducerOptions, onClosed: () => void) {
    const { group, order, deadlineMs, maxBufferedBytes } = parseOptions("a producer", optionsSchema, options);
    if (group !== undefined) checkName("group", group);
    this.#cluster = cluster;
    this.#deadlineMs = deadlineMs;
    this.#maxBufferedBytes = maxBufferedBytes;
    this.#onClosed = onClosed;
    this.#idPrefix = (cluster.random.id() + cluster.random.id()).slice(0, 20);
    this.#ledger = new Ledger(cluster.clock, deadlineMs);
    this.#routerOptions = {
      cluster,
      ledger: this.#ledger,
      strictOnly: order === "strict",
      deadlineMs,
      laneFor: ({ name: topic, layoutId }, { brokerName, queueId }) =>
        this.#sessionWith(brokerName).lane({ topic, layoutId, queueId }),
    };
  }

  /**
   * Resolves once the message is fsynced on a majority of its group. Retries never store it twice.
   *
   * On a strict topic, messages with one `orderKey` are stored in the order of these calls, awaited or not. If one
   * fails, no later one is stored before it, and the key refuses sends until `resume`.
   *
   * Rejects with an `OrdoError` whose `outcome` is `"refused"` (not stored, and never will be) or `"unknown"`.
   */
  send(message: OutgoingMessage): Promise<Receipt> {
    const { clock } = this.#cluster;
    const serial = ++this.#serial;
    const messageId = this.#idPrefix + serial.toString(16).padStart(12, "0");
    return new Promise((resolve, reject) => {
      let key: OrderKey | null = null;
      try {
        if (this.#closing !== null) throw new OrdoError("CLOSED", "the producer is closed");
        const router = this.#routerOf(message?.topic);
        if (typeof message.orderKey === "string" && message.orderKey !== "") key = router.admit(message.orderKey);
        const record = encodeMessage(message, messageId, clock.wallNow());
        if (this.#ledger.bytes + costOf(record) > this.#maxBufferedBytes) throw this.#bufferFull();
        const send = {
          serial,
          messageId,
          record,
          key,
          deadlineAtMs: clock.now() + this.#deadlineMs,
          resolve,
          reject,
          holder: router,
        };
        this.#ledger.add(send);
        router.route(send);
      } catch (cause) {
        const error = toOrdoError(cause);
        key?.table.block(key, serial, error);
        key?.table.tidy(key);
        reject(sendError(error, "refused", messageId));
      }
    });
  }

  /** Resolves when few enough sends are waiting. A loop that does not await its sends should await this. */
  async ready(): Promise<void> {
    const limit = Math.min(READY_BELOW_BYTES, this.#maxBufferedBytes / 2);
    // Sends of unknown fate hold memory until a leader answers. Waiting for those could take for ever.
    await this.#ledger.changes.until(() => this.#ledger.bytes < limit || this.#ledger.firstUnreported === Infinity);
  }

  /** Resolves once every send made so far has resolved or rejected. */
  async flush(): Promise<void> {
    const last = this.#serial;
    await this.#ledger.changes.until(() => this.#ledger.firstUnreported > last);
  }

  /**
   * Unblocks a key after a failed send. It first settles for good each send on the key whose outcome was unknown, and
   * says which were stored. The key takes sends again once this resolves. If it rejects, the key is still blocked.
   */
  async resume(topic: string, orderKey: string): Promise<ResumeResult> {
    checkName("topic", topic);
    if (typeof orderKey !== "string")
      throw new OrdoError("INVALID_ARGUMENT", `an order key is a string, not ${quoted(orderKey)}`);
    const keys = this.#routers.get(topic)?.keys;
    const key = keys?.find(orderKey);
    const block = key?.block;
    if (keys?.strict === false) {
      throw new OrdoError(
        "TOPIC_NOT_STRICT",
        `topic ${topic} is not strictly ordered, so it blocks no key and settles no send`,
      );
    }
    if (!key || !block) return { stored: [], notStored: [], unknown: [] };
    const settled = (): boolean => key.block !== block || key.undecided.size === 0;
    await this.#ledger.changes.until(() => settled() || this.#closing !== null, this.#deadlineMs);
    if (!settled()) {
      if (this.#closing !== null) throw new OrdoError("CLOSED", "the producer is closed");
      const problem = [...key.undecided][0]?.holder.problem ?? "";
      throw new OrdoError("DEADLINE_EXCEEDED", `order key ${quoted(orderKey)} cannot be settled yet: ${problem}`);
    }
    if (key.block === block) key.table.unblock(key);
    return block.fates;
  }

  /** Refuses new sends, and resolves once those already made have resolved or rejected. */
  close(): Promise<void> {
    this.#closing ??= (async (): Promise<void> => {
      await this.flush();
      this.#ledger.close();
      this.#ledger.changes.announce();
      await Promise.all([...this.#sessions.values()].map((session) => session.close()));
      this.#onClosed();
    })();
    return this.#closing;
  }

  #routerOf(topic: string): TopicRouter {
    let router = this.#routers.get(topic);
    if (router !== undefined) return router;
    checkName("topic", topic);
    if (this.#routers.size >= MAX_TOPICS && !this.#topicsOverflowed) {
      for (const [name, { blank }] of this.#routers) if (blank) this.#routers.delete(name);
      // This refusal has nowhere to block its key, so it must hold for every later send to a new topic.
      this.#topicsOverflowed = this.#routers.size >= MAX_TOPICS;
    }
    if (this.#topicsOverflowed)
      throw new OrdoError("LIMIT_EXCEEDED", `a producer may use at most ${MAX_TOPICS} topics`);
    router = new TopicRouter(topic, this.#routerOptions);
    this.#routers.set(topic, router);
    return router;
  }

  #sessionWith(brokerName: string): ProducerSession {
    const session =
      this.#sessions.get(brokerName) ??
      new ProducerSession(this.#cluster, this.#cluster.directory.group(brokerName), this.#ledger, (topic) =>
        this.#routers.get(topic)?.forgetRoute(),
      );
    this.#sessions.set(brokerName, session);
    return session;
  }

  #bufferFull(): OrdoError {
    const problem = `unacknowledged sends would take over ${this.#maxBufferedBytes} bytes (maxBufferedBytes)`;
    return new OrdoError("BUFFER_FULL", `${problem}; await producer.ready() between sends`);
  }
}
