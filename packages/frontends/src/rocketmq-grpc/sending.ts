/**
 * Handles SendMessage: translates the messages, stores them through the forwarding producer, and builds the receipts.
 */
import type { ForwardedSend, SendReceipt } from "@ordomq/broker";
import { asBuffer, decodeRecord, LIMITS, OrdoError, quoted } from "@ordomq/protocol";
import type { Caller } from "./caller.js";
import type { GatewayContext } from "./context.js";
import { extensionsOf } from "@ordomq/rocketmq";
import { toForwardedSend } from "./incoming.js";
import {
  Code,
  type SendMessageRequest,
  type SendMessageResponse,
  type SendResultEntry,
  type Status,
} from "./schema.js";
import { OK, StatusError } from "./status.js";

/** Just under the 3 s that RocketMQ's clients give a call, so that a send is not stored long after they gave up. */
const SEND_TIMEOUT_MS = 2500;
/**
 * With less time left than this, the client's own next attempt is more likely to succeed than a retry by the gateway.
 */
const MIN_RETRY_MS = 1000;

/** The messages of one call are stored together or not at all, so they all have the call's status. */
export async function sendMessage(
  context: GatewayContext,
  caller: Caller,
  { messages }: SendMessageRequest,
): Promise<SendMessageResponse> {
  const { config, cluster, clients } = context;
  const send = await toForwardedSend(caller, messages, config.maxBodyBytes);
  const { topic, messageIds, schedule } = send;
  await cluster.topic(topic, caller.deadlineAtMs);
  clients.of(caller).addPublishedTopic(topic, messages[0]?.topic, schedule === "transaction");
  const receipts = await store(context, caller, send);
  const conflict = receipts.find((receipt, i) => receipt.messageId !== messageIds[i]);
  if (conflict !== undefined && !(await isRepeatedTransaction(context, caller, send, conflict.brokerName))) {
    const problem = `topic ${topic} has had a delayed or transactional message with the id ${quoted(messageIds[0])}`;
    throw new StatusError(Code.ILLEGAL_MESSAGE_ID, problem);
  }
  const entries = messageIds.map((messageId, i): SendResultEntry => {
    const recallHandle = schedule === null || schedule === "transaction" ? "" : messageId;
    const offset = Math.max(0, receipts[i]?.offset ?? 0);
    return { status: OK, messageId, transactionId: messageId, offset, recallHandle };
  });
  return { status: OK, entries };
}

/** The entries of the answer to a call that has failed. */
export function failedEntries({ messages }: SendMessageRequest, status: Status): SendResultEntry[] {
  return messages.slice(0, LIMITS.batchMessages).map(({ systemProperties }) => {
    const messageId = systemProperties?.messageId ?? "";
    return { status, messageId, transactionId: messageId, offset: 0, recallHandle: "" };
  });
}

/** Stores the send. It retries while the client's deadline allows, so that the call survives an election. */
async function store({ clock, cluster }: GatewayContext, caller: Caller, send: ForwardedSend): Promise<SendReceipt[]> {
  for (let first = true; first || (!caller.cancelled && caller.remainingMs > 0); first = false) {
    try {
      if (!caller.cancelled) return await cluster.send(send, clock.now() + SEND_TIMEOUT_MS);
    } catch (error) {
      const retryable =
        error instanceof OrdoError && (error.code === "DEADLINE_EXCEEDED" || error.code === "SESSION_EXPIRED");
      if (!retryable || caller.remainingMs < MIN_RETRY_MS) throw error;
    }
  }
  throw new OrdoError("DEADLINE_EXCEEDED", "the client has stopped waiting");
}

/**
 * The leader keeps one scheduled message under an id. If that message has this send's sender and body, and has not been
 * rolled back, this send is a retry of it.
 */
async function isRepeatedTransaction(
  { cluster }: GatewayContext,
  caller: Caller,
  { topic, messageIds: [messageId = ""], records, schedule }: ForwardedSend,
  brokerName: string,
): Promise<boolean> {
  if (schedule !== "transaction") return false;
  const brokerGroup = await cluster.brokerGroup(brokerName);
  const by = { $case: "messageId", value: messageId } as const;
  const request = { topic, by, fromMs: 0, toMs: 0, maxMessages: 1, fromReplica: false };
  const [scheduled] = (await brokerGroup.find(request, caller.deadlineAtMs)).found;
  if (scheduled?.delivery === undefined || scheduled.outcome === "discarded") return false;
  const stored = asBuffer(scheduled.delivery.records);
  return (
    extensionsOf(stored).sender === extensionsOf(records).sender &&
    Buffer.compare(decodeRecord(stored, 0).body, decodeRecord(records, 0).body) === 0
  );
}
