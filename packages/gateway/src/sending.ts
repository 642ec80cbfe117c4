import type { Receipt, RelayedMessage } from "@ordomq/client";
import { LIMITS, OrdoError, quoted } from "@ordomq/protocol";
import type { Caller } from "./caller.js";
import type { Context } from "./context.js";
import { toRelayed } from "./incoming.js";
import {
  Code,
  type Message,
  type SendMessageRequest,
  type SendMessageResponse,
  type SendResultEntry,
} from "./schema.js";
import { isExpected, OK, overall, Refusal, statusOf } from "./status.js";

/** With less time than this, the client's own next attempt does better than one more of ours. */
const WORTH_ANOTHER_TRY_MS = 1000;

/** One after the other, and none after one that fails, so that the client's repeat of the call keeps their order. */
export async function sendMessage(
  context: Context,
  caller: Caller,
  { messages }: SendMessageRequest,
): Promise<SendMessageResponse> {
  if (messages.length < 1 || messages.length > LIMITS.batchMessages)
    throw new Refusal(Code.BAD_REQUEST, `a call sends 1 to ${LIMITS.batchMessages} messages, not ${messages.length}`);
  const entries: SendResultEntry[] = [];
  let status = OK;
  for (const message of messages) {
    const messageId = message.systemProperties?.messageId ?? "";
    const entry = { messageId, transactionId: messageId, offset: 0, recallHandle: "" };
    try {
      if (status === OK) Object.assign(entry, await send(context, caller, message));
    } catch (error) {
      if (!isExpected(error)) throw error;
      status = statusOf(error);
    }
    entries.push({ ...entry, status });
  }
  return { status: overall(entries), entries };
}

async function send(context: Context, caller: Caller, message: Message): Promise<Partial<SendResultEntry>> {
  const { config, backend, clients } = context;
  const relayed = await toRelayed(caller, message, config.maxBodyBytes);
  const { topic, messageId, hold } = relayed;
  await backend.topic(topic, caller.deadlineAtMs);
  clients.of(caller).publishes(topic, message.topic, hold === "transaction");
  const receipt = await store(context, caller, relayed);
  if (receipt.messageId !== messageId) {
    const problem = `topic ${topic} has had a delayed or transactional message with the id ${quoted(messageId)}`;
    throw new Refusal(Code.ILLEGAL_MESSAGE_ID, problem);
  }
  return {
    offset: Math.max(0, receipt.offset),
    recallHandle: hold === null || hold === "transaction" ? "" : messageId,
  };
}

/** Holds the call through an election. */
async function store({ backend }: Context, caller: Caller, message: RelayedMessage): Promise<Receipt> {
  for (let first = true; first || (!caller.gone && caller.leftMs > 0); first = false) {
    try {
      if (!caller.gone) return await backend.relay.send(message);
    } catch (error) {
      const passing =
        error instanceof OrdoError && (error.code === "DEADLINE_EXCEEDED" || error.code === "SESSION_EXPIRED");
      // A transaction has no dedup key by which a second copy would be known for the same message.
      const safe = passing && (message.hold !== "transaction" || error.outcome === "refused");
      if (!safe || caller.leftMs < WORTH_ANOTHER_TRY_MS) throw error;
    }
  }
  throw new OrdoError("DEADLINE_EXCEEDED", "the client has stopped waiting");
}
