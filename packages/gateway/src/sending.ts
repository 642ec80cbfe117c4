/**
 * Handles SendMessage: translates the messages, stores them through the forwarding producer, and builds the receipts.
 */
import type { Receipt, RelayedSend } from "@ordomq/client";
import { asBuffer, BrokerDefinition, decodeRecord, LIMITS, OrdoError, quoted } from "@ordomq/protocol";
import { annexOf } from "./annex.js";
import type { Caller } from "./caller.js";
import type { Context } from "./context.js";
import { toRelayed } from "./incoming.js";
import {
  Code,
  type SendMessageRequest,
  type SendMessageResponse,
  type SendResultEntry,
  type Status,
} from "./schema.js";
import { OK, Refusal } from "./status.js";

/** With less time left than this, the client's own next attempt does better than one more from the gateway. */
const WORTH_ANOTHER_TRY_MS = 1000;

/** The messages of one call are stored together or not at all, so they all have the call's status. */
export async function sendMessage(
  context: Context,
  caller: Caller,
  { messages }: SendMessageRequest,
): Promise<SendMessageResponse> {
  const { config, backend, clients } = context;
  const send = await toRelayed(caller, messages, config.maxBodyBytes);
  const { topic, messageIds, hold } = send;
  await backend.topic(topic, caller.deadlineAtMs);
  clients.of(caller).publishes(topic, messages[0]?.topic, hold === "transaction");
  const receipts = await store(context, caller, send);
  const clash = receipts.find((receipt, i) => receipt.messageId !== messageIds[i]);
  if (clash !== undefined && !(await isRepeatedTransaction(context, caller, send, clash.brokerName))) {
    const problem = `topic ${topic} has had a delayed or transactional message with the id ${quoted(messageIds[0])}`;
    throw new Refusal(Code.ILLEGAL_MESSAGE_ID, problem);
  }
  const entries = messageIds.map((messageId, i): SendResultEntry => {
    const recallHandle = hold === null || hold === "transaction" ? "" : messageId;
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

/** Holds the call through an election, by sending again while the client's deadline allows. */
async function store({ backend }: Context, caller: Caller, send: RelayedSend): Promise<Receipt[]> {
  for (let first = true; first || (!caller.gone && caller.leftMs > 0); first = false) {
    try {
      if (!caller.gone) return await backend.relay.send(send);
    } catch (error) {
      const passing =
        error instanceof OrdoError && (error.code === "DEADLINE_EXCEEDED" || error.code === "SESSION_EXPIRED");
      if (!passing || caller.leftMs < WORTH_ANOTHER_TRY_MS) throw error;
    }
  }
  throw new OrdoError("DEADLINE_EXCEEDED", "the client has stopped waiting");
}

/**
 * The leader keeps one scheduled message under an id. If that message has this send's sender and body, and has not been
 * rolled back, this send is a retry of it.
 */
async function isRepeatedTransaction(
  { backend }: Context,
  caller: Caller,
  { topic, messageIds: [messageId = ""], records, hold }: RelayedSend,
  brokerName: string,
): Promise<boolean> {
  if (hold !== "transaction") return false;
  const brokers = await backend.group(brokerName);
  const by = { $case: "messageId", value: messageId } as const;
  const request = { greeting: brokers.greeting, topic, by, fromMs: 0, toMs: 0, maxMessages: 1, fromReplica: false };
  const [held] = (await brokers.call(BrokerDefinition.methods.find, request, caller.deadlineAtMs)).found;
  if (held?.delivery === undefined || held.fate === "discarded") return false;
  const stored = asBuffer(held.delivery.records);
  return (
    annexOf(stored).sender === annexOf(records).sender &&
    Buffer.compare(decodeRecord(stored, 0).body, decodeRecord(records, 0).body) === 0
  );
}
