/** The admin calls that list undecided transactions, and commit or roll them back. */
import { BrokerDefinition, checkName, LIMITS, OrdoError, quoted } from "@ordomq/protocol";
import { beforeWriting, type Cluster, firstWithOutcome, withWriteOutcome } from "@ordomq/routing";
import { z } from "zod";
import { type Receipt, receiptOfDecision } from "../receipt.js";
import { type CallOptions, callSchema, startCall } from "./admin-call.js";

export interface UndecidedTransactionsOptions extends CallOptions {
  topic?: string | undefined;
  /** Only the transactions of this producer group. */
  group?: string | undefined;
  /** The most transactions to return. The default, 1,000, is also the limit. */
  max?: number | undefined;
}

export interface UndecidedTransaction {
  topic: string;
  messageId: string;
  /** The producer group that is asked to check the transaction. */
  group: string;
  brokerName: string;
  queueId: number;
  storedAtMs: number;
  checks: number;
  /** `"no-producer"` resolves itself once a producer of the producer group connects. */
  reason: "checks-exhausted" | "no-producer";
}

export interface TransactionOptions extends CallOptions {
  topic: string;
  messageId: string;
}

const listSchema = callSchema.extend({
  topic: z.string().optional(),
  group: z.string().optional(),
  max: z.int().min(1).max(LIMITS.foundMessages).default(LIMITS.foundMessages),
});
const decisionSchema = callSchema.extend({
  topic: z.string(),
  messageId: z.string().min(1).max(LIMITS.messageIdBytes),
});

export async function undecidedTransactions(
  cluster: Cluster,
  options: UndecidedTransactionsOptions,
): Promise<UndecidedTransaction[]> {
  const [call, { topic, group, max }] = startCall(cluster, "undecidedTransactions", listSchema, options);
  if (group !== undefined) checkName("group", group);
  const replies = await call.callEachLeader(
    await call.brokerGroupsOfTopic(topic),
    BrokerDefinition.methods.listUndecided,
    (header) => ({
      header,
      topic: topic ?? "",
      group: group ?? "",
      maxTransactions: max,
    }),
  );
  return replies
    .flatMap(({ transactions, group: { name } }) => transactions.map((each) => ({ ...each, brokerName: name })))
    .toSorted((a, b) => Number(b.exhausted) - Number(a.exhausted) || a.storedAtMs - b.storedAtMs)
    .slice(0, max)
    .map(({ exhausted, ...rest }) => ({ ...rest, reason: exhausted ? "checks-exhausted" : "no-producer" }));
}

/**
 * Commits the transaction if `commit` is true, and otherwise rolls it back. After a rollback the receipt's offset is
 * meaningless.
 */
export function decideTransaction(cluster: Cluster, commit: boolean, options: TransactionOptions): Promise<Receipt> {
  return withWriteOutcome(async () => {
    const what = commit ? "commitTransaction" : "rollbackTransaction";
    const [call, { topic, messageId }] = startCall(cluster, what, decisionSchema, options);
    const request = { topic, messageId, transactionGroup: "", release: commit };
    const groups = await beforeWriting(call.brokerGroupsOfTopic(topic));
    const answers = groups.map(async (group) => ({
      ...(await call.callLeader(group, BrokerDefinition.methods.decideTransaction, {
        ...request,
        header: group.header,
      })),
      brokerName: group.name,
    }));
    const answer = await firstWithOutcome(answers);
    if (answer !== undefined) return receiptOfDecision(request, answer.brokerName, answer);
    throw new OrdoError("MESSAGE_NOT_FOUND", `topic ${topic} has no transaction ${quoted(messageId)}`, { messageId });
  });
}
