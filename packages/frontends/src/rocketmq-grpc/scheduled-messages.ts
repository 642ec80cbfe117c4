/**
 * Handles EndTransaction and RecallMessage, which decide the outcome of a half message or a delayed message. A
 * transaction id and a recall handle are both the message id, so any node can honour them at any time.
 */
import { forwardedProducerGroup, quoted } from "@ordomq/protocol";
import type { Caller } from "./caller.js";
import type { GatewayContext } from "./context.js";
import {
  Code,
  type EndTransactionRequest,
  type EndTransactionResponse,
  type RecallMessageRequest,
  type RecallMessageResponse,
  TransactionResolution,
} from "./schema.js";
import { OK, StatusError } from "./status.js";

export async function endTransaction(
  { cluster }: GatewayContext,
  caller: Caller,
  { topic: resource, transactionId, messageId: halfMessageId, resolution }: EndTransactionRequest,
): Promise<EndTransactionResponse> {
  const release = resolution === TransactionResolution.COMMIT;
  if (!release && resolution !== TransactionResolution.ROLLBACK)
    throw new StatusError(Code.BAD_REQUEST, "a transaction ends with COMMIT or ROLLBACK");
  const topic = caller.topic(resource);
  const messageId = transactionId || halfMessageId;
  const request = { topic, messageId, transactionGroup: forwardedProducerGroup(topic), release };
  const outcome = await cluster.decide(request, caller.deadlineAtMs);
  if (outcome === (release ? "released" : "discarded")) return { status: OK };
  if (outcome === undefined)
    throw new StatusError(Code.INVALID_TRANSACTION_ID, `topic ${topic} has no transaction ${quoted(messageId)}`);
  const problem = `transaction ${messageId} was ${release ? "rolled back" : "committed"} first, and that decision is final`;
  throw new StatusError(Code.BAD_REQUEST, problem);
}

export async function recallMessage(
  { cluster }: GatewayContext,
  caller: Caller,
  { topic: resource, recallHandle: messageId }: RecallMessageRequest,
): Promise<RecallMessageResponse> {
  const topic = caller.topic(resource);
  const request = { topic, messageId, transactionGroup: "", release: false };
  const outcome = await cluster.decide(request, caller.deadlineAtMs);
  if (outcome === "discarded") return { status: OK, messageId };
  if (outcome === undefined)
    throw new StatusError(Code.NOT_FOUND, `topic ${topic} has no delayed message ${quoted(messageId)}`);
  throw new StatusError(Code.BAD_REQUEST, `message ${messageId} is in its queue already`);
}
