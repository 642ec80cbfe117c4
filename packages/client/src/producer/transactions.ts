/** A producer's side of transactions: commit, rollback, and the answers to the brokers' transaction checks. */
import {
  asBuffer,
  type DecideRequest,
  decodeRecord,
  messageOf,
  OrdoError,
  quoted,
  toOrdoError,
  type TransactionCheck,
} from "@ordomq/protocol";
import { type BrokerGroup, callDecide, type Cluster, withWriteOutcome } from "@ordomq/routing";
import type { ErrorReporter } from "../error-reporter.js";
import type { MessageContent } from "../message.js";
import { type Receipt, receiptOfDecision } from "../receipt.js";

/**
 * Bounds the checks that run at once. Without a bound, calls of a checker that hangs would pile up across reconnects.
 * The bound is higher than what the leaders of a few broker groups request together.
 */
const MAX_RUNNING_CHECKS = 10_000;

/** A transaction's half message, which is stored but hidden from consumers until it is committed. */
export interface Transaction {
  readonly messageId: string;
  /**
   * Resolves once the message is durably in its queue, where consumers see it. Rejects with `ALREADY_DECIDED` if the
   * transaction was rolled back first.
   */
  commit(): Promise<Receipt>;
  /**
   * Resolves once the rollback is durable, so the message will never be delivered. Rejects with `ALREADY_DECIDED` if
   * the transaction was committed first.
   */
  rollback(): Promise<void>;
}

/** The answer to a transaction check. After `"unknown"`, the brokers ask again later. */
export type Verdict = "commit" | "rollback" | "unknown";

/**
 * Tells the brokers the outcome of the local transaction that belongs to a half message. `attempt` counts the checks of
 * that message from 1.
 */
export type TransactionChecker = (message: MessageContent & { readonly attempt: number }) => Verdict | Promise<Verdict>;

type HalfMessageRef = Pick<DecideRequest, "topic" | "messageId">;

/** Commits and rolls back one producer's transactions, and answers the brokers' transaction checks. */
export class Transactions {
  readonly #cluster: Cluster;
  readonly #producerGroup: string;
  readonly #deadlineMs: number;
  #runningChecks = 0;

  constructor(cluster: Cluster, producerGroup: string, deadlineMs: number) {
    this.#cluster = cluster;
    this.#producerGroup = producerGroup;
    this.#deadlineMs = deadlineMs;
  }

  /** The object that `prepare` resolves with. */
  handleOf(topic: string, { messageId, brokerName }: Receipt): Transaction {
    const brokerGroup = this.#cluster.directory.group(brokerName);
    return {
      messageId,
      commit: (): Promise<Receipt> => this.#endTransaction(brokerGroup, { topic, messageId }, true),
      rollback: (): Promise<void> => this.#endTransaction(brokerGroup, { topic, messageId }, false).then(() => {}),
    };
  }

  /**
   * Runs the application's checker and sends its verdict. Never rejects: the leader repeats a check that decides
   * nothing.
   */
  async answerCheck(
    brokerGroup: BrokerGroup,
    check: TransactionCheck,
    checker: TransactionChecker,
    report: ErrorReporter,
  ): Promise<void> {
    if (this.#runningChecks >= MAX_RUNNING_CHECKS) return;
    const { topic, queueId, attempt } = check;
    const record = decodeRecord(asBuffer(check.record), 0);
    const { messageId } = record;
    let verdict: unknown;
    this.#runningChecks++;
    try {
      verdict = await checker({
        ...record,
        body: Buffer.from(record.body),
        topic,
        brokerName: brokerGroup.name,
        queueId,
        attempt,
      });
      if (verdict !== "commit" && verdict !== "rollback" && verdict !== "unknown") {
        throw new Error(`it must return "commit", "rollback" or "unknown", not ${quoted(verdict)}`);
      }
    } catch (cause) {
      const problem = `checkTransaction failed on message ${messageId}: ${messageOf(cause)}`;
      report(new OrdoError("HANDLER_FAILED", problem, { messageId, cause }));
    }
    if (verdict === "commit" || verdict === "rollback") {
      await this.#endTransaction(brokerGroup, { topic, messageId }, verdict === "commit").catch(
        (error: unknown) => this.#cluster.lifetime.closed || report(toOrdoError(error)),
      );
    }
    this.#runningChecks--;
  }

  #endTransaction(brokerGroup: BrokerGroup, halfMessage: HalfMessageRef, release: boolean): Promise<Receipt> {
    return withWriteOutcome(async () => {
      const request = { ...halfMessage, transactionGroup: this.#producerGroup, release };
      const reply = await callDecide(this.#cluster, brokerGroup, request, this.#cluster.clock.now() + this.#deadlineMs);
      return receiptOfDecision(request, brokerGroup.name, reply);
    });
  }
}
