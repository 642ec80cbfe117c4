import { checkInstance, checkName, OrdoError, quoted, toOrdoError } from "@ordomq/protocol";
import { type Cluster, createErrorReporter, type ErrorReporter, invalidArgument } from "@ordomq/routing";
import { z } from "zod";
import * as option from "../options.js";
import { BlockedSends, type OrderKeyRef } from "./blocked-sends.js";
import { Decisions, type Transaction, type TransactionChecker } from "./decisions.js";
import type { KeyBlock, SendRef } from "./key-block.js";
import type { OrderKey, ResumeResult } from "./key-table.js";
import {
  checkBatch,
  delayOf,
  encodeMessage,
  isNonEmptyString,
  type OutgoingMessage,
  queueChoiceOf,
  type Receipt,
} from "./outgoing-message.js";
import { type PendingSends, sendError } from "./pending-sends.js";
import { RecordAccumulator } from "./record-accumulator.js";
import type { SendRequest } from "./send.js";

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
  onError: option.callback<ErrorReporter>().optional(),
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
  readonly #accumulator: RecordAccumulator;
  readonly #pendingSends: PendingSends;
  readonly #decisions: Decisions;
  readonly #blockedSends: BlockedSends;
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
    else if (checkTransaction !== undefined) throw invalidArgument("a producer with checkTransaction needs a group");
    if (instance !== undefined) checkInstance(instance);
    this.#cluster = cluster;
    this.#deadlineMs = deadlineMs;
    this.#onClosed = onClosed;
    this.#answersChecks = checkTransaction !== undefined;
    this.#strictOnly = order === "strict";
    this.#idPrefix = (cluster.random.id() + cluster.random.id()).slice(0, 20);
    const report = createErrorReporter(settings.onError);
    this.#decisions = new Decisions(cluster, group ?? "", deadlineMs);
    this.#accumulator = new RecordAccumulator(cluster, {
      group: group ?? "",
      instance: instance ?? "",
      strictOnly: this.#strictOnly,
      deadlineMs,
      maxBufferedBytes,
      relay: null,
      onCheck: checkTransaction
        ? (from, check): Promise<void> => this.#decisions.answerCheck(from, check, checkTransaction, report)
        : null,
    });
    this.#pendingSends = this.#accumulator.pendingSends;
    this.#blockedSends = new BlockedSends({
      cluster,
      deadlineMs,
      freeBytes: (): number => maxBufferedBytes - this.#pendingSends.bytes,
      blockOf: (name): KeyBlock | null => this.#keyOf(name)?.block ?? null,
      accept: (request): void => this.#accept(request),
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
    const limit = Math.min(READY_BELOW_BYTES, this.#accumulator.maxBufferedBytes / 2);
    if (this.#blockedSends.bytes >= Math.min(limit, MIB)) await this.#blockedSends.drained();
    // Sends with an unknown outcome keep their memory until a leader answers. Waiting for those could take for ever.
    await this.#pendingSends.changed.until(
      () => this.#pendingSends.bytes < limit || this.#pendingSends.firstUnreported === Infinity,
    );
  }

  /** Resolves once every send made so far has resolved or rejected. It does not mean that they all succeeded. */
  async flush(): Promise<void> {
    if (this.#blockedSends.bytes > 0) await this.#blockedSends.drained();
    const last = this.#serial;
    await this.#pendingSends.changed.until(() => this.#pendingSends.firstUnreported > last);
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
    const keys = this.#accumulator.findRouter(topic)?.keys;
    const key = keys?.find(orderKey);
    const resumeResult = key?.block && key.resumeResult;
    if (keys?.strict === false) {
      throw new OrdoError(
        "TOPIC_NOT_STRICT",
        `topic ${topic} is not strictly ordered, so it blocks no key and settles no send`,
      );
    }
    if (!key || !resumeResult) return { stored: [], notStored: [], unknown: [] };
    const decided = (): boolean => key.resumeResult !== resumeResult || key.block === null || key.undecided.size === 0;
    key.resuming++;
    if (this.#blockedSends.has({ topic, orderKey })) await this.#blockedSends.refuseAll({ topic, orderKey });
    await this.#pendingSends.changed.until(() => decided() || this.#closing !== null, this.#deadlineMs);
    key.resuming--;
    if (!decided()) {
      if (this.#closing !== null) throw new OrdoError("CLOSED", "the producer is closed");
      const problem = [...key.undecided][0]?.holder.problem ?? "";
      throw new OrdoError("DEADLINE_EXCEEDED", `order key ${quoted(orderKey)} cannot be settled yet: ${problem}`);
    }
    if (key.resumeResult === resumeResult) key.table.unblock(key);
    return resumeResult;
  }

  /** Refuses new sends with `CLOSED`, and resolves once the earlier ones have resolved or rejected. */
  close(): Promise<void> {
    this.#closing ??= this.#blockedSends
      .drained()
      .then(() => this.#accumulator.close())
      .then(this.#onClosed);
    return this.#closing;
  }

  /**
   * The common path of `send`, `sendBatch` and `prepare`. A refusal here blocks each message's order key, as any other
   * failure does.
   */
  #submit(
    messages: readonly OutgoingMessage[],
    kind: Kind,
    resolve: SendRequest["resolve"],
    reject: SendRequest["reject"],
  ): void {
    const messageIds = Array.from(messages, () => this.#idPrefix + (++this.#ids).toString(16).padStart(12, "0"));
    const dedupKeys = dedupKeysOf(messages);
    let request: SendRequest;
    try {
      if (this.#closing !== null) throw new OrdoError("CLOSED", "the producer is closed");
      request = this.#encode(messages, kind, { messageIds, dedupKeys, resolve, reject });
    } catch (cause) {
      const error = toOrdoError(cause);
      const failed = { serial: ++this.#serial, dedupKeys };
      const [blocked] = this.#closing === null ? messages.map((message) => this.#block(message, failed, error)) : [];
      return reject(sendError(blocked ?? error, "refused", messageIds[0]));
    }
    const { topic, orderKey } = request;
    if (orderKey !== undefined && this.#mustWait({ topic, orderKey }))
      this.#blockedSends.add({ topic, orderKey }, request);
    else this.#accept(request);
  }

  #encode(
    messages: readonly OutgoingMessage[],
    kind: Kind,
    { messageIds, dedupKeys, resolve, reject }: Pick<SendRequest, "messageIds" | "dedupKeys" | "resolve" | "reject">,
  ): SendRequest {
    const first = kind === "batch" ? checkBatch(messages) : messages[0];
    if (typeof first !== "object" || first === null)
      throw invalidArgument(`a message is an object, not ${quoted(first)}`);
    const { topic, orderKey } = first;
    const nowMs = this.#cluster.clock.wallNow();
    const parts = messages.map((message, i) => encodeMessage(message, messageIds[i] ?? "", nowMs));
    const records = parts.length === 1 && parts[0] !== undefined ? parts[0] : Buffer.concat(parts);
    const delay = delayOf(first, nowMs);
    const queue = queueChoiceOf(first);
    if (this.#strictOnly && orderKey === undefined && queue === null)
      throw invalidArgument(
        'a producer with order: "strict" needs an orderKey or a queueId on every message, and this has neither',
      );
    if (kind === "half" && !this.#answersChecks)
      throw invalidArgument("a transaction needs a producer with a group and checkTransaction");
    if (kind === "half" && (delay !== null || dedupKeys.length > 0))
      throw invalidArgument("a transaction can have no delay or dedupKey");
    const hold = kind === "half" ? "transaction" : delay;
    return { topic, orderKey, messageIds, records, dedupKeys, queue, hold, resolve, reject };
  }

  #accept({ topic, orderKey, messageIds, records, dedupKeys, queue, hold, resolve, reject }: SendRequest): void {
    const serial = ++this.#serial;
    let key: OrderKey | null = null;
    try {
      const router = this.#accumulator.routerOf(topic);
      const mayBeResend = orderKey !== undefined && !router.keys.find(orderKey)?.resuming;
      key = orderKey === undefined ? null : router.admit(orderKey, mayBeResend ? dedupKeys : NO_KEYS);
      this.#accumulator.append(router, { serial, messageIds, records, key, dedupKeys, queue, hold, resolve, reject });
    } catch (cause) {
      const error = toOrdoError(cause);
      if (key !== null) blockKey(key, { serial, dedupKeys }, error);
      reject(sendError(error, "refused", messageIds[0]));
    }
  }

  #keyOf({ topic, orderKey }: OrderKeyRef): OrderKey | undefined {
    return this.#accumulator.findRouter(topic)?.keys.find(orderKey);
  }

  #mustWait(name: OrderKeyRef): boolean {
    const router = this.#accumulator.findRouter(name.topic);
    const key = router?.keys.find(name.orderKey);
    // The route is needed even for a blocked key, since the block is cleared if the topic turns out not to be strict.
    if (key?.block) router?.ensureRoute();
    return this.#blockedSends.has(name) || (key?.block?.clearableByResend === true && key.resuming === 0);
  }

  /**
   * Blocks the message's order key. If the key was blocked already, or its topic takes no sends at all, returns that
   * error.
   */
  #block(message: OutgoingMessage | undefined, failed: SendRef, error: OrdoError): OrdoError | null {
    if (!isNonEmptyString(message?.orderKey)) return null;
    const name = { topic: message.topic, orderKey: message.orderKey };
    if (this.#mustWait(name)) this.#blockedSends.onRefused(name);
    try {
      blockKey(this.#accumulator.routerOf(name.topic).admit(name.orderKey), failed, error);
      return null;
    } catch (refusal) {
      return toOrdoError(refusal);
    }
  }
}

function blockKey(key: OrderKey, failed: SendRef, error: OrdoError): void {
  key.table.block(key, failed, error);
  key.table.deleteIfIdle(key);
}

/** The messages have not been validated yet, so any of them may be malformed. */
function dedupKeysOf(messages: readonly (OutgoingMessage | undefined)[]): readonly string[] {
  if (messages.every((message) => message?.dedupKey === undefined)) return NO_KEYS;
  return messages.map((message) => message?.dedupKey).filter(isNonEmptyString);
}
