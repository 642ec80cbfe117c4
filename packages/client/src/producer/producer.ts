import { checkInstance, checkName, OrdoError, quoted, toOrdoError } from "@ordomq/protocol";
import { z } from "zod";
import type { Cluster } from "../cluster/cluster.js";
import * as option from "../options.js";
import { invalid, type Reporter, reporter } from "../trouble.js";
import { BlockedSends, type KeyName } from "./blocked-sends.js";
import { Decisions, type Transaction, type TransactionChecker } from "./decisions.js";
import type { KeyBlock, SendName } from "./key-block.js";
import { type Ledger, sendError } from "./ledger.js";
import {
  delayOf,
  encodeMessage,
  isText,
  leaderOfBatch,
  type OutgoingMessage,
  queueChoiceOf,
  type Receipt,
} from "./message.js";
import type { OrderKey, ResumeResult } from "./order-key.js";
import { Outbox } from "./outbox.js";
import type { Draft } from "./send.js";

const MIB = 1024 * 1024;
const READY_BELOW_BYTES = 16 * MIB;
const NO_KEYS: readonly string[] = [];

type Kind = "message" | "batch" | "half";

export interface ProducerOptions {
  /** The producer group. The brokers may ask any of its producers to check a transaction that another one began. */
  group?: string;
  /** This producer's name in `admin.connections`. */
  instance?: string;
  /**
   * The brokers call this for the producer group's transactions that stay undecided. `prepare` requires it, and it
   * requires `group`. With it, the producer stays connected to every broker group.
   */
  checkTransaction?: TransactionChecker;
  /**
   * Called when a transaction check fails, or its verdict comes too late. By default each such error becomes a process
   * warning.
   */
  onError?: (error: OrdoError) => void;
  /**
   * With `"strict"`, the producer refuses to send to a topic that is not strictly ordered, and refuses a message with
   * neither `orderKey` nor `queueId`.
   */
  order?: "strict";
  /** How long a send may take, retries included. Default 30,000. */
  deadlineMs?: number;
  /**
   * The most memory that unacknowledged sends may take. Further sends are refused with `BUFFER_FULL`. Default 512 MiB.
   */
  maxBufferedBytes?: number;
}

const optionsSchema = z.strictObject({
  group: z.string().optional(),
  instance: z.string().optional(),
  checkTransaction: option.callback<TransactionChecker>().optional(),
  onError: option.callback<Reporter>().optional(),
  order: z.literal("strict").optional(),
  deadlineMs: option.deadlineMs,
  maxBufferedBytes: z
    .number()
    .min(1024)
    .default(512 * MIB),
});

/**
 * Sends messages to any topic. It batches sends, and retries them through failovers until their deadline without
 * storing one twice. Get one from `client.producer()`.
 */
export class Producer {
  readonly #cluster: Cluster;
  readonly #deadlineMs: number;
  readonly #outbox: Outbox;
  readonly #ledger: Ledger;
  readonly #decisions: Decisions;
  readonly #blocked: BlockedSends;
  readonly #answersChecks: boolean;
  readonly #strictOnly: boolean;
  readonly #idPrefix: string;
  readonly #onClosed: () => void;
  #ids = 0;
  #serial = 0;
  #closing: Promise<void> | null = null;

  constructor(cluster: Cluster, options: ProducerOptions, onClosed: () => void) {
    const settings = option.parseOptions("a producer", optionsSchema, options);
    const { group, instance, checkTransaction, order, deadlineMs, maxBufferedBytes } = settings;
    if (group !== undefined) checkName("group", group);
    else if (checkTransaction !== undefined) throw invalid("a producer with checkTransaction needs a group");
    if (instance !== undefined) checkInstance(instance);
    this.#cluster = cluster;
    this.#deadlineMs = deadlineMs;
    this.#onClosed = onClosed;
    this.#answersChecks = checkTransaction !== undefined;
    this.#strictOnly = order === "strict";
    this.#idPrefix = (cluster.random.id() + cluster.random.id()).slice(0, 20);
    const report = reporter(settings.onError);
    this.#decisions = new Decisions(cluster, group ?? "", deadlineMs);
    this.#outbox = new Outbox(cluster, {
      group: group ?? "",
      instance: instance ?? "",
      strictOnly: this.#strictOnly,
      deadlineMs,
      maxBufferedBytes,
      relay: null,
      onCheck: checkTransaction
        ? (from, check): Promise<void> => this.#decisions.answer(from, check, checkTransaction, report)
        : null,
    });
    this.#ledger = this.#outbox.ledger;
    this.#blocked = new BlockedSends({
      cluster,
      deadlineMs,
      room: (): number => maxBufferedBytes - this.#ledger.bytes,
      blockOf: (name): KeyBlock | null => this.#keyOf(name)?.block ?? null,
      post: (draft): void => this.#post(draft),
    });
  }

  /**
   * Sends one message. Resolves once the message is fsynced on a majority of its broker group. The SDK's own retries
   * never store it twice.
   *
   * On a strict topic, messages with the same `orderKey` are stored in the order of these calls, whether or not they
   * are awaited. If one fails, no later one is stored ahead of it. The key then refuses sends with `KEY_BLOCKED` until
   * `resume` is called, or until the failed message is sent again with its `dedupKey`.
   *
   * Rejects with an `OrdoError` whose `outcome` is `"refused"` (the message is not stored, and never will be) or
   * `"unknown"` (it may be stored).
   */
  send(message: OutgoingMessage): Promise<Receipt> {
    return new Promise((resolve, reject) =>
      this.#submit([message], "message", ([receipt]) => receipt && resolve(receipt), reject),
    );
  }

  /**
   * Sends messages atomically: they are all stored next to each other in one queue, or none is. Resolves with a receipt
   * for each, once they are fsynced on a majority of the broker group.
   *
   * The messages must have the same topic, and the same `orderKey` or `queueId` if they have one. If only some of them
   * are duplicates, the batch is refused with `PARTLY_DUPLICATE`. In all else a batch behaves as one `send`, and its
   * error names the first message.
   */
  sendBatch(messages: readonly OutgoingMessage[]): Promise<Receipt[]> {
    const list: readonly OutgoingMessage[] = Array.isArray(messages) ? messages : [];
    return new Promise((resolve, reject) => this.#submit(list, "batch", resolve, reject));
  }

  /**
   * Begins a transaction. Resolves once the half message is durably stored. No consumer sees it until it is committed.
   *
   * Run the local transaction after this resolves, and then call `commit` or `rollback`. If neither is called, the
   * brokers ask the `checkTransaction` of any producer in the producer group.
   */
  prepare(message: OutgoingMessage): Promise<Transaction> {
    const topic = message?.topic;
    return new Promise((resolve, reject) =>
      this.#submit(
        [message],
        "half",
        ([receipt]) => receipt && resolve(this.#decisions.transaction(topic, receipt)),
        reject,
      ),
    );
  }

  /**
   * Cancels a delayed message, given its receipt or its id. Resolves once it is certain that the message will never be
   * delivered. Rejects with `ALREADY_DECIDED` if it has entered its queue.
   */
  cancel(topic: string, message: string | Pick<Receipt, "messageId" | "brokerName">): Promise<void> {
    return this.#decisions.cancel(topic, message);
  }

  /**
   * Backpressure: resolves once the producer's buffer has room for more sends. A loop that does not await its sends
   * should await this between them.
   */
  async ready(): Promise<void> {
    const limit = Math.min(READY_BELOW_BYTES, this.#outbox.maxBufferedBytes / 2);
    if (this.#blocked.bytes >= Math.min(limit, MIB)) await this.#blocked.passed();
    // Sends with an unknown outcome keep their memory until a leader answers. Waiting for those could take for ever.
    await this.#ledger.changes.until(() => this.#ledger.bytes < limit || this.#ledger.firstUnreported === Infinity);
  }

  /** Resolves once every send made so far has resolved or rejected. It does not mean that they all succeeded. */
  async flush(): Promise<void> {
    if (this.#blocked.bytes > 0) await this.#blocked.passed();
    const last = this.#serial;
    await this.#ledger.changes.until(() => this.#ledger.firstUnreported > last);
  }

  /**
   * Unblocks an order key after a failed send. It first learns the final outcome of each of the key's sends that failed
   * as `"unknown"`, and resolves with those outcomes.
   *
   * Once this resolves, the key accepts sends again, and none of its failed sends can still be stored late, apart from
   * any listed as `unknown`. If it rejects, the key is still blocked.
   */
  async resume(topic: string, orderKey: string): Promise<ResumeResult> {
    checkName("topic", topic);
    if (typeof orderKey !== "string")
      throw new OrdoError("INVALID_ARGUMENT", `an order key is a string, not ${quoted(orderKey)}`);
    const keys = this.#outbox.findRouter(topic)?.keys;
    const key = keys?.find(orderKey);
    const fates = key?.block && key.fates;
    if (keys?.strict === false) {
      throw new OrdoError(
        "TOPIC_NOT_STRICT",
        `topic ${topic} is not strictly ordered, so it blocks no key and settles no send`,
      );
    }
    if (!key || !fates) return { stored: [], notStored: [], unknown: [] };
    const settled = (): boolean => key.fates !== fates || key.block === null || key.undecided.size === 0;
    key.resuming++;
    if (this.#blocked.has({ topic, orderKey })) await this.#blocked.refuseAll({ topic, orderKey });
    await this.#ledger.changes.until(() => settled() || this.#closing !== null, this.#deadlineMs);
    key.resuming--;
    if (!settled()) {
      if (this.#closing !== null) throw new OrdoError("CLOSED", "the producer is closed");
      const problem = [...key.undecided][0]?.holder.problem ?? "";
      throw new OrdoError("DEADLINE_EXCEEDED", `order key ${quoted(orderKey)} cannot be settled yet: ${problem}`);
    }
    if (key.fates === fates) key.table.unblock(key);
    return fates;
  }

  /** Refuses new sends with `CLOSED`, and resolves once the earlier ones have resolved or rejected. */
  close(): Promise<void> {
    this.#closing ??= this.#blocked
      .passed()
      .then(() => this.#outbox.close())
      .then(this.#onClosed);
    return this.#closing;
  }

  /**
   * The common path of `send`, `sendBatch` and `prepare`. A refusal here blocks each message's order key, as any other
   * failure does.
   */
  #submit(messages: readonly OutgoingMessage[], kind: Kind, resolve: Draft["resolve"], reject: Draft["reject"]): void {
    const messageIds = Array.from(messages, () => this.#idPrefix + (++this.#ids).toString(16).padStart(12, "0"));
    const dedupKeys = dedupKeysOf(messages);
    let draft: Draft;
    try {
      if (this.#closing !== null) throw new OrdoError("CLOSED", "the producer is closed");
      draft = this.#draftOf(messages, kind, { messageIds, dedupKeys, resolve, reject });
    } catch (cause) {
      const error = toOrdoError(cause);
      const failed = { serial: ++this.#serial, dedupKeys };
      const [blocked] = this.#closing === null ? messages.map((message) => this.#block(message, failed, error)) : [];
      return reject(sendError(blocked ?? error, "refused", messageIds[0]));
    }
    const { topic, orderKey } = draft;
    if (orderKey !== undefined && this.#mustWait({ topic, orderKey })) this.#blocked.add({ topic, orderKey }, draft);
    else this.#post(draft);
  }

  #draftOf(
    messages: readonly OutgoingMessage[],
    kind: Kind,
    { messageIds, dedupKeys, resolve, reject }: Pick<Draft, "messageIds" | "dedupKeys" | "resolve" | "reject">,
  ): Draft {
    const first = kind === "batch" ? leaderOfBatch(messages) : messages[0];
    if (typeof first !== "object" || first === null) throw invalid(`a message is an object, not ${quoted(first)}`);
    const { topic, orderKey } = first;
    const nowMs = this.#cluster.clock.wallNow();
    const parts = messages.map((message, i) => encodeMessage(message, messageIds[i] ?? "", nowMs));
    const records = parts.length === 1 && parts[0] !== undefined ? parts[0] : Buffer.concat(parts);
    const delay = delayOf(first, nowMs);
    const queue = queueChoiceOf(first);
    if (this.#strictOnly && orderKey === undefined && queue === null)
      throw invalid(
        'a producer with order: "strict" needs an orderKey or a queueId on every message, and this has neither',
      );
    if (kind === "half" && !this.#answersChecks)
      throw invalid("a transaction needs a producer with a group and checkTransaction");
    if (kind === "half" && (delay !== null || dedupKeys.length > 0))
      throw invalid("a transaction can have no delay or dedupKey");
    const hold = kind === "half" ? "transaction" : delay;
    return { topic, orderKey, messageIds, records, dedupKeys, queue, hold, resolve, reject };
  }

  #post({ topic, orderKey, messageIds, records, dedupKeys, queue, hold, resolve, reject }: Draft): void {
    const serial = ++this.#serial;
    let key: OrderKey | null = null;
    try {
      const router = this.#outbox.routerOf(topic);
      const mayRepeat = orderKey !== undefined && !router.keys.find(orderKey)?.resuming;
      key = orderKey === undefined ? null : router.admit(orderKey, mayRepeat ? dedupKeys : NO_KEYS);
      this.#outbox.post(router, { serial, messageIds, records, key, dedupKeys, queue, hold, resolve, reject });
    } catch (cause) {
      const error = toOrdoError(cause);
      if (key !== null) blockKey(key, { serial, dedupKeys }, error);
      reject(sendError(error, "refused", messageIds[0]));
    }
  }

  #keyOf({ topic, orderKey }: KeyName): OrderKey | undefined {
    return this.#outbox.findRouter(topic)?.keys.find(orderKey);
  }

  #mustWait(name: KeyName): boolean {
    const router = this.#outbox.findRouter(name.topic);
    const key = router?.keys.find(name.orderKey);
    // The route is needed even for a blocked key, since the block is cleared if the topic turns out not to be strict.
    if (key?.block) router?.needRoute();
    return this.#blocked.has(name) || (key?.block?.mayBeRepeated === true && key.resuming === 0);
  }

  /**
   * Blocks the message's order key. If the key was blocked already, or its topic takes no sends at all, returns that
   * error.
   */
  #block(message: OutgoingMessage | undefined, failed: SendName, error: OrdoError): OrdoError | null {
    if (!isText(message?.orderKey)) return null;
    const name = { topic: message.topic, orderKey: message.orderKey };
    if (this.#mustWait(name)) this.#blocked.onRefused(name);
    try {
      blockKey(this.#outbox.routerOf(name.topic).admit(name.orderKey), failed, error);
      return null;
    } catch (refusal) {
      return toOrdoError(refusal);
    }
  }
}

function blockKey(key: OrderKey, failed: SendName, error: OrdoError): void {
  key.table.block(key, failed, error);
  key.table.tidy(key);
}

/** The messages have not been validated yet, so any of them may be malformed. */
function dedupKeysOf(messages: readonly (OutgoingMessage | undefined)[]): readonly string[] {
  if (messages.every((message) => message?.dedupKey === undefined)) return NO_KEYS;
  return messages.map((message) => message?.dedupKey).filter(isText);
}
