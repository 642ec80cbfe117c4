/** The receipt that an application gets for a stored message, and the replies that receipts are built from. */
import {
  type DecideReply,
  type DecideRequest,
  type Duplicate,
  formatPosition,
  NO_POSITION,
  OrdoError,
  quoted,
} from "@ordomq/protocol";

/** Says where a message is durably stored. */
export interface Receipt {
  messageId: string;
  /** The broker group that stores the message. */
  brokerName: string;
  queueId: number;
  /** The message's place in its queue. It is -1 for a delayed message, which gets its offset when it is due. */
  offset: number;
  /** The `position` that consumers see on the message. It is empty for a delayed message. */
  position: string;
  /**
   * Set if an earlier message has the same `dedupKey`. Nothing new was stored, and the other fields describe the
   * earlier message.
   */
  duplicate?: true;
}

/** `answeredBy` is the broker group that found the duplicate. */
export function receiptOfDuplicate(answeredBy: string, duplicate: Duplicate): Receipt {
  const { messageId, brokerName = answeredBy, queueId, offset = -1, generation = 0 } = duplicate;
  const position = offset < 0 ? NO_POSITION : formatPosition(generation, offset);
  return { messageId, brokerName, queueId, offset, position, duplicate: true };
}

/**
 * Turns the reply to a commit or rollback into a receipt. Throws if the transaction is unknown, or ended the other way.
 */
export function receiptOfDecision(
  { messageId, release }: Pick<DecideRequest, "messageId" | "release">,
  brokerName: string,
  { outcome, queueId, offset, generation }: DecideReply,
): Receipt {
  const position = release ? formatPosition(generation, offset) : NO_POSITION;
  if (outcome === (release ? "released" : "discarded")) return { messageId, brokerName, queueId, offset, position };
  if (outcome === undefined)
    throw new OrdoError("MESSAGE_NOT_FOUND", `${brokerName} has no transaction ${quoted(messageId)}`, { messageId });
  const problem = `transaction ${messageId} was already ${release ? "rolled back" : "committed"}`;
  throw new OrdoError("ALREADY_DECIDED", problem, { messageId });
}
