import { OrdoError, toOrdoError } from "@ordomq/protocol";
import type { ClientContext } from "../client-context.js";
import { createErrorReporter } from "../error-reporter.js";
import type { Receipt } from "../receipt.js";
import { cancelDelayed } from "./cancel-delayed.js";
import type { ResumeResult } from "./key-table.js";
import { parseProducerOptions, type ProducerOptions } from "./options.js";
import type { OutgoingMessage } from "./outgoing-message.js";
import { sendError } from "./pending-sends.js";
import { RecordAccumulator } from "./record-accumulator.js";
import type { SendRequest } from "./send.js";
import { SendAdmission } from "./send-admission.js";
import { dedupKeysOf, SendEncoder, type SendKind } from "./send-encoder.js";
import { type Transaction, Transactions } from "./transactions.js";

const MIB = 1024 * 1024;
const READY_BELOW_BYTES = 16 * MIB;

/**
 * Sends messages to any topic. It batches sends, and retries them through failovers until their deadline without
 * storing one twice. Get one from `client.producer()`.
 */
export class Producer {
  readonly #context: ClientContext;
  readonly #deadlineMs: number;
  readonly #encoder: SendEncoder;
  readonly #admission: SendAdmission;
  readonly #accumulator: RecordAccumulator;
  readonly #transactions: Transactions;
  readonly #onClosed: () => void;
  #closing: Promise<void> | null = null;

  constructor(context: ClientContext, options: ProducerOptions, onClosed: () => void) {
    const settings = parseProducerOptions(options);
    const { group = "", instance = "", checkTransaction, deadlineMs, maxBufferedBytes } = settings;
    const strictOnly = settings.order === "strict";
    const report = createErrorReporter(settings.onError);
    this.#context = context;
    this.#deadlineMs = deadlineMs;
    this.#onClosed = onClosed;
    this.#encoder = new SendEncoder(context, { strictOnly, answersChecks: checkTransaction !== undefined });
    this.#transactions = new Transactions(context, group, deadlineMs);
    this.#accumulator = new RecordAccumulator(context, {
      group,
      instance,
      strictOnly,
      deadlineMs,
      maxBufferedBytes,
      onCheck: checkTransaction
        ? (from, check): Promise<void> => this.#transactions.answerCheck(from, check, checkTransaction, report)
        : null,
    });
    this.#admission = new SendAdmission(context, this.#accumulator, deadlineMs);
  }

  /**
   * Sends one message. Resolves once the message is fsynced on a majority of its broker group. The SDK's own retries
   * never store it twice.
   *
   * On a strict topic, messages with the same `orderKey` are stored in the order of these calls, whether or not they
   * are awaited. If one fails, no later one is stored ahead of it. The key then refuses sends with `KEY_BLOCKED` until
   * `resume` is called, or until the failed message is sent again with its `dedupKey`. A `POSITION_CONFLICT` blocks no
   * key.
   *
   * Rejects with an `OrdoError` whose `outcome` is `"refused"` (the message is not stored, and never will be) or
   * `"unknown"` (it may be stored).
   */
  send(message: OutgoingMessage): Promise<Receipt> {
    return new Promise((resolve, reject) =>
      this.#submit([message], "message", (receipts) => receipts[0] && resolve(receipts[0]), reject),
    );
  }

  /**
   * Sends messages atomically: they are all stored next to each other in one queue, or none is. Resolves with a receipt
   * for each, once they are fsynced on a majority of the broker group.
   *
   * The messages must have the same topic, and the same `orderKey` or `queueId` if they have one. If only some of them
   * are duplicates, the batch is refused with `PARTLY_DUPLICATE`. Otherwise a batch behaves like one `send`, and its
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
        ([receipt]) => receipt && resolve(this.#transactions.handleOf(topic, receipt)),
        reject,
      ),
    );
  }

  /**
   * Cancels a delayed message, given its receipt or its id. Resolves once it is certain that the message will never be
   * delivered. Rejects with `ALREADY_DECIDED` if it has entered its queue.
   */
  cancel(topic: string, message: string | Pick<Receipt, "messageId" | "brokerName">): Promise<void> {
    return cancelDelayed(this.#context, topic, message, this.#deadlineMs);
  }

  /**
   * Backpressure: resolves once the producer's buffer has room for more sends. A loop that does not await its sends
   * should await this between them.
   */
  async ready(): Promise<void> {
    const { blockedSends } = this.#admission;
    const { pendingSends } = this.#accumulator;
    const limit = Math.min(READY_BELOW_BYTES, this.#accumulator.maxBufferedBytes / 2);
    if (blockedSends.bytes >= Math.min(limit, MIB)) await blockedSends.drained();
    // Sends with an unknown outcome keep their memory until a leader answers. Waiting for those could take forever.
    await pendingSends.changed.until(() => pendingSends.bytes < limit || pendingSends.firstUnreported === Infinity);
  }

  /** Resolves once every send made so far has resolved or rejected. It does not mean that they all succeeded. */
  async flush(): Promise<void> {
    const { blockedSends } = this.#admission;
    const { pendingSends } = this.#accumulator;
    if (blockedSends.bytes > 0) await blockedSends.drained();
    const last = this.#admission.lastSerial;
    await pendingSends.changed.until(() => pendingSends.firstUnreported > last);
  }

  /**
   * Unblocks an order key after a failed send. It first learns the final outcome of each of the key's sends that failed
   * as `"unknown"`, and resolves with those outcomes.
   *
   * Once this resolves, the key accepts sends again, and none of its failed sends can still be stored late, apart from
   * any listed as `unknown`. If it rejects, the key is still blocked.
   */
  resume(topic: string, orderKey: string): Promise<ResumeResult> {
    return this.#admission.resume(topic, orderKey, () => this.#closing !== null);
  }

  /** Refuses new sends with `CLOSED`, and resolves once the earlier ones have resolved or rejected. */
  close(): Promise<void> {
    this.#closing ??= this.#admission.blockedSends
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
    kind: SendKind,
    resolve: SendRequest["resolve"],
    reject: SendRequest["reject"],
  ): void {
    const messageIds = this.#encoder.nextIds(messages.length);
    const dedupKeys = dedupKeysOf(messages);
    let request: SendRequest;
    try {
      if (this.#closing !== null) throw new OrdoError("CLOSED", "the producer is closed");
      request = this.#encoder.encode(messages, kind, { messageIds, dedupKeys, resolve, reject });
    } catch (cause) {
      const error = toOrdoError(cause);
      const refusal = this.#closing === null ? this.#admission.onInvalid(messages, dedupKeys, error) : error;
      return reject(sendError(refusal, "refused", messageIds[0]));
    }
    this.#admission.submit(request);
  }
}
