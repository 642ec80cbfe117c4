/**
 * Formats and parses receipt handles. A handle names an in-flight message that is recorded in the log, so any node can
 * honour it, under any leader.
 */
import { type QueueOffset, quoted } from "@ordomq/protocol";
import { Code } from "./schema.js";
import { Refusal } from "./status.js";

/** The first letter of a receipt id says whether the gateway renews the invisible time of its messages. */
export const LOAN_KIND = { renewable: "r", fixed: "f" } as const;

export interface Handle {
  readonly brokerName: string;
  readonly loanId: string;
  readonly message: QueueOffset;
}

/** Whether a push consumer has the message. */
export function isRenewable({ loanId }: Handle): boolean {
  return loanId.startsWith(LOAN_KIND.renewable);
}

/** The first part is the version of this format. */
export function formatHandle({ brokerName, loanId, message }: Handle): string {
  return ["1", message.queueId, message.offset, loanId, brokerName].join(":");
}

export function parseHandle(text: string): Handle {
  const [, queueId, offset, loanId, brokerName] = /^1:(\d{1,4}):(\d{1,15}):([\w-]{1,64}):(.{1,255})$/.exec(text) ?? [];
  if (loanId === undefined || brokerName === undefined)
    throw new Refusal(Code.INVALID_RECEIPT_HANDLE, `${quoted(text)} is not a receipt handle`);
  return { brokerName, loanId, message: { queueId: Number(queueId), offset: Number(offset) } };
}
