/**
 * Formats and parses receipt handles. A handle names an in-flight message that is recorded in the log, so any node can
 * honour it, under any leader.
 */
import { type QueueOffset, quoted } from "@ordomq/protocol";
import { Code } from "./schema.js";
import { StatusError } from "./status.js";

/** The first letter of a receipt id says whether the gateway renews the invisible time of its messages. */
export const RECEIPT_KIND = { renewable: "r", fixed: "f" } as const;

export interface ReceiptHandle {
  readonly brokerName: string;
  readonly receiptId: string;
  readonly message: QueueOffset;
}

/** Whether a push consumer has the message. */
export function isRenewable({ receiptId }: ReceiptHandle): boolean {
  return receiptId.startsWith(RECEIPT_KIND.renewable);
}

/** The first part is the version of this format. */
export function formatHandle({ brokerName, receiptId, message }: ReceiptHandle): string {
  return ["1", message.queueId, message.offset, receiptId, brokerName].join(":");
}

export function parseHandle(text: string): ReceiptHandle {
  const [, queueId, offset, receiptId, brokerName] =
    /^1:(\d{1,4}):(\d{1,15}):([\w-]{1,64}):(.{1,255})$/.exec(text) ?? [];
  if (receiptId === undefined || brokerName === undefined)
    throw new StatusError(Code.INVALID_RECEIPT_HANDLE, `${quoted(text)} is not a receipt handle`);
  return { brokerName, receiptId, message: { queueId: Number(queueId), offset: Number(offset) } };
}
