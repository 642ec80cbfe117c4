/** The receipt that an application gets for a stored message, and the replies that receipts are built from. */
import { type DecideReply, type DecideRequest, type Duplicate, OrdoError, quoted } from "@ordomq/protocol";

/** Says where a message is durably stored. */
export interface Receipt {
  messageId: string;
  /** The broker group that stores the message. */
  brokerName: string;
  queueId: number;
  /** The message's position in its queue. It is -1 for a delayed message, which gets its offset when it is due. */
  offset: number;
  /**
   * Set if an earlier message has the same `dedupKey`. Nothing new was stored, and the other fields describe the
   * earlier message.
   */
  duplicate?: true;
}

export function receiptOfDuplicate(brokerName: string, { messageId, queueId, offset = -1 }: Duplicate): Receipt {
  return { messageId, brokerName, queueId, offset, duplicate: true };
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
  const problem = `transaction ${messageId} was already ${release ? "rolled back" : "committed"}`;
  throw new OrdoError("ALREADY_DECIDED", problem, { messageId });
}
