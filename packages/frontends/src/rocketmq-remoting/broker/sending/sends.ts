import type { SendReceipt } from "@ordomq/broker";
import { OrdoError } from "@ordomq/protocol";
import { isCompressed, plainBodyOf, RemotingError, type Reply, RESPONSE } from "@ordomq/rocketmq";
import { Semaphore } from "async-mutex";
import type { Call } from "../../handler.js";
import type { RemotingContext } from "../context.js";
import { SCHEDULED_QUEUE } from "../messages/physical-offset.js";
import { REGION } from "../messages/topic-messages.js";
import { ArrivalOrder } from "./arrival-order.js";
import { recallHandleOf } from "./recall.js";
import type { SendRequest } from "./send-request.js";
import { type SendTarget, SendTargets } from "./send-targets.js";
import { SendTranslator, type TranslatedSend } from "./send-translator.js";
import type { TransactionChecks } from "./transaction-checks.js";
import { toDecide, type Transactions } from "./transactions.js";

/** Just under the 3 s that the clients give a send, so that it is not stored long after they have given up. */
const SEND_TIMEOUT_MS = 2800;
/** A body can grow a thousandfold, and no budget counts it until the forwarding producer has it. */
const MAX_DECOMPRESSIONS = 8;

/** Stores what classic clients send, in the queues that they have chosen. */
export class Sends {
  readonly #context: RemotingContext;
  readonly #transactions: Transactions;
  readonly #checks: TransactionChecks;
  readonly #targets: SendTargets;
  readonly #translator: SendTranslator;
  readonly #order = new ArrivalOrder();
  readonly #decompressions = new Semaphore(MAX_DECOMPRESSIONS);

  constructor(context: RemotingContext, transactions: Transactions, checks: TransactionChecks) {
    this.#context = context;
    this.#transactions = transactions;
    this.#checks = checks;
    this.#targets = new SendTargets(context);
    this.#translator = new SendTranslator(context);
  }

  serve(call: Call, send: SendRequest): Promise<Reply> {
    const { clock, config } = this.#context;
    const { connection, request } = call;
    const deadlineAtMs = clock.now() + SEND_TIMEOUT_MS;
    this.#checks.addProducer(call, send.producerGroup);
    const known = this.#targets.known(send);
    if (known !== undefined && !isCompressed(send.sysFlag) && !this.#order.hasWaiting(connection, send.topic))
      return this.#store(call, send, known, request.body, deadlineAtMs);
    const checkTime = (): void => {
      if (clock.now() >= deadlineAtMs)
        throw new OrdoError("DEADLINE_EXCEEDED", `the send has waited ${SEND_TIMEOUT_MS} ms, and is not stored`);
    };
    const decompress = (): Promise<Buffer> => {
      checkTime();
      return plainBodyOf(request.body, send.sysFlag, config.maxBodyBytes).catch(asIllegalMessage);
    };
    const prepare = async (): Promise<{ body: Buffer; target: SendTarget }> => {
      checkTime();
      // The target comes first, so that no decompressed body waits for it.
      const target = this.#targets.known(send) ?? (await this.#targets.find(send, deadlineAtMs));
      const body = isCompressed(send.sysFlag) ? await this.#decompressions.runExclusive(decompress) : request.body;
      checkTime();
      return { body, target };
    };
    return this.#order.enqueue(connection, send.topic, prepare, ({ body, target }) =>
      this.#store(call, send, target, body, deadlineAtMs),
    );
  }

  /** The forwarding producer has the send by the time that this returns. */
  #store(call: Call, send: SendRequest, target: SendTarget, body: Buffer, deadlineAtMs: number): Promise<Reply> {
    let translated: TranslatedSend;
    try {
      translated = this.#translator.translate(send, body, call.connection.peer, target);
    } catch (error) {
      asIllegalMessage(error);
    }
    if (translated.classicGroup !== undefined) call.principal.check([toDecide(translated.classicGroup)]);
    const stored = this.#context.cluster.send(translated, deadlineAtMs);
    return stored.then((receipts) => this.#replyTo(translated, target, receipts));
  }

  #replyTo(send: TranslatedSend, { messages }: SendTarget, receipts: readonly SendReceipt[]): Reply {
    const { topic, queue, pendingNumber, messageIds } = send;
    const { brokerName, queueId } = queue;
    if (pendingNumber === undefined) {
      const msgId = receipts.map(({ offset }) => messages.offsetIdOf(queueId, offset)).join(",");
      return { fields: { msgId, queueId, queueOffset: receipts[0]?.offset, MSG_REGION: REGION, TRACE_ON: "true" } };
    }
    if (receipts[0]?.duplicate === true)
      throw new OrdoError("UNAVAILABLE", "the message has drawn the pending id of another; send it again");
    const [messageId = ""] = messageIds;
    const isHalf = send.schedule === "transaction";
    if (isHalf) this.#transactions.remember(topic, messages);
    const fields = {
      msgId: messages.offsetIdOf(SCHEDULED_QUEUE, pendingNumber),
      queueId,
      // A producer hands this back when it decides the transaction.
      queueOffset: pendingNumber,
      transactionId: isHalf ? messageId : undefined,
      recallHandle: isHalf ? undefined : recallHandleOf({ topic, brokerName, messageId, pendingNumber }),
      MSG_REGION: REGION,
      TRACE_ON: "true",
    };
    return { fields };
  }
}

/** With this code, a client does not try a faulty message on other queues. */
function asIllegalMessage(error: unknown): never {
  throw error instanceof OrdoError ? new RemotingError(RESPONSE.messageIllegal, error.message) : error;
}
