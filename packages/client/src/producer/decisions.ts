import {
  asBuffer,
  BrokerDefinition,
  type DecideReply,
  type DecideRequest,
  decodeRecord,
  messageOf,
  OrdoError,
  quoted,
  type ScheduledOutcome,
  toOrdoError,
  type TransactionCheck,
} from "@ordomq/protocol";
import { type BrokerGroup, type Cluster, type ErrorReporter, invalidArgument, withWriteOutcome } from "@ordomq/routing";
import type { MessageContent } from "../message.js";
import { isNonEmptyString, type Receipt } from "./outgoing-message.js";

/**
 * Bounds the checks that run at once. It is more than the leaders of a few broker groups ask for together. Without it,
 * calls of a checker that hangs would pile up across reconnects.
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

type Decision = Omit<DecideRequest, "header">;
type ScheduledMessageRef = Pick<DecideRequest, "topic" | "messageId">;

/**
 * Decides the outcome of a producer's scheduled messages: it commits and rolls back transactions, answers transaction
 * checks, and cancels delayed messages.
 */
export class Decisions {
  readonly #cluster: Cluster;
  readonly #producerGroup: string;
  readonly #deadlineMs: number;
  #runningChecks = 0;

  constructor(cluster: Cluster, group: string, deadlineMs: number) {
    this.#cluster = cluster;
    this.#producerGroup = group;
    this.#deadlineMs = deadlineMs;
  }

  transaction(topic: string, { messageId, brokerName }: Receipt): Transaction {
    const group = this.#cluster.directory.group(brokerName);
    return {
      messageId,
      commit: (): Promise<Receipt> => this.#endTransaction(group, { topic, messageId }, true),
      rollback: (): Promise<void> => this.#endTransaction(group, { topic, messageId }, false).then(() => {}),
    };
  }

  cancel(topic: string, message: string | Pick<Receipt, "messageId" | "brokerName">): Promise<void> {
    return withWriteOutcome(async () => {
      const { messageId, brokerName } =
        typeof message === "string" ? { messageId: message, brokerName: undefined } : { ...message };
      if (!isNonEmptyString(messageId))
        throw invalidArgument(`cancel takes a receipt or a message id, not ${quoted(message)}`);
      const request = { topic, messageId, transactionGroup: "", release: false };
      const deadlineAtMs = this.#cluster.clock.now() + this.#deadlineMs;
      const fate = await decideOnAnyBrokerGroup(this.#cluster, request, deadlineAtMs, brokerName);
      if (fate === "discarded") return;
      if (fate === "released")
        throw new OrdoError("ALREADY_DECIDED", `message ${messageId} is in its queue already`, { messageId });
      throw new OrdoError("MESSAGE_NOT_FOUND", `topic ${topic} has no delayed message ${quoted(messageId)}`, {
        messageId,
      });
    });
  }

  /**
   * Runs the application's checker and sends its verdict. Never rejects: the leader repeats a check that decides
   * nothing.
   */
  async answerCheck(
    group: BrokerGroup,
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
        brokerName: group.name,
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
      await this.#endTransaction(group, { topic, messageId }, verdict === "commit").catch(
        (error: unknown) => this.#cluster.lifetime.closed || report(toOrdoError(error)),
      );
    }
    this.#runningChecks--;
  }

  #endTransaction(group: BrokerGroup, scheduled: ScheduledMessageRef, release: boolean): Promise<Receipt> {
    return withWriteOutcome(async () => {
      const request = { ...scheduled, transactionGroup: this.#producerGroup, release };
      const reply = await callDecide(this.#cluster, group, request, this.#cluster.clock.now() + this.#deadlineMs);
      return receiptOfDecision(request, group.name, reply);
    });
  }
}

/**
 * Turns the reply to a commit or rollback into a receipt. Throws if the transaction is unknown, or ended the other way.
 */
export function receiptOfDecision(
  { messageId, release }: Pick<DecideRequest, "messageId" | "release">,
  brokerName: string,
  { outcome, queueId, offset }: DecideReply,
): Receipt {
  if (outcome === (release ? "released" : "discarded")) return { messageId, brokerName, queueId, offset };
  if (outcome === undefined)
    throw new OrdoError("MESSAGE_NOT_FOUND", `${brokerName} has no transaction ${quoted(messageId)}`, { messageId });
  const problem = `transaction ${messageId} was ${release ? "rolled back" : "committed"} first, and that stands`;
  throw new OrdoError("ALREADY_DECIDED", problem, { messageId });
}

/**
 * Decides a scheduled message whose broker group may be unknown, by asking every broker group of its topic. Resolves
 * with the first outcome that one reports, or with undefined if none has the message.
 */
export async function decideOnAnyBrokerGroup(
  cluster: Cluster,
  request: Decision,
  deadlineAtMs: number,
  brokerName?: string,
): Promise<ScheduledOutcome | undefined> {
  const { topics, directory } = cluster;
  const { shards } = topics.cached(request.topic) ?? (await topics.require(request.topic, deadlineAtMs));
  const answers = shards
    .filter((shard) => shard.brokerName === (brokerName ?? shard.brokerName))
    .map(async (shard) => callDecide(cluster, directory.group(shard.brokerName), request, deadlineAtMs));
  return (await firstWithOutcome(answers))?.outcome;
}

/**
 * Resolves with the first reply that has an outcome, without waiting for the other broker groups. If no reply has one,
 * it rejects if any call failed.
 */
export function firstWithOutcome<T extends DecideReply>(answers: readonly Promise<T>[]): Promise<T | undefined> {
  const withOutcome = answers.map(async (answer) =>
    (await answer).outcome === undefined ? Promise.reject(new Error("no such message")) : answer,
  );
  return Promise.any(withOutcome).catch(() => Promise.all(answers).then(() => undefined));
}

function callDecide(
  { lifetime }: Cluster,
  group: BrokerGroup,
  request: Decision,
  deadlineAtMs: number,
): Promise<DecideReply> {
  if (lifetime.closed) throw new OrdoError("CLOSED", "the client is closed", { outcome: "refused" });
  return group.call(BrokerDefinition.methods.decide, { ...request, header: group.header }, deadlineAtMs);
}
